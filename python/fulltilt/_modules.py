"""Sending a call on a PyTorch module to the functions that take one."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, ParamSpec

_Arguments = ParamSpec("_Arguments")


def _is_module(model: Any) -> bool:
    """On PyTorch, a Keras model is a module too."""
    torch, keras = sys.modules.get("torch"), sys.modules.get("keras")
    return torch is not None and isinstance(model, torch.nn.Module) and not (keras and isinstance(model, keras.Model))


def also_for_modules(file: str) -> Callable[[Callable[_Arguments, Any]], Callable[_Arguments, Any]]:
    """A call on a module goes to the function of the same name in that file of `_torch`."""

    def decorate(function: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
        @functools.wraps(function)
        def dispatch(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
            if not _is_module(args[0] if args else kwargs.get("model")):
                return function(*args, **kwargs)
            return getattr(importlib.import_module(f"fulltilt._torch.{file}"), function.__name__)(*args, **kwargs)

        return dispatch

    return decorate
