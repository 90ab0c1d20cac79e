"""Training a PyTorch module: the arguments of `fit`, and what they ask of the engine."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fulltilt import _native
from fulltilt._arguments import Verbose, count, live_columns, optional_count, optional_steps, verbosity, warn, write
from fulltilt._hardware import Auto, Hardware, MatmulPrecision, Precision, device_line
from fulltilt._keras_objects import Task
from fulltilt._native import Error
from fulltilt._run import advice_lines, plan_lines, run_of
from fulltilt._run_folder import RunFolder
from fulltilt._time_limit import TimeLimit, limit_in_seconds, stop_notice
from fulltilt._torch.batches import Batches, are_batches, split_batch
from fulltilt._torch.kept_run import KeptRun
from fulltilt._torch.objective import Objective, name_of
from fulltilt._torch.optimizers import Optimizer, trained_by
from fulltilt._torch.schedule import Schedule
from fulltilt._torch.steps import Steps, Update
from fulltilt._torch.training import EpochCallback, History, Training
from fulltilt._torch.variables import Variables


def drawn_seed() -> int:
    """It follows `torch.manual_seed`, and is another in each call."""
    return int(torch.randint(2**62, ()))


def announce_compiling(what: str) -> None:
    write(f"compile  {what}\n")


def _callbacks_in(given: Any) -> list[EpochCallback]:
    callbacks = [given] if callable(given) else list(given or ())
    if not all(map(callable, callbacks)):
        raise TypeError("for a PyTorch module, a callback is a function of the epoch's number and its logs")
    return callbacks


def _require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise Error(f"{name} must be above 0, not {value}")


def fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: Auto = None,
    epochs: int = 1,
    verbose: Verbose = "auto",
    callbacks: Sequence[EpochCallback] | None = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool = True,
    *,
    optimizer: Any,
    loss: Any = None,
    metrics: Any = None,
    step_scheduler: Any = None,
    epoch_scheduler: Any = None,
    clip_grad_norm: float | None = None,
    early_stop: int | None = None,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    steps_per_execution: Auto = None,
    replicas: Auto = "auto",
    batch_size_per_replica: int | None = None,
    precision: Precision = None,
    matmul_precision: MatmulPrecision = "default",
    scale_lr: bool = False,
    seed: int | None = None,
    memory_limit: int | str | None = None,
    accumulate: int | None = None,
    profile: bool = False,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_every: int | None = None,
    time_limit: TimeLimit = None,
) -> History:
    """See docs/pytorch.md."""
    start, seconds, loudness = time.monotonic(), limit_in_seconds(time_limit), verbosity(verbose)
    folder = RunFolder.of(out, resume, overwrite, checkpoint_every, bool(loudness))
    if seed is None:
        seed = drawn_seed() if folder is None or (stored := folder.stored_seed()) is None else stored
    placement = device, threads, steps_per_execution, replicas, batch_size_per_replica
    hardware = Hardware.of(None, *placement, precision, matmul_precision, seed, scale_lr, memory_limit)
    _require_positive("clip_grad_norm", clip_grad_norm)

    size = 0 if batch_size == "auto" else optional_count("batch_size", batch_size)
    source = Batches(x, y, "the data", size, seed, bool(shuffle))
    held_out = None
    if validation_data is not None:
        own_x, own_y = (validation_data, None) if are_batches(validation_data) else split_batch(validation_data)
        own_size = optional_count("validation_batch_size", validation_batch_size)
        brings_batches = isinstance(validation_data, torch.utils.data.DataLoader)
        held_out = Batches(
            own_x, own_y, "the validation data", own_size or (None if brings_batches else size or None), seed
        )
    elif validation_split and source.is_stream:
        raise Error("validation_split needs tensors or arrays; for a Dataset or a DataLoader, pass validation_data")
    if early_stop is not None and held_out is None and not validation_split:
        raise Error("early_stop needs validation_data or validation_split")

    objective = Objective(model, loss, metrics)
    at_epoch_end = _callbacks_in(callbacks)
    variables = Variables([model, *objective.modules()], trained_by(optimizer), bool(at_epoch_end))
    sources: dict[Task, Batches] = {"train": source, "test": held_out or source}
    steps, own = Steps(model, objective, variables, sources), Optimizer(optimizer, variables)
    steps.update = Update(own, Schedule(own, step_scheduler, epoch_scheduler), clip_grad_norm)
    training = Training(model, steps, steps.update, at_epoch_end, optional_count("early_stop", early_stop))

    options, data = _native.FitOptions(), source.dataset()
    if held_out is not None:
        options.validation = held_out.dataset()
    elif validation_split:
        data, options.validation = data.hold_out_tail(float(validation_split), warn)
    options.epochs, options.shuffle, options.profile = count("epochs", epochs), bool(shuffle), bool(profile)
    options.accumulate = optional_count("accumulate", accumulate)
    options.steps_per_epoch = optional_steps("steps_per_epoch", steps_per_epoch)
    held_out_size = held_out.batch_size if held_out else optional_count("validation_batch_size", validation_batch_size)
    options.validation_options = _native.PassOptions(
        held_out_size, optional_steps("validation_steps", validation_steps), []
    )
    options.callbacks = training.hooks()
    if seconds is not None:
        _native.limit_time(options, seconds, time.monotonic() - start)
    settings = {"loss": name_of(loss), "metrics": ", ".join(objective.metrics), "batches": str(source.count)}
    kept = None if folder is None else KeptRun(folder, training, sources, settings)
    _train(training, hardware, source, data, options, kept, loudness)
    if folder is not None and kept is not None and (run := training.history.run) is not None:
        training.history.run = replace(
            run, step_losses=np.concatenate([folder.step_losses(kept.earlier_steps), run.step_losses])
        )
    return training.history


def _train(
    training: Training,
    hardware: Hardware,
    source: Batches,
    data: _native.Dataset,
    options: _native.FitOptions,
    kept: KeptRun | None,
    loudness: int,
) -> None:
    def note_plan(plan: _native.Plan) -> None:
        training.steps_per_epoch = options.steps_per_epoch or source.steps(plan.batch_size)
        if loudness:
            write(plan_lines(plan))

    options.on_plan(note_plan)
    with training.steps.trainer(hardware) as trainer:
        options.batch_size = hardware.batch_size(source.batch_size, trainer, source.is_stream)
        if loudness:
            write(device_line(trainer))
            options.callbacks = [_native.Callback.progress_bar(write, live_columns(loudness)), *options.callbacks]
            options.on_compile(announce_compiling)
        training.to_engine()
        try:
            with nullcontext() if kept is None else kept.keeping(options):
                run = training.history.run = run_of(trainer, trainer.fit(data, options, warn))
        finally:
            # Ends an unfinished progress line, and lets go of the user's arrays.
            options.clear()
            try:
                training.catch_up()
            finally:
                training.to_torch(trainer.hand_over())
    if loudness:
        write(advice_lines(run))
    if run.ran_out_of_time:
        notice = stop_notice(run.steps, kept is not None)
        write(f"stopped  {notice}\n") if loudness else warn(f"training stopped {notice}")
