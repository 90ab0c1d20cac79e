"""A whole step of one's own: training against the fast gradient sign method (Goodfellow et al., 2015)."""

import keras
import numpy as np

import fulltilt
from fulltilt import Batch, Step, Tensor, ops

EPSILON = 0.05


def adversarial_step(step: Step, batch: Batch) -> dict[str, Tensor]:
    outputs = step.forward(batch.x)
    clean_loss = step.loss(batch, outputs)
    attack = ops.stop_gradient(batch.x + EPSILON * ops.sign(fulltilt.grad(clean_loss, batch.x)))
    adversarial_loss = step.loss(batch, step.forward(attack))
    loss = (clean_loss + adversarial_loss) / 2
    step.apply(fulltilt.grad(loss, step.parameters()))
    step.log_metrics(batch, outputs)
    return {"loss": loss, "adversarial_loss": adversarial_loss}


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 16)).astype("float32")
    y = x[:, :3].argmax(axis=1)
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    fulltilt.fit(model, x, y, epochs=5, validation_split=0.1, train_step=adversarial_step)


if __name__ == "__main__":
    main()
