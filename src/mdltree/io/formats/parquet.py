"""Parquet input. Numbers, dates and booleans keep their values; other types are parsed as text."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar, override

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mdltree.data.clock import format_clock
from mdltree.data.schema import DURATION, TIME_OF_DAY, UTC_TIME, Column, ColumnType
from mdltree.data.table import MISSING, ColumnData, drop_unused_categories
from mdltree.data.values import MAX_EXACT_INTEGER
from mdltree.errors import DataError
from mdltree.io.formats.arrow import (
    convert_to_numpy,
    decode_array,
    encode_strings,
    format_array,
    format_values,
    get_ticks_per_second,
    make_string_array,
)
from mdltree.io.names import normalize_name
from mdltree.io.options import ColumnOptions
from mdltree.io.parsers.text import EncodedText
from mdltree.io.raw_batch import RawBatch, ReadContext

_STREAMING_BATCH_CELLS = 1_250_000
_READ_BUFFER_BYTES = 1 << 16  # Per column. Without a buffer, pyarrow loads whole column chunks.


class ParquetFile:
    """An open Parquet file. Only its metadata is read on construction."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self.model_columns = {normalize_name(column.name): column for column in context.schema or ()}
        with self.translate_errors():
            self._file = pq.ParquetFile(
                pa.OSFile(context.source.path),  # A string could be interpreted as a URI.
                buffer_size=_READ_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
            )
            self.schema = self._file.schema_arrow
            self.header: list[str] = self.schema.names
            metadata = self._file.metadata
            self.row_group_sizes = [
                metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)
            ]
        if not self.header:
            raise context.source.make_empty_error()
        self.selected_indices = list(context.select_columns(self.header))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise DataError(
                f"Cannot read {self._context.source.label} as Parquet; it may be corrupt ({reason})."
            ) from error

    def iter_batches(self, row_groups: range | None = None) -> Iterator[ParquetBatch]:
        """Yield the rows of `row_groups`, by default all. A single batch loads its columns on demand."""
        if row_groups is None:
            row_groups = range(len(self.row_group_sizes))
        n_rows = sum(self.row_group_sizes[index] for index in row_groups)
        start = sum(self.row_group_sizes[: row_groups.start])
        batch_rows = self._context.compute_batch_rows(len(self.header), _STREAMING_BATCH_CELLS)
        if batch_rows is None:
            yield self._build_batch(start, n_rows, {})
            return
        if not n_rows:
            empty_arrays = [pa.chunked_array([pa.nulls(0, field.type)]) for field in self.schema]
            yield self._build_batch(start, 0, dict(enumerate(empty_arrays)))
            return
        indices = range(len(self.header)) if self._context.is_streaming else self.selected_indices
        with self.translate_errors():
            for batch in self._file.iter_batches(batch_rows, row_groups, self._get_names(indices)):
                yield self._build_batch(
                    start, batch.num_rows, self._index_arrays(pa.Table.from_batches([batch]))
                )
                start += batch.num_rows

    def read_columns(self, indices: Collection[int]) -> dict[int, pa.ChunkedArray]:
        """Read all rows of the columns at `indices`."""
        with self.translate_errors():
            table = self._file.read(self._get_names(indices))
            if table.num_rows != sum(self.row_group_sizes):
                raise pa.ArrowInvalid("The row count differs from the metadata")
        return self._index_arrays(table)

    def _get_names(self, indices: Collection[int]) -> list[str]:
        return list(dict.fromkeys(self.header[index] for index in indices))

    def _index_arrays(self, table: pa.Table) -> dict[int, pa.ChunkedArray]:
        """Key the columns of `table` by their index in the file, whose column names may repeat."""
        indices_by_name = defaultdict(list)
        for index, name in enumerate(self.header):
            indices_by_name[name].append(index)
        pairs = zip(table.column_names, table.columns, strict=True)
        return {indices_by_name[name].pop(0): array for name, array in pairs}

    def _build_batch(self, start: int, n_rows: int, arrays: dict[int, pa.ChunkedArray]) -> ParquetBatch:
        line_numbers = range(start + 1, start + n_rows + 1)
        return ParquetBatch(
            header=self.header,
            n_rows=n_rows,
            line_numbers=line_numbers,
            line_label="row",
            file=self,
            arrays=arrays,
        )

    def count_text_columns(self) -> int:
        """Count the selected columns that are parsed as text."""
        types = (self.schema.field(index).type for index in self.selected_indices)
        return sum(_get_column_type(arrow_type) is None for arrow_type in types)


@dataclass(eq=False, kw_only=True)
class ParquetBatch(RawBatch):
    has_stored_types: ClassVar[bool] = True

    file: ParquetFile
    arrays: dict[int, pa.ChunkedArray]  # The loaded columns. Only a whole-file batch can load more.

    def get_array(self, index: int) -> pa.ChunkedArray:
        """Return a column in its stored Arrow type."""
        if index not in self.arrays:
            # Each read has a cost per column of the file, so a read loads all selected or all other columns.
            indices: Sequence[int] = self.file.selected_indices
            if index not in indices:
                indices = [other for other in range(len(self.header)) if other not in self.arrays]
            self.arrays |= self.file.read_columns(indices)
        return self.arrays[index]

    def _read_durations(self, index: int) -> np.ndarray | None:
        """Return the seconds of a duration column, unless a format 1 model was fitted on its raw ticks."""
        arrow_type = self.file.schema.field(index).type
        if not pa.types.is_duration(arrow_type):
            return None
        tick_rate = get_ticks_per_second(arrow_type)
        seconds = convert_to_numpy(decode_array(self.get_array(index)), np.float64) / tick_rate
        model_column = self.file.model_columns.get(normalize_name(self.names[index]))
        if model_column and model_column.unit is None and tick_rate > 1:
            # The model is in ticks if its thresholds are nearer to them than to seconds, on a log scale.
            boundary = np.fmax.reduce(np.abs(seconds), initial=tick_rate**0.5) * tick_rate**0.5
            if model_column.max_threshold >= boundary:
                return None
        return seconds

    def _get_text_array(self, index: int) -> pa.ChunkedArray:
        """Return a column for formatting. A pandas period is stored as an ordinal, which has no meaning."""
        if (seconds := self._read_durations(index)) is not None:
            texts = ["" if value != value else format_clock(value) for value in seconds.tolist()]
            return make_string_array(texts)
        if (frequency := _get_period_frequency(self.file.schema.field(index))) is None:
            return self.get_array(index)
        import pandas as pd

        ordinals = convert_to_numpy(decode_array(self.get_array(index)), np.int64, np.iinfo(np.int64).min)
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
        return make_string_array(np.where(periods.isna(), "", periods.astype(str)).tolist())

    @override
    def apply_declared_type(self, index: int, options: ColumnOptions) -> ColumnOptions:
        """Dictionaries and periods are categories, as they are in a data frame."""
        field = self.file.schema.field(index)
        is_dictionary = pa.types.is_dictionary(field.type)
        if options.kind or not (is_dictionary or _get_period_frequency(field)):
            return options
        if is_dictionary and field.type.ordered:
            dictionaries = [chunk.dictionary for chunk in self.get_array(index).chunks]
            with self.file.translate_errors():
                texts = format_values(pa.chunked_array(dictionaries, field.type.value_type))
            if order := tuple(filter(None, dict.fromkeys(texts))):
                return replace(options, kind=ColumnType.ORDERED, category_order=order)
        return replace(options, kind=ColumnType.CATEGORY)

    @override
    def find_nulls(self, index: int) -> np.ndarray:
        return convert_to_numpy(decode_array(self.get_array(index)).is_null(nan_is_null=True), np.int8).view(
            bool
        )

    @override
    def get_texts(self, index: int) -> list[str]:
        with self.file.translate_errors():
            return format_values(self._get_text_array(index))

    @override
    def encode_column(self, index: int) -> EncodedText:
        with self.file.translate_errors():
            return encode_strings(format_array(self._get_text_array(index)))

    @override
    def read_typed_column(self, index: int, decimal_separator: str | None) -> ColumnData | None:
        with self.file.translate_errors():
            if (seconds := self._read_durations(index)) is not None:
                return Column(self.names[index], ColumnType.NUMBER, unit=DURATION), seconds
            return _convert_column(self.names[index], decode_array(self.get_array(index)))


def _get_period_frequency(field: pa.Field) -> str | None:
    """pyarrow has an extension type for periods only if pandas has registered it."""
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    return getattr(field.type, "freq", None)


def _get_column_type(arrow_type: pa.DataType) -> ColumnType | None:
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return ColumnType.NUMBER
    if pa.types.is_time(arrow_type) or pa.types.is_duration(arrow_type):
        return ColumnType.NUMBER
    if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type):
        return ColumnType.DATE
    return ColumnType.CATEGORY if pa.types.is_boolean(arrow_type) else None


def _convert_column(name: str, array: pa.ChunkedArray) -> ColumnData | None:
    kind = _get_column_type(array.type)
    if kind is None:
        return None
    if kind is ColumnType.CATEGORY:
        codes = convert_to_numpy(array, np.int32, MISSING)
        return drop_unused_categories(Column(name, kind, (False, True)), codes)
    if pa.types.is_time(array.type):
        microseconds = array.cast(pa.time64("us"), safe=False).cast(pa.int64())
        return Column(name, kind, unit=TIME_OF_DAY), convert_to_numpy(microseconds, np.float64) / 1e6
    unit = UTC_TIME if getattr(array.type, "tz", None) else None
    if kind is ColumnType.DATE:
        array = array.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    elif pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # The direct cast to float64 is not correctly rounded.
    values = convert_to_numpy(array, np.float32 if pa.types.is_float32(array.type) else np.float64)
    if (
        kind is ColumnType.NUMBER
        and pa.types.is_integer(array.type)
        and (abs(values) >= MAX_EXACT_INTEGER).any()
    ):
        return None  # The text parser checks whether distinct integers round to the same float.
    return Column(name, kind, unit=unit), values
