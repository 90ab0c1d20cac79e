"""Each layer option gives Keras's predictions and Keras's update, from memory and from a file."""

import re

import keras
import layer_families
import layer_table
import numpy as np
import pytest
from command import DEVICES, ROOT, run
from keras import layers
from twins import expect_close, expect_same_fit, expect_same_results, expect_same_variables, normal, stir, twins

import fulltilt

COUNT = 6
pytestmark = pytest.mark.filterwarnings("ignore:.*(mask attached|Gradients do not exist)")


def compiled(family):
    model = layer_table.model_of(family)
    stir(model)
    for layer in model.layers:
        layer.finalize_state() if isinstance(layer, layers.Normalization) else None
    model.compile(keras.optimizers.SGD(0.05), "mse")
    return model


def data_for(family, model):
    x = normal(COUNT, *layer_table.FAMILIES[family])
    if family is layer_table.tokens:
        x = np.random.default_rng(0).integers(1, 9, x.shape) * (np.arange(7) < np.array([7, 3, 5, 1, 6, 2])[:, None])
    return x, {name: normal(COUNT, *output.shape[1:]) for name, output in model.output.items()}


@pytest.mark.parametrize("family", layer_table.FAMILIES, ids=lambda family: family.__name__)
def test_every_option(family):
    ours, theirs = twins(lambda: compiled(family))
    x, y = data_for(family, ours)
    first = ours.get_weights()
    ours.save("model.keras")
    predictions = theirs.predict(x, verbose=0)
    measured = theirs.fit(x, y, verbose=0, shuffle=False).history
    for device in DEVICES:
        ours.set_weights(first)
        ours.optimizer.iterations.assign(0)
        expect_same_results(fulltilt.predict(ours, x, verbose=0, device=device), predictions)
        expect_same_results(fulltilt.fit(ours, x, y, verbose=0, device=device).history, measured)
        expect_same_variables(ours, theirs)

    np.savez("data.npz", x=x, **{f"y_{i}": y[name] for i, name in enumerate(sorted(y))})
    run("train model.keras --data data.npz --out run")
    if family is layer_table.wirings:
        # Keras cannot load a layer that nested models share, from its own file either.
        run("evaluate run --data data.npz")
    else:
        expect_same_variables(keras.saving.load_model("run/model.keras"), theirs)


def test_the_table_has_every_kind_of_layer_and_every_option():
    source = (ROOT / "src/nn/layers/kinds.cpp").read_text()
    kinds = set(re.findall(r'\{"([A-Z]\w+)", ', source)) - {"Lambda", "Imported"}
    options = set(re.findall(r"FULLTILT_FIELD\((\w+)\);", (ROOT / "src/models/keras/layer_fields.h").read_text()))
    assert len(kinds) > 50
    values = {}
    for model in (table.model_of(family) for table in (layer_table, layer_families) for family in table.FAMILIES):
        for layer in model.layers:
            kinds.discard(type(layer).__name__)
            for option, value in layer.get_config().items():
                values.setdefault(option, set()).add(str(value))
    assert kinds == set()
    # Those that vary in no case are random, and are tested below, or are sizes that no layer can do without.
    fixed = {option for option in options if len(values[option]) < 2}
    assert fixed <= {
        "rate",
        "dropout",
        "recurrent_dropout",
        "stddev",
        "input_dim",
        "n",
        "dims",
        "target_shape",
        "offset",
        "max_value",
        "threshold",
        "alpha",
    }


@pytest.mark.parametrize("training", [False, True])
def test_a_call_that_fixes_its_mode(training):
    def build():
        x = keras.Input((4,))
        inner = keras.Sequential(
            [layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.0 if training else 0.5)]
        )
        model = keras.Model(x, inner(layers.BatchNormalization()(x), training=training))
        model.compile("sgd", "mse")
        return model

    ours, theirs = expect_same_fit(build, normal(9, 4), normal(9, 3), epochs=2)
    expect_close(fulltilt.predict(ours, normal(9, 4), verbose=0), theirs(normal(9, 4)))


def sample(layer, x, device):
    inputs = keras.Input(x.shape[1:])
    return fulltilt.predict(keras.Model(inputs, layer(inputs, training=True)), x, 500, verbose=0, device=device)


@pytest.mark.parametrize(
    ("make", "shape", "shared"),
    [
        (lambda: layers.Dropout(0.25), (5, 4), ()),
        (lambda: layers.Dropout(0.25, noise_shape=(None, 5, 1)), (5, 4), (2,)),
        (lambda: layers.SpatialDropout1D(0.25), (5, 4), (1,)),
        (lambda: layers.SpatialDropout2D(0.25), (3, 2, 4), (1, 2)),
    ],
)
def test_dropout_keeps_its_share_of_whole_cells(make, shape, shared, device):
    y = sample(make(), np.ones((2000, *shape), "float32"), device)
    expect_close(np.unique(y), [0, 1 / 0.75])
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert [axis for axis in range(y.ndim) if not np.ptp(y, axis).any()] == list(shared)
    assert not np.array_equal(y[:500], y[500:1000])


def test_gaussian_noise_is_normal(device):
    noise = sample(layers.GaussianNoise(0.5), np.ones((2000, 20), "float32"), device) - 1
    assert (noise.mean(), noise.std(), (abs(noise) < 0.5).mean()) == pytest.approx((0, 0.5, 0.6827), abs=0.01)


def test_attention_dropout_varies_about_the_plain_result(device):
    attention = layers.MultiHeadAttention(2, 3, dropout=0.3)
    x = np.repeat(normal(1, 5, 4), 4000, axis=0)
    y = sample(lambda inputs, training: attention(inputs, inputs, training=training), x, device)
    assert y.std(0).min() > 0.01
    expect_close(y.mean(0), attention(x[:1], x[:1])[0], bound=0.02)
