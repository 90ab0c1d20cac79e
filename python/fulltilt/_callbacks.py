"""Running Keras's callbacks between executions, each only when it has something to do."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fulltilt import _native
from fulltilt._arguments import count
from fulltilt._attempt import attempt_of
from fulltilt._keras_objects import Task, is_built_in, keras_of, overrides

# These look at nothing but the logs.
_BLIND = ("History", "CSVLogger", "ProgbarLogger", "TerminateOnNaN")

# Surrounds hooks that may look at the model or change it.
Visit = Callable[[], AbstractContextManager[None]]


class Callbacks:
    def __init__(self, model: Any, callbacks: Any, task: Task, steps_per_execution: int, **params: Any) -> None:
        self._keras = keras_of(model)
        self._model = model
        self._steps_per_execution = steps_per_execution
        self._steps_per_epoch = params["steps"]
        given = callbacks.callbacks if isinstance(callbacks, self._keras.callbacks.CallbackList) else callbacks
        members = self._keras.tree.flatten(given or [])
        for callback in members:
            if not isinstance(callback, self._keras.callbacks.Callback):
                raise TypeError(f"a callback must be a keras.callbacks.Callback, not {callback!r}")
        self.all = self._keras.callbacks.CallbackList(members, add_history=task == "train", model=model, **params)
        self.attempt = attempt_of(model, task)
        self.attempt.watch_callbacks(self.all)

    def set_steps(self, steps: int | None) -> None:
        """For an epoch whose length is known only once the batch size has been chosen."""
        self._steps_per_epoch = steps
        self.all.set_params(self.all.params | {"steps": steps})

    def looks_at_model(self, hook: str) -> bool:
        return any(self._has(callback, hook) and not _is_blind(callback) for callback in self.all.callbacks)

    def by_interval(self, task: Task) -> Iterator[tuple[int, list[Any], list[Any]]]:
        """Each number of steps at which batch hooks are due, with the callbacks that begin and that end them."""
        groups: dict[int, list[Any]] = {}
        for callback in self.all.callbacks:
            if (interval := self._interval(callback, task)) is not None:
                groups.setdefault(interval, []).append(callback)
        for interval, members in groups.items():
            begin, end = (
                [each for each in members if self._has(each, f"on_{task}_batch_{edge}")] for edge in ("begin", "end")
            )
            yield interval, begin, end

    def of_pass(
        self, task: Task, visit: Visit, logs_of: Callable[[_native.Pass, int], dict[str, Any]]
    ) -> list[_native.PassCallback]:
        """The batch hooks of evaluation or prediction. `logs_of` is told the first example since the last hook."""
        flag = "stop_evaluating" if task == "test" else "stop_predicting"
        natives = [self.attempt.pass_watcher()]
        for interval, begin, end in self.by_interval(task):
            first = [0]

            def before(run: _native.Pass, members: list[Any] = begin, first: list[int] = first) -> None:
                first[0] = run.examples()
                with self.attempt.calling(hook := f"on_{task}_batch_begin"):
                    call_each(members, hook, run.steps(), {}, visit)

            def after(run: _native.Pass, members: list[Any] = end, first: list[int] = first) -> None:
                self.attempt.commit()
                call_each(members, f"on_{task}_batch_end", run.steps() - 1, logs_of(run, first[0]), visit)
                if getattr(self._model, flag, False):
                    run.stop()

            native = _native.PassCallback(interval)
            native.before_step(before)
            native.on_step(after)
            natives.append(native)
        return natives

    def _has(self, callback: Any, hook: str) -> bool:
        base = self._keras.callbacks.Callback
        names = {hook, hook.replace("on_train_batch", "on_batch")}
        return any(name in vars(callback) or getattr(type(callback), name) is not getattr(base, name) for name in names)

    def _interval(self, callback: Any, task: Task) -> int | None:
        hooks = [f"on_{task}_batch_{edge}" for edge in ("begin", "end")]
        if not any(self._has(callback, hook) for hook in hooks):
            return None
        if hasattr(callback, "fulltilt_interval"):
            return count("fulltilt_interval", callback.fulltilt_interval)
        if _relays_to_idle_tuner(callback):
            return None
        stock = self._keras.callbacks
        if not any(overrides(callback, name) for hook in hooks for name in (hook, hook.replace("train_", ""))):
            # The engine itself stops at a loss that is not a number.
            if isinstance(callback, stock.TerminateOnNaN):
                return None
            if isinstance(callback, stock.ModelCheckpoint | stock.BackupAndRestore):
                if callback.save_freq == "epoch":
                    return None
                # They count batches across epochs and calls, and must be called whenever that count is due.
                seen = getattr(callback, "_batches_seen_since_last_saving", 0)
                return math.gcd(callback.save_freq or 1, self._steps_per_epoch or 1, seen)
            is_by_epoch = isinstance(callback, stock.TensorBoard) and callback.update_freq == "epoch"
            if is_by_epoch and not callback.write_steps_per_second and not callback._should_trace:
                return None
        return self._steps_per_execution or 1


def _is_blind(callback: Any) -> bool:
    return is_built_in(callback) and type(callback).__name__ in _BLIND


def _relays_to_idle_tuner(callback: Any) -> bool:
    """KerasTuner adds a callback whose batch hooks call the tuner's, which do nothing unless overridden."""
    if type(callback).__name__ != "TunerCallback" or not type(callback).__module__.startswith("keras_tuner."):
        return False
    hooks = (callback.tuner.on_batch_begin, callback.tuner.on_batch_end)
    return all(getattr(hook, "__module__", "").startswith("keras_tuner.") for hook in hooks)


def call_each(members: list[Any], hook: str, batch: int, logs: dict[str, Any], visit: Visit) -> None:
    with nullcontext() if all(map(_is_blind, members)) else visit():
        for callback in members:
            getattr(callback, hook)(batch, logs=logs)
