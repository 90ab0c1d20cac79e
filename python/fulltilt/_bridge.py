"""What is kept of a Keras model between calls, so that a second call compiles nothing."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from fulltilt import _native
from fulltilt._arguments import warn
from fulltilt._arrays import Array
from fulltilt._data import Source
from fulltilt._frameworks import can_stay_in_jax
from fulltilt._hardware import Hardware
from fulltilt._keras_objects import Task, keras_of
from fulltilt._lender import borrows_jax, owning, spans_hosts
from fulltilt._native import Error
from fulltilt._step import StepFunction
from fulltilt._variables import Variables

# Each trainer holds a copy of the weights on its device.
_MOST_TRAINERS = 2
KEEP_OFF = (
    "Restart, and before importing Keras set os.environ['JAX_PLATFORMS'] = 'cpu' or, on TensorFlow, call "
    "tf.config.set_visible_devices([], '{kind}'): Keras then only holds the model, and Fulltilt has the {kind}"
)

# The user's step functions, for the tasks of a call that could have one.
Steps = Mapping[Task, StepFunction | None]


class _Opened(NamedTuple):
    hardware: Hardware
    # For each task so far, what its programs were made for besides the batch's types.
    uses: dict[Task, Hashable]
    trainer: _native.Trainer


class Bridge(ABC):
    native: _native.Model
    variables: Variables

    def __init__(self) -> None:
        # The one that was used last comes last.
        self._opened: list[_Opened] = []
        # Whether `fit` is running on a stream.
        self.is_streaming = False
        self._compared_for: Hardware | None = None

    @abstractmethod
    def dataset(self, model: Any, source: Source) -> _native.Dataset: ...

    @abstractmethod
    def trainer(
        self, model: Any, hardware: Hardware, steps: Steps, sources: Mapping[Task, Source]
    ) -> AbstractContextManager[_native.Trainer]:
        """For one call, which has a source for each of its tasks. The engine is handed the model's weights."""

    @abstractmethod
    def in_keras_order(self, model: Any, logs: Mapping[str, Any]) -> Any:
        """What `model.evaluate` returns."""

    @abstractmethod
    def packed(self, model: Any, source: Source, outputs: Sequence[Array]) -> Any:
        """What `model.predict` returns."""

    def complete(self, model: Any, callbacks: Any) -> None:  # noqa: B027
        """May add callbacks of its own to the CallbackList of a `fit`."""

    def drop_trainers(self) -> None:
        self._opened.clear()

    def _hand_over_weights(self, model: Any, hardware: Hardware, trains: bool) -> None:
        stays = borrows_jax(hardware.device) and keras_of(model).backend.backend() == "jax"
        self.variables.keep_in_jax(stays)
        # Once in each call, which has a Hardware of its own. A host with callbacks may come here twice.
        if spans_hosts(hardware.device, hardware.replicas) and self._compared_for is not hardware:
            from fulltilt._jax.same_model import take_first_hosts_weights

            self._compared_for = hardware
            take_first_hosts_weights(model.weights, bool(self.variables.unshared(model.weights)))
        self.variables.to_engine()
        if stays and trains:
            from fulltilt._jax.large_models import build_optimizer_in_shards

            build_optimizer_in_shards(model, hardware.replicas, hardware.memory_limit)

    def _find_trainer(self, hardware: Hardware, uses: Mapping[Task, Hashable]) -> _native.Trainer | None:
        for position, each in enumerate(self._opened):
            if each.hardware == hardware and all(each.uses.get(task, use) == use for task, use in uses.items()):
                each.uses.update(uses)
                self._opened.append(self._opened.pop(position))
                return each.trainer
        return None

    def _open_trainer(
        self,
        model: Any,
        hardware: Hardware,
        uses: Mapping[Task, Hashable],
        train_step: Any = None,
        test_step: Any = None,
    ) -> _native.Trainer:
        # A TPU takes one client, and asking for a second may end the process.
        if (
            hardware.device in ("auto", "tpu")
            and self.variables.platform() == "tpu"
            and not borrows_jax(hardware.device)
        ):
            raise Error(
                f"the framework under Keras holds the TPU, which cannot be shared. {KEEP_OFF.format(kind='TPU')}"
            )
        if len(self._opened) == _MOST_TRAINERS:
            del self._opened[0]
        variables = [*model.variables, *getattr(getattr(model, "optimizer", None), "variables", ())]
        with owning([variable._value for variable in variables if can_stay_in_jax(variable._value)]):
            trainer = _native.Trainer.open(self.native, hardware.native(), hardware.seed, train_step, test_step, warn)
        self._opened.append(_Opened(hardware, dict(uses), trainer))
        return trainer
