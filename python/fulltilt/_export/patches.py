"""Replacing functions of Keras and its back ends while a step is traced."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Patches must be undone in the reverse order, whichever threads make them.
_lock = threading.RLock()


def backend_module(name: str) -> Any:
    """The module, such as "nn", in which Keras's back end implements those operations. Keras 3.16 moved them."""
    package = f"keras.src.backend.{sys.modules['keras'].backend.backend()}"
    return sys.modules.get(f"{package}.ops.{name}") or sys.modules[f"{package}.{name}"]


@contextmanager
def patched(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """`replacement` takes the original before its arguments. Other threads still get the original."""
    with _lock:
        is_inherited = name not in vars(owner)
        attribute = getattr(owner, name)
        is_property = isinstance(attribute, property)
        original = attribute.fget if is_property else attribute
        thread = threading.get_ident()

        @functools.wraps(original)
        def function(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread:
                return original(*args, **kwargs)
            return replacement(original, *args, **kwargs)

        setattr(owner, name, property(function, attribute.fset) if is_property else function)
        try:
            yield
        finally:
            if is_inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, attribute)
