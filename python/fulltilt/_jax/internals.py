"""All that is needed of JAX beyond its public interface, kept together as it may change between versions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from jax._src import compiler, distributed, xla_bridge
from jax._src.interpreters import pxla
from jax._src.lib import xla_client

from fulltilt._arrays import Array

# The versions of JAX that have this argument refuse a replica's results without it.
_UNCHECKED = {"_skip_checks": True} if "_skip_checks" in xla_client.array_result_handler.__doc__ else {}


def has_opened_devices() -> bool:
    return bool(xla_bridge.backends_are_initialized())


def key_value_store() -> Any:
    """The coordinator's, or None unless `jax.distributed.initialize` has been called."""
    return distributed.global_state.client


def _options(devices: Sequence[Any], flags: Mapping[str, Any], takes_tuple: bool) -> Any:
    assignment = np.array([[device.id] for device in devices])
    options = compiler.get_compile_options(
        len(devices), 1, device_assignment=assignment, env_options_overrides=dict(flags), backend=devices[0].client
    )
    options.executable_build_options.use_spmd_partitioning = False
    options.parameter_is_tupled_arguments = takes_tuple
    return options


def compile_replicas(stablehlo: str, devices: Sequence[Any], flags: Mapping[str, Any], takes_tuple: bool) -> Any:
    listed = xla_client.DeviceList(tuple(devices))
    return devices[0].client.compile_and_load(stablehlo, listed, _options(devices, flags, takes_tuple))


def deserialize(serialized: bytes, devices: Sequence[Any], flags: Mapping[str, Any], takes_tuple: bool) -> Any:
    listed = xla_client.DeviceList(tuple(devices))
    return devices[0].client.deserialize_executable(serialized, listed, _options(devices, flags, takes_tuple))


def serialize(executable: Any) -> bytes:
    return bytes(executable.client.serialize_executable(executable))


def _assembler(shape: Sequence[int], dtype: Any, sharding: Any, is_committed: bool) -> Any:
    aval = jax.core.ShapedArray(tuple(shape), np.dtype(dtype))
    return xla_client.array_result_handler(aval, sharding, committed=is_committed, **_UNCHECKED)


def launcher(executable: Any, results: Sequence[tuple[str, Sequence[int]]], sharding: Any) -> Callable[[Any], Any]:
    """A function from a list of arrays to another. No Python runs for each array."""
    handlers = [_assembler(shape, dtype, sharding, is_committed=True) for dtype, shape in results]
    return lambda arguments: executable.execute_sharded(arguments).consume_with_handlers(handlers)


def replicate(value: Array, sharding: Any, devices: Sequence[Any]) -> Any:
    """Unlike `jax.device_put`, it never asks the other hosts whether they have the same value."""
    aval = jax.core.ShapedArray(value.shape, value.dtype)
    return pxla.batched_device_put(aval, sharding, [value] * len(devices), list(devices))


def assemble(shape: Sequence[int], sharding: Any, shards: Sequence[Any], is_committed: bool = True) -> Any:
    """An array in the memory of these single-device arrays."""
    return _assembler(shape, shards[0].dtype, sharding, is_committed)(list(shards))
