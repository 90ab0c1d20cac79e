"""The operations that standardise their input."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from fulltilt import ops
from fulltilt._torch.calls import Call, rule
from fulltilt._torch.values import Value, elementwise
from fulltilt._torch.windows import by_channel


def _standardized(own: Call, x: Value, axes: Iterable[int], epsilon: float, is_over_batch: bool = False) -> list[Any]:
    """The stored value, and the mean and the variance without the axes that they are taken over."""
    positions = sorted(map(x.position, axes))
    return own.builder.results("normalize", x.stored, axes=positions, epsilon=epsilon, is_over_batch=is_over_batch)


def _transformed(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else elementwise(operator.mul, x, weight)
    return x if bias is None else elementwise(operator.add, x, bias)


def _transformed_by_channel(x: Value, *affine: Value | None) -> Value:
    return _transformed(x, *(None if each is None else by_channel(each, x.rank) for each in affine))


@rule("native_layer_norm")
def _layer_norm(
    own: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    return [_transformed(x.like(_standardized(own, x, range(-len(shape), 0), epsilon)[0]), weight, bias)]


@rule("group_norm")
def _group_norm(
    own: Call, x: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float, _: bool
) -> Value:
    grouped = x.reshaped((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    normalized = grouped.like(_standardized(own, grouped, range(2, grouped.rank), epsilon)[0])
    return _transformed_by_channel(normalized.reshaped(x.shape), weight, bias)


@rule("_native_batch_norm_legit_no_training")
def _batch_norm_by_running_statistics(
    _: Call, x: Value, weight: Value | None, bias: Value | None, mean: Value, variance: Value, __: float, epsilon: float
) -> list[Value]:
    scale = _transformed(variance.like(ops.rsqrt(variance.stored + epsilon)), weight, None)
    return [_transformed_by_channel(elementwise(operator.sub, x, by_channel(mean, x.rank)), scale, bias)]


def _batch_norm(own: Call, x: Value, weight: Value | None, bias: Value | None, epsilon: float) -> list[Any]:
    stored, mean, variance = _standardized(own, x, [0, *range(2, x.rank)], epsilon, is_over_batch=True)
    return [_transformed_by_channel(x.like(stored), weight, bias), mean, variance]


@rule("_native_batch_norm_legit.no_stats")
def _batch_norm_without_statistics(
    own: Call, x: Value, weight: Value | None, bias: Value | None, _: bool, __: float, epsilon: float
) -> list[Value]:
    return _batch_norm(own, x, weight, bias, epsilon)[:1]


@rule("_native_batch_norm_legit_functional")
def _batch_norm_with_statistics(
    own: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value,
    running_variance: Value,
    is_training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value | None]:
    running = [running_mean, running_variance]
    if not is_training:
        return [
            *_batch_norm_by_running_statistics(own, x, weight, bias, running_mean, running_variance, momentum, epsilon),
            None,
            None,
            *running,
        ]
    result, mean, variance = _batch_norm(own, x, weight, bias, epsilon)
    count = math.prod(x.shape) // x.shape[1]
    moved = [
        Value.of(before.plain * (1 - momentum) + ops.stop_gradient(now) * momentum)
        for before, now in zip(running, (mean, variance * (count / (count - 1))), strict=True)
    ]
    return [result, None, None, *moved]
