"""PyTorch code as one layer among the engine's own. `Imported`, in C++, says what each member must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from fulltilt import _native
from fulltilt._tensor import Tensor, tracing, value_of
from fulltilt._torch.calls import Builder
from fulltilt._torch.values import Shape

Spec = tuple[str, Sequence[int]]
Maybe = Sequence[Tensor | None]


@dataclass(frozen=True, eq=False)
class Weight:
    layer: str
    name: str
    # PyTorch's own, which stands for the weight in an export.
    tensor: Any
    # See `Value.order`.
    order: Shape
    role: Literal["trained", "statistic", "fixed"]
    dtype: str = "float32"
    # What it is if nobody sets it.
    start: Literal["zeros", "ones", "random"] = "zeros"

    @property
    def shape(self) -> list[int]:
        return [self.tensor.shape[axis] for axis in self.order]


@dataclass(frozen=True)
class LayerCall:
    builder: Builder
    inputs: Sequence[Tensor]
    masks: Maybe
    weights: Sequence[Tensor]
    are_frozen: tuple[bool, ...]
    is_training: bool
    keeps_statistics: bool


@dataclass(frozen=True)
class Results:
    outputs: Sequence[Tensor]
    masks: Maybe = ()
    updates: Maybe = ()
    penalties: Sequence[Tensor] = ()


def example_of(x: Tensor) -> Any:
    return torch.zeros(x.shape, dtype=getattr(torch, x.dtype))


class ImportedCode(ABC):
    weights: list[Weight]
    results = 1

    @abstractmethod
    def result_types(self, inputs: Sequence[Spec]) -> list[Spec]: ...

    @abstractmethod
    def apply(self, call: LayerCall) -> Results: ...

    def build(
        self,
        native: _native.StepBuilder,
        inputs: list[_native.Value],
        masks: list[_native.Value | None],
        weights: list[_native.Value],
        are_frozen: list[bool],
        is_training: bool,
        keeps_statistics: bool,
    ) -> tuple[list[_native.Value | None], ...]:
        tensors = (
            [*map(Tensor, inputs)],
            [None if mask is None else Tensor(mask) for mask in masks],
            [*map(Tensor, weights)],
        )
        with tracing("the layer"):
            results = self.apply(LayerCall(Builder(native), *tensors, tuple(are_frozen), is_training, keeps_statistics))
            return tuple([None if each is None else value_of(each) for each in part] for part in vars(results).values())
