"""Class numbers and ids that are too large. A compiled step cannot raise an error, so they make the loss NaN."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
from keras import ops

from fulltilt._export.patches import backend_module, patched
from fulltilt._trace_error import with_index_limits


class IndexLimits:
    def __init__(self) -> None:
        self._classes: set[int] = set()
        self._ids: dict[str, int] = {}

    def explained(self, message: str) -> str:
        limits = [f"the loss takes class numbers from 0 to {count - 1}" for count in sorted(self._classes)]
        limits += [f"'{layer}' takes ids from 0 to {count - 1}" for layer, count in self._ids.items()]
        return with_index_limits(message, limits)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        with (
            patched(keras.layers.Embedding, "call", self._embed),
            patched(backend_module("nn"), "sparse_categorical_crossentropy", self._cross_entropy),
        ):
            yield

    def _embed(self, original: Callable[..., Any], layer: Any, inputs: Any) -> Any:
        """TensorFlow's own kernel fails for such an id, but with XLA it would take the last row."""
        self._ids[layer.name] = layer.input_dim
        rows = original(layer, inputs)
        if keras.backend.backend() == "jax":
            return rows
        return ops.where(ops.expand_dims(ops.cast(inputs, "int32"), -1) < layer.input_dim, rows, float("nan"))

    def _cross_entropy(
        self, original: Callable[..., Any], target: Any, output: Any, from_logits: bool = False, axis: int = -1
    ) -> Any:
        """JAX would leave such an example out."""
        losses = original(target, output, from_logits, axis)
        count = ops.convert_to_tensor(output).shape[axis]
        if count is None:
            return losses
        self._classes.add(count)
        if keras.backend.backend() != "jax":
            return losses
        return ops.where(ops.reshape(ops.cast(target, "int32"), losses.shape) < count, losses, float("nan"))
