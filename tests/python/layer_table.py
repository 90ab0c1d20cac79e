"""Every kind of layer, and every option of it that Fulltilt takes. A case maps an input to an output."""

import keras
import numpy as np
from keras import layers as L
from keras import ops, regularizers

L1, L2, L1L2 = regularizers.L1(0.01), regularizers.L2(0.02), regularizers.L1L2(0.01, 0.03)
ACTIVATIONS = [
    *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "swish", "mish", "sigmoid", "hard_sigmoid", "hard_silu"),
    *("tanh", "softplus", "softsign", "exponential", "softmax", "log_softmax", "linear"),
]


def after(layer, *others, **arguments):
    """Feeds `layer` the input and `others` of it, each through weights, so that its input gradient is tested too."""

    def wire(x):
        inputs = [L.Dense(x.shape[-1])(x), *(other(x) for other in others)]
        return layer(inputs) if others and not isinstance(layer, L.MultiHeadAttention) else layer(*inputs, **arguments)

    return wire


def dense(units):
    return lambda x: L.Dense(units)(x)


def shorter(units):
    return lambda x: L.Dense(units)(L.Cropping1D((2, 1))(x))


def pooled(x):
    return L.Dense(x.shape[-1])(L.GlobalAveragePooling1D()(x))


def images():
    """[9, 8, 4]"""
    return [
        after(L.Conv2D(6, (3, 2), strides=(2, 1), groups=2, activation="tanh")),
        after(L.Conv2D(3, 3, dilation_rate=(2, 1), padding="same", use_bias=False)),
        after(L.Conv2D(3, 4, strides=3, padding="same", trainable=False, kernel_regularizer=L2)),
        after(L.Conv2D(2, 1, kernel_regularizer=L1, bias_regularizer=L2, activity_regularizer=regularizers.L2(1e-3))),
        after(L.DepthwiseConv2D(3, strides=2, padding="same", use_bias=False)),
        after(
            L.DepthwiseConv2D((2, 3), depth_multiplier=2, dilation_rate=2, activation="tanh", depthwise_regularizer=L2)
        ),
        after(L.SeparableConv2D(5, 3, strides=2, padding="same", depth_multiplier=3, activation="elu")),
        after(
            L.SeparableConv2D(3, 2, dilation_rate=2, use_bias=False, depthwise_regularizer=L1, pointwise_regularizer=L2)
        ),
        after(L.Conv2DTranspose(3, 3, strides=2, padding="same", activation="tanh")),
        after(L.Conv2DTranspose(2, (4, 2), strides=(2, 3), padding="same", use_bias=False)),
        after(L.Conv2DTranspose(2, (2, 3), strides=(3, 2), kernel_regularizer=L2)),
        after(L.Conv2DTranspose(2, 3, strides=2, output_padding=(1, 0))),
        after(L.Conv2DTranspose(2, (3, 4), strides=3, padding="same", output_padding=1)),
        after(L.Conv2DTranspose(2, 3, dilation_rate=(2, 1))),
        after(L.MaxPooling2D((3, 2), (2, 1), "same")),
        after(L.AveragePooling2D(3, 2, "same")),
        after(L.AveragePooling2D(2)),
        after(L.GlobalAveragePooling2D(keepdims=True)),
        after(L.GlobalMaxPooling2D()),
        after(L.UpSampling2D((2, 3))),
        after(L.UpSampling2D((3, 2), interpolation="bilinear")),
        after(L.ZeroPadding2D(((1, 0), (2, 3)))),
        after(L.Cropping2D(((1, 2), (0, 3)))),
        after(L.BatchNormalization(momentum=0.5, epsilon=0.1, gamma_regularizer=L1, beta_regularizer=L2)),
        after(L.BatchNormalization(axis=1, center=False)),
        after(L.BatchNormalization(scale=False)),
        after(L.BatchNormalization(trainable=False)),
        after(L.GroupNormalization(2, epsilon=0.1, gamma_regularizer=L2)),
        after(L.GroupNormalization(-1, axis=3, center=False, scale=False)),
        after(L.LayerNormalization(axis=(1, 3))),
        after(L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1])),
        after(L.Rescaling([0.5, 1.0, 2.0, -1.0], 0.25)),
        after(L.PReLU(shared_axes=[1, 2], alpha_regularizer=L2)),
        after(L.Permute((3, 1, 2))),
        after(L.Reshape((-1, 6))),
        after(L.Flatten()),
        after(L.SpatialDropout2D(0.0, seed=1)),
        after(L.Dropout(0.0, noise_shape=(None, 1, 1, 4), seed=3)),
        after(L.MultiHeadAttention(2, 3, value_dim=5), dense(3)),
    ]


def pictures():
    """[9, 8, 3]. The random layers have ranges that leave them no choice."""

    def fixed(value):
        return (value, value)

    def positive(layer):
        return lambda x: layer(L.Dense(3, "sigmoid")(x))

    def flipped(mode):
        return lambda x: L.GlobalAveragePooling2D()(after(L.RandomFlip(mode))(x))

    return [
        after(L.Resizing(13, 5)),
        after(L.Resizing(4, 11, "nearest")),
        after(L.Resizing(2, 12, "bicubic", antialias=True)),
        after(L.Resizing(3, 5, crop_to_aspect_ratio=True, antialias=True)),
        after(L.Resizing(7, 4, "bicubic", pad_to_aspect_ratio=True, fill_value=0.5)),
        after(L.Resizing(3, 6, pad_to_aspect_ratio=True)),
        after(L.CenterCrop(4, 5)),
        after(L.CenterCrop(6, 11)),
        *(flipped(mode) for mode in ("horizontal", "vertical", "horizontal_and_vertical")),
        after(L.RandomRotation(fixed(0.1), seed=1)),
        after(L.RandomRotation(fixed(-0.3), "constant", "nearest", fill_value=2.0)),
        after(L.RandomZoom(fixed(0.7), fill_mode="wrap")),
        after(L.RandomZoom(fixed(-0.3), fixed(0.4), "constant", fill_value=-1.0)),
        after(L.RandomTranslation(fixed(0.3), fixed(-0.2), "nearest")),
        after(L.RandomTranslation(fixed(-0.8), fixed(0.9), "wrap", "nearest")),
        after(L.RandomShear()),
        after(L.RandomShear(fixed(0.0), fixed(0.0))),
        after(L.RandomCrop(9, 8)),
        after(L.RandomBrightness(fixed(0.2), (-1, 1))),
        after(L.RandomContrast(0.0, (-0.5, 2))),
        positive(L.RandomSaturation(fixed(0.7), (0, 1))),
        positive(L.RandomHue(fixed(1.0), (0, 1))),
        after(L.RandomGrayscale(1.0)),
        after(L.RandomInvert(fixed(1.0), (0, 2))),
        after(L.RandomErasing(fixed(1.0), fixed(1.0), 3.0, (0, 2))),
    ]


def sequences():
    """[7, 4]"""
    return [
        after(L.Conv1D(6, 3, strides=2, groups=2, activation="tanh")),
        after(L.Conv1D(3, 3, dilation_rate=2, padding="causal", use_bias=False)),
        after(L.Conv1D(3, 2, strides=2, padding="causal")),
        after(L.Conv1D(3, 4, padding="same")),
        after(L.DepthwiseConv1D(3, strides=2, padding="same", depth_multiplier=2, activation="tanh")),
        after(L.DepthwiseConv1D(2, dilation_rate=3, use_bias=False)),
        after(L.SeparableConv1D(5, 3, strides=2, padding="same", depth_multiplier=2, activation="tanh")),
        after(L.SeparableConv1D(2, 2, dilation_rate=2, use_bias=False)),
        after(L.Conv1DTranspose(3, 4, strides=2, padding="same", activation="tanh")),
        after(L.Conv1DTranspose(2, 3, strides=3, output_padding=2, use_bias=False)),
        after(L.Conv1DTranspose(2, 2, dilation_rate=3, padding="same")),
        after(L.MaxPooling1D(3, 2, "same")),
        after(L.AveragePooling1D(2, 3, "same")),
        after(L.GlobalMaxPooling1D(keepdims=True)),
        after(L.GlobalAveragePooling1D()),
        after(L.UpSampling1D(3)),
        after(L.ZeroPadding1D((2, 1))),
        after(L.Cropping1D((0, 2))),
        after(L.SpatialDropout1D(0.0)),
        after(L.GaussianNoise(0.0, seed=2)),
        after(L.LayerNormalization(epsilon=0.1, gamma_regularizer=L1L2)),
        after(L.LayerNormalization(axis=1, center=False, scale=False)),
        after(L.UnitNormalization(axis=(1, 2))),
        after(L.Normalization(axis=None, mean=0.5, variance=2.0, invert=True)),
        after(L.Softmax(axis=1)),
        after(L.PReLU()),
        after(L.Identity()),
        after(L.MultiHeadAttention(2, 3, kernel_regularizer=L2, bias_regularizer=L1), dense(4), use_causal_mask=True),
        after(L.MultiHeadAttention(3, 2, use_bias=False, output_shape=(2, 3), seed=1), shorter(3), shorter(5)),
        after(L.MultiHeadAttention(1, 4, attention_axes=1), dense(4)),
        lambda x: L.MultiHeadAttention(2, 2)(x, x, return_attention_scores=True)[1],
        lambda x: L.MultiHeadAttention(2, 2)(
            query=x, value=x, attention_mask=ops.matmul(x, ops.transpose(x, (0, 2, 1))) > 0
        ),
        *(after(kind(), dense(4), pooled) for kind in (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)),
        after(L.Subtract(), dense(4)),
        after(L.Concatenate(axis=1), shorter(4)),
        after(L.Dot(2), shorter(4)),
        after(L.Dot((1, -2), normalize=True), dense(3)),
    ]


def vectors():
    """[6]"""
    adapted = L.Normalization()
    adapted.adapt(np.arange(18.0).reshape(3, 6) ** 2 / 50)
    return [
        *(L.Dense(3, name) for name in ACTIVATIONS),
        after(L.Activation("mish", activity_regularizer=L1)),
        after(
            L.Dense(2, use_bias=False, kernel_initializer="he_normal", kernel_regularizer=L1L2, activity_regularizer=L2)
        ),
        after(L.ReLU(1.5, 0.1, 0.3)),
        after(L.LeakyReLU(0.1)),
        after(L.ELU(0.7)),
        after(L.RepeatVector(3)),
        after(L.Dot(-1), dense(6)),
        adapted,
    ]


def tokens():
    """[7] ids below 9, with zeros for padding."""

    def masked(*layers):
        def wire(ids):
            x = L.Embedding(9, 4, mask_zero=True)(ids)
            for layer in layers:
                x = layer(x)
            return x

        return wire

    def merged(layer, other):
        return lambda ids: L.GlobalAveragePooling1D()(layer([masked()(ids), other(ids)]))

    def shifted(ids):
        return masked()(ops.roll(ids, 1, axis=1))

    unmasked = L.Embedding(9, 4, embeddings_regularizer=L2, activity_regularizer=regularizers.L2(1e-3))
    return [
        unmasked,
        masked(L.Dense(3)),
        masked(L.Dense(3, "tanh"), L.Dropout(0.0), L.LayerNormalization(), L.GlobalAveragePooling1D()),
        masked(L.BatchNormalization(momentum=0.5), L.ReLU(), L.GlobalAveragePooling1D(keepdims=True)),
        masked(lambda x: ops.cast(x, "float32"), L.GlobalAveragePooling1D()),
        masked(L.Conv1D(2, 3), L.GlobalAveragePooling1D()),
        masked(lambda x: L.MultiHeadAttention(2, 3)(x, x), L.GlobalAveragePooling1D()),
        masked(keras.Sequential([L.Dense(3), L.GlobalAveragePooling1D()])),
        lambda ids: L.GlobalAveragePooling1D()(L.Embedding(9, 2)(ids), mask=ids > 0),
        *(merged(kind(), shifted) for kind in (L.Add, L.Multiply, L.Maximum, L.Concatenate)),
        *(merged(kind(), L.Embedding(9, 4)) for kind in (L.Add, L.Multiply, L.Minimum)),
    ]


def wirings():
    """[7, 4]"""
    shared = L.Dense(4, "tanh")
    first = keras.Input((7, 4))
    forked = keras.Model(first, [shared(first), L.BatchNormalization(momentum=0.5)(first), L.Dense(2)(first)])
    frozen = keras.Sequential([L.Dense(3), L.BatchNormalization()], trainable=False)
    pair = {"b": keras.Input((7, 4), name="b"), "a": keras.Input((4,), name="a")}
    keyed = keras.Model(pair, L.Add()([pair["a"], keras.Sequential([L.Dense(4), shared])(pair["b"])]))
    return [
        lambda x: shared(shared(x)),
        after(lambda x: L.Multiply()([x, np.linspace(0, 1, 28, dtype="float32").reshape(1, 7, 4)])),
        lambda x: L.MultiHeadAttention(1, 2)(x, x, attention_mask=np.tri(7, dtype=bool)[None]),
        lambda x: forked(forked(x)[0])[1],
        frozen,
        lambda x: keyed({"a": pooled(x), "b": x}),
        after(lambda x: (2 - x * np.arange(4, dtype="float32")) / 3 + x**2),
        after(lambda x: x[:, ::-2, None, 1:][..., 0]),
        after(lambda x: ops.concatenate(ops.split(x, [1, 3], axis=-1)[::-1], axis=-1)),
        after(lambda x: ops.mean(ops.reshape(x, (-1, 4, 7)), axis=(1,), keepdims=True)),
        after(lambda x: ops.einsum("bic,bjc->bij", x, ops.softmax(x))),
        after(lambda x: ops.where(x > 0, ops.clip(x, 0.2, 1), ops.cast(x < -1, "float32"))),
        after(lambda x: ops.pad(ops.gelu(x), ((0, 0), (1, 2), (0, 0)))),
        after(lambda x: keras.activations.relu(x, negative_slope=0.1, max_value=1.0)),
    ]


FAMILIES = {images: (9, 8, 4), pictures: (9, 8, 3), sequences: (7, 4), vectors: (6,), tokens: (7,), wirings: (7, 4)}


def model_of(family):
    """One output for each case, under its number."""
    x = keras.Input(FAMILIES[family], dtype="int32" if family is tokens else "float32")
    return keras.Model(x, {f"case_{number:02}": case(x) for number, case in enumerate(family())})
