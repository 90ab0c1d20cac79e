"""Advice about the model, from Python."""

from pathlib import Path

import keras
import numpy as np
import pytest

import fulltilt


def noise(count):
    rng = np.random.default_rng(count)
    return rng.normal(size=(count, 20)).astype("float32"), rng.integers(0, 2, count)


def test_train_returns_the_advice_about_its_model():
    result = fulltilt.train("mlp", noise(240), noise(160), epochs=30, verbose=False)
    assert {"overfitting", "no-better-than-constant"} <= {item["code"] for item in result["advice"]}


@pytest.mark.parametrize("keeps_the_best", [False, True])
def test_the_report_of_fit_tells_of_overfitting_unless_the_best_epoch_is_kept(keeps_the_best):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((20,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(2, "softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    callbacks = [keras.callbacks.EarlyStopping(patience=99, restore_best_weights=True)] if keeps_the_best else []
    fulltilt.fit(model, *noise(240), validation_data=noise(160), epochs=15, callbacks=callbacks, out="run", verbose=0)
    assert ("<code>overfitting</code>" in Path("run/report.html").read_text()) != keeps_the_best
