"""The models of the tests on JAX's devices."""

import keras
import numpy as np
from keras import layers


class Gate(layers.Layer):
    def call(self, x):
        return x * keras.ops.sigmoid(x)


def compiled(members, optimizer, seed):
    model = keras.Sequential([keras.Input((24,)), *members, layers.Dense(3)])
    rng = np.random.default_rng(seed)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(size=weight.shape) / np.sqrt(weight.shape[0]))
    # It is frozen, and differs between the hosts too.
    model.layers[-1].trainable = False
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def dense(units, activation=None):
    return layers.Dense(units, activation, kernel_initializer="zeros")


def normalized(seed):
    return compiled([dense(16), layers.BatchNormalization(), layers.ReLU()], keras.optimizers.SGD(0.05, 0.9), seed)


def wide(seed, activation=lambda: layers.Activation("tanh")):
    """Its weights take 2.9 MB. One kernel's rows do not divide among 8 devices, nor do its elements."""
    members = [each for units in (*[256] * 11, 125, 125) for each in (dense(units), activation())]
    return compiled(members, keras.optimizers.Adam(1e-3, epsilon=1e-3, global_clipnorm=1.0), seed)


MODELS = {"normalized": normalized, "wide": wide, "wide_exported": lambda seed: wide(seed, Gate)}


def data_for(model):
    """With batches of 16, the last has fewer examples than there are devices."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(37, *model.input_shape[1:])).astype("float32"), rng.integers(0, 3, 37)
