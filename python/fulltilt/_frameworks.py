"""Reading and writing Keras's variables. Its own methods take as long for each as ten steps of a small model."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from fulltilt._arrays import Array


def is_resident(value: object) -> bool:
    """See `_jax/resident.py`, which cannot be imported without JAX."""
    return hasattr(value, "fetch")


def can_stay_in_jax(value: Any) -> bool:
    """The host needs a scalar's value anyway, and the engine converts other types."""
    return bool(hasattr(value, "sharding") and value.ndim > 0 and value.size > 0 and value.dtype == np.float32)


def as_numpy(value: Any) -> Array:
    array: Array = value.fetch() if is_resident(value) else value
    return array


class Framework:
    """Serves any back end of Keras."""

    def read(self, variables: Sequence[Any]) -> list[Array]:
        return [np.asarray(variable.numpy()) for variable in variables]

    def hand_over(self, variables: Sequence[Any]) -> list[Any]:
        """Like `read`, for an engine that runs on JAX's devices. A value that is there already is a `Resident`."""
        return self.read(variables)

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(as_numpy(value))

    def version(self, variable: Any) -> object | None:
        """An object that stays the same for as long as the value does, if there is one."""
        return None

    def settle(self) -> None:
        """Ends a call that has succeeded, and that every host has therefore come to the end of."""

    @contextmanager
    def gathered(self) -> Iterator[None]:
        yield

    def forget_all_but(self, variables: Sequence[Any]) -> None:
        """Lets go of whatever it keeps of other variables, such as those of an optimizer that has been replaced."""

    def place(self, variable: Any) -> str:
        return str(getattr(variable.value, "device", ""))


def _as_they_are(values: Sequence[Any]) -> Sequence[Any]:
    return values


class Jax(Framework):
    def __init__(self) -> None:
        # Passing a list through a compiled function moves all of it to the device in one call.
        self._transfer = sys.modules["jax"].jit(_as_they_are)
        # By the id of each variable that has crossed as one.
        self._residents: dict[int, Any] = {}

    def read(self, variables: Sequence[Any]) -> list[Array]:
        return [np.asarray(variable.value) for variable in variables]

    def hand_over(self, variables: Sequence[Any]) -> list[Any]:
        from fulltilt._jax.resident import Absent, Resident

        values = []
        for variable in variables:
            value = self.version(variable)
            if isinstance(value, Absent):
                value = value.resident
            elif can_stay_in_jax(value):
                value = Resident.of(variable)
            if isinstance(value, Resident):
                self._residents[id(variable)] = value
            values.append(value if isinstance(value, Resident) else np.asarray(value))
        return values

    def settle(self) -> None:
        for resident in self._residents.values():
            resident.settle()

    def write(self, variables: Sequence[Any], values: Sequence[Any]) -> None:
        plain = []
        for variable, value in zip(variables, values, strict=True):
            self._residents.pop(id(variable), None)
            if is_resident(value) and value.dtype == variable.dtype:
                value.assign_to(variable)
                self._residents[id(variable)] = value
            else:
                plain.append((variable, as_numpy(value)))
        for (variable, _), value in zip(plain, self._transfer([value for _, value in plain]), strict=True):
            is_alike = getattr(variable._value, "aval", None) == value.aval
            # The same without converting or checking.
            (variable._direct_assign if is_alike else variable.assign)(value)

    def version(self, variable: Any) -> object | None:
        resident = self._residents.get(id(variable))
        value: object = resident if resident is not None and resident.is_value_of(variable) else variable.value
        return value

    @contextmanager
    def gathered(self) -> Iterator[None]:
        with ExitStack() as stack:
            for resident in self._residents.values():
                stack.enter_context(resident.whole_in_variable())
            yield

    def forget_all_but(self, variables: Sequence[Any]) -> None:
        self._residents = {key: self._residents[key] for key in self._residents.keys() & map(id, variables)}

    def place(self, variable: Any) -> str:
        return str(next(iter(variable.value.devices())).platform) if hasattr(variable.value, "devices") else ""


class _Handle(NamedTuple):
    resource: Any
    device: str
    type_number: int
    dtype: Any


class TensorFlow(Framework):
    """Goes straight to the operations, past the Python that Keras and TensorFlow put round them."""

    def __init__(self) -> None:
        self._execute = sys.modules["tensorflow.python.eager.execute"].execute
        self._context = sys.modules["tensorflow.python.eager.context"].context
        # By id: the variable, which keeps that id from being reused, and how to reach it.
        self._handles: dict[int, tuple[Any, _Handle | None]] = {}

    def read(self, variables: Sequence[Any]) -> list[Array]:
        handles = [handle for handle in map(self._handle_of, variables) if handle is not None]
        if len(handles) < len(variables) or len({handle.device for handle in handles}) != 1:
            return super().read(variables)
        resources = [handle.resource for handle in handles]
        attributes = ("N", len(handles), "dtypes", [handle.type_number for handle in handles])
        tensors = self._execute(b"_ReadVariablesOp", len(handles), resources, attributes, self._context())
        return [np.asarray(memoryview(tensor)) for tensor in tensors]

    def write(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        context = self._context()
        for variable, value in zip(variables, map(as_numpy, values), strict=True):
            handle = self._handle_of(variable)
            if handle is not None and value.dtype == handle.dtype:
                inputs = [handle.resource, type(handle.resource)(value, handle.device)]
                self._execute(b"AssignVariableOp", 0, inputs, ("dtype", handle.type_number), context)
            else:
                variable.assign(value)

    def forget_all_but(self, variables: Sequence[Any]) -> None:
        self._handles.clear()

    def _handle_of(self, variable: Any) -> _Handle | None:
        held = getattr(variable, "_value", variable)
        if id(held) not in self._handles:
            handle = None
            # A strategy's variable has a handle for each device.
            if type(held).__name__ == "ResourceVariable" and "CPU" in held.device and held.dtype.size >= 4:
                handle = _Handle(held.handle, held.device, held.dtype.as_datatype_enum, held.dtype.as_numpy_dtype)
            self._handles[id(held)] = held, handle
        return self._handles[id(held)][1]


def framework_named(name: str) -> Framework:
    return {"jax": Jax, "tensorflow": TensorFlow}.get(name, Framework)()
