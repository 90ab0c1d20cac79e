"""How a History shows in a notebook."""

import numbers
from typing import Any

import numpy as np

from fulltilt import _native


def _is_number(value: Any) -> bool:
    """A callback may log anything, and a metric may give an array."""
    return isinstance(value, numbers.Real) or (getattr(value, "shape", None) == () and hasattr(value, "__float__"))


def history_html(history: Any, validated: list[int], notice: str) -> str:
    """`validated` has the epochs that ended with validation."""
    metrics = []
    for name, values in history.history.items():
        # Keras does not note the epochs of a log that only some of them have.
        is_of_validation = str(name).startswith("val_") and len(values) == len(validated)
        pairs = zip(validated if is_of_validation else history.epoch[-len(values) :], values, strict=False)
        metrics.append((str(name), {epoch + 1: float(value) for epoch, value in pairs if _is_number(value)}))
    advice = [(item.code, item.message, item.gain) for item in history.run.advice]
    return _native.history_html(metrics, np.ascontiguousarray(history.run.step_losses, np.float32), advice, notice)
