"""A cross-entropy over a large vocabulary, without ever holding all the logits.

The last linear layer and the loss run on a few positions at a time, and so do their gradients. Those need nothing
from the backward pass but one factor, because the loss is a sum.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from fulltilt import ops
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Call
from fulltilt._torch.losses import MEAN, NO_REDUCTION, class_losses, total_weight
from fulltilt._torch.values import Value

aten = torch.ops.aten

_FEWEST_LOGITS = 2**22
_MOST_CHUNKS = 16
_COPIES = (aten._to_copy.default, aten.clone.default, aten.alias.default)
_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.reshape.default)
# Some models scale their logits, or cap them softly.
_FUNCTIONS: dict[Any, Callable[..., Tensor]] = {
    aten.tanh.default: ops.tanh,
    aten.mul.Tensor: lambda x, factor: x * factor,
    aten.div.Tensor: lambda x, divisor: x / divisor,
}


@dataclass(frozen=True)
class Head:
    """The nodes that give a cross-entropy its logits."""

    linear: Any
    # In their order: slices of the positions, and functions of each logit.
    slices: list[Any]
    functions: list[Any]


def _shape_of(node: Any) -> tuple[int, ...]:
    return tuple(node.meta["val"].shape)


def _has_one_user(node: Any) -> bool:
    """An assertion has no value, and does not count."""
    return sum(user.op == "output" or user.meta.get("val") is not None for user in node.users) == 1


def large_head(loss: Any, reduction: int) -> Head | None:
    """For a node of `cross_entropy_loss`: the linear layer behind it, if chunks would save much."""
    node, targets = loss.args[:2]
    if reduction == NO_REDUCTION or len(_shape_of(node)) != 2 or targets.meta["val"].is_floating_point():
        return None
    rows, classes = _shape_of(node)
    between: list[Any] = []
    while node.target is not aten.linear.default:
        is_function = node.target in _FUNCTIONS and all(isinstance(each, int | float) for each in node.args[1:])
        is_known = is_function or node.target in (*_COPIES, *_RESHAPES, aten.slice.Tensor)
        if not is_known or not _has_one_user(node) or _shape_of(node.args[0])[-1] != classes:
            return None
        between.insert(0, node)
        node = node.args[0]
    slices = [each for each in between if each.target is aten.slice.Tensor]
    reshapes = [i for i, each in enumerate(between) if each.target in _RESHAPES]
    if reshapes and slices and between.index(slices[-1]) > reshapes[0]:
        return None
    is_large = rows * classes >= _FEWEST_LOGITS and classes > _shape_of(node.args[0])[-1]
    functions = [each for each in between if each.target in _FUNCTIONS]
    return Head(node, slices, functions) if is_large and _has_one_user(node) else None


def _features(head: Head, x: Value) -> Tensor:
    for node in head.slices:
        axis, *bounds = node.args[1:] or (0,)
        if axis % x.rank != x.rank - 1:
            x = x.narrowed(axis, *slice(*[*bounds, None, None][: max(len(bounds), 2)]).indices(x.shape[axis]))
    return x.plain


def chunked_cross_entropy(own: Call, head: Head, layer: str, values: Mapping[Any, Value], *arguments: Any) -> Value:
    """`values` has those of the linear layer's operands. `arguments` are those of the loss, after its logits."""
    targets, class_weights, reduction, ignored, smoothing = arguments
    builder, (x, weight, bias) = own.builder, (*map(values.get, head.linear.args), None)[:3]
    assert x is not None and weight is not None
    features, matrix = _features(head, x), weight.plain
    *leading, positions, width = features.shape
    labels = ops.reshape(targets.cast("int32").plain, (*leading, positions))
    # With as many rows as the layer has inputs, a chunk of logits is no larger than the layer's weight.
    size = math.ceil(positions / min(max(math.ceil(math.prod(labels.shape) / width), 2), _MOST_CHUNKS))
    last, rows, fixed_matrix = [features.ndim - 1], list(range(features.ndim - 1)), ops.stop_gradient(matrix)

    def product(left: Tensor, right: Tensor, left_axes: list[int], right_axes: list[int]) -> Tensor:
        builder.enter(layer)
        return builder.apply("dot", left, right, left=left_axes, right=right_axes, left_batch=[], right_batch=[])

    sums: list[Tensor] = []
    of_features = []
    for start in range(0, positions, size):
        chunk = ops.stop_gradient(features[..., start : start + size, :])
        scores = logits = product(chunk, fixed_matrix, last, [1])
        builder.enter(own.layer, keeps_float32=True)
        scores = scores if bias is None else scores + ops.stop_gradient(bias.plain)
        for node in head.functions:
            scores = _FUNCTIONS[node.target](scores, *node.args[1:])
        own_labels = labels[..., start : start + size]
        loss = ops.sum(class_losses(own, scores, own_labels, class_weights, ignored, smoothing).stored)
        slopes = builder.apply("vjp", loss, 1.0, logits)
        of_features.append(product(slopes, fixed_matrix, last, [0]))
        terms = [loss, product(slopes, chunk, rows, rows), ops.sum(slopes, rows)]
        sums = [*map(operator.add, sums, terms)] if sums else terms
    total, of_matrix, of_bias = sums

    # This has the loss's gradients. The engine sees that its value cancels, and never computes it.
    builder.enter(own.layer, keeps_float32=True)
    pairs = [(features, ops.concatenate(of_features, -2)), (matrix, of_matrix)]
    pairs += [] if bias is None else [(bias.plain, of_bias)]
    surrogate: Any = sum(ops.sum(value * ops.stop_gradient(gradient)) for value, gradient in pairs)
    total = ops.stop_gradient(total) + (surrogate - ops.stop_gradient(surrogate))
    return Value.of(total / total_weight(labels, class_weights, ignored) if reduction == MEAN else total)
