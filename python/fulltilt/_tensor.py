"""The values that a traced function computes with, and their gradients."""

from __future__ import annotations

import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, overload

import numpy as np

from fulltilt import _native
from fulltilt._arrays import as_array, is_array
from fulltilt._native import Error

_FRAMEWORKS = {"keras", "jax", "tensorflow", "torch"}
_USE_OURS = "write it with fulltilt.ops, which has the names of keras.ops"
_thread = threading.local()


def _operator(name: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: call(name, self, other)


def _reflected(name: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: call(name, other, self)


class Tensor:
    """A value in a traced function. It has a shape and an element type, but no contents until the device runs."""

    __slots__ = ("_value",)
    # Makes NumPy leave `array * tensor` to us.
    __array_ufunc__ = None

    def __init__(self, value: _native.Value) -> None:
        self._value = value

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._value.shape)

    @property
    def dtype(self) -> str:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"fulltilt.Tensor(shape={self.shape}, dtype={self.dtype})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        items = key if isinstance(key, tuple) else (key,)
        return call("get_item", self, [np.asarray(item) if isinstance(item, list) else item for item in items])

    def __bool__(self) -> NoReturn:
        raise Error("a tensor has no contents while it is traced, so Python cannot branch on it; use ops.where")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise Error(f"a traced function handed a tensor to NumPy or to a framework; {_USE_OURS}")

    def __neg__(self) -> Tensor:
        return call("negative", self)

    def __abs__(self) -> Tensor:
        return call("abs", self)

    def __invert__(self) -> Tensor:
        return call("logical_not", self)

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("mod"), _reflected("mod")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")
    __xor__, __rxor__ = _operator("logical_xor"), _reflected("logical_xor")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__


def _argument(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value._value
    if isinstance(value, list | tuple | range):
        return [_argument(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or value is ... or isinstance(value, bool | int | float | str | slice):
        return value
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if hasattr(value, "assign"):
        raise Error("a traced function uses a variable, whose later changes it would miss; pass it its .numpy()")
    if not is_array(value):
        raise Error(f"an operation was given a {type(value).__name__}, which is not a tensor, an array or a number")
    return as_array(value, "an operation's argument")


def call_op(name: str, positional: Sequence[Any], named: dict[str, Any]) -> Any:
    """A Tensor, or a list of them."""
    result = _native.call_op(name, _argument(positional), {key: _argument(value) for key, value in named.items()})
    return [Tensor(value) for value in result] if isinstance(result, list) else Tensor(result)


def call(name: str, *positional: Any) -> Tensor:
    tensor: Tensor = call_op(name, positional, {})
    return tensor


def value_of(operand: Any) -> _native.Value:
    if operand is None:
        raise Error("a traced function gave None where a tensor is needed")
    return call("convert_to_tensor", operand)._value


def is_tracing() -> bool:
    return getattr(_thread, "is_tracing", False)


@contextmanager
def tracing(what: str) -> Iterator[None]:
    """Surrounds a call of the user's code, and explains the failure of one that is written for a framework."""
    outer, _thread.is_tracing = is_tracing(), True
    try:
        yield
    except Error:
        raise
    except Exception as error:
        packages = {
            frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in traceback.walk_tb(error.__traceback__)
        }
        if packages & _FRAMEWORKS:
            raise Error(
                f"{what} calls {min(packages & _FRAMEWORKS)}, which Fulltilt cannot trace; {_USE_OURS}"
            ) from error
        raise
    finally:
        _thread.is_tracing = outer


@overload
def grad(loss: Tensor, with_respect_to: Tensor) -> Tensor: ...
@overload
def grad(loss: Tensor, with_respect_to: Sequence[Tensor]) -> list[Tensor]: ...
def grad(loss: Tensor, with_respect_to: Tensor | Sequence[Tensor]) -> Tensor | list[Tensor]:
    """The gradient of a scalar with respect to a tensor, or to each of several. It can be differentiated again."""
    if isinstance(with_respect_to, Tensor):
        return grad(loss, [with_respect_to])[0]
    if not all(isinstance(tensor, Tensor) for tensor in (loss, *with_respect_to)):
        raise Error("grad takes a traced loss, and tensors of the same trace such as step.parameters() or batch.x")
    return [Tensor(value) for value in _native.grad(loss._value, [source._value for source in with_respect_to])]
