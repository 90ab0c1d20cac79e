"""The user's own Keras layers, with Keras on PyTorch, against Keras's own `fit`."""

import keras
import numpy as np
import pytest
import torch
from keras import layers, ops
from numpy.testing import assert_allclose

import fulltilt


class Gated(layers.Layer):
    def build(self, shape):
        self.inner = layers.Dense(shape[-1], kernel_regularizer="l2")
        self.inner.build(shape)
        self.gain = self.add_weight(shape=shape[-1:], initializer="ones")

    def call(self, x, other=None, scale=1.0):
        self.add_loss(0.1 * ops.mean(x * x))
        return ops.sigmoid(self.inner(x)) * self.gain * scale + (x if other is None else other)


class Centred(layers.Layer):
    def build(self, shape):
        self.mean = self.add_weight(shape=shape[-1:], initializer="zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            self.mean.assign(0.5 * self.mean + 0.5 * ops.mean(x, axis=(0, 1)))
        return x - ops.stop_gradient(self.mean)


class MaskedSumAndFirst(layers.Layer):
    def call(self, x, mask=None):
        return ops.sum(x * ops.cast(mask, x.dtype)[..., None], axis=1), x[:, 0]

    def compute_mask(self, x, mask=None):
        return [None, None]


class Block(layers.Layer):
    def __init__(self):
        super().__init__()
        self.supports_masking = True
        self.attention, self.norm = layers.MultiHeadAttention(2, 4), layers.LayerNormalization()

    def call(self, x):
        return self.norm(x + self.attention(x, x))


def frozen_within():
    layer = Gated()
    layer.build((None, None, 6))
    layer.inner.trainable = False
    return layer


def pooled(x):
    return layers.GlobalAveragePooling1D()(x)


def wrapped_module():
    return layers.TorchModuleWrapper(
        torch.nn.Sequential(torch.nn.Linear(6, 4), torch.nn.GELU()), output_shape=(None, 4)
    )


BODIES = {
    "weights, penalties and keywords": lambda x: Gated()(pooled(x), other=x[:, 1], scale=2.0),
    "a statistic": lambda x: layers.Flatten()(Centred()(x)),
    "a mask and two results": lambda x: layers.Concatenate()(MaskedSumAndFirst()(x)),
    "attention that passes its mask on": lambda x: pooled(Block()(x)),
    "a frozen part": lambda x: frozen_within()(pooled(x)),
    "a lambda in a nested model": lambda x: keras.Sequential([layers.Lambda(lambda y: torch.tanh(y) ** 2), Gated()])(
        pooled(x)
    ),
    "a module": lambda x: wrapped_module()(pooled(x)),
}
X = np.random.default_rng(0).integers(1, 9, (12, 5)) * (np.arange(5) < 2 + np.arange(12)[:, None] % 4)
Y = np.arange(12) % 3


def classifier(body):
    keras.utils.set_random_seed(0)
    ids = keras.Input((5,), dtype="int32")
    model = keras.Model(ids, layers.Dense(3, "softmax")(body(layers.Embedding(9, 6, mask_zero=True)(ids))))
    model.compile(keras.optimizers.SGD(0.3, momentum=0.5), "sparse_categorical_crossentropy")
    return model


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize("name", BODIES)
def test_a_layer_of_ones_own_trains_as_in_keras(name, device):
    ours, theirs = classifier(BODIES[name]), classifier(BODIES[name])
    options = {"batch_size": 4, "epochs": 2, "shuffle": False, "verbose": 0}
    expected = theirs.fit(X, Y, **options).history["loss"]
    assert_allclose(fulltilt.fit(ours, X, Y, device=device, **options).history["loss"], expected, rtol=1e-4)
    for own, other in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        assert_allclose(own, other, atol=1e-4)
    assert_allclose(fulltilt.predict(ours, X, device=device, verbose=0), theirs.predict(X, verbose=0), atol=1e-4)


def test_a_run_with_dropout_in_such_a_layer_resumes_exactly():
    class Noisy(layers.Layer):
        def __init__(self):
            super().__init__()
            self.drop = layers.Dropout(0.5)

        def call(self, x, training=None):
            return self.drop(x, training=training)

    whole, first, second, plain = (
        classifier(lambda x, own=own: own()(pooled(x))) for own in (Noisy, Noisy, Noisy, layers.Identity)
    )
    options = {"batch_size": 4, "verbose": 0, "seed": 1, "replicas": 2}
    losses = fulltilt.fit(whole, X, Y, epochs=2, **options).history["loss"]
    assert losses != pytest.approx(fulltilt.fit(plain, X, Y, epochs=2, **options).history["loss"])
    fulltilt.fit(first, X, Y, epochs=1, out="run", **options)
    fulltilt.fit(second, X, Y, epochs=2, out="run", resume=True, **options)
    assert all(map(np.array_equal, second.get_weights(), whole.get_weights()))


def test_a_module_of_unknown_shape_is_refused():
    model = keras.Sequential([keras.Input((5,)), layers.TorchModuleWrapper(torch.nn.Linear(5, 3)), layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(fulltilt.Error, match="its output_shape"):
        fulltilt.fit(model, X, Y, verbose=0)


def test_a_layer_that_cannot_be_exported_is_named_with_its_line():
    class Choosy(layers.Layer):
        def call(self, x):
            return x if x.sum() > 0 else -x

        def compute_output_shape(self, shape):
            return shape

    with pytest.raises(fulltilt.Error, match=r"(?s)choosy.*test_own_keras_layers\.py.*x\.sum\(\) > 0"):
        fulltilt.fit(classifier(lambda x: Choosy()(pooled(x))), X, Y, verbose=0)
