"""A loss of one's own. It is traced once, and then runs on the device with the rest of the step."""

import keras
import numpy as np

import fulltilt
from fulltilt import Tensor, ops


def focal_loss(y_true: Tensor, y_pred: Tensor, gamma: float = 2.0) -> Tensor:
    """Cross-entropy that fades as an example becomes easy, so that rare classes count (Lin et al., 2017)."""
    is_wanted = ops.one_hot(ops.cast(y_true, "int32"), y_pred.shape[-1])
    p = ops.clip(ops.sum(is_wanted * y_pred, axis=-1), 1e-7, 1 - 1e-7)
    return -((1 - p) ** gamma) * ops.log(p)


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 16)).astype("float32")
    y = np.digitize(x[:, 0] + x[:, 1], [2, 3])
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(3, "softmax")])
    model.compile("adam", focal_loss, metrics=["accuracy"])
    fulltilt.fit(model, x, y, epochs=5, validation_split=0.1)


if __name__ == "__main__":
    main()
