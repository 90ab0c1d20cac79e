"""The devices of one trainer, and the two ways in which a variable lies on them."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from fulltilt._native import Error

_AXIS = "replica"


class Replicas:
    def __init__(self, count: int) -> None:
        """`count` is 0 for all the devices of all the hosts. With 1, each host works alone."""
        found = sorted(jax.local_devices() if count == 1 else jax.devices(), key=lambda d: (d.process_index, d.id))
        if count > len(found):
            raise Error(f"{count} replicas were asked for, and JAX has {len(found)} device(s)")
        if 1 < count < len(found) and jax.process_count() > 1:
            raise Error(f"on several hosts, the replicas are all {len(found)} devices, or 1 for each to work alone")
        self.devices = found[: count or None]
        self.local = [device for device in self.devices if device.process_index == jax.process_index()]
        self.spare = len(found) - len(self.devices)
        mesh = Mesh(np.array(self.devices), (_AXIS,))
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.by_rows = NamedSharding(mesh, PartitionSpec(_AXIS))

    def sharded_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of all the engine's shards of a variable together: its own if the rows divide, or else flat."""
        count = len(self.devices)
        return shape if shape[0] % count == 0 else (-(-math.prod(shape) // count) * count,)


def shards_of(array: Any) -> list[Any]:
    return [shard.data for shard in array.addressable_shards]


def spread_sharding(mesh: Any, shape: Sequence[int]) -> Any:
    """Along the first axis that the devices divide. Without one, the array is replicated."""
    axis = next((axis for axis, extent in enumerate(shape) if extent % mesh.size == 0), None)
    return NamedSharding(mesh, PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, _AXIS))


@cache
def _resizer(shape: tuple[int, ...], sharding: Any) -> Any:
    def resized(x: Any) -> Any:
        size = math.prod(shape)
        return jax.numpy.pad(x.ravel()[:size], (0, max(size - x.size, 0))).reshape(shape)

    return jax.jit(resized, out_shardings=sharding)


def laid_out(array: Any, shape: tuple[int, ...], sharding: Any) -> Any:
    """The array's elements, cut or padded to `shape`. If hosts hold parts of it, all of them must call this."""
    if array.shape == shape and array.sharding.is_equivalent_to(sharding, array.ndim):
        return array
    if not array.is_fully_addressable and not array.is_fully_replicated:
        if array.sharding.mesh.devices.ravel().tolist() != sharding.mesh.devices.ravel().tolist():
            array = jax.device_put(array, spread_sharding(sharding.mesh, array.shape))
        return _resizer(shape, sharding)(array)
    local = array if array.is_fully_addressable else array.addressable_data(0)
    if local.shape != shape:
        local = _resizer(shape, None)(local)
    if sharding.is_fully_addressable:
        return jax.device_put(local, sharding)
    places = sharding.addressable_devices_indices_map(shape)
    shards = jax.device_put([local[index] for index in places.values()], list(places))
    return jax.make_array_from_single_device_arrays(shape, sharding, shards)
