"""Convolution, pooling and resampling. They run channels-last."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from fulltilt import ops
from fulltilt._native import Error
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Call, rule
from fulltilt._torch.indexing import taken
from fulltilt._torch.products import times_matrix
from fulltilt._torch.values import Shape, Value, channels_last, elementwise

Ints = Sequence[int]


def kernel_order(rank: int) -> Shape:
    """The engine's order of a convolution's weight: the taps, the input's channels, and the filters."""
    return (*range(2, rank), 1, 0)


def _for_each_axis(values: Ints, count: int) -> list[int]:
    return list(values) * (count // len(values))


def by_channel(x: Value, rank: int) -> Value:
    """Makes a vector broadcast along the second of so many axes."""
    return x.reshaped(x.shape + (1,) * (rank - 2))


@rule("convolution")
def _convolve(
    own: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Ints,
    padding: Ints,
    dilations: Ints,
    is_transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    inputs, outputs, *taps = weight.shape
    settings = (_for_each_axis(each, len(taps)) for each in (strides, padding, dilations, output_padding))
    axes = []
    for size, stride, pad, dilation, extra in zip(taps, *settings, strict=True):
        before = (size - 1) * dilation - pad
        axes.append(
            [size, 1, dilation, before, before + extra, stride]
            if is_transposed
            else [size, stride, dilation, pad, pad, 1]
        )
    if is_transposed:
        weight = weight.reshaped((groups, inputs // groups, outputs, *taps)).moved(2, 1)
        weight = weight.reshaped((groups * outputs, inputs // groups, *taps))
    order = channels_last(x.rank)
    operands = x.laid_out(order), weight.laid_out(kernel_order(x.rank))
    result = Value(own.builder.apply("convolve", *operands, axes=axes, groups=groups, is_flipped=is_transposed), order)
    return result if bias is None else elementwise(operator.add, result, by_channel(bias, x.rank))


def _pooled(own: Call, function: str, x: Value, count: int, sizes: Ints, strides: Ints, padding: Ints) -> Value:
    """Pools the last `count` axes. With `ceil_mode`, the result's extent says how much more padding there is."""
    x = x.with_rank(count + 2)
    settings = (_for_each_axis(each, count) for each in (sizes, strides or sizes, padding))
    axes = [
        [size, stride, 1, pad, max((outputs - 1) * stride + size - inputs - pad, 0), 1]
        for inputs, outputs, size, stride, pad in zip(x.shape[2:], own.shape[-count:], *settings, strict=True)
    ]
    order, still = channels_last(x.rank), [1, 1, 1, 0, 0, 1]
    pooled: Tensor = own.builder.apply(function, x.laid_out(order), axes=[still, *axes, still])
    return Value(pooled, order).reshaped(own.shape)


def _axes_of(own: Call) -> int:
    return 3 if "3d" in own.operation.name() else 2


@rule("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(own: Call, x: Value, sizes: Ints, strides: Ints, padding: Ints, dilations: Ints, _: bool) -> list[Value]:
    if set(dilations) != {1}:
        raise Error("dilation is not supported")
    return [_pooled(own, "max_pool", x, _axes_of(own), sizes, strides, padding)]


@rule("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(own: Call, x: Value, outputs: Ints) -> list[Value]:
    sizes, rests = zip(*map(divmod, x.shape[-len(outputs) :], outputs), strict=True)
    if any(rests):
        raise Error("the size of its output must divide that of its input")
    return [_pooled(own, "max_pool", x, len(sizes), sizes, sizes, [0])]


@rule("avg_pool2d", "avg_pool3d")
def _average_pool(
    own: Call, x: Value, sizes: Ints, strides: Ints, padding: Ints, is_ceiled: bool, *counting: Any
) -> Value:
    count = _axes_of(own)
    # What PyTorch divides each window's sum by depends on where the window lies, so it is asked.
    ones = torch.ones((1, *x.shape[-count:]), dtype=torch.float64)
    means, sums = (own.operation(ones, sizes, strides, padding, is_ceiled, *each) for each in (counting, (True, 1)))
    return elementwise(
        operator.mul, _pooled(own, "sum_pool", x, count, sizes, strides, padding), Value.constant(means / sums)
    )


def _resampled(own: Call, x: Value, count: int, along: Callable[[Any, int], Any]) -> Value:
    """For an operation that is linear along each of the last `count` axes. `along` applies it to just one of them."""
    own.builder.enter(own.layer, keeps_float32=True)
    x = x.cast("float32")
    for number in range(count):
        axis = x.rank - count + number
        extent = x.shape[axis]
        impulses = torch.eye(extent).reshape(1, extent, *(extent if each == number else 1 for each in range(count)))
        matrix = along(impulses, number).reshape(extent, -1)
        if ((matrix == 0) | (matrix == 1)).all():
            x = taken(x, axis, Value.constant(matrix.argmax(0)))
        else:
            x = times_matrix(own, x, axis, Value.constant(matrix), 0)
    return x


def _only(values: Sequence[Any] | None, number: int) -> list[Any] | None:
    return None if values is None else [value if each == number else 1 for each, value in enumerate(values)]


@rule("adaptive_avg_pool2d", "adaptive_avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average(own: Call, x: Value, _: Ints) -> Value:
    sizes = own.shape[-_axes_of(own) :]
    if set(sizes) == {1}:
        return x.like(ops.mean(x.stored, sorted(map(x.position, range(-len(sizes), 0))), True))
    return _resampled(own, x, len(sizes), lambda impulses, number: own.operation(impulses, _only(sizes, number)))


@rule("upsample_nearest1d.vec", "upsample_nearest2d.vec", "upsample_nearest3d.vec", "upsample_bicubic2d.vec")
@rule("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
@rule("_upsample_nearest_exact1d.vec", "_upsample_nearest_exact2d.vec")
@rule("_upsample_bilinear2d_aa.vec", "_upsample_bicubic2d_aa.vec")
def _interpolate(own: Call, x: Value, sizes: Ints | None, *rest: Any) -> Value:
    *alignment, scales = rest
    return _resampled(
        own, x, x.rank - 2, lambda impulses, i: own.operation(impulses, _only(sizes, i), *alignment, _only(scales, i))
    )
