"""--new-head and --freeze on Keras models."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from command import error_of, pictures, result_of, run
from keras import layers


def backbone():
    """A stem and two residual blocks."""
    images = keras.Input((12, 12, 3))
    x = layers.BatchNormalization(name="stem_norm")(layers.Conv2D(4, 3, name="stem")(images / 255))
    for name in ("first", "second"):
        branch = layers.Conv2D(4, 3, padding="same", activation="relu", name=f"{name}_a")(x)
        x = layers.ReLU()(x + layers.Conv2D(4, 3, padding="same", name=f"{name}_b")(branch))
    return keras.Model(images, x, name="body")


def classifier(*ending):
    return keras.Sequential([keras.Input((12, 12, 3)), backbone(), layers.GlobalAveragePooling2D(), *ending])


def unchanged_layers(before, after):
    old = {weight.path: weight.numpy() for weight in before.weights}
    same = [weight for weight in after.weights if any(np.array_equal(value, weight.numpy()) for value in old.values())]
    return {weight.path.split("/")[-2] for weight in same}


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    x, y = pictures()
    np.savez("a.npz", x=x, y=y)
    return x


@pytest.mark.parametrize(
    "make",
    [backbone, lambda: classifier(layers.Dense(7, "softmax")), lambda: classifier(layers.Dense(7), layers.Softmax())],
    ids=["features", "dense", "softmax"],
)
def test_keras_loads_a_model_with_a_new_head_and_agrees(make, data):
    model = make()
    model.save("model.keras")
    run("train model.keras --data a.npz --new-head --freeze --epochs 3 --out run")
    trained = keras.saving.load_model("run/model.keras")
    assert [tuple(weight.shape) for weight in trained.trainable_weights] == [(4, 3), (3,)]
    assert unchanged_layers(model, trained) == {"stem", "stem_norm", "first_a", "first_b", "second_a", "second_b"}
    run("predict run --data a.npz --out out.npy")
    np.testing.assert_allclose(np.load("out.npy"), trained(data), atol=1e-5)
    np.testing.assert_allclose(np.load("out.npy").sum(1), 1, atol=1e-5)


def test_freezing_blocks_trains_as_keras_does_with_those_layers_frozen(data):
    model = classifier(layers.Dense(3, "softmax"))
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    model.save("model.keras")
    output = run("train model.keras --data a.npz --freeze 2 --out run").stderr
    assert "2 of 3 blocks, up to 'body/first_b'" in output
    for layer in model.layers[0].layers:
        layer.trainable = not layer.name.startswith(("stem", "first"))
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    model.train_on_batch(data, np.load("a.npz")["y"])
    for ours, theirs in zip(keras.saving.load_model("run/model.keras").get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    whole, head = (result_of(f"plan model.keras {flag}")["flops_per_step"] for flag in ("", "--freeze"))
    assert head < 0.4 * whole


def test_a_second_stage_thaws_what_the_first_froze():
    model = backbone()
    model.trainable = False
    model.save("model.keras")
    run("train model.keras --data a.npz --new-head --freeze --out first")
    run("train first --data a.npz --freeze 0 --optimizer sgd --out second")
    first, second = (keras.saving.load_model(f"{name}/model.keras") for name in ("first", "second"))
    assert unchanged_layers(first, second) == set()
    assert len(second.trainable_weights) == 14


def test_a_new_head_on_a_run_finds_its_columns_by_name():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)) * [1, 50], columns=["a", "b"])
    table.assign(label=np.arange(30) % 2).to_csv("first.csv", index=False)
    (table[["b", "a"]] + 9).assign(target=np.arange(30) % 3).to_csv("second.csv", index=False)
    run("train mlp --data first.csv --out first")
    run("train first --data second.csv --new-head --freeze --out second")
    first, second = (json.loads(Path(name, "run.json").read_text())["preprocessing"] for name in ("first", "second"))
    assert second["input"] == first["input"]
    assert second["target"]["names"] == ["0", "1", "2"]


def test_a_head_that_cannot_be_found_is_refused():
    classifier(layers.Softmax()).save("model.keras")
    assert "include_top=False" in error_of("train model.keras --data a.npz --new-head")
