"""Reading and writing Keras's variables. Its own methods take as long for each as ten steps of a small model."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fulltilt._arrays import Array


class Framework:
    """Serves any back end of Keras."""

    def read(self, variable: Any) -> Array:
        return np.asarray(variable.numpy())

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    def version(self, variable: Any) -> object | None:
        """An object that stays the same for as long as the value does, if there is one."""
        return None

    def place(self, variable: Any) -> str:
        return str(getattr(variable.value, "device", ""))


class Jax(Framework):
    def __init__(self) -> None:
        # Passing a list through a compiled function moves all of it to the device in one call.
        self._transfer = sys.modules["jax"].jit(lambda values: values)

    def read(self, variable: Any) -> Array:
        return np.asarray(variable.value)

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        super().write(variables, self._transfer(values))

    def version(self, variable: Any) -> object | None:
        value: object = variable.value
        return value

    def place(self, variable: Any) -> str:
        return str(next(iter(variable.value.devices())).platform)


class TensorFlow(Framework):
    def __init__(self) -> None:
        self._tf = sys.modules["tensorflow"]

    def read(self, variable: Any) -> Array:
        value = variable.value
        if not _is_plain(value):
            return super().read(variable)
        return np.asarray(self._tf.raw_ops.ReadVariableOp(resource=value.handle, dtype=value.dtype).numpy())

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        for variable, value in zip(variables, values, strict=True):
            held = variable.value
            if _is_plain(held):
                self._tf.raw_ops.AssignVariableOp(resource=held.handle, value=value)
            else:
                variable.assign(value)


def _is_plain(variable: Any) -> bool:
    """A distributed one has several copies to keep alike."""
    return type(variable).__name__ == "ResourceVariable"


@functools.cache
def framework_named(name: str) -> Framework:
    return {"jax": Jax, "tensorflow": TensorFlow}.get(name, Framework)()
