"""Arrays that wait in a file, so that they take none of the host's memory."""

import mmap
import tempfile
import weakref
from collections.abc import Callable

import numpy as np

from fulltilt._arrays import Array


class _Spool:
    """A file with no name. It takes arrays until one is read, as each mapping costs a file descriptor."""

    def __init__(self, folder: bytes) -> None:
        self.folder = folder
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.mapping: mmap.mmap | None = None
        weakref.finalize(self, self.file.close)


_latest: Callable[[], _Spool | None] = lambda: None  # noqa: E731


def spooled(values: Array, folder: bytes) -> Callable[[], Array]:
    """Writes the values to a file in `folder`, and returns the function that reads them."""
    global _latest
    latest = _latest()
    spool = latest if latest is not None and latest.mapping is None and latest.folder == folder else _Spool(folder)
    _latest = weakref.ref(spool)
    position, shape, dtype = spool.file.tell(), values.shape, values.dtype
    spool.file.write(np.ascontiguousarray(values).data)
    spool.file.flush()

    def read() -> Array:
        spool.mapping = spool.mapping or mmap.mmap(spool.file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(shape, dtype, spool.mapping, position)

    return read
