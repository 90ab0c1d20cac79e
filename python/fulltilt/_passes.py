"""Evaluating a Keras model, and predicting with it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from fulltilt import _native
from fulltilt._arguments import (
    Verbose,
    live_columns,
    optional_count,
    optional_steps,
    require_no_keywords,
    verbosity,
    warn,
    write,
)
from fulltilt._bridge import Bridge, Steps
from fulltilt._bridges import bridge_to
from fulltilt._callbacks import Callbacks
from fulltilt._data import Source
from fulltilt._hardware import Auto, Hardware, MatmulPrecision, Precision, device_line
from fulltilt._logs import regrouped
from fulltilt._metrics import MetricObjects
from fulltilt._modules import also_for_modules
from fulltilt._run import compile_notice
from fulltilt._sources import prepare
from fulltilt._step import StepFunction
from fulltilt._stored_models import evaluate_stored, predict_stored

# Gives a batch hook's logs, from the pass and the first example since the last hook.
LogsOf = Callable[[_native.Pass, int], dict[str, Any]]


class _Pass:
    """What the two share."""

    def __init__(self, model: Any, source: Source, batch_size: int | None, steps: int | None, verbose: Verbose) -> None:
        self._model = model
        self._task = source.task
        self._source = source
        self._steps = optional_steps("steps", steps)
        self._loudness = verbosity(verbose)
        batch_size = optional_count("batch_size", batch_size)
        prepare(model, source, batch_size)
        self._batch_size = source.batch_size(batch_size, "batch_size")

    def run(self, bridge: Bridge, hardware: Hardware, steps: Steps, callbacks: Any, logs_of: LogsOf) -> Any:
        data = bridge.dataset(self._model, self._source)
        with bridge.trainer(self._model, hardware, steps, {self._task: self._source}) as trainer:
            return self._run(bridge, trainer, data, hardware, callbacks, logs_of)

    def _run(
        self,
        bridge: Bridge,
        trainer: _native.Trainer,
        data: _native.Dataset,
        hardware: Hardware,
        callbacks: Any,
        logs_of: LogsOf,
    ) -> Any:
        variables = bridge.variables
        metrics = MetricObjects(self._model, bridge)

        def note_tallies(run: _native.Pass) -> None:
            metrics.tallies = run.tallies() if is_test else None

        def noted_logs(run: _native.Pass, first: int) -> dict[str, Any]:
            note_tallies(run)
            return logs_of(run, first)

        @contextmanager
        def visit() -> Iterator[None]:
            metrics.write(self._source.target_shapes)
            if variables.change_in_passes and variables.is_lent:
                variables.to_keras()
                with variables.returned():
                    yield
            else:
                yield
                variables.to_engine()

        is_test = self._task == "test"
        batch_size = hardware.batch_size(self._batch_size, trainer, self._source.is_stream)
        planned = self._source.steps(self._steps, batch_size)
        given = Callbacks(
            self._model,
            callbacks,
            self._task,
            hardware.steps_per_execution,
            verbose=self._loudness,
            epochs=1,
            steps=planned,
        )
        setattr(self._model, "stop_evaluating" if is_test else "stop_predicting", False)
        if given.all.callbacks:
            with visit():
                (given.all.on_test_begin if is_test else given.all.on_predict_begin)()
        natives = [*given.of_pass(self._task, visit, noted_logs), _native.PassCallback(1)]
        natives[-1].on_end(note_tallies)
        if self._loudness:
            write(device_line(trainer))
            natives.append(_native.PassCallback.progress_bar(write, live_columns(self._loudness)))
        self._source.begin_epoch(visit)
        options = _native.PassOptions(batch_size, self._steps, natives)
        if self._loudness:
            options.on_compile(compile_notice(self._model))
        with variables.lent() if variables.change_in_passes else nullcontext():
            result = (
                regrouped(trainer.evaluate(data, options, warn)) if is_test else trainer.predict(data, options, warn)
            )
        metrics.write(self._source.target_shapes)
        self._source.end_epoch(visit)
        if given.all.callbacks:
            given.all.on_test_end(result) if is_test else given.all.on_predict_end()
        return result


@also_for_modules("passes")
def evaluate(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    verbose: Verbose = "auto",
    sample_weight: Any = None,
    steps: int | None = None,
    callbacks: Any = None,
    return_dict: bool = False,
    *,
    test_step: StepFunction | None = None,
    device: str = "auto",
    threads: int | None = None,
    steps_per_execution: Auto = None,
    replicas: Auto = "auto",
    batch_size_per_replica: int | None = None,
    precision: Precision = None,
    matmul_precision: MatmulPrecision = "default",
    seed: int | None = None,
    memory_limit: int | str | None = None,
    **flags: Any,
) -> Any:
    """The loss and the metrics of a compiled Keras model, as from `model.evaluate`. See `fit` for the keywords.

    If `model` is the path of a run folder or of a model, this does what `fulltilt evaluate` does, and returns a
    dictionary. `x` may then be paths or a DataFrame too, and `flags` are the command's, as for `train`.
    """
    if isinstance(model, str | os.PathLike):
        flags |= {
            "batch_size": batch_size,
            "steps": steps,
            "callbacks": callbacks,
            "test_step": test_step,
            "device": device,
            "threads": threads,
            "steps_per_execution": steps_per_execution,
            "replicas": replicas,
            "batch_size_per_replica": batch_size_per_replica,
            "precision": precision,
            "matmul_precision": matmul_precision,
            "seed": seed,
            "memory_limit": memory_limit,
        }
        return evaluate_stored(model, (x, y, sample_weight), verbose, flags)
    require_no_keywords("evaluate", flags)
    own = _Pass(model, Source(model, "test", (x, y, sample_weight), "the data"), batch_size, steps, verbose)
    hardware = Hardware.of(
        model,
        device,
        threads,
        steps_per_execution,
        replicas,
        batch_size_per_replica,
        precision,
        matmul_precision,
        seed,
        memory_limit=memory_limit,
    )
    with bridge_to(model, "test", {"test": test_step}) as bridge:
        logs = own.run(bridge, hardware, {"test": test_step}, callbacks, lambda run, _: regrouped(run.logs()))
        return logs if return_dict else bridge.in_keras_order(model, logs)


@also_for_modules("passes")
def predict(
    model: Any,
    x: Any,
    batch_size: int | None = None,
    verbose: Verbose = "auto",
    steps: int | None = None,
    callbacks: Any = None,
    *,
    device: str = "auto",
    threads: int | None = None,
    steps_per_execution: Auto = None,
    replicas: Auto = "auto",
    batch_size_per_replica: int | None = None,
    precision: Precision = None,
    matmul_precision: MatmulPrecision = "default",
    seed: int | None = None,
    memory_limit: int | str | None = None,
    **flags: Any,
) -> Any:
    """A Keras model's outputs as NumPy arrays, as `model.predict` gives them. See `fit` for the keywords.

    If `model` is the path of a run folder or of a model, this does what `fulltilt predict` does, and returns what its
    `.npy` file would hold. `x` may then be paths or a DataFrame too, and `flags` are the command's, as for `train`.
    """
    if isinstance(model, str | os.PathLike):
        flags |= {
            "batch_size": batch_size,
            "steps": steps,
            "callbacks": callbacks,
            "device": device,
            "threads": threads,
            "steps_per_execution": steps_per_execution,
            "replicas": replicas,
            "batch_size_per_replica": batch_size_per_replica,
            "precision": precision,
            "matmul_precision": matmul_precision,
            "seed": seed,
            "memory_limit": memory_limit,
        }
        return predict_stored(model, x, verbose, flags)
    require_no_keywords("predict", flags)
    source = Source(model, "predict", (x, None, None), "the data")
    own = _Pass(model, source, batch_size, steps, verbose)
    hardware = Hardware.of(
        model,
        device,
        threads,
        steps_per_execution,
        replicas,
        batch_size_per_replica,
        precision,
        matmul_precision,
        seed,
        memory_limit=memory_limit,
    )
    with bridge_to(model, "predict", {}) as bridge:
        pack = partial(bridge.packed, model, source)
        return pack(own.run(bridge, hardware, {}, callbacks, lambda run, first: {"outputs": pack(run.outputs(first))}))
