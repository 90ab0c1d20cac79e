"""Messages between the hosts of JAX's distributed runtime, through its coordinator's key-value store."""

import atexit
import json
from functools import cache

import jax
import numpy as np
from jax.experimental import multihost_utils

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._jax import internals
from fulltilt._native import Error

# The first host may compile or write for long. The coordinator itself ends the job if a host dies.
_PATIENCE_MS = 7 * 24 * 3600 * 1000
# Larger messages go between the devices, in blocks of one size, so that only one program is compiled for them.
_MOST_STORED_BYTES = 1 << 20
_BLOCK_BYTES = 16 << 20


class JaxHosts:
    """The engine's `Hosts`. In each round the first host collects a message from every other, and publishes all."""

    def __init__(self) -> None:
        self.index, self.count = jax.process_index(), jax.process_count()
        self._store = internals.key_value_store()
        self._round = 0
        self._ended: int | None = None

    def all_gather(self, own: bytes) -> list[bytes]:
        if self._ended is None:
            messages = self._exchange(own.hex())
            self._ended = messages.index(None) if None in messages else None
        if self._ended is not None:
            raise Error(f"host {self._ended} has ended before the others")
        return [bytes.fromhex(message or "") for message in messages]

    def broadcast(self, values: Array) -> None:
        """`values` are bytes, which are overwritten."""
        if values.size <= _MOST_STORED_BYTES:
            key = f"fulltilt/{self._round + 1}/values"
            if self.index == 0:
                self._store.key_value_set_bytes(key, b"=" + values.tobytes())
            self.all_gather(b"")
            if self.index != 0:
                values[:] = np.frombuffer(self._store.blocking_key_value_get_bytes(key, _PATIENCE_MS)[1:], np.uint8)
            return
        self.all_gather(b"")
        for start in range(0, values.size, _BLOCK_BYTES):
            part = values[start : start + _BLOCK_BYTES]
            block = np.pad(part, (0, _BLOCK_BYTES - part.size)).view(np.uint32)
            part[:] = np.asarray(multihost_utils.broadcast_one_to_all(block)).view(np.uint8)[: part.size]

    def announce_end(self) -> None:
        """A host that goes on to another round then gets an error, and does not wait for this one."""
        if self._ended is None and internals.key_value_store() is not None:
            name, message = ("all", [None]) if self.index == 0 else (self.index, None)
            self._store.key_value_set(f"fulltilt/{self._round + 1}/{name}", json.dumps(message))

    def _exchange(self, own: str) -> list[str | None]:
        self._round += 1
        folder, store = f"fulltilt/{self._round}", self._store
        if self.index != 0:
            store.key_value_set(f"{folder}/{self.index}", json.dumps(own))
            return list(json.loads(store.blocking_key_value_get(f"{folder}/all", _PATIENCE_MS)))
        others = (store.blocking_key_value_get(f"{folder}/{i}", _PATIENCE_MS) for i in range(1, self.count))
        messages: list[str | None] = [own, *map(json.loads, others)]
        store.key_value_set(f"{folder}/all", json.dumps(messages))
        # Every host has now read all of the round before.
        store.key_value_delete(f"fulltilt/{self._round - 1}")
        return messages


@cache
def join() -> JaxHosts:
    hosts = JaxHosts()
    _native.join_hosts(hosts)
    atexit.register(hosts.announce_end)
    return hosts
