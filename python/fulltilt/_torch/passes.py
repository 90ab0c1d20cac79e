"""Evaluating a PyTorch module, and predicting with it."""

import math
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from fulltilt import _native
from fulltilt._arguments import Verbose, live_columns, optional_count, optional_steps, verbosity, warn, write
from fulltilt._hardware import Auto, Hardware, MatmulPrecision, Precision, device_line
from fulltilt._keras_objects import Task
from fulltilt._native import Error
from fulltilt._torch.batches import Batches
from fulltilt._torch.fit import announce_compiling
from fulltilt._torch.objective import Objective, takes_as_inputs
from fulltilt._torch.steps import Steps
from fulltilt._torch.variables import Variables


def _run_pass(
    task: Task,
    model: Any,
    objective: Objective,
    given: tuple[Any, Any],
    batch_size: int | None,
    verbose: Verbose,
    steps: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    steps_per_execution: Auto = None,
    replicas: Auto = "auto",
    batch_size_per_replica: int | None = None,
    precision: Precision = None,
    matmul_precision: MatmulPrecision = "default",
    seed: int = 0,
    memory_limit: int | str | None = None,
) -> tuple[Any, Steps]:
    placement = device, threads, steps_per_execution, replicas, batch_size_per_replica
    hardware = Hardware.of(None, *placement, precision, matmul_precision, seed, memory_limit=memory_limit)
    size = optional_count("batch_size", batch_size)
    source = Batches(
        *given, "the data", size, seed, are_inputs=lambda count: task == "predict" and takes_as_inputs(model, count)
    )
    data, loudness = source.dataset(has_targets=task == "test"), verbosity(verbose)
    own = Steps(model, objective, Variables([model, *objective.modules()], []), {task: source})
    with own.trainer(hardware) as trainer:
        bars = [_native.PassCallback.progress_bar(write, live_columns(loudness))] if loudness else []
        size = hardware.batch_size(source.batch_size, trainer, source.is_stream)
        options = _native.PassOptions(size, optional_steps("steps", steps), bars)
        if loudness:
            write(device_line(trainer))
            options.on_compile(announce_compiling)
        result = (trainer.evaluate if task == "test" else trainer.predict)(data, options, warn)
        own.variables.to_torch(own.native, own.mutated)
    return result, own


def evaluate(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    verbose: Verbose = "auto",
    *,
    loss: Any = None,
    metrics: Any = None,
    **keywords: Any,
) -> dict[str, float]:
    objective = Objective(model, loss, metrics)
    logs, steps = _run_pass("test", model, objective, (x, y), batch_size, verbose, **keywords)
    if math.isnan(logs["loss"]) and steps.range_hint():
        raise Error(f"the loss is NaN. {steps.range_hint()}")
    return {name: logs[name] for name in ("loss", *objective.metrics)}


def predict(model: Any, x: Any, batch_size: int | None = None, verbose: Verbose = "auto", **keywords: Any) -> Any:
    outputs, steps = _run_pass(
        "predict", model, Objective(model, None, None), (x, None), batch_size, verbose, **keywords
    )
    if steps.range_hint() and any(np.isnan(each).any() for each in outputs):
        raise Error(f"some outputs are NaN. {steps.range_hint()}")
    pairs = zip(outputs, steps.output_dtypes, strict=True)
    return pytree.tree_unflatten(
        [each.astype(np.int64) if dtype == torch.int64 else each for each, dtype in pairs], steps.nesting
    )
