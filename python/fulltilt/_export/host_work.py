"""What the host does to a model's data first: KerasHub's preprocessor, or the layers that work on strings."""

import zlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._data import Source, unpack
from fulltilt._export.batch_adapter import shaped, takes_only_x
from fulltilt._export.layout import is_text, leaves_of, map_leaves
from fulltilt._keras_objects import is_lookup
from fulltilt._native import Error


def _rows(arrays: Any, source: Source) -> int:
    lengths = {len(array) for array in leaves_of(arrays)}
    if len(lengths) != 1:
        raise Error(f"the arrays of {source.name} must be equally long, but have {sorted(lengths)} examples")
    return lengths.pop()


class _Batches:
    """Arrays as a stream. With a seed, each pass has a new order."""

    def __init__(self, arrays: Any, rows: int, size: int, seed: int | None) -> None:
        self._arrays, self._rows, self._size = arrays, rows, size
        self._random = None if seed is None else np.random.default_rng(seed)

    def __len__(self) -> int:
        return -(-self._rows // self._size)

    def __str__(self) -> str:
        """All that its batches depend on."""
        checksum = 0
        for array in leaves_of(self._arrays):
            checksum = zlib.crc32(repr(array.tolist()).encode() if array.dtype == object else array.tobytes(), checksum)
        order = "in order" if self._random is None else "shuffled"
        return f"{self._rows} examples with checksum {checksum:08x}, {order}, in batches of {self._size}"

    def __iter__(self) -> Iterator[Any]:
        order = np.arange(self._rows) if self._random is None else self._random.permutation(self._rows)
        for rows in np.split(order, range(self._size, self._rows, self._size)):
            yield _taken(self._arrays, rows)


def _taken(arrays: Any, rows: Array | slice) -> Any:
    return map_leaves(lambda array: array[rows], arrays)


def _plain_arrays(source: Source) -> tuple[Any, ...]:
    """x, y and the sample weights. Unlike Keras, KerasHub leaves a pandas Series its one axis."""
    if source.needs_preprocessor:
        return tuple(map_leaves(lambda leaf: np.asarray(leaf, object if is_text(leaf) else None), source.given))
    return unpack(shaped(source.given, source, only_x=False), source.name)


def needs_host_layers(model: Any, source: Source) -> bool:
    if keras.backend.backend() != "tensorflow":
        return False
    return any(map(is_lookup, model._flatten_layers())) or any(map(is_text, leaves_of(source.first_batch())))


def split_tail(model: Any, source: Source, fraction: float) -> tuple[Source, Source]:
    """`validation_split`, for arrays that the engine never sees."""
    arrays = _plain_arrays(source)
    rows = _rows(arrays, source)
    kept = int(rows * (1 - fraction))
    if not 0 < kept < rows:
        raise Error(f"validation_split={fraction} leaves {kept} of {rows} examples for training")
    return (
        Source(model, "train", _taken(arrays, slice(kept)), source.name),
        Source(model, "test", _taken(arrays, slice(kept, None)), "the validation data"),
    )


def set_up_host_work(model: Any, source: Source, batch_size: int | None) -> None:
    """Arrays become a stream if the host must see them a batch at a time."""
    if not source.needs_preprocessor:
        from fulltilt._export.host_layers import HostLayers

        first = shaped(source.first_batch(), source, takes_only_x(model, source))
        source.host_layers = HostLayers(model, source.task, first)
    if not source.is_stream and (source.host_layers is None or source.host_layers.needs_batches):
        arrays = keras.utils.pack_x_y_sample_weight(*_plain_arrays(source))
        size = batch_size or _native.default_batch_size
        source.become_stream(_Batches(arrays, _rows(arrays, source), size, source.seed))
    if source.needs_preprocessor:
        source.map_batches(lambda batch: model.preprocess_samples(*_with_lists_of_strings(batch, source)))


def _with_lists_of_strings(batch: Any, source: Source) -> Any:
    def as_list(leaf: Any) -> Any:
        return leaf.tolist() if isinstance(leaf, np.ndarray) and is_text(leaf) else leaf

    return map_leaves(as_list, unpack(batch, f"a batch of {source.name}"))
