"""A variable's value that stays with JAX as it goes from Keras to the engine, or back."""

import math
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import jax
import numpy as np

from fulltilt._arrays import Array
from fulltilt._jax import internals
from fulltilt._jax.replicas import Replicas, laid_out, spread_sharding
from fulltilt._jax.spool import spooled
from fulltilt._native import Error

# Below this, looking at the values on the host takes less time than compiling a check.
_LEAST_BYTES_CHECKED_ON_DEVICE = 16 << 20

_NOT_WHOLE = "the model's variables are sharded over several hosts, and no host has them whole; save them with `out=`"

# Where a shard lies in its array, as the start and the end along each axis.
_Place = tuple[tuple[int, int], ...]


def _place(index: tuple[slice, ...], shape: tuple[int, ...]) -> _Place:
    return tuple(part.indices(extent)[:2] for part, extent in zip(index, shape, strict=True))


def _distinct_shards(array: Any) -> dict[_Place, Any]:
    return {_place(shard.index, array.shape): shard.data for shard in reversed(array.addressable_shards)}


class Resident:
    """The source of one of the engine's deferred arrays.

    Its array has the variable's shape, or is the engine's flat shards. If a step needs the array's memory, the value
    is parked: this host's part of it moves to the host's memory.
    """

    def __init__(self, array: Any, shape: Sequence[int]) -> None:
        self.shape, self.dtype = tuple(shape), array.dtype
        # None while it is parked.
        self._array: Any
        self._hold(array)
        self._parked: dict[_Place, Array] = {}
        self._gathered: Callable[[], Array] | None = None
        self._is_gathered = False
        # The Keras variable that has this value, and what it holds for it.
        self._variable: Any = None
        self._held: weakref.ref[Any] | None = None
        # Whether that is only until the call ends; see `settle`.
        self._is_provisional = False
        # A checkpoint's thread may be fetching the value when a step wants its memory.
        self._lock = threading.RLock()

    @staticmethod
    def of(variable: Any) -> "Resident":
        resident = Resident(variable.value, variable.shape)
        resident._variable, resident._held = variable, weakref.ref(variable.value)
        return resident

    def is_value_of(self, variable: Any) -> bool:
        return self._held is not None and self._held() is variable._value

    def is_spread(self) -> bool:
        return not (self._sharding.is_fully_addressable or self._sharding.is_fully_replicated)

    def fetch(self) -> Array:
        if self._gathered is not None:
            return self._gathered()
        if self.is_spread():
            raise Error(_NOT_WHOLE)
        parts = self._host_parts()
        whole = next(iter(parts.values())) if len(parts) == 1 else np.empty(self._stored_shape, self.dtype)
        for place, part in parts.items() if len(parts) > 1 else ():
            whole[tuple(slice(*ends) for ends in place)] = part
        return whole.ravel()[: math.prod(self.shape)].reshape(self.shape)

    def gather(self, folder: bytes) -> None:
        """The first host needs the memory for only one variable at a time."""
        # Only the first host can tell from `_gathered`, and all must do alike.
        if self._is_gathered:
            return
        self._is_gathered = True
        whole = self._replicated().block_until_ready()
        if jax.process_index() == 0:
            self._gathered = spooled(np.asarray(whole), folder)

    def placed(self, replicas: Replicas, is_sharded: bool) -> Any:
        """On all the replicas. Sharding is for want of memory, so then nothing keeps the whole."""
        if not is_sharded:
            return laid_out(self._on_device(), self.shape, replicas.replicated)
        array = self._on_device()
        shards = laid_out(array, replicas.sharded_shape(self.shape), replicas.by_rows)
        if shards is not array:
            self._hold(shards)
            if self._variable is not None and self.is_value_of(self._variable):
                self._give(self._variable)
        return shards

    def park(self) -> None:
        with self._lock:
            self._parked, self._array = self._host_parts(), None
        if self._variable is not None and self.is_value_of(self._variable):
            self._put(self._variable, Absent(self) if self.is_spread() else self.fetch(), is_provisional=True)

    def assign_to(self, variable: Any) -> None:
        """It involves no other host, as a callback may run on one alone."""
        if self._array is None or not self.is_value_of(variable):
            self._give(variable)

    def settle(self) -> None:
        """At the end of a call, on every host: gives the variable the layout that takes the other hosts' help."""
        variable = self._variable
        if not self._is_provisional or not self.is_value_of(variable):
            return
        array = self._on_device()
        value = self._reshaped(array) if array.shape != self.shape else array
        if variable._layout is not None and (array.is_fully_replicated or not _is_replicated(variable._layout)):
            variable._direct_assign(value)
            value = variable._value
        self._put(variable, value, is_provisional=False)

    @contextmanager
    def whole_in_variable(self) -> Iterator[None]:
        if self._gathered is None or not self.is_value_of(self._variable):
            yield
            return
        spread, self._variable._value = self._variable._value, self._gathered()
        try:
            yield
        finally:
            self._variable._value = spread

    def _give(self, variable: Any) -> None:
        array, has_layout = self._on_device(), variable._layout is not None
        if array.shape != self.shape:
            self._put(
                variable, Absent(self) if self.is_spread() else self._reshaped(array), self.is_spread() or has_layout
            )
        elif array.is_fully_replicated and not has_layout:
            # Like any new variable, it is on one device, and free to move to others.
            first = array.addressable_data(0)
            self._put(variable, internals.assemble(self.shape, first.sharding, [first], is_committed=False), False)
        else:
            self._put(variable, array, has_layout)

    def _put(self, variable: Any, value: Any, is_provisional: bool) -> None:
        # Keras would apply the variable's layout, which may need the other hosts, or the memory for the whole.
        layout, variable._layout = variable._layout, None
        variable._direct_assign(value)
        variable._layout = layout
        self._variable, self._held, self._is_provisional = variable, weakref.ref(variable._value), is_provisional

    def _reshaped(self, flat: Any) -> Any:
        """Split along an axis that the devices divide. Without one, it goes to the host, as it may not fit a device."""
        sharding = spread_sharding(flat.sharding.mesh, self.shape)
        return np.array(self._replicated()) if sharding.is_fully_replicated else laid_out(flat, self.shape, sharding)

    def _replicated(self) -> Any:
        array = self._on_device()
        return laid_out(array, self.shape, spread_sharding(array.sharding.mesh, ()))

    def _hold(self, array: Any) -> None:
        self._array, self._stored_shape, self._sharding = array, array.shape, array.sharding

    def _host_parts(self) -> dict[_Place, Array]:
        with self._lock:
            if self._parked:
                return self._parked
            # On a CPU, anything but a copy would keep the buffer from being donated.
            read = np.array if next(iter(self._sharding.device_set)).platform == "cpu" else np.asarray
            return {place: read(shard) for place, shard in _distinct_shards(self._array).items()}

    def _on_device(self) -> Any:
        with self._lock:
            if self._array is None:
                shape, parts = self._stored_shape, self._parked
                self._array = jax.make_array_from_callback(shape, self._sharding, lambda at: parts[_place(at, shape)])
                self._parked = {}
            return self._array


class Absent:
    """What a Keras variable holds while only the engine has its shards."""

    def __init__(self, resident: Resident) -> None:
        self.resident, self.shape, self.dtype = resident, resident.shape, resident.dtype

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise Error(_NOT_WHOLE)


def _is_replicated(layout: Any) -> bool:
    return bool(getattr(layout, "backend_layout", layout).is_fully_replicated)


@jax.jit  # type: ignore[untyped-decorator]
def _are_finite(arrays: list[Any]) -> Any:
    return jax.numpy.stack([jax.numpy.isfinite(each).all() for each in arrays])


def are_finite(residents: Sequence[Resident]) -> list[bool]:
    """Of this host's parts. The padding of flat shards does not count."""
    is_large = sum(4 * math.prod(each.shape) for each in residents) >= _LEAST_BYTES_CHECKED_ON_DEVICE
    outcomes = [True] * len(residents)
    by_device: dict[Any, list[tuple[int, Any]]] = defaultdict(list)
    for i, resident in enumerate(residents):
        array = resident._array if is_large else None
        for place, part in (resident._host_parts() if array is None else _distinct_shards(array)).items():
            if resident._stored_shape != resident.shape and place[0][1] > math.prod(resident.shape):
                part = part[: max(math.prod(resident.shape) - place[0][0], 0)]
            if array is None:
                outcomes[i] &= bool(np.isfinite(part).all())
            else:
                by_device[part.device].append((i, part))
    checks = [(parts, _are_finite([part for _, part in parts])) for parts in by_device.values()]
    for parts, check in checks:
        for (i, _), is_finite in zip(parts, check.tolist(), strict=True):
            outcomes[i] &= is_finite
    return outcomes
