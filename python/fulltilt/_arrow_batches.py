"""A Parquet file's record batches, with their columns cast to the few types that `fulltilt/parquet.h` lists."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fulltilt._native import Error

_BATCH_BYTES = 16 << 20
# A text that repeats is stored once, so the file's own sizes may be far too low.
_MOST_BATCH_ROWS = 8192
_READ_AHEAD_BYTES = 64 << 10
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# pandas's periods that NumPy has a unit for. Any other stays the number that pandas counts it by.
_PERIOD_UNITS = {"period[Y-DEC]": "Y", "period[A-DEC]": "Y", "period[M]": "M", "period[D]": "D"}


def _is_binary(kind: Any) -> bool:
    return str(kind).startswith(("binary", "large_binary", "fixed_size_binary"))


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _wide_type(kind: Any) -> Any:
    """The type that the engine takes values of `kind` as, or `kind` itself if a cast cannot make one."""
    if pa.types.is_integer(kind):
        return kind if kind == pa.uint64() else pa.int64()
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_decimal(kind):
        return pa.decimal128(38, kind.scale) if kind.precision <= 38 else pa.float64()
    if str(kind) in ("string", "string_view") or pa.types.is_date(kind):
        return pa.large_string()
    if _is_binary(kind):
        return pa.large_binary()
    if _is_list(kind):
        items = kind.value_type
        return pa.large_list(pa.float64() if pa.types.is_decimal(items) else _wide_type(items))
    return kind


def _wall_clock(moments: Any) -> Any:
    """In CSV too, a time is read as it is written, whatever its zone."""
    return pc.local_timestamp(moments) if moments.type.tz else moments


def _periods_as_text(numbers: Any, unit: str) -> Any:
    texts = numbers.fill_null(0).to_numpy().astype(f"datetime64[{unit}]").astype(str)
    return pc.if_else(numbers.is_valid(), pa.array(texts, pa.large_string()), None)


def _notes_of_pandas(schema: Any, rows: int) -> tuple[dict[str, str | None], dict[str, range]]:
    """The unit of each column of periods, and each index of evenly spaced numbers, which is stored only as a range."""
    try:
        notes = schema.pandas_metadata or {}
        units = {each.get("field_name"): _PERIOD_UNITS.get(each.get("numpy_type")) for each in notes.get("columns", [])}
        named = [each for each in notes.get("index_columns", []) if isinstance(each, dict) and each["name"] is not None]
        ranges = {str(each["name"]): range(each["start"], each["stop"], each["step"]) for each in named}
        # A table that was filtered or joined in Arrow keeps metadata that no longer fits it.
        return units, {name: numbers for name, numbers in ranges.items() if len(numbers) == rows}
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise Error(f"what pandas has noted in it is malformed ({error!r}); write the file again") from error


class _Table:
    def __init__(self, file: Any) -> None:
        self._file = pq.ParquetFile(
            file, buffer_size=_READ_AHEAD_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        stored, metadata = self._file.schema_arrow, self._file.metadata
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
        size = 8 * values + sum(group.total_byte_size for group in groups)
        self._batch_rows = min(1 + metadata.num_rows * _BATCH_BYTES // max(size, 1), _MOST_BATCH_ROWS)
        self._period_units, self._ranges = _notes_of_pandas(stored, metadata.num_rows)
        self._days = {each.name for each in stored if pa.types.is_timestamp(each.type) and self._has_days(each.name)}
        self._paths = {each.name for each in stored if self._has_only_paths(each)}
        empty = pa.RecordBatch.from_arrays([pa.nulls(0, each.type) for each in stored], stored.names)
        self.schema = self._converted(empty, 0).schema

    def batches(self) -> Iterator[Any]:
        start = 0
        for batch in self._stored_batches():
            # The engine trusts offsets, and takes text to be UTF-8.
            batch.validate(full=True)
            yield self._converted(batch, start)
            start += batch.num_rows

    def _stored_batches(self, columns: list[str] | None = None) -> Iterator[Any]:
        yield from self._file.iter_batches(self._batch_rows, columns=columns, use_threads=False)

    def _has_days(self, name: str) -> bool:
        """pandas writes no time of day if every one in the column is midnight."""
        parts = (_wall_clock(batch[0]) for batch in self._stored_batches([name]))
        return all(pc.all(pc.equal(part, pc.floor_temporal(part, unit="day")), min_count=0).as_py() for part in parts)

    def _has_only_paths(self, field: Any) -> bool:
        """Hugging Face's images may be embedded, or be files that the table names."""
        if not _is_file_struct(field.type):
            return False
        return all(
            batch[0].flatten()[0].null_count == len(batch) for batch in self._stored_batches([f"{field.name}.bytes"])
        )

    def _plain(self, name: str, column: Any) -> Any:
        kind = column.type
        if pa.types.is_dictionary(kind):
            return self._plain(name, column.dictionary_decode())
        if isinstance(kind, pa.BaseExtensionType):
            if kind.extension_name == "arrow.uuid":
                return pa.array([each and str(each) for each in column.to_pylist()], pa.large_string())
            return self._plain(name, column.storage)
        if unit := self._period_units.get(name):
            return _periods_as_text(column, unit)
        if _is_file_struct(kind):
            return self._plain(name, pc.struct_field(column, "path" if name in self._paths else "bytes"))
        if pa.types.is_duration(kind):
            return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _PER_SECOND[kind.unit])
        if pa.types.is_timestamp(kind):
            column = _wall_clock(column)
            if name in self._days:
                return column.cast(pa.date32()).cast(pa.large_string())
        if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
            return pc.replace_substring_regex(column.cast(pa.large_string()), r"\.0+$", "")
        return column if _wide_type(kind) == kind else column.cast(_wide_type(kind))

    def _converted(self, batch: Any, start: int) -> Any:
        """As in pandas's CSV, an index comes first, and one without a name has none."""
        indexes, columns = [], []
        for name, numbers in self._ranges.items():
            indexes.append((name, pa.array(numbers[start : start + batch.num_rows], pa.int64())))
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name.startswith("__index_level_"):
                indexes.append(("", self._plain(name, column)))
            else:
                columns.append((name, self._plain(name, column)))
        named = indexes + columns
        return pa.RecordBatch.from_arrays([column for _, column in named], [name for name, _ in named])


def _is_file_struct(kind: Any) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}


def stream_batches(path: bytes, consume: Callable[[object], None]) -> None:
    failures: list[BaseException] = []

    def until_failure(batches: Iterator[Any]) -> Iterator[Any]:
        """An exception would cross the stream only as text, and Ctrl-C must stay what it is."""
        try:
            yield from batches
        except (Exception, KeyboardInterrupt) as failure:
            failures.append(failure)

    try:
        # Given a name, pyarrow would take some for addresses.
        with Path(os.fsdecode(path)).open("rb") as file:
            table = _Table(file)
            consume(
                pa.RecordBatchReader.from_batches(table.schema, until_failure(table.batches())).__arrow_c_stream__()
            )
        if failures:
            raise failures[0]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Error(f"pyarrow cannot read it ({str(error).strip()}); if it is damaged, copy it again") from error
