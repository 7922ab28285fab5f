"""Parquet output. Columns of Parquet input keep their Arrow fields; those of other input become strings."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Context, Decimal
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mdltree.data.clock import match_clock
from mdltree.data.schema import make_unique_names
from mdltree.errors import MDLTreeError
from mdltree.io.formats.arrow import (
    decode_array,
    get_ticks_per_second,
    make_index_array,
    make_string_array,
    scatter_values,
)
from mdltree.io.formats.parquet import ParquetBatch
from mdltree.io.sinks import ColumnUpdate, OutputBatch

_TYPE_BY_DTYPE_KIND = {
    "f": pa.float64(),
    "i": pa.int64(),
    "u": pa.uint64(),
    "b": pa.bool_(),
    "M": pa.timestamp("us"),
}
_ROW_GROUP_BYTES = 1 << 24


class ParquetSink:
    """Buffers batches in the `spool` file, because the first may not determine the type of a new column."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._n_batches = 0
        self._last_schema = pa.schema([])
        self._types: dict[int, pa.DataType] = {}

    @property
    def notes(self) -> list[str]:
        return []

    def write_batch(self, batch: OutputBatch) -> None:
        arrays = []
        for index in range(len(batch.raw.header)):
            if not isinstance(batch.raw, ParquetBatch):
                arrays.append(_convert_empty_to_null(make_string_array(batch.get_texts(index))))
            elif index in batch.updates:
                arrays.append(_apply_update(batch.raw, index, batch.updates[index]))
            else:
                arrays.append(batch.raw.get_array(index))
        for column in batch.added:
            strings = _convert_empty_to_null(make_string_array(column.texts))
            arrays.append(strings.cast(_TYPE_BY_DTYPE_KIND.get(column.dtype_kind, pa.string())))
        for index, array in enumerate(arrays):
            if array.null_count < len(array):  # A column of nulls does not constrain the type.
                self._types[index] = _promote_types(self._types.get(index, array.type), array.type)
        names = make_unique_names([name or f"column {number}" for number, name in enumerate(batch.names, 1)])
        fields, metadata = (
            [pa.field(name, array.type) for name, array in zip(names, arrays, strict=True)],
            None,
        )
        if isinstance(batch.raw, ParquetBatch):
            metadata = batch.raw.file.schema.metadata
            for index, field in enumerate(batch.raw.file.schema):
                fields[index] = field.with_type(arrays[index].type)
        table = pa.Table.from_arrays(arrays, schema=pa.schema(fields, metadata))
        self._last_schema = table.schema
        with pa.ipc.new_stream(self._spool, table.schema) as stream:
            stream.write_table(table)
        self._n_batches += 1

    def write_file(self, path: Path) -> None:
        """Write all batches to `path`."""
        fields = [
            field.with_type(self._types.get(index, field.type))
            for index, field in enumerate(self._last_schema)
        ]
        schema = pa.schema(fields, self._last_schema.metadata)
        try:
            with open(path, "wb") as file, pq.ParquetWriter(file, schema) as writer:
                for row_group in self._iter_row_groups(schema):
                    writer.write_table(row_group)
        except pa.ArrowException as error:
            raise MDLTreeError(f"Cannot write the Parquet file: {error}") from error

    def _iter_row_groups(self, schema: pa.Schema) -> Iterator[pa.Table]:
        self._spool.seek(0)
        tables, n_bytes = [], 0
        for number in range(1, self._n_batches + 1):
            columns = pa.ipc.open_stream(self._spool).read_all().columns
            tables.append(pa.Table.from_arrays(list(map(_cast_array, columns, schema.types)), schema=schema))
            n_bytes += tables[-1].get_total_buffer_size()
            if n_bytes >= _ROW_GROUP_BYTES or number == self._n_batches:
                yield pa.concat_tables(tables)
                tables, n_bytes = [], 0


def _convert_empty_to_null(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.binary_length(strings).cast(pa.bool_()), strings, pa.nulls(1, strings.type)[0])


def _promote_types(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return the common type of two batches of a column, such as the integers and floats of a new one."""
    if first == second:
        return first
    schemas = [pa.schema([("", first)]), pa.schema([("", second)])]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _cast_array(array: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.ChunkedArray:
    if array.type == arrow_type:
        return array
    if array.null_count == len(array):
        return pa.chunked_array([pa.nulls(len(array), arrow_type)])
    return array.cast(arrow_type, safe=False)


def _apply_update(raw: ParquetBatch, index: int, update: ColumnUpdate) -> pa.ChunkedArray:
    """Insert imputed values, rounded to the type of the column, so that no other cell changes."""
    array = raw.get_array(index)
    # A model that was fitted on the ticks of a duration has no clock text.
    is_duration = pa.types.is_duration(array.type) and match_clock(update.texts[0])
    try:
        values = _copy_values(raw, index, update) or _convert_values(
            update, array.type if is_duration else decode_array(array).type
        )
    except pa.ArrowException as error:
        if len(update.rows) < len(array):
            raise MDLTreeError(
                f"Cannot store imputed values such as {update.texts[0]!r} in column {raw.names[index]!r} "
                f"of type {array.type}. Write a CSV file instead."
            ) from error
        strings = make_string_array(update.texts)  # The type of a column without values is arbitrary.
        with suppress(pa.ArrowInvalid):
            return strings.cast(pa.float64()) if update.numbers else strings
        return strings
    return scatter_values(array, update.rows, values)


def _copy_values(raw: ParquetBatch, index: int, update: ColumnUpdate) -> pa.ChunkedArray | None:
    """Copy each imputed category from a row that has its text, because Arrow cannot parse every type."""
    if update.numbers or decode_array(raw.get_array(index)).type in (pa.string(), pa.large_string()):
        return None
    for read_all_rows in (False, True):
        source = replace(raw, arrays=raw.file.read_columns([index])) if read_all_rows else raw
        rows = {text: row for row, text in enumerate(source.get_texts(index))}
        if set(update.texts) <= rows.keys():
            indices = np.array([rows[text] for text in update.texts])
            return decode_array(source.get_array(index)).take(make_index_array(indices))
    return None


def _convert_values(update: ColumnUpdate, arrow_type: pa.DataType) -> pa.ChunkedArray:
    if update.numbers is None or not (pa.types.is_primitive(arrow_type) or pa.types.is_decimal(arrow_type)):
        return make_string_array(update.texts).cast(arrow_type)
    if pa.types.is_temporal(arrow_type):
        # A date or timestamp is encoded in microseconds, and a time or duration in seconds.
        if pa.types.is_date(arrow_type):
            days = [str(int(number // 86_400e6)) for number in update.numbers]
            return make_string_array(days).cast(pa.int32()).cast(pa.date32()).cast(arrow_type)
        divisor = 10**6 if pa.types.is_timestamp(arrow_type) else 1
        ticks = [
            str(round(Decimal(number) * get_ticks_per_second(arrow_type) / divisor))
            for number in update.numbers
        ]
        return make_string_array(ticks).cast(f"int{arrow_type.bit_width}").cast(arrow_type)
    if pa.types.is_integer(arrow_type):  # The text is exact above 2^53.
        pairs = zip(update.texts, update.numbers, strict=True)
        integers = (int(text) if text.lstrip("-").isdigit() else round(number) for text, number in pairs)
        limits = np.iinfo(str(arrow_type))
        texts = [str(min(max(integer, limits.min), limits.max)) for integer in integers]
    elif pa.types.is_decimal(arrow_type):
        step, context = Decimal(1).scaleb(-arrow_type.scale), Context(prec=400)
        texts = [f"{context.quantize(Decimal(repr(number)), step):f}" for number in update.numbers]
    else:
        texts = list(map(repr, update.numbers))
    return make_string_array(texts).cast(arrow_type)
