"""All that a model's trace may depend on, so that a change to its code or its attributes never meets an old program."""

import dis
import functools
import re
import sys
import types
import weakref
import zlib
from typing import Any

import keras
import numpy as np

from fulltilt._export.user_code import is_library_file

# What Keras and TensorFlow note on their objects as they use them.
_BOOKKEEPING = re.compile(
    r"history|stop_(training|evaluating|predicting)|(train|test|predict)_function|_jax_state(_synced)?"
    r"|_(in|out)bound_nodes"
    r"|_nodes(_by_depth)?|_tracker|_tracked|_called|_losses(_override)?|_loss_ids|_initial_(epoch|step)"
    r"|_eval_epoch_iterator"
    r"|_self_(setattr_tracking|unconditional_\w+|update_uid|name_based_restores|saveable_object_factories)"
    r"|_(parent_)?path|_call_signature|_\w+_variable_shardings"
)
# The objects of these packages count as one value each.
_OPAQUE = {
    "tensorflow",
    "jax",
    "jaxlib",
    "torch",
    "pandas",
    "logging",
    "threading",
    "matplotlib",
    "IPython",
    "ipykernel",
}
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype)


@functools.cache
def _is_users(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    file = getattr(module, "__file__", None)
    return module_name == "__main__" if file is None else not is_library_file(file)


@functools.lru_cache(4096)
def _globals_in(code: types.CodeType) -> tuple[str, ...]:
    own = [each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return (*own, *(name for each in inner for name in _globals_in(each)))


def _parts_of_function(function: types.FunctionType) -> list[Any]:
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__, *(function.__closure__ or ())]
    if not is_library_file(function.__code__.co_filename):
        parts += [vars(function), *map(function.__globals__.get, _globals_in(function.__code__))]
    return parts


def _fields(thing: Any) -> list[Any]:
    """The names and the values of an object's own attributes."""
    fields = dict(getattr(thing, "__dict__", {}))
    for base in type(thing).__mro__:
        if _is_users(base.__module__):
            slots = [name for name, each in vars(base).items() if isinstance(each, types.MemberDescriptorType)]
            fields |= {name: getattr(thing, name, None) for name in slots}
    if isinstance(thing, keras.callbacks.Callback):
        fields = {name: value for name, value in fields.items() if name not in ("_model", "params")}
    elif isinstance(thing, keras.Operation | keras.Optimizer | keras.Metric | keras.Loss):
        fields = {name: value for name, value in fields.items() if not _BOOKKEEPING.fullmatch(name)}
    return [part for item in fields.items() for part in item]


def _attributes(thing: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(thing).items() if not name.startswith("__") or callable(value)}


def _parts(thing: Any) -> list[Any] | None:
    """What `thing` is made of, or None if only its identity counts."""
    if isinstance(thing, types.FunctionType):
        return _parts_of_function(thing)
    if isinstance(thing, types.MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, types.CellType):
        return [] if thing == types.CellType() else [thing.cell_contents]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, property | staticmethod | classmethod):
        return [thing.fget if isinstance(thing, property) else thing.__func__]
    if isinstance(thing, types.ModuleType):
        return [_attributes(thing)] if _is_users(thing.__name__) else None
    if isinstance(thing, type):
        return [_attributes(thing), thing.__bases__] if _is_users(thing.__module__) else None
    if isinstance(thing, dict | list | tuple | set | frozenset):
        members = [part for item in thing.items() for part in item] if isinstance(thing, dict) else list(thing)
        return members + (_fields(thing) if _is_users(type(thing).__module__) else [])
    if isinstance(thing, keras.Variable):
        return [id(thing), thing.trainable, thing.regularizer, thing.constraint]
    package = type(thing).__module__.partition(".")[0]
    if package == "pandas" and hasattr(thing, "to_numpy"):
        return [thing.to_numpy()]
    if package in _OPAQUE:
        # A function that TensorFlow or JAX compiles has the user's within.
        inner = getattr(thing, "__wrapped__", None)
        return None if inner is None else [inner]
    if isinstance(thing, keras.KerasTensor) or not (hasattr(thing, "__dict__") or _is_users(type(thing).__module__)):
        return None
    return [type(thing), *_fields(thing)]


class Fingerprint:
    """It follows attributes, closures and the globals that the user's functions name. It keeps no model alive."""

    def __init__(self, model: Any) -> None:
        self._values: list[Any] = []
        # An id stands for its object only while that lives.
        self._watched: list[weakref.ref[Any]] = []
        self._held: list[Any] = []
        visited: dict[int, tuple[int, Any]] = {}
        pending = [model, keras.config.floatx(), keras.config.epsilon(), keras.config.image_data_format()]
        while pending:
            thing = pending.pop()
            if isinstance(thing, _PLAIN):
                self._values.append(thing if isinstance(thing, str) else repr(thing))
            elif isinstance(thing, np.ndarray):
                self._values.append((thing.shape, thing.dtype, zlib.crc32(np.ndarray.tobytes(thing))))
            elif id(thing) in visited:
                self._values.append(visited[id(thing)][0])
            else:
                visited[id(thing)] = len(visited), thing
                parts = _parts(thing)
                self._values.append(self._identity(thing) if parts is None else ("parts", len(parts)))
                pending += parts or ()

    def is_of(self, model: Any) -> bool:
        return all(each() is not None for each in self._watched) and self._values == Fingerprint(model)._values

    def _identity(self, thing: Any) -> tuple[str, int]:
        if type(thing).__weakrefoffset__:
            self._watched.append(weakref.ref(thing))
        else:
            self._held.append(thing)
        return "id", id(thing)
