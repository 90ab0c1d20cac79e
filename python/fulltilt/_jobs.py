"""Running one of the command's jobs in this process, with its flags as keywords and its data perhaps in memory."""

import atexit
import io
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fulltilt import _native
from fulltilt._arrays import from_any_library, is_array
from fulltilt._command import package_folders
from fulltilt._lender import spans_hosts
from fulltilt._native import Error


class _Listener:
    """What the engine calls back during one run. An exception from any method stops the run, which saves first."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.is_cancelled = False
        self.has_ended = threading.Event()

    def write(self, text: str) -> None:
        if self.verbose:
            print(text, end="", file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        print(f"warning: {message}", file=sys.stderr, flush=True)

    def poll(self) -> None:
        if self.is_cancelled:
            raise SystemExit


_running: set[_Listener] = set()
# A forked child has none of its parent's threads to wait for.
os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _stop_runs() -> None:
    """A daemon thread that came back from the engine after the interpreter has ended would abort the process."""
    listeners = list(_running)
    for listener in listeners:
        listener.is_cancelled = True
    for listener in listeners:
        listener.has_ended.wait()


def _items(value: Any) -> list[bytes]:
    if isinstance(value, Mapping):
        value = [f"{key}={part}" for key, part in value.items()]
    if isinstance(value, list | tuple):
        return [item for part in value for item in _items(part)]
    return [os.fsencode(str(value))]


def _keywords(options: Mapping[str, Any]) -> Iterator[tuple[str, list[bytes], bool | None]]:
    for name, value in options.items():
        if name == "shuffle":
            name, value = "no_shuffle", not value
        if value is not None:
            yield name, _items(value), value if isinstance(value, bool) else None


def _as_csv(data: Any) -> bytes | None:
    """A DataFrame is read through its own CSV text, so each dtype means what it would in a saved file."""
    if not hasattr(data, "to_csv"):
        return None
    buffer = io.BytesIO()
    data.to_csv(buffer, index=False)
    return buffer.getvalue()


def _is_arrays(data: Any) -> bool:
    """As opposed to paths, a fraction or nothing."""
    if isinstance(data, list | tuple):
        return not all(isinstance(part, str | os.PathLike) for part in data)
    return is_array(data) and np.ndim(data) > 0


def _write_arrays(data: Any, path: Path) -> None:
    """`data` is x, or a tuple of x, y and perhaps the sample weights. Each of these may be a list of arrays."""
    parts = data if isinstance(data, tuple) else (data,)
    if len(parts) > 3:
        raise Error(f"arrays must be x, (x, y) or (x, y, sample_weight), but there are {len(parts)} parts")
    arrays: dict[str, Any] = {}
    for role, part in zip(("x", "y", "sample_weight"), parts, strict=False):
        if isinstance(part, Mapping):
            raise Error(f"{role} must be an array, or a list of arrays in the model's order, and not a dictionary")
        if isinstance(part, list | tuple) and part and all(is_array(each) and np.ndim(each) > 0 for each in part):
            arrays |= {f"{role}_{number}": from_any_library(each, role) for number, each in enumerate(part)}
        elif part is not None:
            arrays[role] = from_any_library(part, role)
    np.savez(path, **arrays)


def run_job(
    command: Literal["train", "evaluate", "predict"],
    model: str | os.PathLike[str],
    data: Mapping[str, Any],
    options: Mapping[str, Any],
    verbose: bool,
    start: float,
) -> Any:
    """`data` has the value of "data", and perhaps of "validation". `start` is when any time limit began to run."""
    if spans_hosts(str(options.get("device") or "auto"), 1 if str(options.get("replicas")) == "1" else 0):
        from fulltilt._jax.hosts import join

        # The engine must know of the other hosts before it loads the model, which it then does not hold whole.
        join()
    with ExitStack() as stack:
        paths, tables = dict(data), {}
        for flag, value in data.items():
            name = "validation" if flag == "validation" else "train" if command == "train" else "test"
            if (table := _as_csv(value)) is not None:
                # The path only names the table in messages.
                paths[flag], tables[flag] = f"{name}.csv", table
            elif _is_arrays(value):
                paths[flag] = Path(stack.enter_context(tempfile.TemporaryDirectory()), "arrays.npz")
                _write_arrays(value, paths[flag])
        keywords = list(_keywords({**paths, **options}))
        listener = _Listener(verbose)
        try:
            _running.add(listener)
            return _native.run_job(
                command,
                os.fsencode(model),
                keywords,
                tables.get("data"),
                tables.get("validation"),
                package_folders(),
                time.monotonic() - start,
                listener,
            )
        finally:
            _running.discard(listener)
            listener.has_ended.set()
