"""Reading and writing Keras's variables. Its own methods take as long for each as ten steps of a small model."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fulltilt._arrays import Array


class Framework:
    """Serves any back end of Keras."""

    def read(self, variable: Any) -> Array:
        return np.asarray(variable.numpy())

    def read_all(self, variables: Sequence[Any]) -> Iterable[Array]:
        return map(self.read, variables)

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


class _Bundle:
    """TensorFlow's variables that cross as one array, through two graphs."""

    def __init__(self, variables: Sequence[Any]) -> None:
        tf = sys.modules["tensorflow"]
        # Keeps their ids from being reused.
        self._variables = list(variables)
        held = [variable.value for variable in variables]
        sizes = [variable.shape.num_elements() for variable in held]
        self._shapes = [tuple(variable.shape) for variable in held]
        self._ends = np.cumsum(sizes).tolist()

        # Double precision holds the weights and the count of iterations alike.
        def read() -> Any:
            return tf.concat([tf.cast(tf.reshape(variable, [-1]), tf.float64) for variable in held], 0)

        def write(flat: Any) -> None:
            for variable, part in zip(held, tf.split(flat, sizes), strict=True):
                variable.assign(tf.cast(tf.reshape(part, variable.shape), variable.dtype))

        self._constant = tf.constant
        self._read = tf.function(read, autograph=False).get_concrete_function()
        self._write = tf.function(write, autograph=False).get_concrete_function(tf.TensorSpec([sum(sizes)], tf.float64))

    def read(self) -> list[Array]:
        flat = self._read().numpy()
        return [
            flat[start:end].reshape(shape)
            for start, end, shape in zip([0, *self._ends], self._ends, self._shapes, strict=False)
        ]

    def write(self, values: Sequence[Array]) -> None:
        self._write(self._constant(np.concatenate([value.ravel() for value in values], dtype=np.float64)))


class TensorFlow(Framework):
    # Beyond these, making the graphs or copying the values would cost more than the calls do.
    _MOST_VARIABLES = 100
    _MOST_VALUES = 200_000

    def __init__(self) -> None:
        self._bundles: dict[tuple[int, ...], _Bundle | None] = {}

    def read(self, variable: Any) -> Array:
        return np.asarray(variable.value.value().numpy())

    def read_all(self, variables: Sequence[Any]) -> Iterable[Array]:
        bundle = self._bundle(variables)
        return super().read_all(variables) if bundle is None else bundle.read()

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        bundle = self._bundle(variables)
        return super().write(variables, values) if bundle is None else bundle.write(values)

    def _bundle(self, variables: Sequence[Any]) -> _Bundle | None:
        """None the first time too, as the graphs repay only a use that recurs."""
        if not 0 < len(variables) <= self._MOST_VARIABLES:
            return None
        key = tuple(map(id, variables))
        if key not in self._bundles:
            self._bundles[key] = None
        elif (
            self._bundles[key] is None and sum(math.prod(variable.shape) for variable in variables) <= self._MOST_VALUES
        ):
            self._bundles[key] = _Bundle(variables)
        return self._bundles[key]


def framework_named(name: str) -> Framework:
    return {"jax": Jax, "tensorflow": TensorFlow}.get(name, Framework)()
