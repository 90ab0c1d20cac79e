"""Keras's applications, with random weights, agree with Keras as closely as its back ends do with each other."""

import keras
import numpy as np
import pytest
from command import DEVICES
from keras import layers

import fulltilt

pytestmark = [pytest.mark.applications, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

NAMES = ["ResNet50", "MobileNetV2", "EfficientNetB0", "DenseNet121", "Xception", "VGG16"]
CLASSES = 10


def rebuilt(layer, is_smooth):
    config = layer.get_config()
    if is_smooth and isinstance(layer, layers.ReLU):
        return layers.Activation("silu", name=layer.name)
    if is_smooth and config.get("activation") == "relu":
        config["activation"] = "silu"
    if isinstance(layer, layers.Dropout):
        config["rate"] = 0.0
    return type(layer).from_config(config)


def application(name, size, is_smooth):
    keras.utils.clear_session()
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(size, size, 3), classes=CLASSES, classifier_activation=None
    )
    model = keras.models.clone_model(model, clone_function=lambda layer: rebuilt(layer, is_smooth))
    model.compile(
        keras.optimizers.SGD(0.1),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        run_eagerly=True,
        jit_compile=False,
    )
    return model


def calibrate(model, x):
    """With fresh moving statistics the logits all but vanish, and anything would match them."""
    norms = {layer: layer.momentum for layer in model.layers if isinstance(layer, layers.BatchNormalization)}
    for layer in norms:
        layer.momentum = 0.0
    model(x, training=True)
    for layer, momentum in norms.items():
        layer.momentum = momentum
    if not norms:
        # Without them the signal fades from layer to layer, unless each kernel is scaled to keep its spread.
        for layer in model.layers[1:]:
            if layer.weights:
                layer.kernel.assign(layer.kernel.numpy() / keras.ops.convert_to_numpy(layer(x)).std())
            x = layer(x)


def joined(variables):
    return np.concatenate([variable.numpy().ravel() for variable in variables])


@pytest.mark.parametrize("is_smooth", [False, True], ids=["as-is", "silu"])
@pytest.mark.parametrize("name", NAMES)
def test_predictions_and_one_step(name, is_smooth):
    if is_smooth and name == "EfficientNetB0":
        pytest.skip("it has SiLU as it is")
    size = 71 if name == "Xception" else 64
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8, size, size, 3)).astype("float32") * (255 if name == "EfficientNetB0" else 1)
    y = rng.integers(0, CLASSES, 8)
    model = application(name, size, is_smooth)
    calibrate(model, x)
    first, before = model.get_weights(), joined(model.trainable_weights)
    logits = model.predict(x, verbose=0)
    assert logits.std() > 0.05
    loss = model.fit(x, y, verbose=0, shuffle=False).history["loss"][0]
    update = joined(model.trainable_weights) - before
    statistics = [weight.numpy() for weight in model.non_trainable_weights]

    for device in DEVICES:
        model.set_weights(first)
        logit_error = np.abs(fulltilt.predict(model, x, verbose=0, device=device) - logits).max()
        loss_error = abs(fulltilt.fit(model, x, y, verbose=0, shuffle=False, device=device).history["loss"][0] - loss)
        update_error = np.linalg.norm(joined(model.trainable_weights) - before - update) / np.linalg.norm(update)
        print(
            name,
            f"{is_smooth=}",
            device[:4],
            f"logits {logit_error:.1e}, loss {loss_error:.1e}, update {update_error:.1e}",
        )
        assert logit_error < 1e-3
        assert loss_error < 1e-4
        assert update_error < (1e-3 if is_smooth or name == "EfficientNetB0" else 0.05)
        for weight, expected in zip(model.non_trainable_weights, statistics, strict=True):
            np.testing.assert_allclose(weight.numpy(), expected, rtol=1e-3, atol=1e-4, err_msg=weight.path)
