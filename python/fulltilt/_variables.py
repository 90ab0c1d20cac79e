"""Keeping a Keras model's variables and the engine's copy of them in step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._description import keras_of
from fulltilt._native import Error


class Variables:
    """Holds the model's variables, but not the model."""

    def __init__(self, model: Any, native: _native.Model) -> None:
        self._keras = keras_of(model)
        self._native = native
        self._weights = model.weights
        self._infos = native.weights()
        if [list(weight.shape) for weight in self._weights] != [info.shape for info in self._infos]:
            raise Error("the model has other weights than its layers' configurations call for, which is not supported")
        self._changing = [i for i, info in enumerate(self._infos) if info.trainable or "/moving_" in info.name]
        self._optimizer: list[Any] = []
        self._rate: Any = None
        # JAX's arrays never change, so one that has crossed need not be read again.
        self._is_jax = self._keras.backend.backend() == "jax"
        self._crossed: dict[int, Any] = {}

    def are_of(self, model: Any) -> bool:
        return _same(self._weights, model.weights)

    def platform(self) -> str:
        """Where the framework keeps the weights: "cpu", "gpu" or "tpu"."""
        if not self._weights:
            return "cpu"
        value = self._weights[0].value
        place = next(iter(value.devices())).platform if self._is_jax else str(getattr(value, "device", "")).lower()
        return "tpu" if "tpu" in place else "gpu" if "gpu" in place or "cuda" in place else "cpu"

    def take_optimizer(self, model: Any) -> None:
        trainable = model.trainable_variables
        trained = {id(variable) for variable in trainable}
        pairs = zip(self._weights, self._infos, strict=True)
        if odd := [info.name for weight, info in pairs if info.trainable != (id(weight) in trained)]:
            raise Error(
                f"{', '.join(odd[:5])} must be frozen or not as the layer is; set the built layer's `trainable`"
            )
        optimizer = model.optimizer
        if not optimizer.built:
            optimizer.build(trainable)
        if not _same(optimizer._trainable_variables, trainable):
            raise Error("the optimizer was built for other weights than are trainable now; compile with a new one")
        rate = optimizer._learning_rate
        self._rate = rate if isinstance(rate, self._keras.Variable) else None
        variables = [variable for variable in optimizer.variables if variable is not rate]
        if not _same(variables, self._optimizer):
            self._optimizer = variables
            self._crossed.clear()

    def learning_rate(self) -> float | None:
        """None if it follows a schedule."""
        return None if self._rate is None else float(np.asarray(self._rate.numpy()))

    def read_weights(self) -> None:
        """From Keras to the engine, as the next one."""
        for position, weight in enumerate(self._weights):
            if not self._has_crossed(weight):
                self._native.set_weight(position, _floats(weight))
                self._note(weight)

    def read_optimizer(self) -> None:
        if not all(map(self._has_crossed, self._optimizer)):
            iterations, *slots = self._optimizer
            self._native.set_optimizer(int(iterations.numpy()), [_floats(slot) for slot in slots])
            for variable in self._optimizer:
                self._note(variable)

    def write(self) -> None:
        """From the engine to Keras: all that training changes."""
        variables = [self._weights[i] for i in self._changing] + self._optimizer
        for variable in variables:
            self._crossed.pop(id(variable), None)
        iterations, slots = self._native.get_optimizer()
        values = [*self._native.get_weights(self._changing), np.array(iterations, self._optimizer[0].dtype), *slots]
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
            self._note(variable)

    def _has_crossed(self, variable: Any) -> bool:
        return self._is_jax and self._crossed.get(id(variable)) is variable.value

    def _note(self, variable: Any) -> None:
        if self._is_jax:
            self._crossed[id(variable)] = variable.value


def _same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return list(map(id, these)) == list(map(id, those))


def _floats(variable: Any) -> Array:
    return np.asarray(variable.numpy(), np.float32, "C")
