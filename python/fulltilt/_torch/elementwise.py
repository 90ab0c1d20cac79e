"""The operations that treat each element by itself. At a kink, each has the gradient that PyTorch gives it."""

import math
from collections.abc import Callable
from typing import Any

from fulltilt import ops
from fulltilt._native import Error
from fulltilt._tensor import Tensor, call
from fulltilt._torch.calls import Call, rule
from fulltilt._torch.values import Value, elementwise


def _as(dtype: str, operand: Any) -> Any:
    if isinstance(operand, Value):
        return operand.cast(dtype)
    return float(operand) if dtype == "float32" and isinstance(operand, int) else operand


def _in_result_type(*names: str) -> Callable[[Callable[..., Tensor]], None]:
    """For a function of tensors and numbers, which are first given the result's element type."""

    def register(function: Callable[..., Tensor]) -> None:
        rule(*names)(lambda own, *operands: elementwise(function, *(_as(own.dtype, each) for each in operands)))

    return register


def _named(name: str) -> Callable[..., Tensor]:
    return lambda *operands: call(name, *operands)


def _in_own_types(function: Callable[..., Tensor]) -> Callable[..., Value]:
    return lambda _, *operands: elementwise(function, *operands)


_SAME_NAMES = "abs sign sqrt rsqrt reciprocal exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh erf floor ceil"
for _name in f"{_SAME_NAMES} round sigmoid relu silu mish maximum minimum".split():
    _in_result_type(_name)(_named(_name))
for _name in ("isnan", "isinf", "logical_not", "logical_and", "logical_or", "logical_xor"):
    rule(_name)(_in_own_types(_named(_name)))
for _short, _name in {"eq": "equal", "ne": "not_equal", "lt": "less", "gt": "greater"}.items():
    rule(f"{_short}.Tensor", f"{_short}.Scalar")(_in_own_types(_named(_name)))
rule("le.Tensor", "le.Scalar")(_in_own_types(ops.less_equal))
rule("ge.Tensor", "ge.Scalar")(_in_own_types(ops.greater_equal))

_in_result_type("neg")(ops.negative)
_in_result_type("log_sigmoid")(ops.log_sigmoid)
_in_result_type("mul.Tensor", "mul.Scalar")(ops.multiply)
_in_result_type("div.Tensor", "div.Scalar")(ops.divide)
_in_result_type("remainder.Tensor", "remainder.Scalar")(ops.mod)
_in_result_type("floor_divide")(ops.floor_divide)
_in_result_type("pow.Tensor_Tensor", "pow.Scalar")(ops.power)
_in_result_type("add.Tensor", "add.Scalar")(lambda x, y, alpha: x + (y if alpha == 1 else y * alpha))
_in_result_type("sub.Tensor", "sub.Scalar")(lambda x, y, alpha: x - (y if alpha == 1 else y * alpha))
_in_result_type("leaky_relu")(lambda x, slope: ops.where(x > 0, x, x * slope))
_in_result_type("hardsigmoid")(lambda x: ops.where(x <= -3, 0.0, ops.where(x >= 3, 1.0, x / 6 + 0.5)))
_in_result_type("hardswish")(lambda x: ops.where(x <= -3, 0.0, ops.where(x >= 3, x, x * (x / 6 + 0.5))))
_in_result_type("softplus")(lambda x, beta, edge: ops.where(x * beta > edge, x, ops.softplus(x * beta) / beta))
_in_result_type("gelu")(lambda x, approximate: ops.gelu(x, approximate == "tanh"))


def _truncated(x: Tensor) -> Tensor:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x)) if x.dtype == "float32" else x


_in_result_type("trunc")(_truncated)


@_in_result_type("div.Tensor_mode", "div.Scalar_mode")
def _divide(x: Tensor, y: Any, rounding: str | None) -> Tensor:
    if rounding != "trunc":
        return ops.floor_divide(x, y) if rounding else ops.divide(x, y)
    return _truncated(x / y) if x.dtype == "float32" else ops.abs(x) // ops.abs(y) * ops.sign(x) * ops.sign(y)


@_in_result_type("elu")
def _elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    return ops.where(x > 0, x, ops.expm1(ops.where(x > 0, 0.0, x) * input_scale) * alpha) * scale


@_in_result_type("pow.Tensor_Scalar")
def _power(x: Tensor, exponent: float) -> Tensor:
    if exponent in (1, 2, 3, 4):
        product: Tensor = math.prod([x] * (int(exponent) - 1), start=x)
        return product
    return ops.sqrt(x) if exponent == 0.5 else ops.power(x, exponent)


@_in_result_type("clamp", "hardtanh")
def _clamp(x: Tensor, low: float | None, high: float | None) -> Tensor:
    x = x if low is None else ops.where(x <= low, low, x)
    return x if high is None else ops.where(x >= high, high, x)


_in_result_type("clamp.Tensor")(ops.clip)


@rule("where.self")
def _where(own: Call, condition: Value, x: Value, y: Value) -> Value:
    return elementwise(ops.where, condition, x.cast(own.dtype), y.cast(own.dtype))


def _of_truths(name: str) -> Callable[..., Value]:
    def logical(own: Call, *operands: Any) -> Value:
        if own.dtype != "bool":
            raise Error("it is supported only for booleans")
        return elementwise(_named(name), *operands)

    return logical


for _name in ("and", "or", "xor"):
    rule(f"bitwise_{_name}.Tensor", f"bitwise_{_name}.Scalar")(_of_truths(f"logical_{_name}"))
rule("bitwise_not")(_of_truths("logical_not"))


@rule("detach")
def _detach(_: Call, x: Value) -> Value:
    return x.like(ops.stop_gradient(x.stored))


@rule("_to_copy", "clone", "alias", "lift_fresh_copy")
def _unchanged(_: Call, x: Value, *__: Any) -> Value:
    """Every result is cast to its type afterwards. All floating-point types are float32 here."""
    return x
