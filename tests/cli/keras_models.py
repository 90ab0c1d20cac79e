"""Small Keras models, and their data."""

import keras
import numpy as np
from keras import layers

CLASSES = 5
ACTIVATIONS = [
    *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "swish", "mish", "sigmoid", "hard_sigmoid", "hard_silu"),
    *("tanh", "softplus", "softsign", "exponential", "softmax", "log_softmax", "linear"),
]


def sequential():
    return keras.Sequential(
        [
            keras.Input((9, 8, 2)),
            layers.Conv2D(6, 3, padding="same", use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Conv2D(7, (2, 3), activation="tanh"),
            layers.Flatten(),
            layers.Dense(11, "relu"),
            layers.Dense(CLASSES, "softmax"),
        ]
    )


def branching():
    images = keras.Input((9, 8, 2))
    stem = layers.Conv2D(4, 3, strides=2, padding="same", activation="gelu")(images)
    shared = layers.Conv2D(4, 2, padding="same", activation="tanh")
    left = layers.BatchNormalization()(layers.Conv2D(4, 1, use_bias=False)(stem))
    joined = layers.Add()([shared(shared(stem)), left, stem])
    pooled = [
        layers.GlobalAveragePooling2D()(joined),
        layers.GlobalMaxPooling2D()(joined),
        layers.Reshape((-1,))(layers.AveragePooling2D(3, 2, "same")(left)),
    ]
    return keras.Model(images, layers.Softmax()(layers.Dense(CLASSES)(layers.Concatenate()(pooled))))


def with_every_option():
    images = keras.Input((9, 8, 4))
    x = layers.Rescaling([0.5, 1.0, 2.0, -1.0], 0.25)(images)
    norm = layers.BatchNormalization(momentum=0.5, epsilon=0.1)
    branches = [
        layers.Conv2D(6, (3, 2), strides=(2, 1), groups=2)(x),
        layers.Conv2D(3, 3, dilation_rate=(2, 1), padding="same")(x),
        layers.Conv2D(3, 4, strides=3, padding="same", trainable=False)(x),
        layers.MaxPooling2D((3, 2), (2, 1), "same")(x),
        layers.AveragePooling2D(2, 3)(x),
        layers.Add()([x, layers.GlobalAveragePooling2D(keepdims=True)(x), layers.GlobalMaxPooling2D()(x)]),
        layers.BatchNormalization(axis=1, center=False)(x),
        layers.BatchNormalization(scale=False)(x),
        layers.BatchNormalization(trainable=False)(x),
        layers.Concatenate(axis=1)([norm(x), norm(images)]),
        layers.Softmax(axis=2)(layers.Dense(3)(x)),
        layers.Dropout(0.0, noise_shape=(None, 1, 1, 4), seed=3)(x),
    ]
    hidden = layers.Dense(7, kernel_initializer="he_normal")(layers.Rescaling(0.3)(layers.Flatten()(x)))
    branches += [layers.Activation(name)(hidden) for name in ACTIVATIONS]
    branches += [layer(hidden) for layer in (layers.ReLU(1.5, 0.1, 0.3), layers.LeakyReLU(), layers.ELU(0.7))]
    x = layers.Concatenate()([layers.Flatten()(branch) for branch in branches])
    return keras.Model(images, layers.Dense(CLASSES, "softmax")(layers.Rescaling(0.1)(x)))


def with_two_inputs():
    first, second = keras.Input((6,)), keras.Input((3,), dtype="int32")
    x = layers.Concatenate()([layers.Dense(4, "tanh")(second), layers.Dense(4, "tanh")(first)])
    return keras.Model([first, second], layers.Dense(CLASSES, "softmax")(x))


def with_nesting():
    first, second = keras.Input((6,)), keras.Input((3,))
    x = keras.Sequential([layers.Reshape((3, 2)), layers.Conv1DTranspose(2, 2, 2), layers.Cropping1D()])(first)
    inner = keras.Input((4, 2))
    x = keras.Model(inner, layers.MultiHeadAttention(1, 2)(inner, inner))(x)
    return keras.Model([first, second], keras.ops.concatenate([x[:, -1] * 2, second], axis=1))


def dense(outputs=CLASSES, activation=None):
    return keras.Sequential([keras.Input((6,)), layers.Dense(8, "tanh"), layers.Dense(outputs, activation)])


def inputs_for(model, count, rng):
    return [(rng.normal(size=(count, *x.shape[1:])) * 1.5).astype(x.dtype) for x in model.inputs]


def save_data(path, inputs, y, **others):
    np.savez(path, **{f"x_{i}": x for i, x in enumerate(inputs)}, y=y, **others)


def damaged(config, rng):
    """With one value, anywhere in it, replaced."""
    junk = [None, -1, 0, 2**62, 1e300, "", "dense", [], {}, [[]], True, [None, -5], ["dense", 0, 0]]

    def places(node):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield node, key
            if isinstance(child, dict | list):
                yield from places(child)

    choices = list(places(config))
    node, key = choices[rng.integers(len(choices))]
    node[key] = junk[rng.integers(len(junk))]
    return config
