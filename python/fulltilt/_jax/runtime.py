"""JAX's client, as the engine's `Runtime`, whose declaration in C++ says what each method must do.

A buffer is an array that claims to be replicated, though each device may hold values of its own. Such an array is
never given to JAX's operations.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import SingleDeviceSharding

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._jax import internals, resident
from fulltilt._jax.replicas import Replicas, shards_of
from fulltilt._jax.resident import Resident


class _Executable(NamedTuple):
    loaded: Any
    launch: Callable[[list[Any]], list[Any]]


def free_bytes(devices: Sequence[Any], own: Sequence[Any]) -> int | None:
    """The least that any of the devices has free, if the arrays `own` count as free."""
    held: Counter[Any] = Counter()
    for array in own:
        held.update({shard.device: shard.data.nbytes for shard in getattr(array, "addressable_shards", ())})
    stats = {device: device.memory_stats() or {} for device in devices}
    if not all(each.get("bytes_limit") for each in stats.values()):
        return None
    return max(min(int(s["bytes_limit"] - s["bytes_in_use"] + held[device]) for device, s in stats.items()), 1)


class JaxRuntime:
    def __init__(self, replicas: Replicas, own: Sequence[Any]) -> None:
        """`own` are the arrays of the model's variables, whose memory the trainer takes over."""
        self._replicas = replicas
        self._memory_bytes = free_bytes(replicas.local, own)

    def devices(self) -> _native.RuntimeDevices:
        replicas, first = self._replicas, self._replicas.local[0]
        count, hosts = len(replicas.devices), len({device.process_index for device in replicas.devices})
        is_cuda = first.platform == "gpu" and "cuda" in first.client.platform_version.lower()
        words = [first.device_kind]
        if count + replicas.spare > 1:
            words.append(f"{count} of {count + replicas.spare} devices" if replicas.spare else f"{count} devices")
        facts = _native.RuntimeDevices()
        facts.platform = "cuda" if is_cuda else first.platform
        facts.kind = first.device_kind
        facts.description = ", ".join(words) + (f" on {hosts} hosts" if hosts > 1 else "") + f" (JAX {jax.__version__})"
        ids = [device.id for device in replicas.devices]
        facts.cache_key = f"{facts.description} {jax.lib.__version__} {first.client.platform_version} {ids} {first.id}"
        if is_cuda:
            major, minor = first.compute_capability.split(".")
            facts.compute_capability = 10 * int(major) + int(minor[0])
        facts.has_graph_loops = jax.__version_info__ >= (0, 10, 2)
        facts.has_concurrent_kernels = jax.__version_info__ >= (0, 11, 2)
        facts.replicas, facts.first, facts.local = count, replicas.devices.index(first), len(replicas.local)
        facts.spare, facts.memory_bytes = replicas.spare, self._memory_bytes
        return facts

    def upload(self, arrays: list[Array]) -> Any:
        # The engine hands over bfloat16 as its bits.
        arrays = [each.view(jax.numpy.bfloat16) if each.dtype == np.uint16 else each for each in arrays]
        if len(arrays) == 1:
            return internals.replicate(arrays[0], self._replicas.replicated, self._replicas.local)
        return self._buffer(jax.device_put(arrays, self._replicas.local))

    def download(self, buffers: list[Any]) -> list[Array]:
        for buffer in buffers[1:]:
            buffer.copy_to_host_async()
        return [np.asarray(buffer) for buffer in buffers]

    def download_each(self, buffer: Any) -> list[Array]:
        return self.download(shards_of(buffer))

    def load(
        self,
        program: str | bytes,
        flags: Mapping[str, Any],
        results: list[tuple[str, list[int]]],
        takes_tuple: bool,
        is_on_one_device: bool,
    ) -> _Executable:
        """Compiles StableHLO, or deserialises bytes."""
        devices = self._replicas.local[:1] if is_on_one_device else self._replicas.devices
        sharding = SingleDeviceSharding(devices[0]) if is_on_one_device else self._replicas.replicated
        if isinstance(program, str):
            loaded = internals.compile_replicas(program, devices, flags, takes_tuple)
        else:
            loaded = internals.deserialize(program, devices, flags, takes_tuple)
        return _Executable(loaded, internals.launcher(loaded, results, sharding))

    def serialize(self, executable: _Executable) -> bytes:
        return internals.serialize(executable.loaded)

    def device_bytes(self, executable: _Executable) -> int | None:
        stats = executable.loaded.get_compiled_memory_stats()
        held = stats.argument_size_in_bytes + stats.output_size_in_bytes - stats.alias_size_in_bytes
        return int(held + stats.temp_size_in_bytes) or None

    def execute(self, executable: _Executable, arguments: list[Any]) -> list[Any]:
        return executable.launch(arguments)

    def wait(self, buffer: Any) -> None:
        try:
            buffer.block_until_ready()
        except RuntimeError:
            if not buffer.is_deleted():
                raise

    def share(self, buffer: Any, shape: list[int], is_sharded: bool) -> Resident:
        if not is_sharded:
            return Resident(buffer, shape)
        together = self._replicas.sharded_shape(tuple(shape))
        return Resident(internals.assemble(together, self._replicas.by_rows, shards_of(buffer)), shape)

    def place(self, source: Resident, is_sharded: bool) -> Any:
        shards = {shard.device: shard for shard in shards_of(source.placed(self._replicas, is_sharded))}
        return self._buffer([shards[device] for device in self._replicas.local])

    def unshare(self, buffers: list[Any], sources: list[Resident], may_copy: bool) -> list[Any]:
        # One variable may have been assigned another's array, and no memory can be donated twice.
        addresses = [] if may_copy else [shards_of(buffer)[0].unsafe_buffer_pointer() for buffer in buffers]
        uses = Counter(addresses)
        copied = [i for i in range(len(buffers)) if may_copy or uses[addresses[i]] > 1]
        shards = [shard for i in copied for shard in shards_of(buffers[i])]
        copies = iter(jax.device_put(shards, [shard.device for shard in shards], may_alias=False))
        for i in copied:
            buffers[i] = self._buffer([next(copies) for _ in self._replicas.local])
        for source in () if may_copy else sources:
            source.park()
        return buffers

    def are_finite(self, sources: list[Resident]) -> list[bool]:
        return resident.are_finite(sources)

    def _buffer(self, shards: Sequence[Any]) -> Any:
        return internals.assemble(shards[0].shape, self._replicas.replicated, shards)
