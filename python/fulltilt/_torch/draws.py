"""The operations that draw random numbers. They are the engine's, and follow the seed and the step's number."""

import math
from typing import Any

from fulltilt import ops
from fulltilt._torch.calls import Call, rule
from fulltilt._torch.values import Value, elementwise


def _uniform_like(own: Call, x: Value) -> Value:
    return x.like(own.builder.apply("uniform", shape=x.stored.shape))


def dropped(own: Call, x: Value, rate: float, is_training: bool | None = True) -> list[Value]:
    """The result, and the mask of what is kept."""
    if rate == 0 or is_training is False:
        return [x, x.like(ops.ones(x.stored.shape, "bool"))]
    is_kept = _uniform_like(own, x).stored >= rate
    return [x.like(ops.where(is_kept, x.stored * (1 / (1 - rate) if rate < 1 else 0), 0.0)), x.like(is_kept)]


rule("native_dropout")(dropped)


@rule("rand", "rand_like")
def _uniform(own: Call, *_: Any) -> Value:
    return Value.of(own.builder.apply("uniform", shape=own.shape))


@rule("uniform")
def _uniform_between(own: Call, _: Value, low: float, high: float, __: Any) -> Value:
    return Value.of(_uniform(own).stored * (high - low) + low)


@rule("randn", "randn_like")
def _normal(own: Call, *_: Any) -> Value:
    """By the Box-Muller transform."""
    radius = ops.sqrt(-2 * ops.log(1 - _uniform(own).stored))
    return Value.of(radius * ops.cos(2 * math.pi * _uniform(own).stored))


@rule("normal_functional")
def _normal_with(own: Call, _: Value, mean: float, deviation: float, __: Any) -> Value:
    return Value.of(_normal(own).stored * deviation + mean)


@rule("bernoulli")
def _bernoulli(own: Call, chance: Any, _: Any) -> Value:
    return elementwise(ops.less, _uniform(own), chance)


@rule("bernoulli.p", "bernoulli.Tensor")
def _bernoulli_like(own: Call, _: Value, chance: Any, generator: Any) -> Value:
    return _bernoulli(own, chance, generator)


@rule("randint.low")
def _whole_between(own: Call, low: int, end: int, *_: Any) -> Value:
    return Value.of(ops.minimum(ops.cast(_uniform(own).stored * (end - low), "int32") + low, end - 1))


@rule("randint")
def _whole_below(own: Call, end: int, *_: Any) -> Value:
    return _whole_between(own, 0, end)


@rule("randperm")
def _permutation(own: Call, count: int, *_: Any) -> Value:
    return Value.of(own.builder.apply("argsort", own.builder.apply("bits", _uniform(own).stored), count=count))
