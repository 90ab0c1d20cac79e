"""Reading and writing Keras's variables. Its own methods take as long for each as ten steps of a small model."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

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


def _as_they_are(values: Sequence[Any]) -> Sequence[Any]:
    return values


class Jax(Framework):
    def __init__(self) -> None:
        # Passing a list through a compiled function moves all of it to the device in one call.
        self._transfer = sys.modules["jax"].jit(_as_they_are)

    def read(self, variable: Any) -> Array:
        return np.asarray(variable.value)

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        super().write(variables, self._transfer(values))

    def version(self, variable: Any) -> object | None:
        value: object = variable.value
        return value

    def place(self, variable: Any) -> str:
        return str(next(iter(variable.value.devices())).platform)


class _Handle(NamedTuple):
    resource: Any
    type_number: int
    dtype: Any


class TensorFlow(Framework):
    """Goes straight to the operations, past the Python that Keras and TensorFlow put round them."""

    def __init__(self) -> None:
        tf = sys.modules["tensorflow"]
        self._read, self._assign = map(inspect.unwrap, (tf.raw_ops.ReadVariableOp, tf.raw_ops.AssignVariableOp))
        # By id: the variable, which keeps that id from being reused, and how to reach it.
        self._handles: dict[int, tuple[Any, _Handle | None]] = {}

    def read(self, variable: Any) -> Array:
        handle = self._handle_of(variable)
        if handle is None:
            return super().read(variable)
        return np.asarray(memoryview(self._read(handle.resource, handle.type_number)))

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        for variable, value in zip(variables, values, strict=True):
            handle = self._handle_of(variable)
            if handle is not None and value.dtype == handle.dtype:
                self._assign(handle.resource, value)
            else:
                variable.assign(value)

    def _handle_of(self, variable: Any) -> _Handle | None:
        held = variable._value
        if id(held) not in self._handles:
            # A strategy's variable has a handle for each device.
            is_plain = type(held).__name__ == "ResourceVariable" and "CPU" in held.device and held.dtype.size >= 4
            handle = _Handle(held.handle, held.dtype.as_datatype_enum, held.dtype.as_numpy_dtype) if is_plain else None
            self._handles[id(held)] = held, handle
        return self._handles[id(held)][1]


def framework_named(name: str) -> Framework:
    return {"jax": Jax, "tensorflow": TensorFlow}.get(name, Framework)()
