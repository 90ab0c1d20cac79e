"""Python values as JSON and arrays of bytes, which a checkpoint can hold. Reading them back runs no code."""

import random
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fulltilt._arrays import Array
from fulltilt._export.user_code import is_library_file

# A smaller array is written into the JSON.
_LEAST_BYTES_APART = 256
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class NotStoredError(Exception):
    """A part of a value was not stored, and the present value has nothing in its place."""


def _is_users_object(value: Any) -> bool:
    kind = type(value)
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_users = kind.__module__ == "__main__" if file is None else not is_library_file(file)
    return is_users and hasattr(value, "__dict__") and not isinstance(value, keras.Layer | type | list | dict | tuple)


def attributes_of(thing: Any) -> dict[str, Any]:
    """Without those that Keras gives a callback."""
    left_out = ("_model", "params") if isinstance(thing, keras.callbacks.Callback) else ()
    return {name: value for name, value in vars(thing).items() if name not in left_out}


class Writer:
    """A number, a text or None stays as it is. Any other value becomes a list that begins with its kind."""

    def __init__(self, parts_of_model: Sequence[Any]) -> None:
        """A value that is one of `parts_of_model` is stored as its position there."""
        self._positions = {id(part): position for position, part in enumerate(parts_of_model)}
        self._enclosing: set[int] = set()
        self.arrays: list[Array] = []
        # The values that cannot be stored, such as functions and files.
        self.opaque: list[Any] = []

    def write(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._positions:
            return ["part", self._positions[id(value)]]
        if id(value) in self._enclosing:
            return self._write_opaque(value)
        self._enclosing.add(id(value))
        written = self._write_by_kind(value)
        self._enclosing.remove(id(value))
        return written

    def _write_by_kind(self, value: Any) -> list[Any]:
        if type(value) in _COLLECTIONS.values():
            return [type(value).__name__, [self.write(item) for item in value]]
        if type(value) is deque:
            return ["deque", [self.write(item) for item in value], value.maxlen]
        if isinstance(value, dict):
            pairs = [[self.write(key), self.write(item)] for key, item in value.items()]
            return ["dict" if type(value) is dict else "mapping", pairs]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "O" and value.dtype.names is None:
            return self._write_array("array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value))
        if isinstance(value, keras.Variable) or (hasattr(value, "assign") and hasattr(value, "read_value")):
            return self._write_array("variable", np.asarray(value.numpy()))
        if keras.ops.is_tensor(value) and (array := np.asarray(keras.ops.convert_to_numpy(value))).dtype.kind != "O":
            return self._write_array("tensor", array)
        if isinstance(value, np.random.Generator):
            return ["generator", self.write(value.bit_generator.state)]
        if isinstance(value, np.random.RandomState):
            return ["random_state", self.write(value.get_state(legacy=False))]
        if type(value) is random.Random:
            return ["random", self.write(value.getstate())]
        if type(value) is datetime:
            return ["datetime", value.isoformat()]
        if isinstance(value, Path):
            return ["path", str(value)]
        if isinstance(value, keras.Metric | keras.random.SeedGenerator):
            return ["variables", self.write(_variables_of(value))]
        if _is_users_object(value):
            return ["object", type(value).__name__, self.write(attributes_of(value))]
        return self._write_opaque(value)

    def _write_array(self, kind: str, array: Array) -> list[Any]:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if content.size < _LEAST_BYTES_APART:
            return [kind, str(array.dtype), array.shape, content.tobytes().hex()]
        self.arrays.append(content)
        return [kind, str(array.dtype), array.shape, len(self.arrays) - 1]

    def _write_opaque(self, value: Any) -> list[Any]:
        self.opaque.append(value)
        return ["opaque"]


def _variables_of(holder: Any) -> list[Any]:
    return list(holder.variables) if isinstance(holder, keras.Metric) else [holder.state]


class Reader:
    def __init__(self, parts_of_model: Sequence[Any], arrays: Mapping[str, Array]) -> None:
        """`arrays` are the writer's, by their position as text."""
        self._parts = parts_of_model
        self._arrays = arrays

    def read(self, stored: Any, present: Any = None) -> Any:
        """What could not be stored is taken from `present`. Its variables and objects are changed in place."""
        if not isinstance(stored, list):
            return stored
        kind, *fields = stored
        if kind in _COLLECTIONS or kind == "deque":
            old = dict(enumerate(present)) if isinstance(present, list | tuple | deque) else {}
            items = [self.read(item, old.get(i)) for i, item in enumerate(fields[0])]
            return deque(items, fields[1]) if kind == "deque" else _COLLECTIONS[kind](items)
        if kind in ("dict", "mapping"):
            return self._read_mapping(kind, fields[0], present)
        if kind in ("array", "scalar", "tensor", "variable"):
            return self._read_array(kind, present, *fields)
        if kind == "part":
            return self._parts[fields[0]]
        if kind == "datetime":
            return datetime.fromisoformat(fields[0])
        if kind == "path":
            return Path(fields[0])
        return self._read_into(kind, fields, present)

    def _read_mapping(self, kind: str, pairs: list[Any], present: Any) -> Any:
        old = present if isinstance(present, dict) else {}
        items = {(key := self.read(stored)): self.read(item, old.get(key)) for stored, item in pairs}
        if kind == "dict":
            return items
        if isinstance(present, defaultdict):
            return defaultdict(present.default_factory, items)
        if not isinstance(present, dict):
            raise NotStoredError
        return OrderedDict(items) if isinstance(present, OrderedDict) else type(present)(items)

    def _read_array(self, kind: str, present: Any, dtype: str, shape: list[int], place: str | int) -> Any:
        content = bytearray.fromhex(place) if isinstance(place, str) else self._arrays[str(place)]
        array = np.frombuffer(content, np.uint8).view(dtype).reshape(shape).copy()
        if kind != "variable":
            return array if kind == "array" else array[()] if kind == "scalar" else keras.ops.convert_to_tensor(array)
        if not hasattr(present, "assign"):
            raise NotStoredError
        present.assign(array)
        return present

    def _read_into(self, kind: str, fields: list[Any], present: Any) -> Any:
        if kind == "generator" and isinstance(present, np.random.Generator):
            present.bit_generator.state = self.read(fields[0])
        elif kind == "random_state" and isinstance(present, np.random.RandomState):
            present.set_state(self.read(fields[0]))
        elif kind == "random" and isinstance(present, random.Random):
            present.setstate(self.read(fields[0]))
        elif kind == "variables" and isinstance(present, keras.Metric | keras.random.SeedGenerator):
            self.read(fields[0], _variables_of(present))
        elif kind == "object" and type(present).__name__ == fields[0]:
            vars(present).update(self.read(fields[1], vars(present)))
        elif kind != "opaque" or present is None:
            raise NotStoredError
        return present
