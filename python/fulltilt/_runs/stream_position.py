"""Bringing a stream to the pass at which its run stopped, and noticing if it gives other batches than it did."""

import zlib
from collections.abc import Iterator
from contextlib import nullcontext

from fulltilt._arguments import warn
from fulltilt._data import Roles, Source


def _checksum(roles: Roles) -> int:
    checksum = 0
    for array in (array for role in roles for array in role):
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


class StreamPosition:
    """The engine itself reads up to the step within a pass, and through all earlier epochs if they share passes."""

    def __init__(self, source: Source, shares_passes: bool) -> None:
        self._source = source
        self._shares_passes = shares_passes
        self._passes = 0
        # The number of the latest pass and the checksum of its first batch: of this call, and of the checkpoint.
        self.latest: list[int] = []
        self._expected: list[int] = []
        source.watch = self._watch

    def _watch(self, batches: Iterator[Roles]) -> Iterator[Roles]:
        number, self._passes = self._passes, self._passes + 1
        if (first := next(batches, None)) is None:
            return
        self.latest = [number, _checksum(first)]
        if self._expected[:1] == [number] and self._expected != self.latest:
            warn(
                f"{self._source.name} gives other batches than before the run stopped, so the result will not be "
                "that of an unbroken run. Make the stream anew, from the same data, and seed its shuffling"
            )
        yield first
        yield from batches

    def resume(self, latest: list[int], epochs_done: int, is_within_epoch: bool) -> None:
        """A seeded shuffle depends on how many passes have begun, so each earlier one is begun again."""
        source = self._source
        self.latest = latest
        # The engine will read the earlier passes only after all their hooks, which may have changed their batches.
        self._expected = [] if self._shares_passes and source.has_epoch_hooks() else latest
        for _ in range(epochs_done):
            source.begin_epoch(nullcontext)
            if not self._shares_passes:
                source.skip_pass()
            source.end_epoch(nullcontext)
        if is_within_epoch:
            source.begin_epoch(nullcontext)
