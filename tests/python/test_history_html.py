"""What a notebook shows for a History."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import keras
import numpy as np
from IPython.core.formatters import DisplayFormatter
from twins import classifier, labelled

import fulltilt

MARKUP = '<script>alert("&")</script>'


def test_a_history_shows_its_curves_and_advice_and_nothing_else_changes():
    odd_logs = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: logs.update({MARKUP: np.float32(2), "note": "text", "vector": np.ones(2)})
    )
    history = fulltilt.fit(
        classifier(), *labelled(), epochs=4, validation_split=0.2, validation_freq=2, callbacks=[odd_logs], verbose=0
    )
    history.run = replace(history.run, advice=[fulltilt.Advice(code="small-batch", message=MARKUP, gain=2)])

    page = ElementTree.fromstring(DisplayFormatter().format(history)[0]["text/html"])
    assert page.find(".//script") is None
    assert page.find(".//ul[@class='advice']//p").text == MARKUP
    cards = {card.find("h3").text.strip(): card for card in page.findall(".//div[h3]")}
    assert list(cards) == ["loss per step", "accuracy", "loss", MARKUP]
    losses = [*enumerate(history.history["loss"], 1), *zip((2, 4), history.history["val_loss"], strict=True)]
    assert [dot.text for dot in cards["loss"].findall(".//circle/title")] == [
        f"epoch {epoch}: {loss:#.4g}" for epoch, loss in losses
    ]

    selectors = [each for rule in re.findall(r"([^{}]+)\{", page.find("style").text) for each in rule.split(",")]
    assert {each.split()[0] for each in selectors} == {"." + page.get("class").split()[0]}
