"""Matrix products and attention."""

import math
import operator

import torch

from fulltilt import ops
from fulltilt._torch.calls import Call, rule
from fulltilt._torch.draws import dropped
from fulltilt._torch.values import Value, elementwise


def times_matrix(own: Call, x: Value, axis: int, matrix: Value, matrix_axis: int) -> Value:
    """Contracts `axis` with one of the matrix's, whose other axis takes its place."""
    x = x.with_last(axis)
    spec = {"left": [x.rank - 1], "right": [matrix.position(matrix_axis)], "left_batch": [], "right_batch": []}
    return x.like(own.builder.apply("dot", x.stored, matrix.stored, **spec))


@rule("linear")
def _linear(own: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    product = times_matrix(own, x, -1, weight.with_rank(2), 1).reshaped(own.shape)
    return product if bias is None else elementwise(operator.add, product, bias)


def _product(own: Call, x: Value, y: Value) -> Value:
    """Both have at least two axes."""
    # An outer product, such as of rotary positions and their frequencies, must not be rounded as a product would be.
    if x.shape[-1] == 1:
        return elementwise(operator.mul, x, y)
    if y.rank == 2:
        return times_matrix(own, x, -1, y, 0)
    batch = tuple(torch.broadcast_shapes(x.shape[:-2], y.shape[:-2]))
    x, y = (each.expanded(batch + each.shape[-2:]) for each in (x, y))
    left_batch, right_batch = ([each.position(axis) for axis in range(len(batch))] for each in (x, y))
    spec = {"left": [x.position(-1)], "right": [y.position(-2)], "left_batch": left_batch, "right_batch": right_batch}
    return Value.of(own.builder.apply("dot", x.stored, y.stored, **spec))


@rule("matmul", "mm", "bmm")
def _matmul(own: Call, x: Value, y: Value) -> Value:
    x, y = x.with_rank(max(x.rank, 2)), y if y.rank > 1 else y.reshaped((*y.shape, 1))
    return _product(own, x.cast("float32"), y.cast("float32")).reshaped(own.shape)


@rule("addmm")
def _add_product(own: Call, added: Value, x: Value, y: Value, beta: float, alpha: float) -> Value:
    return elementwise(lambda product, term: product * alpha + term * beta, _product(own, x, y), added)


def _for_each_head(x: Value, heads: int) -> Value:
    """Repeats each of the keys' or the values' heads for its group of the queries'."""
    *batch, own, positions, depth = x.shape
    grouped = x.reshaped((*batch, own, 1, positions, depth)).expanded((*batch, own, heads // own, positions, depth))
    return grouped.reshaped((*batch, heads, positions, depth))


@rule("scaled_dot_product_attention")
def _attend(
    own: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    has_groups: bool,
) -> Value:
    query = query.like(query.stored * (1 / math.sqrt(query.shape[-1]) if scale is None else scale))
    if has_groups:
        key, value = (_for_each_head(each, query.shape[-3]) for each in (key, value))
    if query.rank in (3, 4) and dropout < 1 and (mask is None or mask.dtype == "bool"):
        # Without an axis of heads, there is one.
        batch = own.shape[:-2]
        by_position = (0, 2, 1, 3)
        parts = [each.expanded(batch + each.shape[-2:]) for each in (query, key, value)]
        masks = [] if mask is None else [mask.with_rank(query.rank)]
        if query.rank == 3:
            parts, masks = ([x.reshaped((x.shape[0], 1, *x.shape[1:])) for x in some] for some in (parts, masks))
        operands = [*(part.laid_out(by_position) for part in parts), *(each.plain for each in masks)]
        result = own.builder.apply("attention", *operands, dropout=dropout, is_causal=is_causal)
        return Value(result, by_position).reshaped(own.shape)

    scores = _product(own, query, key.moved(-1, -2))
    if is_causal:
        mask = Value.constant(torch.ones(scores.shape[-2:], dtype=torch.bool).tril())
    if mask is not None:
        hide = (lambda x, is_seen: ops.where(is_seen, x, -math.inf)) if mask.dtype == "bool" else operator.add
        scores = elementwise(hide, scores, mask)
    stored, axis = scores.stored, scores.position(-1)
    # A query that sees no key has no weights.
    is_blind = ops.stop_gradient(ops.max(stored, axis, True)) == -math.inf
    weights = scores.like(ops.where(is_blind, 0.0, ops.softmax(ops.where(is_blind, 0.0, stored), axis)))
    return _product(own, dropped(own, weights, dropout)[0], value)
