"""The operations that move elements in a way that is known when the step is traced."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from fulltilt import ops
from fulltilt._torch.calls import Call, rule
from fulltilt._torch.indexing import taken
from fulltilt._torch.values import Value, elementwise, leading_order


@rule("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def _reshape(own: Call, x: Value, *_: Any) -> Value:
    return x.reshaped(own.shape)


@rule("permute")
def _permute(_: Call, x: Value, axes: Sequence[int]) -> Value:
    return x.permuted(axes)


@rule("expand")
def _expand(own: Call, x: Value, *_: Any) -> Value:
    return x.expanded(own.shape)


@rule("copy")
def _copy(own: Call, _: Value, source: Value, *__: Any) -> Value:
    return source.reshaped(source.shape[-len(own.shape) :] if own.shape else ()).expanded(own.shape)


@rule("slice.Tensor")
def _slice(_: Call, x: Value, axis: int, start: int | None, stop: int | None, step: int) -> Value:
    return x.narrowed(axis, *slice(start, stop, step).indices(x.shape[axis]))


@rule("select.int")
def _select(own: Call, x: Value, axis: int, position: int) -> Value:
    position %= x.shape[axis]
    return x.narrowed(axis, position, position + 1).reshaped(own.shape)


@rule("split_with_sizes")
def _split(_: Call, x: Value, sizes: Sequence[int], axis: int) -> list[Value | None]:
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [x.narrowed(axis, start, stop) if stop > start else None for start, stop in edges]


def _joined(parts: Sequence[Value], axis: int) -> Value:
    order = leading_order(parts)
    return Value(ops.concatenate([part.laid_out(order) for part in parts], order.index(axis % len(order))), order)


@rule("cat")
def _concatenate(own: Call, parts: Sequence[Value | None], axis: int) -> Value:
    return _joined([part.cast(own.dtype) for part in parts if part is not None], axis)


@rule("flip")
def _flip(_: Call, x: Value, axes: Sequence[int]) -> Value:
    return x.like(ops.flip(x.stored, [x.position(axis) for axis in axes]))


@rule("roll")
def _roll(own: Call, x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    if not axes:
        return Value.of(ops.roll(x.plain, shifts[0]))
    for shift, axis in zip(shifts, axes, strict=True):
        x = x.like(ops.roll(x.stored, shift, x.position(axis)))
    return x


@rule("repeat")
def _repeat(_: Call, x: Value, times: Sequence[int]) -> Value:
    x = x.with_rank(len(times))
    return x.like(ops.tile(x.stored, [times[axis] for axis in x.order]))


@rule("constant_pad_nd")
def _pad(_: Call, x: Value, widths: Sequence[int], fill: float) -> Value:
    """The widths are in pairs from the last axis on, and a negative one crops."""
    added = [(0, 0)] * x.rank
    for number, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        axis = x.rank - 1 - number
        x = x.narrowed(axis, max(-before, 0), x.shape[axis] - max(-after, 0))
        added[x.position(axis)] = max(before, 0), max(after, 0)
    return x.like(ops.pad(x.stored, added, constant_values=fill))


@rule("slice_scatter")
def _replace_slice(
    _: Call, x: Value, source: Value | None, axis: int, start: int | None, stop: int | None, step: int
) -> Value:
    if source is None:
        return x
    extent = x.shape[axis]
    start, stop, _step = slice(start, stop, step).indices(extent)
    if step == 1:
        before, after = (
            [x.narrowed(axis, *ends)] if ends[0] < ends[1] else [] for ends in ((0, start), (stop, extent))
        )
        return _joined([*before, source.cast(x.dtype), *after], axis)
    sources = torch.full((extent,), -1)
    sources[start:stop:step] = torch.arange(source.shape[axis])
    is_replaced = Value.constant((sources >= 0).reshape(-1, *[1] * (x.rank - 1 - axis % x.rank)))
    return elementwise(ops.where, is_replaced, taken(source, axis, Value.constant(sources.clamp(min=0))), x)


@rule("select_scatter")
def _replace_position(own: Call, x: Value, source: Value, axis: int, position: int) -> Value:
    shape = list(x.shape)
    position, shape[axis] = position % shape[axis], 1
    return _replace_slice(own, x, source.reshaped(shape), axis, position, position + 1, 1)


@rule("unfold")
def _unfold(_: Call, x: Value, axis: int, size: int, step: int) -> Value:
    windows = Value.constant(torch.arange(x.shape[axis]).unfold(0, size, step))
    return taken(x, axis, windows).moved(axis % x.rank + 1, -1)


@rule("diagonal")
def _diagonal(_: Call, x: Value, offset: int, first: int, second: int) -> Value:
    axes = [first % x.rank, second % x.rank]
    x = x.permuted([*(axis for axis in range(x.rank) if axis not in axes), *axes])
    cells = torch.arange(x.shape[-2] * x.shape[-1])
    return taken(x.reshaped((*x.shape[:-2], len(cells))), -1, Value.constant(cells.view(x.shape[-2:]).diagonal(offset)))
