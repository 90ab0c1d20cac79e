"""Finding a model's bridge: to the engine's own layers if they suffice, or else to its exported steps."""

import atexit
import os
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fulltilt import _native
from fulltilt._bridge import KEEP_OFF, Bridge, Steps
from fulltilt._description import Description
from fulltilt._keras_objects import Task, keras_of
from fulltilt._layer_bridge import LayerBridge
from fulltilt._native import Error
from fulltilt._strategies import require_usable_strategy

if TYPE_CHECKING:
    from fulltilt._export.bridge import ExportedBridge

EXPORTING_BACKENDS = ("jax", "tensorflow")
_SHARE_GPU = (
    "The framework under Keras may have taken most of the GPU's memory. To share it, restart, and import fulltilt "
    "before Keras, with none of XLA_PYTHON_CLIENT_*, XLA_CLIENT_MEM_FRACTION and TF_FORCE_GPU_ALLOW_GROWTH set"
)


@dataclass
class _Bridges:
    layers: LayerBridge | None = None
    exported: "ExportedBridge | None" = None
    # The tasks of each call that the layers did not suffice for.
    exported_for: set[tuple[Task, ...]] = field(default_factory=set)

    def __iter__(self) -> Iterator[Bridge]:
        return (bridge for bridge in (self.layers, self.exported) if bridge is not None)

    def fetch_lent_variables(self) -> None:
        for bridge in self:
            if bridge.variables.is_lent:
                bridge.variables.to_keras()


_bridges: "weakref.WeakKeyDictionary[Any, _Bridges]" = weakref.WeakKeyDictionary()
_locks: "weakref.WeakKeyDictionary[Any, threading.RLock]" = weakref.WeakKeyDictionary()


def _start_afresh_in_child() -> None:
    """The parent's threads are gone: those of its trainers, and any that held a lock."""
    _locks.clear()
    for bridges in _bridges.values():
        for bridge in bridges:
            bridge.drop_trainers()


os.register_at_fork(after_in_child=_start_afresh_in_child)


@atexit.register
def _end_calls() -> None:
    """A daemon thread that came back from the engine after the interpreter has ended would abort the process."""
    _native.end_calls()
    for lock in list(_locks.values()):
        lock.acquire()


@contextmanager
def _locked(model: Any) -> Iterator[None]:
    lock = _locks.setdefault(model, threading.RLock())
    while not lock.acquire(timeout=0.05):
        # This thread may be the very one that the stream is waiting for.
        if any(bridge.is_streaming for bridge in _bridges.get(model, ())):
            raise Error("another thread is training this model on a stream; from a data loader's thread, use a copy")
    try:
        yield
    finally:
        lock.release()


def hand_to_keras(model: Any) -> None:
    """Before one of Keras's own methods runs: it needs the newest variables, and may need the GPU's memory."""
    with _locked(model):
        known = _bridges.get(model, _Bridges())
        known.fetch_lent_variables()
        for bridge in known:
            if bridge.variables.platform() == "gpu":
                bridge.drop_trainers()


def _layer_bridge(known: _Bridges, model: Any, task: Task, description: Description) -> LayerBridge:
    if (
        known.layers is None
        or known.layers.identity != description.identity
        or not known.layers.variables.are_of(model)
    ):
        # The old one lets go of its device's memory first.
        known.layers = None
        known.layers = LayerBridge(model, description)
    known.layers.architecture = description.architecture
    description.require_support(known.layers.native)
    if task == "train":
        known.layers.variables.require_frozen_by_layer(model)
    return known.layers


def _obstacle_to_export(model: Any, steps: Steps, softens_targets: bool) -> str | None:
    """The end of the sentence that tells the user so."""
    if keras_of(model).backend.backend() not in EXPORTING_BACKENDS:
        return "Sequential and Functional models with Keras on PyTorch. On JAX or TensorFlow, it trains any model"
    if os.environ.get("OMPI_COMM_WORLD_SIZE", "1") != "1":
        return "its own layers under mpirun. In one process, it trains any model"
    if any(steps.values()):
        return "its own layers with `train_step` or `test_step`. Without those arguments, it trains any model"
    return "its own layers with mixup, cutmix or label_smoothing in `augment`" if softens_targets else None


def _choose(known: _Bridges, model: Any, task: Task, steps: Steps, obstacle: str | None) -> Bridge:
    if known.exported is not None and (obstacle or not known.exported.is_current()):
        known.exported, known.exported_for = None, set()
    # Random numbers differ between the two bridges, so how a model trains must not depend on earlier calls.
    if known.exported is not None and (task != "train" or tuple(steps) in known.exported_for):
        return known.exported
    try:
        has_step = {name: step is not None for name, step in steps.items()}
        description = Description(model, task, has_step, known.layers.architecture if known.layers else None)
        if obstacle or not description.has_user_code:
            return _layer_bridge(known, model, task, description)
    except Error as error:
        if obstacle:
            raise Error(f"Fulltilt is limited to {obstacle}.\n{error}") from None
    # It imports Keras, which the package itself must not.
    from fulltilt._export.bridge import ExportedBridge

    known.layers = None
    known.exported = known.exported or ExportedBridge(model)
    known.exported_for.add(tuple(steps))
    return known.exported


@contextmanager
def bridge_to(model: Any, task: Task, steps: Steps, softens_targets: bool = False) -> Iterator[Bridge]:
    """Refuses what cannot be run. Other threads wait until the call ends."""
    for name, step in steps.items():
        if step is not None and not callable(step):
            raise TypeError(f"{name}_step must be a function of a step and a batch, not {step!r}")
    require_usable_strategy(model)
    with _locked(model):
        known = _bridges.setdefault(model, _Bridges())
        known.fetch_lent_variables()
        bridge = _choose(known, model, task, steps, _obstacle_to_export(model, steps, softens_targets))
        try:
            yield bridge
        except Error as error:
            if bridge is known.exported and re.search(r"\bloss\b.*\bNaN\b", str(error)):
                raise Error(known.exported.explain_nan(str(error))) from None
            is_memory = any(
                sign in str(error).lower() for sign in ("out of memory", "out_of_memory", "resource_exhausted")
            )
            if is_memory and bridge.variables.platform() == "gpu":
                raise Error(f"{error}\n{_SHARE_GPU}. Or: {KEEP_OFF.format(kind='GPU')}") from None
            raise
        finally:
            _native.return_borrowed()
