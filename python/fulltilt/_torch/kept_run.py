"""A module's run folder. The engine writes it, and this adds the state that only Python has."""

import io
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from fulltilt import _native
from fulltilt._keras_objects import Task
from fulltilt._run_folder import RunFolder, in_keywords
from fulltilt._runs.signals import signals_held
from fulltilt._torch.batches import Batches
from fulltilt._torch.objective import name_of
from fulltilt._torch.steps import LOSS_SCALE
from fulltilt._torch.training import Training
from fulltilt._torch.variables import Variables


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _describe_fixed(variables: Variables) -> str:
    checksum = 0
    for each in variables:
        if each in variables.fixed:
            checksum = zlib.crc32(each.tensor.detach().cpu().contiguous().view(torch.uint8).numpy(), checksum)
    return f"checksum {checksum:08x}" if variables.fixed else "none"


def _describe_groups(training: Training) -> str:
    """As they were before any scheduler or callback changed them."""
    schedule, described = training.update.schedule, []
    is_scheduled = schedule.by_step is not None or schedule.by_epoch is not None
    for group in training.update.optimizer.own.param_groups:
        fixed = ("weight_decay", "eps", "dampening", "nesterov", "amsgrad", "maximize")
        keys = [*fixed, *(["initial_lr"] if is_scheduled or training.callbacks else ["lr", "betas", "momentum"])]
        described.append(",".join(f"{key}={group[key]}" for key in keys if group.get(key)))
    return "; ".join(described)


class KeptRun:
    def __init__(
        self, folder: RunFolder, training: Training, sources: Mapping[Task, Batches], settings: Mapping[str, str]
    ) -> None:
        """`settings` are those of the call that neither the engine nor `training` knows."""
        self._folder, self._training, self._sources = folder, training, sources
        update = training.update
        shapes = " ".join(f"{each.name}{list(each.tensor.shape)}" for each in training.steps.variables)
        schedulers = (update.schedule.by_step, update.schedule.by_epoch)
        self._settings = {
            **settings,
            "model": f"{name_of(training.module)} with checksum {_checksum(shapes)}",
            "optimizer": f"{name_of(update.optimizer.own)} with {_describe_groups(training)}",
            "schedule": " and ".join("none" if each is None else name_of(each) for each in schedulers),
            "frozen_weights": _describe_fixed(training.steps.variables),
            "clip_grad_norm": str(update.clip_grad_norm),
            "early_stop": str(training.patience),
        }
        # The steps that the run had taken before this call.
        self.earlier_steps = 0

    @contextmanager
    def keeping(self, options: _native.FitOptions) -> Iterator[None]:
        """Surrounds the engine's `fit`."""
        folder, own, request = self._folder, _native.Callback(1), _native.StopRequest()
        self._shares_passes = options.steps_per_epoch is not None
        _native.keep_in_folder(
            options, folder.path, folder.resume, folder.overwrite, folder.checkpoint_every, self._identify, self._save
        )
        own.on_train_begin(self._begin)
        own.before_checkpoint(self._store)
        options.callbacks = [own, *options.callbacks]
        request.attach(options)
        with in_keywords(), signals_held(request.make):
            yield

    def _identify(self) -> tuple[dict[str, str], list[str], list[str]]:
        steps = self._training.steps
        kept = (each.name for each in steps.variables if each not in steps.variables.fixed)
        names = [*kept, *self._training.update.optimizer.names()]
        return self._settings, names + list(LOSS_SCALE) * steps.scales_loss, []

    def _store(self, run: _native.Training) -> None:
        training, file = self._training, io.BytesIO()
        training.update.schedule.catch_up(run.progress().steps)
        state = {
            "schedule": training.update.schedule.state(),
            "updated": sorted(training.update.optimizer.updated),
            "mutated": sorted(each.name for each in training.steps.mutated),
            "history": [training.history.epoch, training.history.history],
            "best": training.best,
        }
        # The safe way of loading takes no NumPy scalars, which a scheduler's function may give.
        torch.save(pytree.tree_map_only(np.generic, np.generic.item, state), file)
        _native.store_state(run, {"torch": np.frombuffer(file.getvalue(), np.uint8)})

    def _begin(self, run: _native.Training) -> None:
        if not (arrays := _native.stored_state(run)):
            return
        training, progress = self._training, run.progress()
        state: dict[str, Any] = torch.load(io.BytesIO(arrays["torch"].tobytes()), weights_only=True)
        training.update.schedule.restore(state["schedule"])
        training.update.schedule.steps = self.earlier_steps = progress.steps
        training.update.optimizer.updated.update(state["updated"])
        training.steps.mutated.update(each for each in training.steps.variables if each.name in state["mutated"])
        (training.history.epoch, training.history.history), training.best = state["history"], state["best"]
        # Buffers, and the frozen weights that a checkpoint has, are the run's too.
        variables = training.steps.variables
        variables.to_torch(training.steps.native, (each for each in variables if each not in variables.fixed))
        source, held_out = self._sources["train"], self._sources["test"]
        if not self._shares_passes:
            source.skip_passes(progress.epoch)
        if held_out is not source:
            held_out.skip_passes(progress.epoch)
        self._folder.announce_resuming(progress.steps)

    def _save(self, path: Path) -> None:
        self._training.to_torch()
        with path.open("wb") as file:
            torch.save(self._training.module.state_dict(), file)
