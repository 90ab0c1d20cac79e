"""The operations that combine or order the elements along some axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from fulltilt import ops
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Call, rule
from fulltilt._torch.indexing import gathered
from fulltilt._torch.values import Value

Axes = int | Sequence[int] | None


def _listed(x: Value, axes: Axes) -> list[int]:
    """In PyTorch, no axes stand for all of them."""
    return list({axis % x.rank for axis in ([axes] if isinstance(axes, int) else axes or range(x.rank))})


def _reduced(function: Callable[..., Tensor], own: Call, x: Value, axes: Axes) -> Value:
    x = x.with_rank(max(x.rank, 1))
    return x.like(function(x.stored, sorted(map(x.position, _listed(x, axes))), True)).reshaped(own.shape)


def _reduction(function: Callable[..., Tensor], *names: str) -> None:
    def reduce(own: Call, x: Value, axes: Any = None, *_: Any) -> Value:
        # An overload without axes has the result's type in their place.
        return _reduced(function, own, x.cast(own.dtype), axes if isinstance(axes, int | Sequence) else None)

    rule(*names)(reduce)


_reduction(ops.sum, "sum", "sum.dim_IntList")
_reduction(ops.mean, "mean", "mean.dim")
_reduction(ops.prod, "prod", "prod.dim_int")
_reduction(ops.max, "max", "amax")
_reduction(ops.min, "min", "amin")
_reduction(ops.any, "any", "any.dim", "any.dims")
_reduction(ops.logsumexp, "logsumexp")


@rule("var.correction")
def _variance(own: Call, x: Value, axes: Axes, correction: float | None, _: bool) -> Value:
    count = math.prod(x.shape[axis] for axis in _listed(x, axes))
    freedom = count - (1 if correction is None else correction)
    return _reduced(lambda *given: ops.var(*given) * (count / freedom if freedom > 0 else math.nan), own, x, axes)


@rule("var_mean.correction")
def _variance_and_mean(own: Call, x: Value, axes: Axes, *rest: Any) -> list[Value]:
    return [_variance(own, x, axes, *rest), _reduced(ops.mean, own, x, axes)]


@rule("linalg_vector_norm")
def _norm(own: Call, x: Value, order: float, axes: Axes, *_: Any) -> Value:
    def norm(stored: Tensor, *along: Any) -> Tensor:
        if math.isinf(order):
            return (ops.max if order > 0 else ops.min)(ops.abs(stored), *along)
        if order in (0, 1):
            return ops.sum(ops.abs(stored) if order else ops.cast(stored != 0, "float32"), *along)
        total = ops.sum(ops.square(stored) if order == 2 else ops.abs(stored) ** order, *along)
        # At 0, PyTorch's gradient is 0.
        safe = ops.where(total == 0, 1.0, total)
        return ops.where(total == 0, 0.0, ops.sqrt(safe) if order == 2 else safe ** (1 / order))

    return _reduced(norm, own, x, axes)


def _extremes(find: Callable[..., Tensor], name: str) -> None:
    def positions(x: Value, axis: int) -> Value:
        return x.like(find(x.cast("int32" if x.dtype == "bool" else x.dtype).stored, x.position(axis), True))

    @rule(f"arg{name}")
    def only_positions(own: Call, x: Value, axis: int | None, _: bool) -> Value:
        return (positions(x.reshaped((math.prod(x.shape),)), 0) if axis is None else positions(x, axis)).reshaped(
            own.shape
        )

    @rule(f"{name}.dim")
    def with_values(own: Call, x: Value, axis: int, _: bool) -> list[Value]:
        """Of equal elements, only the one that is named gets a gradient."""
        found = positions(x, axis)
        return [gathered(own, x, axis, found).reshaped(own.shape), found.reshaped(own.shape)]


_extremes(ops.argmax, "max")
_extremes(ops.argmin, "min")


@rule("cumsum")
def _running_sum(own: Call, x: Value, axis: int, _: Any) -> Value:
    return x.like(ops.cumsum(x.cast(own.dtype).stored, x.position(axis)))


@rule("_softmax")
def _softmax(_: Call, x: Value, axis: int, __: bool) -> Value:
    return x.like(ops.softmax(x.stored, x.position(axis)))


@rule("_log_softmax")
def _log_softmax(_: Call, x: Value, axis: int, __: bool) -> Value:
    return x.like(ops.log_softmax(x.stored, x.position(axis)))


@rule("topk")
def _top(own: Call, x: Value, count: int, axis: int, takes_largest: bool, _: bool = True) -> list[Value]:
    x = x.with_last(axis)
    keys = ops.cast(x.stored, "int32")
    if x.dtype == "float32":
        # The bits of a float's magnitude are in the order of their values.
        magnitudes = own.builder.apply("bits", ops.stop_gradient(ops.abs(x.stored)))
        keys = ops.where(x.stored < 0, -magnitudes, magnitudes)
    positions = x.like(own.builder.apply("argsort", -1 - keys if takes_largest else keys, count=count))
    return [gathered(own, x, axis, positions), positions]


@rule("sort")
def _sort(own: Call, x: Value, axis: int, descends: bool) -> list[Value]:
    return _top(own, x, x.shape[axis], axis, descends)


@rule("sort.stable")
def _sort_stably(own: Call, x: Value, _: bool, axis: int, descends: bool) -> list[Value]:
    return _sort(own, x, axis, descends)
