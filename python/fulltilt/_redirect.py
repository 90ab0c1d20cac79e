"""One call of a model's `fit`, `evaluate` or `predict` under `enable`: in Fulltilt if it can be, or else in Keras."""

import inspect
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import GeneratorType
from typing import Any

from fulltilt._arguments import warn
from fulltilt._attempt import Attempt
from fulltilt._bridges import hand_to_keras
from fulltilt._fit import fit
from fulltilt._keras_objects import Task, is_built_in, keras_of, overrides
from fulltilt._native import Error
from fulltilt._passes import evaluate, predict
from fulltilt._replay import Replayable
from fulltilt._trace_error import TraceError, untraceable_layers

METHODS: dict[str, tuple[Task, Callable[..., Any]]] = {
    "fit": ("train", fit),
    "evaluate": ("test", evaluate),
    "predict": ("predict", predict),
}
_DATA = ("x", "validation_data")


class FallbackWarning(UserWarning):
    """Under `enable`, a call runs in Keras because Fulltilt has refused it."""


@dataclass
class _Refusals:
    # The warnings that have been given.
    messages: set[str] = field(default_factory=set)
    # For each method whose step could not be traced: the model's `_compilation` at the time.
    untraceable: dict[str, Callable[[], object]] = field(default_factory=dict)


class Redirector:
    """It serves from one call of `enable` to the next."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._refusals: weakref.WeakKeyDictionary[Any, _Refusals] = weakref.WeakKeyDictionary()

    def call(self, method: str, original: Callable[..., Any], call: inspect.BoundArguments) -> Any:
        model = call.args[0]
        known = self._refusals.setdefault(model, _Refusals())
        is_untraceable = method in known.untraceable and known.untraceable[method]() is _compilation(model)
        # Keras's `fit` calls `evaluate`, and has the variables until it ends.
        if id(model) in _models_in_keras or is_untraceable:
            with _in_keras(model):
                return original(*call.args, **call.kwargs)

        task, function = METHODS[method]
        attempt = Attempt(model, task)
        arguments = call.arguments
        for name in _DATA:
            if isinstance(arguments.get(name), GeneratorType):
                arguments[name] = Replayable(arguments[name], attempt)
        attempt.data = [arguments.get(name) for name in _DATA]
        try:
            named = dict(list(arguments.items())[1:])
            named |= named.pop("kwargs", {})
            _require_plain_loop(model, task, named)
            with attempt.running():
                return function(model, **named, **self._options)
        except (Error, TypeError) as error:
            if attempt.is_committed:
                raise
            # Keras runs after this block, when the traceback no longer holds the trainer and its memory.
            has_such_layer = any(layer in untraceable_layers for layer in model._flatten_layers())
            reason, is_untraceable = str(error), isinstance(error, TraceError) or has_such_layer

        for name in _DATA:
            if isinstance(arguments.get(name), Replayable):
                arguments[name] = arguments[name].replay()
        with _in_keras(model), attempt.without_repeated_hooks():
            message = f"{method} of the model '{model.name}' runs in Keras, not in Fulltilt: {reason}"
            if message not in known.messages:
                warn(message, FallbackWarning)
                known.messages.add(message)
            result = original(*call.args, **call.kwargs)
        # Had Keras failed as well, the data might have been at fault.
        if is_untraceable:
            known.untraceable[method] = weakref.ref(_compilation(model))
        return result


def _compilation(model: Any) -> object:
    """An object that each call of `compile` replaces."""
    return getattr(model, "_compile_config", None) or model


def _require_plain_loop(model: Any, task: Task, arguments: Mapping[str, Any]) -> None:
    """Refuses what changes Keras's own loop. A direct call of Fulltilt asks for no such loop, but this one does."""
    keras = keras_of(model)
    validates = arguments.get("validation_data") is not None or bool(arguments.get("validation_split"))
    if model.run_eagerly:
        raise Error("it has run_eagerly=True, and Fulltilt would run its Python only once")
    for each in [task, "test"] if validates else [task]:
        if overrides(model, f"make_{each}_function"):
            raise Error(f"it overrides make_{each}_function, which Fulltilt would not call")
    if validates and not _validates_as_keras(model):
        raise Error("it overrides evaluate, which Fulltilt would not call for validation")
    # Older versions of Keras have no such limits.
    for limit in ("max_epochs", "max_steps_per_epoch"):
        if getattr(keras.config, limit, lambda: None)():
            raise Error(f"keras.config.{limit}() is set, which Fulltilt would ignore")


def _validates_as_keras(model: Any) -> bool:
    """KerasHub's `evaluate` does nothing of its own when `fit` calls it."""
    owner = next(base for base in type(model).__mro__ if "evaluate" in vars(base))
    return "evaluate" not in vars(model) and (is_built_in(owner) or owner.__module__.startswith("keras_hub."))


# By the id of each model, how many of Keras's own calls are running on it.
_models_in_keras: Counter[int] = Counter()
_counting = threading.Lock()


@contextmanager
def _in_keras(model: Any) -> Iterator[None]:
    with _counting:
        _models_in_keras[id(model)] += 1
    try:
        hand_to_keras(model)
        yield
    finally:
        with _counting:
            _models_in_keras.subtract([id(model)])
            if not _models_in_keras[id(model)]:
                del _models_in_keras[id(model)]
