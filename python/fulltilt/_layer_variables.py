"""The variables of a model that runs in the engine's own layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._frameworks import is_resident
from fulltilt._keras_objects import build_optimizer, optimizer_of, scales_loss
from fulltilt._native import Error
from fulltilt._variables import Variables


class LayerVariables(Variables):
    def __init__(self, model: Any, native: _native.Model) -> None:
        super().__init__(model)
        self._native = native
        self._infos = native.weights()
        if [list(weight.shape) for weight in self._weights] != [info.shape for info in self._infos]:
            raise Error("the model has other weights than its layers' configurations call for, which is not supported")
        self._changing = [i for i, info in enumerate(self._infos) if info.trainable or info.updated_by_layer]
        self._optimizer: list[Any] = []
        # A LossScaleOptimizer's scale and counter.
        self._loss_scale: list[Any] = []
        self._rate: Any = None

    def are_of(self, model: Any) -> bool:
        return _same(self._weights, model.weights)

    def require_frozen_by_layer(self, model: Any) -> None:
        trained = {id(variable) for variable in model.trainable_variables}
        pairs = zip(self._weights, self._infos, strict=True)
        if odd := [info.name for weight, info in pairs if info.trainable != (id(weight) in trained)]:
            raise Error(
                f"{', '.join(odd[:5])} must be frozen or not as the layer is; set the built layer's `trainable`"
            )

    def take_optimizer(self, model: Any) -> None:
        build_optimizer(model)
        optimizer = optimizer_of(model)
        if not _same(optimizer._trainable_variables, model.trainable_variables):
            raise Error("the optimizer was built for other weights than are trainable now; compile with a new one")
        rate = optimizer._learning_rate
        self._rate = rate if isinstance(rate, self._keras.Variable) else None
        variables = [variable for variable in optimizer.variables if variable is not rate]
        loss_scale = [model.optimizer.dynamic_scale, model.optimizer.step_counter] if scales_loss(model) else []
        if not _same(variables + loss_scale, self._optimizer + self._loss_scale):
            self._optimizer, self._loss_scale = variables, loss_scale
            self._shared_versions.clear()
            self._framework.forget_all_but(self._weights)

    def learning_rate(self) -> float | None:
        """The optimizer's rate, or None if it follows a schedule."""
        return None if self._rate is None else float(self._framework.read([self._rate])[0])

    def to_engine(self) -> None:
        stale = {i: weight for i, weight in enumerate(self._weights) if not self._is_shared(weight)}
        for (i, weight), value in zip(stale.items(), self._for_engine([*stale.values()]), strict=True):
            self._native.set_weight(i, _floats(value))
            self._mark_shared(weight)

    def all_to_engine(self) -> None:
        """The optimizer is the one that `take_optimizer` found."""
        self.to_engine()
        variables = self._optimizer + self._loss_scale
        if not all(map(self._is_shared, variables)):
            values = self._for_engine(variables)
            iterations, *slots = values[: len(self._optimizer)]
            loss_scale = [float(value) for value in values[len(self._optimizer) :]]
            self._native.set_optimizer(int(iterations), [_floats(slot) for slot in slots], loss_scale)
            for variable in variables:
                self._mark_shared(variable)

    def _newest(self) -> tuple[list[Any], list[Array]]:
        iterations, slots, loss_scale = self._native.get_optimizer()
        values = [*self._native.get_weights(self._changing), np.array(iterations, self._optimizer[0].dtype), *slots]
        values += [np.array(loss_scale[i], variable.dtype) for i, variable in enumerate(self._loss_scale)]
        return [self._weights[i] for i in self._changing] + self._optimizer + self._loss_scale, values


def _floats(value: Array) -> Array:
    return value if is_resident(value) else np.asarray(value, np.float32, "C")


def _same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return list(map(id, these)) == list(map(id, those))
