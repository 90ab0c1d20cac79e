"""One call of `fit`, from its first callback to its History."""

from collections.abc import Callable, Collection
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fulltilt import _native
from fulltilt._arguments import count, live_columns, warn, write
from fulltilt._bridge import Bridge, Steps
from fulltilt._bridges import bridge_to
from fulltilt._callbacks import Callbacks
from fulltilt._data import Source
from fulltilt._fit_hooks import FitHooks, finalize_averages
from fulltilt._hardware import Hardware, device_line
from fulltilt._history import history_html
from fulltilt._keras_objects import Task
from fulltilt._layer_bridge import LayerBridge
from fulltilt._lender import spans_hosts
from fulltilt._run import Run, advice_lines, compile_notice, plan_lines, run_of
from fulltilt._run_folder import RunFolder
from fulltilt._time_limit import stop_notice

if TYPE_CHECKING:
    from fulltilt._runs.kept_run import KeptRun


def validation_rule(frequency: int | Collection[int]) -> Callable[[int], bool]:
    if isinstance(frequency, Collection):
        epochs = {count("validation_freq", epoch) for epoch in frequency}
        return lambda epoch: epoch + 1 in epochs
    period = count("validation_freq", frequency)
    return lambda epoch: (epoch + 1) % period == 0


@dataclass(kw_only=True)
class FitCall:
    """Its fields are the arguments of `fit`, checked."""

    model: Any
    source: Source
    held_out: Source | None
    # The fraction of `source` to validate on, if there is no `held_out`.
    split: float
    validation_batch_size: int | None
    validation_steps: int | None
    validation_freq: int | Collection[int]
    steps: Steps
    hardware: Hardware
    epochs: int
    first_epoch: int
    loudness: int
    folder: RunFolder | None

    def train(self, options: _native.FitOptions, callbacks: Any) -> Any:
        model, hardware, source = self.model, self.hardware, self.source
        is_automatic, softens_targets = options.batch_size == 0, options.softens_targets()
        with ExitStack() as stack:
            bridge = stack.enter_context(bridge_to(model, "train", self.steps, softens_targets))
            data = self._datasets(bridge, options)
            trainer = stack.enter_context(bridge.trainer(model, hardware, self.steps, self._sources()))
            options.batch_size = hardware.batch_size(options.batch_size, trainer, source.is_stream)
            limit = options.steps_per_epoch
            planned = limit if is_automatic else source.steps(limit, options.batch_size)
            params = {"verbose": self.loudness, "epochs": self.epochs, "steps": planned}
            given = Callbacks(model, callbacks, "train", hardware.steps_per_execution, **params)
            kept = self._kept_run(given)
            bridge.complete(model, given.all)
            with nullcontext() if kept is None else kept.setting_up():
                has_begun_epoch = self._begin(bridge, given)
            if given.looks_at_model("on_train_begin") or has_begun_epoch:
                # Until now, a callback may change anything.
                kind = type(bridge)
                bridge = stack.enter_context(bridge_to(model, "train", self.steps, softens_targets))
                if type(bridge) is not kind:
                    data = self._datasets(bridge, options)
                trainer = stack.enter_context(bridge.trainer(model, hardware, self.steps, self._sources()))
            bridge.variables.all_to_engine()
            if (rate := bridge.variables.learning_rate()) is not None:
                trainer.set_learning_rate(rate)
            hooks = FitHooks(model, bridge, given, source, rate, has_begun_epoch)
            self._complete(options, hooks, given)
            if self.loudness:
                write(device_line(trainer))
            bridge.is_streaming = any(each.is_stream for each in self._sources().values())
            try:
                keeping = nullcontext() if kept is None else kept.keeping(options, bridge, hooks, self._sources())
                with keeping, bridge.variables.lent():
                    run = run_of(trainer, trainer.fit(data, options, warn))
            finally:
                bridge.is_streaming = False
                hooks.write_metrics()
                # Ends an unfinished progress line, and lets go of the user's arrays.
                options.clear()
                del data
            if kept is not None:
                run = replace(run, step_losses=np.concatenate([kept.earlier_step_losses(), run.step_losses]))
            self._report(run)
            if kept is None:
                if self.epochs:
                    finalize_averages(model)
                given.all.on_train_end(hooks.last_logs)
        return model.history

    def _sources(self) -> dict[Task, Source]:
        return {task: self.held_out if task == "test" and self.held_out else self.source for task in self.steps}

    def _datasets(self, bridge: Bridge, options: _native.FitOptions) -> _native.Dataset:
        """Returns the training data, and puts any validation data in `options`."""
        data = bridge.dataset(self.model, self.source)
        if self.held_out is not None:
            options.validation = bridge.dataset(self.model, self.held_out)
        elif self.split:
            data, options.validation = data.hold_out_tail(self.split, warn)
            self.source.examples = int(self.source.examples * (1 - self.split))
        return data

    def _kept_run(self, given: Callbacks) -> "KeptRun | None":
        if self.folder is None:
            return None
        # It imports Keras, which the package itself must not.
        from fulltilt._runs.kept_run import KeptRun

        frequency = self.validation_freq
        settings = {
            "initial_epoch": str(self.first_epoch),
            "validation_freq": str(sorted(map(int, frequency)) if isinstance(frequency, Collection) else frequency),
            "validation_steps": str(self.validation_steps or "all"),
        }
        for name, source in (("data", self.source), ("validation", self.held_out)):
            if source is not None and source.is_stream:
                settings[name] = source.describe_stream()
        return KeptRun(self.folder, self.model, given, settings)

    def _begin(self, bridge: Bridge, given: Callbacks) -> bool:
        """Calls the hooks that come before the step is traced. Returns whether they include the first epoch's."""
        model = self.model
        model.stop_training = False
        given.all.on_train_begin()
        # BackupAndRestore leaves its epoch here.
        self.first_epoch = getattr(model, "_initial_epoch", None) or self.first_epoch
        # Keras traces the user's code only after this hook, and the engine would do it before.
        is_traced = not isinstance(bridge, LayerBridge)
        if not (is_traced and given.looks_at_model("on_epoch_begin") and self.first_epoch < self.epochs):
            return False
        model.reset_metrics()
        given.all.on_epoch_begin(self.first_epoch)
        return True

    def _complete(self, options: _native.FitOptions, hooks: FitHooks, given: Callbacks) -> None:
        """Adds the epochs and the hooks."""
        options.epochs, options.initial_epoch = max(self.epochs, 1), self.first_epoch if self.epochs else 1
        bars = [_native.Callback.progress_bar(write, live_columns(self.loudness))] if self.loudness else []
        options.callbacks = [*bars, *hooks.of_training()]
        options.validation_options = _native.PassOptions(
            self.validation_batch_size, self.validation_steps, hooks.of_validation(self.held_out)
        )
        is_automatic, limit = options.batch_size == 0, options.steps_per_epoch

        def announce(plan: _native.Plan) -> None:
            hooks.note_plan()
            if spans_hosts(self.hardware.device, self.hardware.replicas):
                from fulltilt._jax.same_model import require_no_need_for_whole

                require_no_need_for_whole(self.model, plan.remedies, given.all.callbacks, self.folder is not None)
            if is_automatic:
                given.set_steps(self.source.steps(limit, plan.batch_size))
            if self.loudness and (lines := plan_lines(plan)):
                write(lines)

        options.on_plan(announce)
        if self.loudness:
            options.on_compile(compile_notice(self.model))

    def _report(self, run: Run) -> None:
        history = self.model.history
        history.run = run
        if self.loudness and (advice := advice_lines(run)):
            write(advice)
        notice = stop_notice(run.steps, self.folder is not None) if run.ran_out_of_time else ""
        if notice:
            write(f"stopped  {notice}\n") if self.loudness else warn(f"training stopped {notice}")
        validated = list(filter(validation_rule(self.validation_freq), history.epoch))
        # IPython looks for this on the object, which so stays Keras's own History.
        history._repr_html_ = partial(history_html, history, validated, notice and f"Training stopped {notice}.")
