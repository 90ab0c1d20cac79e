"""Operations with the names and the arguments of `keras.ops`.

In a function that Fulltilt traces, they add to its graph. Anywhere else they call Keras's own, so that one loss
serves both `fulltilt.fit` and `model.fit`. Their signatures are in ops.pyi.
"""

import builtins
import math
import sys
from collections.abc import Callable
from typing import Any

from fulltilt import _native
from fulltilt._tensor import Tensor, call, call_op, is_tracing


def _holds_a_tensor(value: object) -> bool:
    return builtins.any(map(_holds_a_tensor, value)) if isinstance(value, list | tuple) else isinstance(value, Tensor)


def _define(name: str, traced: Callable[..., Any], parameters: list[str]) -> None:
    def operation(*positional: Any, **named: Any) -> Any:
        keras = sys.modules.get("keras")
        if keras is None or is_tracing() or _holds_a_tensor([*positional, *named.values()]):
            return traced(*positional, **named)
        return (getattr(keras.ops, name, None) or getattr(keras.activations, name))(*positional, **named)

    operation.__name__ = operation.__qualname__ = name
    operation.__doc__ = f"{name}({', '.join(parameters)}), as in keras.ops."
    globals()[name] = operation
    __all__.append(name)


def _native_operation(name: str, parameters: list[str]) -> Callable[..., Any]:
    def operation(*positional: Any, **named: Any) -> Any:
        for parameter in parameters[: len(positional)]:
            if parameter in named:
                raise TypeError(f"ops.{name} got two values for '{parameter}'")
        return call_op(name, positional, named)

    return operation


def __getattr__(name: str) -> Any:
    raise AttributeError(f"fulltilt.ops has no '{name}'; build it from those that dir(fulltilt.ops) lists")


__all__: list[str] = []
for _name, _parameters in _native.op_parameters().items():
    _define(_name, _native_operation(_name, _parameters), _parameters)
_define("shape", lambda x: call("convert_to_tensor", x).shape, ["x"])
_define("ndim", lambda x: call("convert_to_tensor", x).ndim, ["x"])
_define("size", lambda x: math.prod(call("convert_to_tensor", x).shape), ["x"])
