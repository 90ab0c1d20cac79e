"""The state of Keras's callbacks and of the user's: those of their attributes that have changed during the run."""

import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import keras

from fulltilt._arguments import warn
from fulltilt._native import Error
from fulltilt._runs.stored_values import NotStoredError, Reader, Writer, attributes_of

_STOCK = keras.callbacks
# The attributes that Keras's callbacks derive again by themselves.
_DERIVED = {
    (_STOCK.EarlyStopping, _STOCK.ReduceLROnPlateau, _STOCK.ModelCheckpoint): {"monitor_op", "min_delta"},
    (_STOCK.CSVLogger,): {"append", "append_header", "csv_file", "writer"},
    (_STOCK.ProgbarLogger,): {"progbar"},
}
_HOW_TO_DECLARE = (
    "Keep its state in numbers, texts, arrays, lists and dictionaries, or name the attributes that matter in its "
    "attribute `fulltilt_state`"
)


class _Snapshot(NamedTuple):
    checksum: int
    opaque: list[Any]


def _is_state(callback: Any, name: str) -> bool:
    if hasattr(callback, "fulltilt_state"):
        return name in callback.fulltilt_state
    if isinstance(callback, _STOCK.TensorBoard):
        return name in ("_global_train_batch", "_global_test_batch")
    return not any(isinstance(callback, kinds) and name in names for kinds, names in _DERIVED.items())


def _state_of(callback: Any) -> dict[str, Any]:
    return {name: value for name, value in attributes_of(callback).items() if _is_state(callback, name)}


def _keyed(callbacks: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """A logger or a ModelCheckpoint may be added or dropped when a run resumes, so a position would be no key."""
    counts: Counter[str] = Counter()
    for callback in callbacks:
        kind = type(callback).__name__
        if isinstance(callback, _STOCK.ModelCheckpoint):
            kind += f" of {callback.monitor}"
        counts[kind] += 1
        yield kind if counts[kind] == 1 else f"{kind} number {counts[kind]}", callback


class _Tracked:
    """One callback. An attribute that never changes is a setting or data, and is not stored."""

    def __init__(self, key: str, callback: Any, parts_of_model: Callable[[], Sequence[Any]]) -> None:
        self.key = key
        self.callback = callback
        self._parts_of_model = parts_of_model
        self._changed: set[str] = set()
        # The attributes that have been given something that cannot be stored.
        self._lost: set[str] = set()
        self._first = self._snapshots()

    def _snapshots(self, known_to_change: frozenset[str] = frozenset()) -> dict[str, _Snapshot]:
        snapshots, parts = {}, self._parts_of_model()
        for name, value in _state_of(self.callback).items():
            if name not in known_to_change:
                writer = Writer(parts)
                checksum = zlib.crc32(json.dumps([writer.write(value), list(map(id, writer.opaque))]).encode())
                for array in writer.arrays:
                    checksum = zlib.crc32(array.data, checksum)
                snapshots[name] = _Snapshot(checksum, writer.opaque)
        return snapshots

    def _note_changes(self, now: Mapping[str, _Snapshot]) -> None:
        self._changed |= {
            name for name, each in now.items() if name not in self._first or self._first[name].checksum != each.checksum
        }

    def note_set_up(self) -> None:
        """What its first hooks have made, such as an open file, they will make again when the run resumes."""
        now = self._snapshots()
        self._note_changes(now)
        self._first = now

    def write(self, writer: Writer) -> dict[str, Any]:
        self._note_changes(self._snapshots(frozenset(self._changed)))
        values = {}
        for name, value in _state_of(self.callback).items():
            if name in self._changed:
                writer.opaque.clear()
                values[name] = writer.write(value)
                known = set(map(id, self._first[name].opaque)) if name in self._first else set()
                if name not in self._lost and (new := [each for each in writer.opaque if id(each) not in known]):
                    self._lost.add(name)
                    warn(
                        f"the run cannot be resumed as it is: the callback {self.key} keeps a {type(new[0]).__name__} "
                        f"in `{name}`, which a checkpoint cannot hold. {_HOW_TO_DECLARE}"
                    )
        return {"values": values, "lost": sorted(self._lost)}

    def read(self, stored: Mapping[str, Any], reader: Reader) -> None:
        for name, value in stored["values"].items():
            if not _is_state(self.callback, name):
                continue
            try:
                if name in stored["lost"]:
                    raise NotStoredError
                vars(self.callback)[name] = reader.read(value, vars(self.callback).get(name))
            except NotStoredError:
                raise Error(
                    f"the run cannot be resumed exactly: the callback {self.key} had something in `{name}` that a "
                    f"checkpoint cannot hold. {_HOW_TO_DECLARE}"
                ) from None
            self._changed.add(name)


def _log_file(callback: Any) -> Path | None:
    is_local_log = isinstance(callback, _STOCK.CSVLogger) and Path(callback.filename).is_file()
    return Path(callback.filename) if is_local_log else None


class CallbackStates:
    def __init__(self, callbacks: Sequence[Any], parts_of_model: Callable[[], Sequence[Any]]) -> None:
        """It must be made before any hook has run."""
        if any(isinstance(callback, _STOCK.BackupAndRestore) for callback in callbacks):
            raise Error(
                "BackupAndRestore and `out` would both restore the run; drop the callback, and pass resume=True"
            )
        for callback in callbacks:
            if isinstance(getattr(callback, "fulltilt_state", ()), str):
                raise TypeError(f"fulltilt_state must be a list of names, not {callback.fulltilt_state!r}")
        self._tracked = [_Tracked(key, callback, parts_of_model) for key, callback in _keyed(callbacks)]

    @contextmanager
    def setting_up(self, resumes: bool) -> Iterator[None]:
        """Surrounds the hooks that come before the first step. In those, a CSVLogger would empty its file."""
        loggers = [each.callback for each in self._tracked if resumes and _log_file(each.callback)]
        before = [logger.append for logger in loggers]
        for logger in loggers:
            logger.append = True
        try:
            yield
        finally:
            for logger, appends in zip(loggers, before, strict=True):
                logger.append = appends
        for each in self._tracked:
            each.note_set_up()

    def write(self, writer: Writer) -> dict[str, Any]:
        stored = {each.key: each.write(writer) for each in self._tracked}
        for each in self._tracked:
            if file := _log_file(each.callback):
                stored[each.key]["log"] = {"file": str(file), "bytes": file.stat().st_size}
        return stored

    def read(self, stored: Mapping[str, Any], reader: Reader, renamed: Callable[[str], str]) -> None:
        """`renamed` gives a log's present name."""
        for each in self._tracked:
            if each.key not in stored:
                continue
            each.read(stored[each.key], reader)
            callback = each.callback
            if isinstance(callback, _STOCK.History):
                callback.history = {renamed(name): values for name, values in callback.history.items()}
            if isinstance(callback, _STOCK.CSVLogger) and callback.keys:
                callback.keys = list(map(renamed, callback.keys))
            log = stored[each.key].get("log", {})
            if (file := _log_file(callback)) and str(file) == log.get("file") and file.stat().st_size > log["bytes"]:
                # It has an epoch that was lost, and will be trained again.
                with file.open("r+b") as opened:
                    opened.truncate(log["bytes"])
                callback.append_header = log["bytes"] == 0
