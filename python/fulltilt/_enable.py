"""Putting Fulltilt behind every Keras model's `fit`, `evaluate` and `predict`, and taking it out again."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from fulltilt._hardware import Auto, Hardware, MatmulPrecision, Precision
from fulltilt._import_watcher import ImportWatcher
from fulltilt._redirect import METHODS, Redirector

# Where `Model` is defined: in Keras 3, and then in the forms of Keras 2, whose calls are refused with a warning.
_MODEL_MODULES = (
    "keras.src.models.model",
    "tf_keras.src.engine.training",
    "keras.src.engine.training",
    "keras.engine.training",
)

# None while Fulltilt is disabled.
_redirector: Redirector | None = None
# By a class and a method's name: Keras's function, and the one that has replaced it.
_replaced: dict[tuple[type, str], tuple[Callable[..., Any], Callable[..., Any]]] = {}


def _redirecting(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        redirector = _redirector
        # Someone may have kept this function, or wrapped it, before `disable`.
        if redirector is None:
            return original(*args, **kwargs)
        return redirector.call(name, original, signature.bind(*args, **kwargs))

    return method


def _replace_methods(module: ModuleType) -> None:
    for name in METHODS:
        # The last class is the back end's trainer. So whatever overrides the method, or wraps it, still runs first.
        owner = [base for base in module.Model.__mro__ if name in vars(base) and _has_loop(base)][-1]
        if (owner, name) not in _replaced:
            original = vars(owner)[name]
            _replaced[owner, name] = original, _redirecting(name, original)
            setattr(owner, name, _replaced[owner, name][1])


def _has_loop(base: type) -> bool:
    """The base of Keras's trainers only documents the methods."""
    return base.__module__ != "keras.src.trainers.trainer"


_watcher = ImportWatcher(_MODEL_MODULES, _replace_methods)


def enable(
    *,
    device: str = "auto",
    threads: int | None = None,
    steps_per_execution: Auto = None,
    replicas: Auto = "auto",
    precision: Precision = None,
    matmul_precision: MatmulPrecision = "default",
    memory_limit: int | str | None = None,
) -> None:
    """Makes every `model.fit`, `model.evaluate` and `model.predict` in the process run in Fulltilt.

    A call that Fulltilt refuses runs in Keras, with a `FallbackWarning` that says why. Keras may be imported before or
    after. The keywords are those of `fit`, and serve every call until `enable` or `disable` is called again.
    """
    global _redirector
    options: dict[str, Any] = {
        "device": device,
        "threads": threads,
        "steps_per_execution": steps_per_execution,
        "replicas": replicas,
        "precision": precision,
        "matmul_precision": matmul_precision,
        "memory_limit": memory_limit,
    }
    # A mistake here would otherwise send every call to Keras.
    Hardware.of(None, **options, batch_size_per_replica=None, seed=0).native()
    _redirector = Redirector(options)
    _watcher.start()


def disable() -> None:
    """Undoes `enable`. A call that is running goes on as it began."""
    global _redirector
    _redirector = None
    _watcher.stop()
    for (owner, name), (original, replacement) in list(_replaced.items()):
        # If another library has wrapped the replacement since, it stays in place and passes every call on.
        if vars(owner)[name] is replacement:
            setattr(owner, name, original)
            del _replaced[owner, name]


def load_ipython_extension(_shell: object) -> None:
    """For `%load_ext fulltilt`. It keeps the keywords of an earlier `enable`."""
    if _redirector is None:
        enable()


def unload_ipython_extension(_shell: object) -> None:
    """For `%unload_ext fulltilt`."""
    disable()
