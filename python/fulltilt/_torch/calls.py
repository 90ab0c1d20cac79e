"""What the rule for one of PyTorch's operations is given, and the table of those rules."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from fulltilt import _native, ops
from fulltilt._tensor import Tensor, value_of
from fulltilt._torch.values import Shape, Value, elementwise, engine_dtype

# A rule takes a `Call`, and then every argument of the operation's schema. It returns a `Value` or a list of them.
RULES: dict[Any, Callable[..., Any]] = {}
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    """A name is that of an overload in ATen, as in "add.Tensor", or "relu" for "relu.default"."""

    def register(function: _Rule) -> _Rule:
        for name in names:
            packet, _, overload = name.partition(".")
            RULES[getattr(getattr(torch.ops.aten, packet), overload or "default")] = function
        return function

    return register


@dataclass
class Builder:
    """The engine's builder of one step."""

    native: _native.StepBuilder
    # For an error: what each check of indices allows.
    limits: list[str] = field(default_factory=list)
    # The checks whose results are integers, which cannot be NaN. The outputs of the step then are.
    conditions: list[Tensor] = field(default_factory=list)
    # Whether all the operations belong to the layer that the engine is tracing, and have its precision.
    keeps_scope: bool = False

    def checked(self, output: Tensor) -> Tensor:
        for condition in self.conditions if output.dtype == "float32" else ():
            output += ops.where(condition, 0.0, math.nan)
        return output

    def read(self, name: str) -> Tensor:
        return Tensor(self.native.read(name))

    def write(self, name: str, value: Tensor) -> None:
        self.native.write(name, value_of(value))

    def enter(self, layer: str, keeps_float32: bool = False, is_update: bool = False) -> None:
        if not self.keeps_scope:
            self.native.enter(layer, is_update, keeps_float32)

    def results(self, function: str, *operands: Any, **options: Any) -> list[Any]:
        """Of a function in src/step/graph_functions.cpp. Each is a Tensor or None."""
        results = self.native.call(function, json.dumps(options), [value_of(operand) for operand in operands])
        return [None if result is None else Tensor(result) for result in results]

    def apply(self, function: str, *operands: Any, **options: Any) -> Tensor:
        result: Tensor = self.results(function, *operands, **options)[0]
        return result


@dataclass
class Call:
    builder: Builder
    operation: Any
    # A tensor without contents, of the type that PyTorch gives the first result.
    example: Any
    layer: str
    # The arguments of the schema, in which a constant is still a tensor of PyTorch's.
    given: list[Any]

    @property
    def shape(self) -> Shape:
        return tuple(self.example.shape)

    @property
    def dtype(self) -> str:
        return engine_dtype(self.example.dtype)

    def only_if(self, is_in_range: Value, result: Value, limit: str) -> Value:
        """PyTorch would raise an error for an index out of range. A device cannot, so the result there is NaN."""
        if (text := f"{self.layer or 'the module'} takes {limit}") not in self.builder.limits:
            self.builder.limits.append(text)
        if result.dtype != "float32":
            self.builder.conditions.append(ops.all(is_in_range.stored))
            return result
        return elementwise(lambda x, is_kept: x + ops.where(is_kept, 0.0, math.nan), result, is_in_range)


def is_within(indices: Value, least: int, end: int) -> Value:
    return indices.like((indices.stored >= least) & (indices.stored < end))
