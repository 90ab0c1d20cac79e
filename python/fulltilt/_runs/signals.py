"""Holding back Ctrl-C and SIGTERM until the run has been saved."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_DEFAULTS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
# `timeout` and some schedulers signal the process and then its group, which is one request and not two.
_LONGEST_ECHO_SECONDS = 0.5


@contextmanager
def signals_held(ask_to_stop: Callable[[], None]) -> Iterator[None]:
    """The first signal takes effect after the block, and a second at once. The user's own handlers are left alone."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number, default in _DEFAULTS.items() if is_main and signal.getsignal(number) == default]
    held: list[tuple[int, float]] = []

    def restore() -> None:
        for number in numbers:
            signal.signal(number, _DEFAULTS[number])

    def hold(number: int, _: FrameType | None) -> None:
        if not held:
            held.append((number, time.monotonic()))
            ask_to_stop()
        elif time.monotonic() - held[0][1] > _LONGEST_ECHO_SECONDS:
            restore()
            signal.raise_signal(number)

    for number in numbers:
        signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
    if held:
        signal.raise_signal(held[0][0])
