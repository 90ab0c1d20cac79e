"""How far a call that `enable` redirected has got, which decides whether Keras may still take it over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fulltilt import _native
from fulltilt._keras_objects import Task

# Most refusals come when the step is traced. Callbacks may get these before that; the last if there are no epochs.
_EARLY_HOOKS = ("on_train_begin", "on_epoch_begin", "on_test_begin", "on_predict_begin", "on_train_end")


class Attempt:
    def __init__(self, model: Any = None, task: Task | None = None) -> None:
        self.model, self.task = model, task
        # The data, as Keras's own method would have got it. A KerasHub task has preprocessed that already.
        self.data: list[Any] = []
        # Whether a step has been taken or the user's code has failed, so that an error is no longer a refusal.
        self.is_committed = False
        self._callbacks: list[Any] = []
        self._called_hooks: set[str] = set()
        # Valid from the start of the engine's evaluation or prediction until that returns.
        self._pass: _native.Pass | None = None

    def commit(self) -> None:
        self.is_committed = True

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            self._pass = None
            _current.reset(token)

    def watch_callbacks(self, callback_list: Any) -> None:
        def watched(hook: str, call: Callable[..., None]) -> Callable[..., None]:
            def function(*args: Any, **kwargs: Any) -> None:
                with self.calling(hook):
                    call(*args, **kwargs)

            return function

        self._callbacks = list(callback_list.callbacks)
        for hook in _EARLY_HOOKS:
            setattr(callback_list, hook, watched(hook, getattr(callback_list, hook)))

    @contextmanager
    def calling(self, hook: str) -> Iterator[None]:
        """Surrounds a hook that comes before a step. If the hook fails, the attempt stays committed."""
        was_committed, self.is_committed = self.is_committed, True
        yield
        self.is_committed = was_committed
        self._called_hooks.add(hook)

    def pass_watcher(self) -> _native.PassCallback:
        """It has no batch hook, as that would cut the executions short."""
        watcher = _native.PassCallback(1)
        watcher.on_begin(lambda run: setattr(self, "_pass", run))
        watcher.on_end(lambda _: self.commit())
        return watcher

    def note_read(self) -> None:
        """Called whenever the engine asks a stream for a batch."""
        if not self.is_committed and self._pass is not None and self._pass.steps() > 0:
            self.commit()

    @contextmanager
    def without_repeated_hooks(self) -> Iterator[None]:
        """While Keras takes over, each callback is spared the hooks that it has had."""
        hooks = [*self._called_hooks, "set_model", "set_params"] if self._called_hooks else []
        callbacks = {id(callback): callback for callback in self._callbacks}.values()
        undos = [_skip_next_call(callback, hook) for callback in callbacks for hook in hooks]
        try:
            yield
        finally:
            for undo in undos:
                undo()


def _skip_next_call(callback: Any, hook: str) -> Callable[[], None]:
    """Returns a function that puts the hook back, if it has not been called by then."""
    attributes = vars(callback)
    own = attributes.get(hook)

    def restore(*_: Any, **__: Any) -> None:
        if attributes.get(hook) is restore:
            del attributes[hook]
            if own is not None:
                attributes[hook] = own

    attributes[hook] = restore
    return restore


_current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def attempt_of(model: Any, task: Task) -> Attempt:
    """A direct call, such as `fulltilt.fit`, gets one that nothing looks at."""
    attempt = _current.get()
    return attempt if attempt is not None and attempt.model is model and attempt.task == task else Attempt()


def came_through_keras(data: Any) -> bool:
    attempt = _current.get()
    return attempt is not None and any(data is each for each in attempt.data)
