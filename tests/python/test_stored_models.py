"""`train`, and `evaluate` and `predict` on a path, give what the command gives for the same rows."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from command import BUILD, blobs, result_of, rows_of, run
from numpy.testing import assert_allclose, assert_array_equal
from twins import classifier, labelled

import fulltilt

QUIET = {"verbose": False, "device": "cpu"}


def houses(count):
    rooms = np.random.default_rng(count).normal(3, 1, count)
    town = np.resize(["Aix", "Bath, Avon", "Cork"], count)
    return pd.DataFrame({"id": np.arange(count) + 100, "rooms": rooms, "town": town, "price": 1e5 * rooms + 0.25})


def predicted_by_command(arguments):
    run(f"predict {arguments} --device cpu --out expected.npy")
    return np.load("expected.npy")


def test_folds_of_a_table_are_the_commands():
    train, test = houses(40), houses(7)
    train.to_csv("train.csv", index=False)
    test.to_csv("new.csv", index=False)
    expected = result_of("train mlp --data train.csv --label price --folds 2 --device cpu --out theirs")
    result = fulltilt.train("mlp", train, label="price", folds=2, epochs=1, out="run", **QUIET)
    assert (result["folds"], result["validation"]) == (expected["folds"], expected["validation"])
    assert rows_of("run/oof.csv") == rows_of("theirs/oof.csv")

    averaged = predicted_by_command("theirs --data new.csv")
    for rows in ("new.csv", [Path("new.csv")], test, test[["town", "id", "rooms"]]):
        assert_array_equal(fulltilt.predict("run", rows, **QUIET), averaged, strict=True)
    fulltilt.predict(Path("run"), test, out="answers.csv", **QUIET)
    assert [row["id"] for row in rows_of("answers.csv")] == list(map(str, test.id))

    scores = result_of("evaluate theirs/fold-1 --data new.csv --device cpu")
    assert fulltilt.evaluate("run/fold-1", test, **QUIET) == {"loss": scores["loss"], **scores["metrics"]}
    with pytest.raises(fulltilt.Error, match="hold their own targets"):
        fulltilt.evaluate("run/fold-1", test, test.price)
    other = result_of("evaluate theirs/fold-0 --data new.csv --device cpu")
    assert fulltilt.evaluate("run", test, **QUIET)["loss"] == (scores["loss"] + other["loss"]) / 2
    with pytest.raises(fulltilt.Error, match="no probabilities"):
        fulltilt.predict("run", test, probabilities=True, **QUIET)


def test_arrays_are_read_as_their_file_would_be():
    x, y = blobs(60)
    np.savez("data.npz", x=x, y=y)
    np.savez("held.npz", x=x[:9] + 1, y=y[:9])
    expected = result_of("train mlp --data data.npz --validation held.npz --device cpu --out theirs")
    result = fulltilt.train("mlp", (x, y), (x[:9] + 1, y[:9]), epochs=1, out="run", **QUIET)
    assert (result["loss"], result["validation"]) == (expected["loss"], expected["validation"])

    probabilities = fulltilt.predict("run", x, probabilities=True, batch_size=7, **QUIET)
    assert_array_equal(probabilities, predicted_by_command("theirs --data data.npz --probabilities --batch-size 7"))
    scores = fulltilt.evaluate("run", x, y, **QUIET)
    assert scores["accuracy"] == pytest.approx(np.mean(probabilities.argmax(1) == y))
    assert scores["loss"] == pytest.approx(-np.log(probabilities[np.arange(60), y]).mean(), 1e-5)
    assert sorted(each.name for each in Path().iterdir()) == ["data.npz", "expected.npy", "held.npz", "run", "theirs"]


def test_a_folder_of_fit_gives_what_keras_gives():
    x, y = labelled(32)
    table, model = pd.DataFrame(3 * x + 1), classifier()
    fulltilt.fit(model, table, y, out="run", **QUIET)
    probabilities = np.asarray(model(table.to_numpy()))
    for rows in (table, table.to_numpy(), table.to_numpy().tolist()):
        assert_allclose(fulltilt.predict("run", rows, **QUIET), probabilities, atol=1e-6)
    weights = np.arange(32) / 32
    loss = np.mean(-weights * np.log(probabilities[np.arange(32), y]))
    assert fulltilt.evaluate("run", table, y, sample_weight=weights, **QUIET)["loss"] == pytest.approx(loss, 1e-5)


@pytest.mark.slow
def test_a_saved_model_of_fit_trains_on_in_keras():
    first, second = keras.Input((6,)), keras.Input((6,))
    shared = keras.Sequential([keras.layers.Dense(4), keras.layers.BatchNormalization()])
    model = keras.Model([first, second], keras.layers.Dense(3, "softmax")(shared(first) - 2 * shared(second)))
    model.compile(keras.optimizers.Adam(0.01, epsilon=1e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
    x, y = labelled(32)
    inputs = [x, x[::-1]]
    fulltilt.fit(model, inputs, y, out="run", **QUIET)
    assert_allclose(fulltilt.predict("run", inputs, **QUIET), model.predict(inputs, verbose=0), atol=1e-6)
    saved = keras.saving.load_model("run/model.keras")
    for each in (model, saved):
        each.fit(inputs, y, epochs=2, shuffle=False, verbose=0)
    for own, other in zip(saved.get_weights(), model.get_weights(), strict=True):
        assert_allclose(own, other, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fulltilt.predict("run", np.eye(2), steps=1), "steps is for a Keras model"),
        (lambda: fulltilt.predict("run", np.eye(2), tat=2), "predict has no option --tat"),
        (lambda: fulltilt.predict("run", np.eye(2)), "there is no model 'run'"),
        (lambda: fulltilt.predict("run", {"a": np.eye(2)}), "not a dictionary"),
        (lambda: fulltilt.predict(classifier(), np.eye(6), tta=2), "unexpected keyword argument 'tta'"),
        (lambda: fulltilt.predict("run", ["My card is lost", "Hello"]), "to give texts, pass pandas.DataFrame"),
        (lambda: fulltilt.evaluate("run"), "x is None"),
        (lambda: fulltilt.train(classifier(), "data.npz"), "fulltilt.fit"),
        (lambda: fulltilt.train("mlp", (np.eye(2), np.array(["a", "b"]))), "y must hold numbers"),
    ],
)
def test_mistakes_are_errors(call, message):
    with pytest.raises((fulltilt.Error, TypeError), match=message):
        call()


def test_no_framework_is_imported():
    script = """
import sys, numpy as np, fulltilt
x = np.arange(20.0).reshape(10, 2)
fulltilt.train("mlp", (x, x[:, 0] + 0.5), out="run", device="cpu")
assert fulltilt.predict("run", x, device="cpu").shape == (10, 1)
assert not {"pandas", "keras", "jax", "tensorflow", "torch"} & set(sys.modules)
"""
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert subprocess.run([sys.executable, "-c", script], env=environment, check=False).returncode == 0
