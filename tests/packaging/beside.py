"""Imports its two arguments in order, fulltilt and a framework, and then has them take turns to compute."""

import importlib
import sys
from pathlib import Path

import numpy as np

# Large enough for each framework to use its threads and its oneDNN.
IMAGES = np.ones((32, 32, 32, 16), "float32")
KERNEL = np.ones((3, 3, 16, 16), "float32")


def train():
    import keras

    import fulltilt

    assert Path(fulltilt.__file__).is_relative_to(sys.prefix)
    y = np.arange(512) % 3
    x = np.random.default_rng(0).normal(y[:, None, None, None], size=(512, 16, 16, 8))
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Conv2D(16, 3, activation="tanh"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(3, "softmax"),
    ]
    model = keras.Sequential([keras.Input(x.shape[1:]), *layers])
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    history = fulltilt.fit(
        model, x, y, 64, 3, verbose=0, threads=2, callbacks=[keras.callbacks.ModelCheckpoint("model.keras")]
    )
    losses = history.run.step_losses.tolist()
    assert losses[-1] < losses[0] / 2
    np.testing.assert_allclose(fulltilt.predict(model, x, verbose=0), model.predict(x, verbose=0), atol=1e-5)
    return losses


def convolve_with_jax():
    import jax

    layouts = ("NHWC", "HWIO", "NHWC")
    return jax.jit(lambda x, k: jax.lax.conv_general_dilated(x, k, (1, 1), "VALID", None, None, layouts))(
        IMAGES, KERNEL
    )


def convolve_with_tensorflow():
    import tensorflow as tf

    def convolve(x, k):
        return tf.nn.conv2d(x, k, 1, "VALID")

    # Only the compiled one goes through LLVM.
    return [convolve(IMAGES, KERNEL), tf.function(convolve, jit_compile=True)(IMAGES, KERNEL)]


def convolve_with_torch():
    import torch

    return torch.conv2d(torch.from_numpy(IMAGES).permute(0, 3, 1, 2), torch.from_numpy(KERNEL).permute(3, 2, 0, 1))


def use(framework):
    import h5py

    with h5py.File("outputs.h5", "w") as file:
        file["outputs"] = np.asarray(globals()[f"convolve_with_{framework}"]())
    with h5py.File("outputs.h5") as file:
        np.testing.assert_array_equal(file["outputs"], KERNEL[..., 0].size)
    # Fulltilt flushes denormals to zero while it trains, and must not leave the thread that way.
    assert sys.float_info.min / 2 > 0


def main(modules):
    (framework,) = set(modules) - {"fulltilt"}
    for module in modules:
        importlib.import_module(module)
    results = []
    for module in 2 * modules:
        if module == framework:
            use(framework)
        else:
            results.append(train())
    assert results[0] == results[1]


if __name__ == "__main__":
    main(sys.argv[1:])
