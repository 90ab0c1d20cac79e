"""The engine's reader of Parquet files, which needs pyarrow only once it is called."""

from collections.abc import Callable
from importlib.util import find_spec

from fulltilt._native import Error


def read(path: bytes, consume: Callable[[object], None]) -> None:
    """Calls `consume` with the capsule of an Arrow C stream of the file's rows. The engine names the file in errors."""
    if find_spec("pyarrow") is None:
        raise Error("reading Parquet needs pyarrow: pip install 'fulltilt[parquet]'")
    from fulltilt._arrow_batches import stream_batches

    stream_batches(path, consume)
