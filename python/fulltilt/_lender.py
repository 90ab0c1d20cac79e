"""Deciding when the engine runs on JAX's client. A TPU takes only one, and a GPU's memory is in that one's pool."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from fulltilt import _native
from fulltilt._native import Error

_own_arrays: ContextVar[Sequence[Any]] = ContextVar("own_arrays", default=())


def borrows_jax(device: str) -> bool:
    """JAX is neither imported nor made to open a device, unless `device` is "jax"."""
    if device not in ("auto", "gpu", "tpu") or "jax" not in sys.modules:
        return device == "jax"
    from fulltilt._jax import internals

    is_distributed = internals.key_value_store() is not None
    if not is_distributed and not internals.has_opened_devices():
        return False
    jax = sys.modules["jax"]
    if device == "auto":
        return bool(jax.default_backend() != "cpu" or jax.process_count() > 1)
    return bool(jax.default_backend() == device)


def spans_hosts(device: str, replica_count: int) -> bool:
    if replica_count == 1 or not borrows_jax(device) or "jax" not in sys.modules:
        return False
    return bool(sys.modules["jax"].process_count() > 1)


@contextmanager
def owning(arrays: Sequence[Any]) -> Iterator[None]:
    """A trainer that is opened within this block may count the memory of these arrays as its own."""
    token = _own_arrays.set(arrays)
    try:
        yield
    finally:
        _own_arrays.reset(token)


def _lend(device: str, replica_count: int) -> object | None:
    if not borrows_jax(device):
        return None
    if find_spec("jax") is None:
        raise Error("the device 'jax' needs JAX: pip install jax")
    from fulltilt._jax import hosts
    from fulltilt._jax.replicas import Replicas
    from fulltilt._jax.runtime import JaxRuntime

    replicas = Replicas(replica_count)
    if len(replicas.local) < len(replicas.devices):
        hosts.join()
    return JaxRuntime(replicas, _own_arrays.get())


_native.set_runtime_lender(_lend)
