"""Sequential reading of one file: as a single batch, as a stream of batches, or as a pandas DataFrame."""

import operator
import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from mdltree.data.schema import DURATION, TIME_OF_DAY, UTC_TIME, Column, ColumnType
from mdltree.data.table import Table
from mdltree.data.units import confirm_units
from mdltree.data.values import MAX_EXACT_INTEGER
from mdltree.errors import DataError, LayoutWarning
from mdltree.io.batch_parser import BatchParser, ParsedBatch
from mdltree.io.formats import read_raw_batches
from mdltree.io.options import ReadOptions
from mdltree.io.parsers.column_parser import ColumnParser
from mdltree.io.raw_batch import ReadContext
from mdltree.io.sources import Source
from mdltree.io.type_inference import AmbiguousColumnError, TableStatistics, infer_parsers
from mdltree.runtime.atomic_write import FilePath

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROWS = 100_000
# Estimates of the memory that reading and fitting need. The gzip compression ratio is assumed to be 5.
BYTES_PER_TEXT_BYTE = 8
_BYTES_PER_GZIP_BYTE = 40
_BYTES_PER_PARQUET_CELL = 24
_DEFAULT_OPTIONS = ReadOptions()


def read_file(
    path: FilePath,
    options: ReadOptions = _DEFAULT_OPTIONS,
    schema: Sequence[Column] | None = None,
    *,
    required: Collection[str] = (),
) -> ParsedBatch:
    """Read a whole file, or standard input if `path` is "-".

    With a model's `schema`, the table has the schema's columns that are in the file, with the model's names,
    types and categories. A column that is named in `required` must be in the file.
    """
    (batch,) = _parse_batches(ReadContext(Source(path, options), options, schema), required)
    return batch


def read_batches(
    path: FilePath,
    options: ReadOptions,
    schema: Sequence[Column],
    batch_rows: int = BATCH_ROWS,
    *,
    required: Collection[str] = (),
) -> Iterator[ParsedBatch]:
    """Yield the rows of `read_file` in one or more batches of at most `batch_rows`, in constant memory."""
    context = ReadContext(Source(path, options), options, schema, batch_rows, is_streaming=True)
    confirmed_names: set[str] = set()

    def scan_tables() -> Iterator[Table]:
        return (batch.table for batch in _parse_batches(context, required))

    for batch in _parse_batches(context, required):
        yield replace(batch, table=confirm_units(batch.table, schema, confirmed_names, scan_tables))


def _parse_batches(context: ReadContext, required: Collection[str]) -> Iterator[ParsedBatch]:
    """Parse each batch with the parsers that are inferred from it and all earlier batches."""
    statistics: TableStatistics | None = None
    has_scanned_file = False
    category_parsers: dict[str, ColumnParser] = {}
    reported_notes: set[str] = set()
    for raw in read_raw_batches(context):
        if not raw.n_rows and context.schema is None:
            raise DataError(f"There is a header in {context.source.label}, but no rows below it.")
        batch_parser = BatchParser(raw, context, required)
        if not has_scanned_file:
            batch_statistics = batch_parser.compute_statistics()
            statistics = batch_statistics if statistics is None else statistics + batch_statistics
            try:
                parsers = infer_parsers(statistics)
            except AmbiguousColumnError:
                if context.batch_rows is None:
                    raise
                parsers = infer_parsers(_scan_statistics(context))  # Later rows may resolve the ambiguity.
                has_scanned_file = True
        # A model's categories are fixed, so the first parsers, which cache an index of them, are reused.
        category_parsers = category_parsers or {
            name: parser for name, parser in parsers.items() if parser.reference and parser.reference.levels
        }
        batch = batch_parser.parse_batch(parsers | category_parsers)
        yield replace(batch, notes=tuple(note for note in batch.notes if note not in reported_notes))
        reported_notes.update(batch.notes)


def _scan_statistics(context: ReadContext) -> TableStatistics:
    statistics = (BatchParser(raw, context).compute_statistics() for raw in read_raw_batches(context))
    return reduce(operator.add, statistics)


def read_table(path: FilePath, *, schema: Sequence[Column] | None = None, **options: Any) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, JSON Lines or ARFF file exactly as the command line does.

    The `options` are its flags: `read_table("loans.csv", decimal="comma", kind={"branch": "category"})`.
    Pass `schema=tree.columns` to read new rows with a fitted tree's column names, types and categories.
    """
    import pandas as pd

    batch = read_file(path, ReadOptions(**options), schema)
    table = batch.table
    if layout_notes := [note for note in batch.raw.notes if not note.startswith("Column ")]:
        warnings.warn(" ".join(layout_notes), LayoutWarning, stacklevel=2)
    arrays = {column.name: _convert_to_pandas(column, array) for column, array in table.iter_columns()}
    frame = pd.DataFrame(arrays, index=pd.RangeIndex(table.n_rows))
    if aliases := {column.name: dict(column.spellings) for column in table.columns if column.spellings}:
        frame.attrs["spellings"] = aliases
    numbers = (column for column in table.columns if column.kind is ColumnType.NUMBER and not column.is_clock)
    if units := {column.name: column.unit for column in numbers if column.unit}:
        frame.attrs["units"] = units
    return frame


def _convert_to_pandas(column: Column, array: np.ndarray) -> Any:
    import pandas as pd

    if column.is_categorical:
        is_ordered = column.kind is ColumnType.ORDERED
        return pd.Categorical.from_codes(array, list(column.levels), ordered=is_ordered)
    if column.kind is ColumnType.DATE:
        timestamps = _convert_to_ticks(array).view("datetime64[us]")
        return pd.array(timestamps).tz_localize("UTC") if column.unit == UTC_TIME else timestamps
    if column.unit == DURATION:
        return _convert_to_ticks(np.rint(array * 1e6)).view("timedelta64[us]")
    if column.unit == TIME_OF_DAY:
        import pyarrow as pa  # Dask would convert a column of `time` objects to strings.

        times = pa.array(_convert_to_ticks(np.rint(array * 1e6)), pa.time64("us"), mask=np.isnan(array))
        return pd.arrays.ArrowExtensionArray(times)
    is_integral = (np.abs(array) < MAX_EXACT_INTEGER).all() and (array == np.rint(array)).all()
    return array.astype(np.int64) if is_integral else array


def _convert_to_ticks(microseconds: np.ndarray) -> np.ndarray:
    """Convert to int64, in which the minimum is NaT."""
    return np.where(np.isnan(microseconds), np.iinfo(np.int64).min, microseconds).astype(np.int64)


def fits_in_memory(paths: Sequence[str], options: ReadOptions, n_bytes: int) -> bool:
    """Estimate, without reading rows, whether `n_bytes` of memory suffice to fit a tree on the files."""
    for path in filter(os.path.isfile, paths):
        n_bytes -= _estimate_memory_bytes(path, options)
        if n_bytes < 0:
            return False
    return True


def _estimate_memory_bytes(path: str, options: ReadOptions) -> int:
    if path.lower().endswith(".gz"):
        return os.path.getsize(path) * _BYTES_PER_GZIP_BYTE
    context = ReadContext(Source(path, options), options)
    if context.source.format != "parquet":
        return os.path.getsize(context.source.path) * BYTES_PER_TEXT_BYTE
    (raw,) = read_raw_batches(context)  # A single Parquet batch loads its columns on demand.
    return raw.n_rows * len(context.select_columns(raw.header)) * _BYTES_PER_PARQUET_CELL
