"""Reading a generator so that, after a refusal, Keras still gets every batch."""

import copy
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

from fulltilt._attempt import Attempt


class Replayable:
    """It keeps the batches only until the attempt is committed, so no more than the first executions read."""

    def __init__(self, generator: Iterator[Any], attempt: Attempt) -> None:
        self._generator = generator
        self._attempt = attempt
        self._kept: deque[Any] = deque()

    def __iter__(self) -> "Replayable":
        return self

    def __next__(self) -> Any:
        try:
            batch = next(self._generator)
        except StopIteration:
            raise
        except BaseException:
            # The generator is finished, and the error is the user's.
            self._attempt.commit()
            raise
        if self._attempt.is_committed:
            self._kept.clear()
        else:
            # A generator may fill the same arrays each time.
            self._kept.append(_copied(batch))
        return batch

    def replay(self) -> Iterator[Any]:
        while self._kept:
            yield self._kept.popleft()
        # `yield from` would close the user's generator when Keras lets go of this one.
        for batch in self._generator:  # noqa: UP028
            yield batch


def _copied(batch: Any) -> Any:
    """A shallow copy of a PyTorch tensor would share its memory."""
    keras = sys.modules["keras"]
    return keras.tree.map_structure(lambda leaf: leaf.clone() if hasattr(leaf, "detach") else copy.copy(leaf), batch)
