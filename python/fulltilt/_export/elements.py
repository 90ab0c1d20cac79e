"""Element types that the engine lacks, as ones that it has."""

import sys
from typing import Any

import numpy as np

from fulltilt._arrays import Array
from fulltilt._frameworks import as_numpy, is_resident

_AS_THEY_ARE = ("float32", "int32", "uint32", "uint8", "bool")


def dtype_name(dtype: Any) -> str:
    name: str = sys.modules["keras"].backend.standardize_dtype(dtype)
    return name


def to_halves(integers: Array) -> Array:
    """From 64 bits to uint32, with a last axis for the low and the high half."""
    return np.ascontiguousarray(integers[..., None]).view(np.uint32)


def to_engine(value: Array) -> Array:
    if is_resident(value):
        return value
    if value.dtype.name in ("int64", "uint64"):
        return to_halves(value)
    kind = value.dtype.name if value.dtype.name in _AS_THEY_ARE else "int32" if value.dtype.kind in "iu" else "float32"
    return np.asarray(value, kind, "C")


def from_engine(value: Array, dtype: str) -> Array:
    if value.dtype.name == dtype:
        return value
    value = as_numpy(value)
    return value.view(dtype)[..., 0] if dtype in ("int64", "uint64") else value.astype(dtype, copy=False)
