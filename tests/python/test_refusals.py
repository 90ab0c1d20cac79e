"""What cannot be run is refused before any work, by name, and nothing crashes the interpreter."""

import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from command import BUILD
from keras import layers
from twins import classifier, labelled

import fulltilt
from fulltilt._variables import Variables

X, Y = labelled()


class Scaled(layers.Layer):
    def __init__(self, table):
        super().__init__(name="homemade")
        self.table = table

    def call(self, x):
        return x * self.table["scale"]


class Halved(keras.constraints.Constraint):
    pass


class Counter(keras.metrics.Metric):
    pass


class Custom(keras.Model):
    def train_step(self, *arguments):
        raise NotImplementedError


@pytest.mark.usefixtures("without_export")
def test_everything_is_listed_at_once():
    x = keras.Input((6,))
    inner = [layers.Reshape((2, 3, 1)), layers.ConvLSTM1D(4, 3, name="memory"), Scaled({"scale": np.ones(4)})]
    y = layers.Lambda(lambda v: v, name="anonymous")(keras.Sequential(inner, name="inner")(x))
    y = layers.Dense(
        3, "sparsemax", kernel_constraint=Halved(), kernel_regularizer="orthogonal_regularizer", name="odd"
    )(y)
    model = Custom(x, keras.ops.sort(layers.Dense(3, dtype="float16", name="narrow")(y)))
    model.compile(
        keras.optimizers.Muon(weight_decay=None), "tversky", metrics=[Counter(), keras.metrics.AUC(multi_label=True)]
    )
    began = []
    with pytest.raises(fulltilt.Error) as refusal:
        fulltilt.fit(model, X, Y, callbacks=[keras.callbacks.LambdaCallback(on_train_begin=began.append)])
    for part in (
        "layer 'inner/memory' (ConvLSTM1D) is an unknown kind",
        "layer 'inner/homemade' (Scaled) is Python code",
        "layer 'anonymous' (Lambda) is Python code",
        "layer 'odd' (Dense) has activation=\"sparsemax\"",
        "layer 'odd' (Dense) has kernel_constraint=",
        "layer 'odd' (Dense) has kernel_regularizer=\"OrthogonalRegularizer\"",
        "layer 'narrow' (Dense) has dtype=\"float16\"",
        "(Sort) is an unknown kind of operation",
        "the optimizer Muon is unknown",
        "the loss tversky is unknown",
        "the metric AUC has multi_label=true",
        "the metric Counter keeps its own state",
        "overrides train_step",
        "On JAX or TensorFlow, it trains any model",
    ):
        assert part in str(refusal.value)
    assert not began
    assert not model.optimizer.built


@pytest.mark.parametrize(
    ("make", "loss", "message"),
    [
        (lambda: layers.Softmax(axis=None), "mse", "axis=null"),
        (lambda: lambda x: keras.ops.log_softmax(x, axis=None), "mse", "'axis' must be"),
        (lambda: layers.Rescaling(np.ones((3, 1))), "mse", "has scale="),
        (layers.Identity, keras.losses.Dice(axis=-1), "Dice has axis=-1"),
    ],
)
@pytest.mark.usefixtures("without_export")
def test_options_that_would_mean_something_else(make, loss, message):
    x = keras.Input((3, 3))
    model = keras.Model(x, make()(x))
    model.compile(loss=loss)
    with pytest.raises(fulltilt.Error, match=message):
        fulltilt.evaluate(model, np.ones((2, 3, 3)), np.ones((2, 3, 3)))


@pytest.mark.usefixtures("without_export")
def test_compile_settings_matter_only_when_used():
    model = classifier(keras.optimizers.Muon, metrics=[Counter()])
    assert fulltilt.predict(model, X, verbose=0).shape == (70, 3)
    with pytest.raises(fulltilt.Error, match=r"(?s)Muon.*Counter"):
        fulltilt.fit(model, X, Y)


@pytest.mark.usefixtures("without_export")
def test_a_subclassed_model_is_named():
    class Network(keras.Model):
        def call(self, x):
            return x

    with pytest.raises(fulltilt.Error, match="Network wires its layers in Python"):
        fulltilt.predict(Network(), X)


@pytest.mark.usefixtures("without_export")
def test_freezing_without_compiling_again():
    model = classifier()
    fulltilt.fit(model, X, Y, verbose=0)
    model.layers[0].trainable = False
    with pytest.raises(fulltilt.Error, match="compile with a new one"):
        fulltilt.fit(model, X, Y)
    model.layers[1].bias.trainable = False
    with pytest.raises(fulltilt.Error, match="bias must be frozen or not as the layer is"):
        fulltilt.fit(model, X, Y)


def test_an_id_beyond_the_embedding_is_named():
    model = keras.Sequential([keras.Input((2,)), layers.Embedding(5, 3, name="words")])
    with pytest.raises(fulltilt.Error, match="example 1 has the id 5, but the embedding 'words'"):
        fulltilt.predict(model, np.array([[0, 4], [5, 1]]), verbose=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": X[:, :5]}, r"has the shape \[5\]"),
        ({"x": X[:0], "y": Y[:0]}, "no examples"),
        ({"x": X.astype(str)}, "must hold numbers"),
        ({"x": [[1.0] * 6, [2.0]]}, "not a regular array"),
        ({"x": {"a": X, "b": X}}, "it has 'a', 'b'"),
        ({"x": np.where(X > 2, np.nan, X)}, "holds a NaN"),
        ({"x": iter([(X, Y)])}, "must be in them"),
        ({"x": iter([(X, Y, Y, Y)]), "y": None}, "has 4 parts"),
        ({"x": iter([(X, Y)]), "y": None, "epochs": 2}, "no batches in epoch 2"),
        ({"x": iter([(X, Y)]), "y": None, "validation_split": 0.1}, "needs arrays"),
        ({"y": None}, "no targets"),
        ({"y": Y[1:]}, "70 examples"),
        ({"y": Y + 1}, "the label 3"),
        ({"batch_size": 0}, "batch_size must be from 1"),
        ({"validation_split": 1.5}, "between 0 and 1"),
        ({"class_weight": {1: -1.0}}, "class 1"),
        ({"shuffle": "epoch"}, "shuffle must be"),
        ({"device": "abacus"}, "no device 'abacus'"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    model = classifier()
    with pytest.raises(fulltilt.Error, match=message):
        fulltilt.fit(model, **({"x": X, "y": Y, "verbose": 0} | options))
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.filterwarnings("ignore")
def test_no_argument_does_worse_than_an_exception():
    junk = [
        None,
        -1,
        0,
        2**31,
        2**70,
        0.5,
        np.nan,
        "",
        "x",
        b"x",
        [],
        {},
        (),
        [None],
        [[]],
        {"a": 1},
        object(),
        len,
        1j,
    ]
    junk += [
        X,
        Y,
        X[0],
        X[0, 0],
        np.zeros((70, 0)),
        np.zeros((70, 2, 2)),
        [X, X],
        (X, Y),
        (X,),
        (None, None),
        iter([None]),
        range(3),
    ]
    names = [name for name in fulltilt.fit.__annotations__ if name not in ("return", "model")]
    model = classifier()
    failures = 0
    for name in names:
        for value in junk:
            try:
                fulltilt.fit(model, **({"x": X, "y": Y, "verbose": 0} | {name: value}))
            except (TypeError, ValueError, OverflowError):
                failures += 1
    assert failures > len(names) * len(junk) / 2
    with pytest.raises(TypeError, match="must be a Keras 3 model"):
        fulltilt.fit("model.keras", X, Y)


def test_a_tpu_that_keras_holds_is_an_error_with_the_fix(monkeypatch):
    monkeypatch.setattr(Variables, "platform", lambda _: "tpu")
    with pytest.raises(fulltilt.Error, match=r"holds the TPU.*JAX_PLATFORMS"):
        fulltilt.fit(classifier(), X, Y)


def test_a_gpu_whose_memory_keras_holds_is_an_error_with_the_fix(monkeypatch):
    monkeypatch.setattr(Variables, "platform", lambda _: "gpu")
    shutil.copy(BUILD / "lib/libfaulty_plugin.so", "plugin.so")
    Path("plugin.so.fault").write_text("full")
    with pytest.raises(fulltilt.Error, match="import fulltilt before Keras"):
        fulltilt.fit(classifier(), X, Y, device=f"pjrt:{Path.cwd()}/plugin.so")


def test_importing_the_package_imports_no_framework():
    code = "import sys, fulltilt; assert not {'keras', 'jax', 'tensorflow', 'torch'} & sys.modules.keys()"
    subprocess.run(
        [sys.executable, "-c", code], check=True, env={"PYTHONPATH": str(Path(fulltilt.__file__).parents[1])}
    )
