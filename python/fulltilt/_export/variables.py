"""The variables that a model's exported steps use, and their crossing to the engine and back."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._export.elements import dtype_name, from_engine, to_engine
from fulltilt._variables import Variables


class VariableNames:
    """On TensorFlow the variables are its own, not Keras's, and a large constant counts as one."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        # Gives the value of a new variable.
        self.read: Callable[[Any], Array] = lambda variable: np.asarray(variable.numpy())

    def __getitem__(self, variable: Any) -> str:
        return self._names[id(variable)]

    def add(self, variables: Sequence[Any], model: Any, optimizers: Sequence[Any]) -> dict[str, Array]:
        """Returns the values of those that are new."""
        paths = {}
        owned = [("state/", model.variables + model.metrics_variables), ("weights/", model.trainable_variables)]
        for prefix, members in owned + [("optimizer/", each.variables) for each in optimizers]:
            for member in members:
                paths[id(member)] = paths[id(getattr(member, "_value", member))] = prefix + getattr(member, "path", "")
        values = {}
        for variable in variables:
            if id(variable) not in self._names:
                stem = paths.get(id(variable), "state/outside")
                names = itertools.chain([stem], (f"{stem}#{number}" for number in itertools.count(2)))
                name = self._names[id(variable)] = next(name for name in names if name not in self.variables)
                self.variables[name] = variable
                values[name] = to_engine(self.read(variable))
        return values


class ExportedVariables(Variables):
    # Evaluation and prediction move metrics and seeds.
    change_in_passes = True

    def __init__(self, model: Any, native: _native.Model, names: VariableNames) -> None:
        super().__init__(model)
        self._native = native
        self._names = names

    def keep_in_jax(self, stays: bool) -> None:
        super().keep_in_jax(stays)
        framework = self._framework
        if self._keras.backend.backend() == "jax":
            self._names.read = lambda variable: (framework.hand_over if stays else framework.read)([variable])[0]

    def to_engine(self) -> None:
        stale = {
            name: variable
            for name, variable in self._names.variables.items()
            if hasattr(variable, "assign") and not self._is_shared(variable)
        }
        values = self._for_engine(list(stale.values()))
        _native.set_exported_variables(self._native, dict(zip(stale, map(to_engine, values), strict=True)))
        for variable in stale.values():
            self._mark_shared(variable)

    def _newest(self) -> tuple[list[Any], list[Array]]:
        values = _native.written_variables(self._native)
        variables = [self._names.variables[name] for name in values]
        pairs = zip(values.values(), variables, strict=True)
        return variables, [from_engine(value, dtype_name(each.dtype)) for value, each in pairs]


def reseed(model: Any, seed: int) -> None:
    """Makes the model's seed generators follow `seed`. Those that were alike stay so, and their counters go on."""
    groups: dict[int, int] = {}
    for variable in model.variables:
        if variable.name == "seed_generator_state":
            own, counter = keras.ops.convert_to_numpy(variable)
            group = groups.setdefault(int(own), len(groups))
            wanted = np.random.SeedSequence([seed, group]).generate_state(1)[0] >> 1
            if own != wanted:
                variable.assign(np.array([wanted, counter], variable.dtype))
