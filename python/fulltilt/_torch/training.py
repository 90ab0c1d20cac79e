"""What one call of `fit` does between the engine's executions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._history import history_html
from fulltilt._run import Run
from fulltilt._torch.schedule import ROWS
from fulltilt._torch.steps import Steps, Update
from fulltilt._torch.variables import Variable

EpochCallback = Callable[[int, dict[str, float]], bool | None]


def _is_true(answer: Any) -> bool:
    """A callback may return anything, such as what its last call did."""
    is_truth = isinstance(answer, bool | np.bool_) or (isinstance(answer, torch.Tensor) and answer.dtype == torch.bool)
    return is_truth and bool(answer)


@dataclass
class History:
    """What `fit` returns for a PyTorch module. Its fields are those of Keras's History."""

    epoch: list[int] = field(default_factory=list)
    history: dict[str, list[float]] = field(default_factory=dict)
    run: Run | None = field(default=None, repr=False)

    def _repr_html_(self) -> str:
        return history_html(self, self.epoch, "")


class Training:
    def __init__(
        self, module: Any, steps: Steps, update: Update, callbacks: Sequence[EpochCallback], patience: int | None
    ) -> None:
        self.module, self.steps, self.update, self.patience = module, steps, update, patience
        self.callbacks = callbacks
        self.history = History()
        # For early stopping: the least loss so far, its epoch, and the variables then.
        self.best: dict[str, Any] = {"loss": math.inf, "epoch": 0, "state": {}}
        # In an epoch, if that is known.
        self.steps_per_epoch: int | None = None

    def hooks(self) -> list[_native.Callback]:
        epochs, refills = _native.Callback(1), _native.Callback(ROWS)
        epochs.on_train_begin(self._fill_schedule)
        epochs.on_epoch_end(self._end_epoch)
        epochs.on_train_end(self._end)
        if self.update.schedule.by_step is not None:
            refills.on_step(self._fill_schedule)
        return [epochs, refills]

    def to_engine(self) -> None:
        _native.set_exported_variables(self.steps.native, {"steps": np.array(0, np.uint32)})
        self.update.optimizer.to_engine(self.steps.native)
        self.update.schedule.to_engine(self.steps.native, 1)

    def to_torch(self, read: Callable[[str], Array] | None = None) -> None:
        """`read` gives a variable as an array that nothing else has. By default, that is a copy."""
        read = read or partial(_native.exported_variable, self.steps.native)
        for each in self._changing():
            each.load(each.tensor, read(each.name))
        self.update.optimizer.to_torch(read)

    def catch_up(self) -> None:
        """Brings the scheduler to the engine's count of steps, which a run that fails has taken back too."""
        self.update.schedule.catch_up(int(_native.exported_variable(self.steps.native, "steps")))

    def _changing(self) -> set[Variable]:
        return {*(member.variable for member in self.update.optimizer.members), *self.steps.mutated}

    def _fill_schedule(self, training: _native.Training) -> None:
        self.update.schedule.catch_up(training.progress().steps)
        self.update.schedule.to_engine(self.steps.native, self.steps_per_epoch or ROWS)

    def _end_epoch(self, training: _native.Training) -> None:
        epoch, logs, schedule = training.progress().epoch, training.logs(), self.update.schedule
        logs = dict(sorted(logs.items(), key=lambda item: (item[0].startswith("val_"), not item[0].endswith("loss"))))
        self.history.epoch.append(epoch)
        for name, value in logs.items():
            self.history.history.setdefault(name, []).append(value)
        loss = logs.get("val_loss", logs["loss"])
        schedule.catch_up(training.progress().steps)
        schedule.end_epoch(loss)
        is_best = self.patience is not None and loss < self.best["loss"]
        if is_best:
            values = {each.name: _native.exported_variable(self.steps.native, each.name) for each in self._changing()}
            state = {name: torch.from_numpy(value) for name, value in values.items()}
            self.best = {"loss": loss, "epoch": epoch, "state": state}
        is_asked_to_stop = bool(self.callbacks) and self._call_back(epoch, logs)
        if self.callbacks or schedule.by_step is not None or schedule.by_epoch is not None:
            self._fill_schedule(training)
        if is_asked_to_stop or epoch - self.best["epoch"] >= (self.patience or math.inf):
            training.stop()

    def _call_back(self, epoch: int, logs: dict[str, float]) -> bool:
        self.to_torch()
        answers = [callback(epoch, logs) for callback in self.callbacks]
        self.steps.require_same_tensors()
        self.steps.variables.to_engine(self.steps.native)
        self.update.optimizer.to_engine(self.steps.native)
        return any(_is_true(answer) for answer in answers)

    def _end(self, training: _native.Training) -> None:
        if self.best["state"]:
            values = {name: tensor.numpy() for name, tensor in self.best["state"].items()}
            _native.set_exported_variables(self.steps.native, values)
            training.set_kept_epoch(self.best["epoch"] + 1)
