"""The hooks of one call of `fit`. A hook that may look at the model has the variables while it runs."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from fulltilt import _native
from fulltilt._bridge import Bridge
from fulltilt._callbacks import Callbacks, call_each
from fulltilt._data import Source
from fulltilt._keras_objects import optimizer_of
from fulltilt._layer_bridge import LayerBridge
from fulltilt._logs import regrouped
from fulltilt._metrics import MetricObjects


def _optimizer_and_rate(model: Any) -> tuple[Any, Any]:
    return optimizer_of(model), getattr(optimizer_of(model), "_learning_rate", None)


def finalize_averages(model: Any) -> None:
    """With `use_ema`, the weights end as their moving averages."""
    if getattr(optimizer_of(model), "use_ema", False) and model.optimizer.built:
        model.optimizer.finalize_variable_values(model.trainable_weights)


class FitHooks:
    def __init__(
        self, model: Any, bridge: Bridge, callbacks: Callbacks, source: Source, rate: float | None, has_begun: bool
    ) -> None:
        """`has_begun` says whether the callbacks have been told of the first epoch already."""
        self._has_begun = has_begun
        self._model = model
        self._bridge = bridge
        self._callbacks = callbacks
        self._source = source
        self._optimizer = _optimizer_and_rate(model)
        self._rate = rate
        # Valid while the engine's `fit` runs, from the first epoch on.
        self._training: _native.Training | None = None
        # The step after which Keras last got the variables, unless they have changed since in validation.
        self._written_at: int | None = 0
        self._metrics = MetricObjects(model, bridge)
        self._has_validated = False
        self.last_logs: dict[str, Any] = {}

    def of_training(self) -> list[_native.Callback]:
        epochs = _native.Callback(1)
        epochs.on_epoch_begin(self._begin_epoch)
        epochs.on_epoch_end(self._end_epoch)
        natives = [epochs]
        for interval, begin, end in self._callbacks.by_interval("train"):
            natives.append(_native.Callback(interval))
            if begin:
                natives[-1].before_step(partial(self._begin_batch, begin))
            if end:
                natives[-1].on_step(partial(self._end_batch, end))
        return natives

    def of_validation(self, source: Source | None) -> list[_native.PassCallback]:
        def begin(_: _native.Pass) -> None:
            self._model.stop_evaluating = False
            with self._visit_for("on_test_begin"):
                self._callbacks.all.on_test_begin()
            if source is not None:
                source.begin_epoch(self._visit)

        def logs_of(run: _native.Pass, _: int) -> dict[str, Any]:
            self._metrics.tallies = run.tallies()
            if self._bridge.variables.change_in_passes:
                self._written_at = None
            return regrouped(run.logs())

        def end(run: _native.Pass) -> None:
            logs, self._has_validated = logs_of(run, 0), True
            if source is not None:
                source.end_epoch(self._visit)
            with self._visit_for("on_test_end"):
                self._callbacks.all.on_test_end(logs)

        edges = _native.PassCallback(1)
        edges.on_begin(begin)
        edges.on_end(end)
        return [edges, *self._callbacks.of_pass("test", self._visit, logs_of)]

    def note_plan(self) -> None:
        if self._source.is_stream:
            self._callbacks.attempt.commit()

    def write_metrics(self) -> None:
        self._metrics.write(self._source.target_shapes)

    def begin(self, training: _native.Training) -> None:
        """For a run that may resume within an epoch."""
        self._training = training

    def resume(self, last_logs: dict[str, Any]) -> None:
        """Keras has just been given the variables of a checkpoint."""
        assert self._training is not None
        self._has_begun, self.last_logs = False, last_logs
        self._written_at = self._training.progress().steps
        self._rate = self._bridge.variables.learning_rate()

    def end(self) -> None:
        """Ends the training while the engine still runs, so that the model that it saves has the last changes."""
        with self._visit():
            finalize_averages(self._model)
            self._callbacks.all.on_train_end(self.last_logs)

    def _begin_epoch(self, training: _native.Training) -> None:
        self._training, self._has_validated = training, False
        # The steps for arrays have been planned by now. Those for a stream are planned at its first batch.
        if not self._source.is_stream:
            self._callbacks.attempt.commit()
        if self._model.stop_training:
            training.stop()
        if not self._has_begun:
            with self._visit_for("on_epoch_begin"):
                if self._bridge.variables.change_in_passes and self._callbacks.looks_at_model("on_epoch_begin"):
                    self._model.reset_metrics()
                self._callbacks.all.on_epoch_begin(training.progress().epoch)
        self._has_begun = False
        self._source.begin_epoch(self._visit)

    def _end_epoch(self, training: _native.Training) -> None:
        # As in Keras, validation leaves its own results in the metric objects.
        if not self._has_validated:
            self._metrics.tallies = training.tallies()
        self._source.end_epoch(self._visit)
        logs = regrouped(training.logs())
        if isinstance(self._bridge, LayerBridge):
            del logs["learning_rate"]
        self.last_logs = dict(sorted(logs.items(), key=lambda item: item[0].startswith("val_")))
        with self._visit_for("on_epoch_end"):
            self._callbacks.all.on_epoch_end(training.progress().epoch, self.last_logs)

    def _begin_batch(self, members: list[Any], training: _native.Training) -> None:
        call_each(members, "on_train_batch_begin", training.progress().steps_in_epoch, {}, self._visit)

    def _end_batch(self, members: list[Any], training: _native.Training) -> None:
        self._metrics.tallies = training.tallies()
        logs = regrouped(training.logs())
        call_each(members, "on_train_batch_end", training.progress().steps_in_epoch - 1, logs, self._visit)

    def _visit_for(self, hook: str) -> AbstractContextManager[None]:
        return self._visit() if self._callbacks.looks_at_model(hook) else nullcontext()

    @contextmanager
    def _visit(self) -> Iterator[None]:
        assert self._training is not None
        variables = self._bridge.variables
        steps = self._training.progress().steps
        if steps != self._written_at:
            variables.to_keras()
            self._written_at = steps
        self.write_metrics()
        with variables.returned():
            yield
        if not all(map(operator.is_, _optimizer_and_rate(self._model), self._optimizer)):
            raise _native.Error("a callback replaced the optimizer or its schedule; do that between two calls of fit")
        if (rate := variables.learning_rate()) != self._rate and rate is not None:
            self._training.set_learning_rate(rate)
            self._rate = rate
        if self._model.stop_training:
            self._training.stop()
