"""The operations that read or write elements by tensors of positions."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from fulltilt import ops
from fulltilt._native import Error
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Call, is_within, rule
from fulltilt._torch.values import Value, elementwise


def taken(x: Value, axis: int, indices: Value) -> Value:
    """Replaces `axis` by the axes of `indices`. A negative index counts from the end."""
    axis, position = axis % x.rank, x.position(axis)
    order = [each if each < axis else each + indices.rank - 1 for each in x.order]
    order[position : position + 1] = [axis + each for each in indices.order]
    return Value(ops.take(x.stored, indices.cast("int32").stored, position), tuple(order))


def _in_place_of(mask: Value, axis: int, rank: int) -> Value:
    """Gives the mask of some indices the rank of what they take, in which their axes start at `axis`."""
    return mask.reshaped(mask.shape + (1,) * (rank - axis - mask.rank))


@rule("embedding")
def _embed(own: Call, table: Value, ids: Value, padding_id: int, scales_by_frequency: bool, is_sparse: bool) -> Value:
    if scales_by_frequency or is_sparse:
        raise Error("sparse and scale_grad_by_freq are not supported")
    rows, ids = taken(table, 0, ids), ids.reshaped((*ids.shape, 1))
    if padding_id >= 0:
        rows = elementwise(lambda row, own_id: ops.where(own_id == padding_id, ops.stop_gradient(row), row), rows, ids)
    return own.only_if(is_within(ids, 0, table.shape[0]), rows, f"ids from 0 to {table.shape[0] - 1}")


@rule("one_hot")
def _one_hot(own: Call, labels: Value, classes: int) -> Value:
    hot = Value.of(ops.one_hot(labels.plain, classes, dtype="int32"))
    return own.only_if(is_within(labels, 0, classes), hot, f"classes from 0 to {classes - 1}")


@rule("index_select")
def _select_by_index(own: Call, x: Value, axis: int, indices: Value) -> Value:
    result = taken(x, axis, indices.reshaped((math.prod(indices.shape),)))
    is_in_range = _in_place_of(is_within(indices, 0, x.shape[axis]), axis % x.rank, x.rank)
    is_known = isinstance(own.given[2], torch.Tensor)
    return result if is_known else own.only_if(is_in_range, result, f"indices below {x.shape[axis]}")


class _AdvancedIndex:
    """NumPy's indexing by several tensors, as one index into their axes, which are merged at `axis` of `merged`."""

    def __init__(self, x: Value, indices: Sequence[Value | None]) -> None:
        chosen = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype != "int32" for index in chosen.values()):
            raise Error("a mask picks a number of elements that depends on the data; use torch.where")
        self.extents = [x.shape[axis] for axis in chosen]
        others = [axis for axis in range(x.rank) if axis not in chosen]
        self.axis = min(chosen) if max(chosen) - min(chosen) < len(chosen) else 0
        self.axes = [*others[: self.axis], *chosen, *others[self.axis :]]
        self.moved = x.permuted(self.axes)
        shape = self.moved.shape
        self.merged = self.moved.reshaped(
            (*shape[: self.axis], math.prod(self.extents), *shape[self.axis + len(chosen) :])
        )
        self.index = elementwise(self._cell, *chosen.values())
        self.is_in_range = elementwise(self._are_in_range, *chosen.values())

    def _cell(self, *indices: Tensor) -> Tensor:
        cell = ops.zeros((), "int32")
        for index, extent in zip(indices, self.extents, strict=True):
            cell = cell * extent + ops.where(index < 0, index + extent, index)
        return cell

    def _are_in_range(self, *indices: Tensor) -> Tensor:
        all_are = ops.ones((), "bool")
        for index, extent in zip(indices, self.extents, strict=True):
            all_are &= (index >= -extent) & (index < extent)
        return all_are


@rule("index.Tensor", "_unsafe_index.Tensor")
def _index(own: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    cells = _AdvancedIndex(x, indices)
    result = taken(cells.merged, cells.axis, cells.index)
    if not any(isinstance(index, Value) for index in own.given[1]):
        return result
    is_in_range = _in_place_of(cells.is_in_range, cells.axis, result.rank)
    return own.only_if(is_in_range, result, f"indices below {', '.join(map(str, cells.extents))}")


@rule("index_put", "_unsafe_index_put")
def _put(own: Call, x: Value, indices: Sequence[Value | None], updates: Value, adds: bool) -> Value:
    chosen = {axis: index for axis, index in enumerate(indices) if index is not None}
    (first, mask), updates = min(chosen.items()), updates.cast(x.dtype)
    if len(chosen) == 1 and mask.dtype == "bool" and math.prod(updates.shape) == 1:
        update = updates.reshaped(())
        mask = _in_place_of(mask, first, x.rank)
        return elementwise(lambda old, at, new: ops.where(at, old + new if adds else new, old), x, mask, update)
    cells = _AdvancedIndex(x, indices)
    axis, shape, count = cells.axis, cells.merged.shape, math.prod(cells.index.shape)
    updates = updates.expanded((*shape[:axis], *cells.index.shape, *shape[axis + 1 :]))
    updates = updates.reshaped((*shape[:axis], count, *shape[axis + 1 :])).moved(axis, 0)
    operands = cells.merged.moved(axis, 0).plain, cells.index.reshaped((count,)).plain, updates.plain
    result = Value.of(own.builder.apply("scatter", *operands, batch_axes=0, adds=adds)).moved(0, axis)
    return result.reshaped(cells.moved.shape).permuted([cells.axes.index(each) for each in range(x.rank)])


def _cropped_to(x: Value, shape: Sequence[int], but_for: int | None = None) -> Value:
    for axis, extent in enumerate(shape):
        x = x if axis == but_for else x.narrowed(axis, 0, extent)
    return x


def gathered(own: Call, x: Value, axis: int, indices: Value) -> Value:
    """Like torch.gather, with no check of the indices."""
    x = _cropped_to(x, indices.shape, axis % x.rank).with_last(axis)
    return x.like(own.builder.apply("batch_gather", x.stored, indices.laid_out(x.order), batch_axes=x.rank - 1))


@rule("gather")
def _gather(own: Call, x: Value, axis: int, indices: Value, _: bool) -> Value:
    result, extent = gathered(own, x, axis, indices), x.shape[axis]
    is_known = isinstance(own.given[2], torch.Tensor)
    return result if is_known else own.only_if(is_within(indices, 0, extent), result, f"indices below {extent}")


@rule("scatter.src", "scatter.value", "scatter_add")
def _scatter(own: Call, x: Value, axis: int, indices: Value, source: Any) -> Value:
    if _cropped_to(x, indices.shape, axis % x.rank).shape != x.shape:
        raise Error("its indices must be as long as its input along every other axis")
    if not isinstance(source, Value):
        source = Value.of(ops.full(indices.shape, source, x.dtype))
    x, adds = x.with_last(axis), own.operation is torch.ops.aten.scatter_add.default
    operands = (each.laid_out(x.order) for each in (x, indices, _cropped_to(source, indices.shape)))
    result = x.like(own.builder.apply("scatter", *operands, batch_axes=x.rank - 1, adds=adds))
    is_in_range = is_within(indices, 0, x.shape[axis])
    is_in_range = is_in_range.like(ops.all(is_in_range.stored, is_in_range.position(axis), keepdims=True))
    return own.only_if(is_in_range, result, f"indices below {x.shape[axis]}")
