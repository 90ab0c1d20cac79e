"""The learning rates and other numbers of an optimizer's groups, as a table that the steps read.

PyTorch's schedulers are Python. So one that runs at every step is run ahead to fill the table, and is then put back.
"""

import copy
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from fulltilt import _native, ops
from fulltilt._native import Error
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Builder
from fulltilt._torch.optimizers import Optimizer, numbers_of

# No checkpoint holds these two.
_TABLE, _ROW = "schedule/table", "schedule/row"
ROWS = 4096


class Schedule:
    def __init__(self, optimizer: Optimizer, by_step: Any, by_epoch: Any) -> None:
        self._optimizer, self.by_step, self.by_epoch = optimizer, by_step, by_epoch
        for name, scheduler in {"step_scheduler": by_step, "epoch_scheduler": by_epoch}.items():
            if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer.own:
                raise Error(f"{name} must be a scheduler of the optimizer that is given")
            if scheduler is not None and not isinstance(scheduler, torch.optim.lr_scheduler.LRScheduler):
                raise Error(f"{name} must be one of torch.optim.lr_scheduler's, not a {type(scheduler).__name__}")
        if isinstance(by_step, torch.optim.lr_scheduler.ReduceLROnPlateau):
            raise Error("ReduceLROnPlateau needs a loss, so it must be the epoch_scheduler")
        # A scheduler warns unless the optimizer has taken a step.
        optimizer.own._opt_called = True
        # How many of the run's steps the scheduler has been through.
        self.steps = 0

    def state(self) -> dict[str, Any]:
        groups = [{key: group[key] for key in group if key != "params"} for group in self._groups()]
        return copy.deepcopy({"groups": groups, "schedulers": [each.state_dict() for each in self._schedulers()]})

    def restore(self, state: dict[str, Any]) -> None:
        for scheduler, own in zip(self._schedulers(), state["schedulers"], strict=True):
            scheduler.load_state_dict(own)
        for group, own in zip(self._groups(), state["groups"], strict=True):
            group.update(own)

    def catch_up(self, steps: int) -> None:
        while self.by_step is not None and self.steps < steps:
            self.by_step.step()
            self.steps += 1

    def end_epoch(self, loss: float) -> None:
        if isinstance(self.by_epoch, torch.optim.lr_scheduler.ReduceLROnPlateau):
            self.by_epoch.step(loss)
        elif self.by_epoch is not None:
            self.by_epoch.step()

    def to_engine(self, native: _native.Model, steps_ahead: int) -> None:
        self._optimizer.require_same_structure()
        rows = [self._row()]
        if self.by_step is None:
            _native.set_exported_variables(native, {_TABLE: np.array(rows[0], np.float32)})
            return
        state = self.state()
        # Beyond its last step, a scheduler may fail in any way. It will do so again if the run gets so far.
        with suppress(Exception):
            while len(rows) < min(steps_ahead, ROWS):
                self.by_step.step()
                rows.append(self._row())
        self.restore(state)
        table = np.pad(np.array(rows, np.float32), ((0, ROWS - len(rows)), (0, 0)), "edge")
        _native.set_exported_variables(native, {_TABLE: table, _ROW: np.array(0, np.int32)})

    def read(self, builder: Builder, rate_scale: float) -> list[dict[str, Tensor]]:
        """The numbers of each group, for the step that is being built."""
        row = builder.read(_TABLE)
        if self.by_step is not None:
            row = ops.take(row, builder.read(_ROW), 0)
            builder.write(_ROW, builder.read(_ROW) + 1)
        cells = iter(row)
        groups = [{name: next(cells) for name in numbers_of(group)} for group in self._groups()]
        return [numbers | {"lr": numbers["lr"] * rate_scale} for numbers in groups]

    def _groups(self) -> list[dict[str, Any]]:
        return list(self._optimizer.own.param_groups)

    def _schedulers(self) -> list[Any]:
        return [each for each in (self.by_step, self.by_epoch) if each is not None]

    def _row(self) -> list[float]:
        return [number for group in self._groups() for number in numbers_of(group).values()]
