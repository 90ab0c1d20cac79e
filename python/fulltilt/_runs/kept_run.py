"""One call of `fit` with a run folder. The engine writes the folder, and this adds the state that only Python has."""

import json
import re
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._bridge import Bridge
from fulltilt._callbacks import Callbacks
from fulltilt._data import Source
from fulltilt._fit_hooks import FitHooks
from fulltilt._keras_objects import Task
from fulltilt._layer_bridge import LayerBridge
from fulltilt._run_folder import RunFolder, in_keywords
from fulltilt._runs.callback_state import CallbackStates
from fulltilt._runs.run_variables import RunVariables, fetch_restored, parts_of, run_variables
from fulltilt._runs.settings import learning_rates, settings_of
from fulltilt._runs.signals import signals_held
from fulltilt._runs.stored_values import Reader, Writer
from fulltilt._runs.stream_position import StreamPosition

# For a model and a folder: the learning rates that the run began with, and those that its latest call left.
_rates: "weakref.WeakKeyDictionary[Any, dict[Path, tuple[str, str]]]" = weakref.WeakKeyDictionary()


def _renaming(old: Sequence[str], new: Sequence[str]) -> Callable[[str], str]:
    """For the name of a log, which is made of those of outputs and metrics, as in "val_dense_3_auc_1"."""
    pairs = dict(zip(old, new, strict=True))
    longest_first = "|".join(map(re.escape, sorted(pairs, key=len, reverse=True)))
    return partial(re.compile(rf"(?<![^_])({longest_first})(?![^_])").sub, lambda found: pairs.get(found[0], ""))


class KeptRun:
    def __init__(self, folder: RunFolder, model: Any, callbacks: Callbacks, settings: Mapping[str, str]) -> None:
        """It must be made before any hook has run. `settings` are those of the call that the engine does not see."""
        self._folder = folder
        self._model = model
        self._callbacks = callbacks
        self._states = CallbackStates(callbacks.all.callbacks, partial(parts_of, model))
        rates = learning_rates(model)
        first, left = _rates.get(model, {}).get(folder.path.resolve(), ("", ""))
        self._settings = {**settings, "learning_rate": first if folder.resumes() and rates == left else rates}
        self._has_begun = False
        # The steps that the run had taken before this call.
        self._earlier_steps = 0

    def setting_up(self) -> AbstractContextManager[None]:
        """Surrounds the hooks that come before the first step."""
        return self._states.setting_up(self._folder.resumes())

    @contextmanager
    def keeping(
        self, options: _native.FitOptions, bridge: Bridge, hooks: FitHooks, sources: Mapping[Task, Source]
    ) -> Iterator[None]:
        """Surrounds the engine's `fit`. The callbacks' `on_train_end` runs within it, as it may change the weights."""
        self._bridge, self._hooks, self._sources, self._epochs = bridge, hooks, sources, options.epochs
        self._variables: RunVariables | None = None
        self._stream = StreamPosition(sources["train"], shares_passes=options.steps_per_epoch is not None)
        folder, own, request = self._folder, _native.Callback(1), _native.StopRequest()
        _native.keep_in_folder(
            options, folder.path, folder.resume, folder.overwrite, folder.checkpoint_every, self._identify, self._save
        )
        own.on_train_begin(self._begin)
        own.before_checkpoint(self._store)
        own.on_train_end(self._end)
        options.callbacks = [own, *options.callbacks]
        request.attach(options)
        try:
            with in_keywords(), signals_held(request.make):
                yield
        finally:
            if self._has_begun or folder.resumes():
                rates = self._settings["learning_rate"], learning_rates(self._model)
                _rates.setdefault(self._model, {})[folder.path.resolve()] = rates

    def earlier_step_losses(self) -> Array:
        return self._folder.step_losses(self._earlier_steps)

    def _known_variables(self) -> RunVariables:
        if self._variables is None:
            self._variables = run_variables(self._model, self._bridge, self._sources)
        return self._variables

    def _identify(self) -> tuple[dict[str, str], list[str], list[str]]:
        variables = self._known_variables()
        settings = settings_of(
            self._model,
            [*variables.in_engine.values(), *variables.in_keras],
            self._callbacks.all.callbacks,
            is_exported=not isinstance(self._bridge, LayerBridge),
        )
        return settings | self._settings, list(variables.in_engine), variables.logged

    def _store(self, training: _native.Training) -> None:
        variables, writer = self._known_variables(), Writer(parts_of(self._model))
        state = {
            "callbacks": self._states.write(writer),
            "variables": writer.write([np.asarray(variable.numpy()) for variable in variables.in_keras]),
            "logs": writer.write(self._hooks.last_logs),
            "logged": variables.logged,
            "stream": self._stream.latest,
        }
        arrays = {str(position): array for position, array in enumerate(writer.arrays)}
        _native.store_state(training, arrays | {"json": np.frombuffer(json.dumps(state).encode(), np.uint8)})

    def _begin(self, training: _native.Training) -> None:
        self._has_begun = True
        self._hooks.begin(training)
        arrays = _native.stored_state(training)
        if not arrays:
            return
        state, progress = json.loads(arrays["json"].tobytes()), training.progress()
        variables = self._known_variables()
        reader, renamed = Reader(parts_of(self._model), arrays), _renaming(state["logged"], variables.logged)
        self._states.read(state["callbacks"], reader, renamed)
        for variable, value in zip(variables.in_keras, reader.read(state["variables"]), strict=True):
            variable.assign(value)
        fetch_restored(self._model, self._bridge, variables, training)
        self._hooks.resume({renamed(name): value for name, value in reader.read(state["logs"]).items()})
        self._earlier_steps = progress.steps
        if self._sources["train"].is_stream and progress.epoch < self._epochs:
            epochs_done = progress.epoch - int(self._settings["initial_epoch"])
            self._stream.resume(state["stream"], epochs_done, progress.steps_in_epoch > 0)
        self._folder.announce_resuming(progress.steps)

    def _end(self, training: _native.Training) -> None:
        self._hooks.end()
        for callback in self._callbacks.all.callbacks:
            if isinstance(callback, keras.callbacks.EarlyStopping) and callback.best_weights is not None:
                training.set_kept_epoch(callback.best_epoch + 1)

    def _save(self, path: Path) -> None:
        self._bridge.variables.to_keras()
        # Keras insists on this ending, and on a built model, which one that has only a `train_step` never becomes.
        named = path.with_name(f"{path.name}.weights.h5")
        was_built, self._model.built = self._model.built, True
        try:
            with self._bridge.variables.gathered():
                self._model.save_weights(named)
        finally:
            self._model.built = was_built
        named.replace(path)
