"""predict --features on Keras's models and the built-in ones. Keras is the oracle."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from command import blobs, error_of, pictures, run
from keras import layers

import fulltilt


def saved(*ending):
    stem = [keras.Input((12, 12, 3)), layers.Rescaling(1 / 255), layers.Conv2D(4, 3, name="maps")]
    model = keras.Sequential([*stem, *ending])
    model.save("model.keras")
    return model


def value_of(model, layer, x):
    return np.asarray(keras.Model(model.inputs[0], model.get_layer(layer).output)(x))


@pytest.fixture(autouse=True)
def x(in_scratch_folder):
    images, y = pictures()
    np.savez("a.npz", x=images, y=y)
    return images


def test_a_classifier_gives_what_its_last_layer_sees(x, device):
    model = saved(
        layers.Flatten(), layers.Dense(5, "tanh", name="seen"), layers.Dropout(0.5), layers.Dense(3, "softmax")
    )
    run(f"predict model.keras --data a.npz --features --out out.npy --device {device}")
    np.testing.assert_allclose(np.load("out.npy"), value_of(model, "seen", x), atol=1e-5)


@pytest.mark.parametrize("is_backbone", [True, False])
def test_feature_maps_are_averaged(x, is_backbone):
    head = [] if is_backbone else [layers.Conv2D(3, 1), layers.GlobalAveragePooling2D(), layers.Softmax()]
    expected = value_of(saved(*head), "maps", x).mean((1, 2))
    np.testing.assert_allclose(fulltilt.predict("model.keras", x, features=True), expected, atol=1e-5)


def test_a_built_in_run_writes_them_with_their_ids_and_replaces_only_such_files():
    x, y = blobs(40)
    pd.DataFrame(x, columns=list("abcd")).assign(id=[f"row{i}" for i in range(40)], label=y).to_csv(
        "a.csv", index=False
    )
    run("train mlp --data a.csv --steps 3 --out run")
    for _ in range(2):
        run("predict run --data a.csv --features --out vectors.csv")
    vectors = pd.read_csv("vectors.csv", index_col="id")
    assert (vectors.index[1], vectors.columns[1]) == ("row1", "embedding_1")
    last = [layer for layer in keras.saving.load_model("run/model.keras").layers if layer.weights][-1]
    np.testing.assert_allclose(last(vectors.to_numpy()), fulltilt.predict("run", "a.csv"), atol=1e-5)
    Path("other.csv").write_text("id,embedding_0,label\n1,2,3\n")
    assert "seems to hold data" in error_of("predict run --data a.csv --features --out other.csv")


def test_what_makes_no_sense_is_refused():
    saved(layers.Flatten(), layers.Dense(3, "softmax"))
    for flag in ("--probabilities", "--classes", "--tta 2", "--like a.npz"):
        error = error_of(f"predict model.keras --data a.npz --features --out out.csv {flag}")
        assert f"--features cannot go with {flag.split()[0]}" in error
    run("train model.keras --data a.npz --new-head --folds 2 --steps 1 --out folds")
    assert "name one fold, such as folds/fold-0" in error_of("predict folds --data a.npz --features --out out.npy")
    run("predict folds/fold-0 --data a.npz --features --out out.npy")
    assert np.load("out.npy").shape == (24, 400)


def test_padding_is_left_out_of_the_mean_over_positions():
    ids = keras.Input((6,), dtype="int32")
    states = layers.Dense(3, "tanh", name="states")(layers.Embedding(9, 4, mask_zero=True)(ids))
    model = keras.Model(ids, layers.Dense(2, "softmax")(states))
    model.save("model.keras")
    x = np.array([[3, 1, 4, 0, 0, 0], [1, 5, 0, 0, 0, 0], [2, 6, 5, 3, 5, 8]], "int32")
    expected = [row[kept].mean(0) for row, kept in zip(value_of(model, "states", x), x > 0, strict=True)]
    np.testing.assert_allclose(fulltilt.predict("model.keras", x, features=True), expected, atol=1e-5)
