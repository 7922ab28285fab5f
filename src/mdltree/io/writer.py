"""Output of parsed batches: original cells, imputed values in their column's format, and added columns."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, time
from itertools import count
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from mdltree.data.clock import format_clock, match_clock
from mdltree.data.schema import UTC_TIME, ColumnType, from_microseconds
from mdltree.data.table import Table, is_missing
from mdltree.data.values import MAX_EXACT_INTEGER
from mdltree.errors import MDLTreeError
from mdltree.io.batch_parser import ParsedBatch
from mdltree.io.names import fold_case, normalize_width
from mdltree.io.parsers.dates import get_field_spans, get_zone_unit, match_date_format, parse_date_group
from mdltree.io.parsers.numbers import split_suffix
from mdltree.io.parsers.text import EncodedText, compute_digit_pattern
from mdltree.io.sinks import AddedColumn, ColumnUpdate, CsvSink, OutputBatch, Sink
from mdltree.runtime.atomic_write import FilePath, atomic_write

type ColumnValues = Sequence[Any] | np.ndarray

_UNSUPPORTED_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".xlsb",
    ".xlsm",
    ".ods",
    ".arff",
    ".json",
    ".jsonl",
    ".ndjson",
    ".zip",
)
_STRFTIME_CODES = {
    "y": "%Y",
    "m": "%m",
    "d": "%d",
    "name": "%b",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
}


class Writer:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._renamed: dict[str, str] = {}

    def write(
        self,
        batch: ParsedBatch,
        added: Mapping[str, ColumnValues] | None = None,
        imputed: Table | None = None,
    ) -> None:
        """Write the rows of `batch`, followed by the `added` columns.

        `imputed` has the same rows as `batch.table`. Its values replace that table's missing values.
        """
        updates = {}
        if imputed is not None:
            for name in imputed.column_names:
                if name in batch.table and (update := _build_update(batch, imputed, name)):
                    updates[batch.column_indices[name]] = update
        input_keys = set(map(fold_case, batch.raw.names))
        added_columns = [
            _build_added_column(self._make_unique_name(name, input_keys), values)
            for name, values in (added or {}).items()
        ]
        self._sink.write_batch(OutputBatch(batch.raw, updates, added_columns))

    def _make_unique_name(self, name: str, input_keys: set[str]) -> str:
        """Avoid the case-folded input names only: added names may differ from each other just in case."""
        if fold_case(name) in input_keys:
            candidates = (f"{name}_{number}" for number in count(2))
            self._renamed[name] = next(new for new in candidates if fold_case(new) not in input_keys)
        return self._renamed.get(name, name)

    @property
    def notes(self) -> list[str]:
        renames = self._renamed.items()
        notes = [f"The input has a column {old!r}, so the new one is {new!r}." for old, new in renames]
        return notes + self._sink.notes


@contextmanager
def open_writer(path: FilePath | None = None, raw: bool = False) -> Iterator[Writer]:
    """Open a writer to standard output, or to a file that is created atomically if the block succeeds.

    The extension selects CSV, TSV (either may end in .gz) or Parquet. `raw` disables formula escaping.
    """
    if path is None or path == "-":
        with _open_standard_output() as stream:
            yield Writer(CsvSink(stream, ",", not raw, sys.stdout.isatty()))
        return
    name = str(path).lower()
    if name.removesuffix(".gz").endswith(_UNSUPPORTED_SUFFIXES) or name.endswith(".parquet.gz"):
        raise MDLTreeError(f"Cannot write a {Path(path).suffix} file. Specify a .csv, .tsv or .parquet file.")
    with atomic_write(path) as temporary_path, ExitStack() as stack:
        if name.endswith((".parquet", ".pq")):
            from tempfile import TemporaryFile

            from mdltree.io.formats.parquet_sink import ParquetSink

            # The spool file has no directory entry, so no failure can leave it behind.
            sink = ParquetSink(stack.enter_context(TemporaryFile(dir=temporary_path.parent)))
            yield Writer(sink)
            sink.write_file(temporary_path)
            return
        stream = stack.enter_context(open(temporary_path, "wb"))
        if name.endswith(".gz"):
            from gzip import GzipFile

            stream = cast(IO[bytes], stack.enter_context(GzipFile("", "wb", 6, stream, mtime=0)))
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        yield Writer(CsvSink(stream, separator, not raw))


@contextmanager
def _open_standard_output() -> Iterator[IO[bytes]]:
    try:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MDLTreeError(f"Cannot write to standard output: {error.strerror or error}.") from error


def _build_added_column(name: str, values: ColumnValues) -> AddedColumn:
    array = values if isinstance(values, np.ndarray) else np.array(values, object)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]")
    encoded = EncodedText.from_values(array.tolist())  # Each distinct value is formatted once.
    texts = np.array(list(map(_format_value, encoded.texts)), object)
    dtype = array.dtype
    if dtype.kind == "O":
        dtype = np.array(next((value for value in encoded.texts if value is not None), "")).dtype
    return AddedColumn(name, texts[encoded.codes].tolist(), dtype.kind)


def _format_value(value: Any) -> str:
    if value is None or value != value:
        return ""
    return value.date().isoformat() if isinstance(value, datetime) and value.time() == time() else str(value)


def _build_update(batch: ParsedBatch, imputed: Table, name: str) -> ColumnUpdate | None:
    """Format imputed values like the column's first non-missing cell, so that the column stays parsable."""
    column, array = imputed[name]
    was_missing = is_missing(batch.table[name][1])
    rows = np.setdiff1d(np.flatnonzero(was_missing & ~is_missing(array)), batch.find_preserved_rows(name))
    if not len(rows):
        return None
    distinct, codes = np.unique(array[rows], return_inverse=True)
    if column.is_categorical:
        texts = [str(column.levels[code]) for code in distinct.tolist()]
    else:
        parser, example = batch.parsers[name], ""
        if not was_missing.all():
            original_texts = batch.raw.get_texts(batch.column_indices[name])
            example = normalize_width(original_texts[int(was_missing.argmin())])
        if column.kind is ColumnType.DATE:
            texts = [_format_date(value, example, parser.date_format) for value in distinct.tolist()]
            if parser.stated_unit == UTC_TIME or (column.unit == UTC_TIME and not example):
                texts = list(map(_add_zone, texts, distinct.tolist()))
        elif (column.is_clock or batch.table[name][0].is_clock) and (not example or match_clock(example)):
            texts = [format_clock(value, with_days="day" in example) for value in distinct.tolist()]
            if example.count(":") == 1 and not (distinct % 60).any():
                texts = [text.removesuffix(":00") for text in texts]
        else:
            unit = split_suffix(example)[1] if parser.unit else ""
            texts = [
                _format_number(value, example, parser.decimal_separator) + unit for value in distinct.tolist()
            ]
            # A float is only close to a large integer, so the text of a cell with that value is copied.
            for index in np.flatnonzero(np.abs(distinct) >= MAX_EXACT_INTEGER).tolist():
                if len(matches := np.flatnonzero(batch.table[name][1] == distinct[index])):
                    texts[index] = original_texts[matches[0]]
    numbers = None if column.is_categorical else array[rows].tolist()
    return ColumnUpdate(rows.tolist(), [texts[code] for code in codes.tolist()], numbers)


def _format_number(number: float, example: str, decimal_separator: str) -> str:
    text = repr(number).removesuffix(".0")
    if decimal_separator == ",":
        if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text):
            text += "0"  # The comma in 1,234 could be a thousands separator; that in 1,2340 cannot.
        text = text.replace(".", ",")
    return text + "%" if "%" in example else text


def _add_zone(text: str, microseconds: float) -> str:
    """Return `text` if it states a time zone, and otherwise the timestamp in UTC."""
    has_zone = get_zone_unit(match_date_format(compute_digit_pattern(text)), None) == UTC_TIME
    return text if has_zone else f"{from_microseconds(microseconds)}+00:00"


def _format_date(microseconds: float, example: str, date_format: str) -> str:
    """Use the format of `example` if it represents the timestamp exactly, and otherwise ISO 8601."""
    timestamp, text = from_microseconds(microseconds), example
    if "%" in date_format:
        text = timestamp.strftime(date_format)
    elif match := match_date_format(compute_digit_pattern(example)):
        spans = get_field_spans(match, date_format)
        for field in sorted(_STRFTIME_CODES.keys() & spans, key=spans.__getitem__, reverse=True):
            start, end = spans[field]
            code = "%y" if field == "y" and end - start == 2 else _STRFTIME_CODES[field]
            text = text[:start] + timestamp.strftime(code) + text[end:]
    if (
        text[:1].isalnum()
        and parse_date_group([text], compute_digit_pattern(text), date_format)[0] == microseconds
    ):
        return text
    return _format_value(timestamp)
