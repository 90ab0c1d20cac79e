"""Memory limits, the automatic batch size and the advice."""

import time

import keras
import numpy as np
import pytest
from keras import layers
from twins import classifier, expect_same_fit, labelled, normal

import fulltilt


def deep():
    hidden = [layers.Conv2D(8, 3, padding="same", activation="tanh") for _ in range(6)]
    model = keras.Sequential([keras.Input((16, 16, 3)), *hidden, layers.GlobalAveragePooling2D(), layers.Dense(3)])
    optimizer = keras.optimizers.AdamW(keras.optimizers.schedules.ExponentialDecay(0.01, 1, 0.5), 0.1, epsilon=1e-3)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    return model


X, Y = normal(150, 16, 16, 3), np.arange(150) % 3


def test_accumulation_gives_the_run_that_keras_gets_from_whole_batches(device):
    expect_same_fit(deep, X, Y, device=device, own={"accumulate": 3}, batch_size=64, validation_split=0.1)


def test_a_limit_brings_remedies_that_are_announced_and_change_nothing(capsys):
    options = {"batch_size": 64, "device": "cpu"}
    limit = fulltilt.fit(deep(), X, Y, verbose=0, **options).run.peak_bytes // 3
    expect_same_fit(deep, X, Y, own={"memory_limit": limit}, batch_size=64)
    run = fulltilt.fit(deep(), X, Y, memory_limit=f"{limit / 1024}KiB", **options).run
    assert run.peak_bytes <= limit
    assert f"remedy   {run.remedies[-1]}" in "".join(capsys.readouterr())
    with pytest.raises(fulltilt.Error, match="no batch size will help"):
        fulltilt.fit(deep(), X, Y, memory_limit=1000, **options)
    with pytest.raises(fulltilt.Error, match="not a size"):
        fulltilt.fit(deep(), X, Y, memory_limit="much", **options)


def test_an_automatic_batch_is_known_to_the_callbacks():
    history = fulltilt.fit(
        classifier(), *labelled(700), batch_size="auto", validation_split=0.05, device="cpu", verbose=0
    )
    assert (history.run.batch_size, history.run.steps, history.params["steps"]) == (32, 21, 21)
    with pytest.raises(fulltilt.Error, match="brings its own batches"):
        fulltilt.fit(classifier(), iter([labelled()]), batch_size="auto")


def test_a_slow_stream_is_named_and_each_layer_is_timed():
    def batches():
        for _ in range(10):
            time.sleep(0.02)
            yield labelled()

    model = classifier()
    run = fulltilt.fit(model, batches(), steps_per_epoch=10, profile=True, device="cpu", verbose=0).run
    assert "input-bound" in [item.code for item in run.advice]
    assert {layer.name for layer in model.layers} <= set(run.layer_seconds)
