"""A PyTorch tensor as one of the engine's, whose axes may be stored in another order.

Permuting axes only relabels them, and each operation asks for the order that it needs. So images stay channels-last
from one convolution to the next, and attention's heads are never moved.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fulltilt._arrays import Array
from fulltilt._native import Error
from fulltilt._tensor import Tensor, call

Shape = tuple[int, ...]


def engine_dtype(dtype: Any) -> str:
    if dtype.is_complex:
        raise Error("complex numbers are not supported")
    return "float32" if dtype.is_floating_point else {torch.bool: "bool", torch.uint8: "uint8"}.get(dtype, "int32")


def engine_array(tensor: Any, floats: str | None = None) -> Array:
    """`floats` may name a type of 16 bits for a floating-point tensor. The bits of bfloat16 come as uint16."""
    tensor, dtype = tensor.detach().cpu(), floats or engine_dtype(tensor.dtype)
    narrow = tensor.to(getattr(torch, dtype))
    if dtype == "int32" and not torch.equal(narrow.to(tensor.dtype), tensor):
        raise Error("it has integers beyond 32 bits, which Fulltilt does not compute with")
    array: Array = (narrow.view(torch.uint16) if dtype == "bfloat16" else narrow).contiguous().numpy()
    return array


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


@dataclass(frozen=True, eq=False)
class Value:
    stored: Tensor
    # PyTorch's axis for each of the stored ones.
    order: Shape

    @staticmethod
    def of(tensor: Tensor) -> "Value":
        return Value(tensor, tuple(range(tensor.ndim)))

    @staticmethod
    def constant(tensor: Any) -> "Value":
        """It is stored once along each axis that it does not vary over, such as that of the examples."""
        shape = tuple(tensor.shape)
        for axis in range(tensor.ndim):
            first = tensor.narrow(axis, 0, min(1, shape[axis]))
            tensor = first if bool((tensor == first).all()) else tensor
        array = engine_array(tensor)
        stored = call("convert_to_tensor", array.item() if array.size == 1 else array, array.dtype.name)
        return Value.of(call("broadcast_to", stored, shape))

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def shape(self) -> Shape:
        extents = self.stored.shape
        return tuple(extents[self.order.index(axis)] for axis in range(self.rank))

    @property
    def dtype(self) -> str:
        return self.stored.dtype

    @property
    def plain(self) -> Tensor:
        return self.laid_out(range(self.rank))

    def position(self, axis: int) -> int:
        """Where one of PyTorch's axes is stored. It may count from the end."""
        return self.order.index(axis % self.rank)

    def laid_out(self, order: Iterable[int]) -> Tensor:
        moves, extents = [self.order.index(axis) for axis in order], self.stored.shape
        long = [position for position in moves if extents[position] != 1]
        if long == sorted(long):
            return call("reshape", self.stored, [extents[position] for position in moves])
        return call("transpose", self.stored, moves)

    def with_last(self, axis: int) -> "Value":
        """The same value, stored with that axis at the end."""
        order = (*(each for each in self.order if each != axis % self.rank), axis % self.rank)
        return Value(self.laid_out(order), order)

    def like(self, stored: Tensor) -> "Value":
        return Value(stored, self.order)

    def cast(self, dtype: str) -> "Value":
        return self if self.dtype == dtype else self.like(call("cast", self.stored, dtype))

    def permuted(self, axes: Sequence[int]) -> "Value":
        sources = [axis % self.rank for axis in axes]
        return Value(self.stored, tuple(sources.index(axis) for axis in self.order))

    def moved(self, axis: int, to: int) -> "Value":
        axes = list(range(self.rank))
        axes.insert(to % self.rank, axes.pop(axis))
        return self.permuted(axes)

    def with_rank(self, rank: int) -> "Value":
        return self.reshaped((1,) * (rank - self.rank) + self.shape)

    def expanded(self, shape: Sequence[int]) -> "Value":
        own = self.with_rank(len(shape))
        return own.like(call("broadcast_to", own.stored, [shape[axis] for axis in own.order]))

    def narrowed(self, axis: int, start: int, stop: int, step: int = 1) -> "Value":
        return self.like(self.stored[(*[slice(None)] * self.position(axis), slice(start, stop, step))])

    def reshaped(self, shape: Sequence[int]) -> "Value":
        """Moves elements only where axes that are merged do not already lie side by side."""
        if tuple(shape) == self.shape:
            return self
        groups = sorted(_regrouping(self.shape, shape), key=lambda group: min(map(self.position, group[0])))
        sources = [axis for group in groups for axis in group[0]]
        order = [axis for group in groups for axis in group[1]]
        for axis, extent in enumerate(shape):
            if extent == 1:
                order.insert(axis, axis)
        stored = self.laid_out([*sources, *(axis for axis in self.order if axis not in sources)])
        return Value(call("reshape", stored, [shape[axis] for axis in order]), tuple(order))


def _regrouping(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """Pairs the shortest runs of old and new axes that hold the same elements. Axes of one position are in none."""
    left = [[axis for axis in reversed(range(len(shape))) if shape[axis] != 1] for shape in (old, new)]
    groups = []
    while left[0]:
        before, after = [left[0].pop()], [left[1].pop()]
        while gap := math.prod(old[axis] for axis in before) - math.prod(new[axis] for axis in after):
            before.append(left[0].pop()) if gap < 0 else after.append(left[1].pop())
        groups.append((before, after))
    return groups


def leading_order(values: Sequence[Value]) -> Shape:
    """The order of the largest value. Of several, one that is not PyTorch's own wins, as some operation chose it."""
    return max(values, key=lambda value: (math.prod(value.shape), value.order != tuple(range(value.rank)))).order


def elementwise(function: Callable[..., Tensor], *operands: Any) -> Value:
    """Broadcasts the operands that are values, in one order. Any other goes to `function` as it is."""
    rank = max(operand.rank for operand in operands if isinstance(operand, Value))
    ranked = [operand.with_rank(rank) if isinstance(operand, Value) else operand for operand in operands]
    order = leading_order([operand for operand in ranked if isinstance(operand, Value)])
    return Value(function(*(each.laid_out(order) if isinstance(each, Value) else each for each in ranked)), order)
