"""The fast path for large CSV files: columns are Arrow arrays, and plain numbers are converted by pyarrow.

The result equals that of `CsvFile.iter_batches`. pyarrow splits only regular files, because it accepts
invalid quoting and does not report line numbers. All other files are split by `CsvFile`.
"""

import codecs
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import ColumnData
from mdltree.data.values import MAX_EXACT_INTEGER
from mdltree.errors import DataError
from mdltree.io.column_statistics import ColumnStatistics, Flag
from mdltree.io.formats.arrow import convert_to_numpy, encode_strings, make_scalar, make_string_array
from mdltree.io.formats.csv import MAX_CELL_CHARACTERS, CsvFile
from mdltree.io.header_detection import SUBTOTAL_LABELS, Layout
from mdltree.io.parsers.numbers import find_colliding_codes, may_be_numeric_codes
from mdltree.io.parsers.text import MISSING_TOKENS, EncodedText
from mdltree.io.raw_batch import RawBatch

_BATCH_ROWS = 1_000
_TAIL_BYTES = 1 << 16
_BLOCK_BYTES = MAX_CELL_CHARACTERS // 2  # pyarrow rejects a row that is longer than two blocks.


@dataclass(eq=False, kw_only=True)
class _LargeCsvBatch(RawBatch):
    file: CsvFile
    arrays: Sequence[pa.ChunkedArray]
    sample_statistics: Mapping[int, ColumnStatistics]  # Of the first rows of each selected column.

    @override
    def get_texts(self, index: int) -> list[str]:
        return self.arrays[index].to_pylist()

    @override
    def encode_column(self, index: int) -> EncodedText:
        return encode_strings(self.arrays[index])

    @cached_property
    def _fallback_separator(self) -> str | None:
        samples = self.sample_statistics.values()
        has_commas = any(sample.counts[Flag.DECIMAL_SEPARATOR, ","] for sample in samples)
        return None if has_commas else self.default_decimal_separator

    @override
    def read_typed_column(self, index: int, decimal_separator: str | None) -> ColumnData | None:
        sample = self.sample_statistics.get(index)
        if sample is None or not sample.has_only_plain_numbers:
            return None
        may_be_codes = may_be_numeric_codes(sample.text_counts or ())
        if may_be_codes and find_colliding_codes(self.arrays[index].unique().to_pylist()):
            return None
        separator = decimal_separator or sample.decimal_separator or self._fallback_separator
        numbers = _parse_plain_numbers(self.arrays[index], separator)
        return None if numbers is None else (Column(self.names[index], ColumnType.NUMBER), numbers)

    @override
    def detect_decimal_separator(self, index: int) -> str | None:
        return self.sample_statistics[index].decimal_separator

    @cached_property
    def _line_numbers(self) -> np.ndarray:
        """pyarrow does not report line numbers, so the first access reads the file again."""
        batches = self.file.iter_batches(_BATCH_ROWS)
        return np.concatenate([np.array(batch.line_numbers, np.int64) for batch in batches])

    @override
    def get_line_number(self, row: int) -> int:
        return int(self._line_numbers[row])


def read_large_csv(file: CsvFile) -> RawBatch:
    sample = next(file.iter_batches(_BATCH_ROWS))
    arrays, notes = _split_regular_file(file), list(file.layout.notes)
    if arrays is None:
        chunks: list[list[pa.Array]] = [[] for _ in sample.header]
        notes = []
        for batch in file.iter_batches(_BATCH_ROWS):
            notes += batch.notes
            for column_chunks, texts in zip(chunks, batch.columns, strict=True):
                column_chunks += make_string_array(texts).chunks
        arrays = list(map(pa.chunked_array, chunks))
    return _LargeCsvBatch(
        header=sample.header,
        n_rows=len(arrays[0]),
        default_decimal_separator=sample.default_decimal_separator,
        notes=notes,
        file=file,
        arrays=arrays,
        sample_statistics={
            index: ColumnStatistics.from_text(sample.encode_column(index), options)
            for index, options in file.context.select_columns(sample.header).items()
        },
    )


def _split_regular_file(file: CsvFile) -> list[pa.ChunkedArray] | None:
    """Return the text columns, or None if pyarrow might split the file differently from `CsvFile`."""
    source, separator, layout = file.context.source, file.dialect.separator, file.layout
    if source.encoding != "utf-8" or file.context.options.skip_line:
        return None
    if file.dialect.skips_initial_space or file.dialect.quote != '"' or not separator.isascii():
        return None
    with source.open_text() as lines:
        offset = sum(len(line.encode()) for line in islice(lines, layout.last_header_line))
    with pa.OSFile(source.path) as stream:
        if stream.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            offset += len(codecs.BOM_UTF8)
        stream.seek(offset)
        body = stream.read_buffer()
    content = np.frombuffer(body, np.uint8)
    quotes = np.flatnonzero(content == ord('"'))
    if _may_have_footer(file, content) or not _is_quoting_regular(content, quotes, separator):
        return None
    names = list(map(str, range(layout.n_fields)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=len(quotes) > 0),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if _has_non_data_rows(table, layout):
        return None
    return (table if layout.keeps_empty_rows else _drop_empty_rows(table)).columns[: len(layout.header)]


def _may_have_footer(file: CsvFile, content: np.ndarray) -> bool:
    tail = content[-_TAIL_BYTES:].tobytes().decode(errors="replace")
    lines = io.StringIO(tail, newline="").readlines()[1:]
    try:
        return len(lines) <= 1 or bool(file.layout.remove_footer(list(file.dialect.parse_records(lines))))
    except DataError:
        return True


def _is_quoting_regular(content: np.ndarray, quotes: np.ndarray, separator: str) -> bool:
    """Return whether the `quotes` (byte offsets in `content`) only enclose whole cells or are doubled."""
    if len(quotes) % 2:
        return False
    # Clipping maps a quote at either end of the content to itself, which is an allowed neighbor.
    neighbors = content.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    if not np.isin(neighbors, list(f'{separator}"\r\n'.encode())).all():
        return False
    # pyarrow drops the LF of a quoted CRLF that straddles two blocks.
    boundaries = np.arange(_BLOCK_BYTES, len(content), _BLOCK_BYTES)
    boundaries = boundaries[content[boundaries - 1] == ord("\r")]
    return not (np.searchsorted(quotes, boundaries) % 2).any()


def _is_in(strings: pa.ChunkedArray, texts: Sequence[str]) -> pa.ChunkedArray:
    return pc.is_in(strings, make_string_array(texts))


def _has_non_data_rows(table: pa.Table, layout: Layout) -> bool:
    """Return whether any row may be a repeated header or a subtotal, or has a value beyond the header."""
    masks = [
        pc.and_(
            pc.equal(table[0], make_scalar(layout.header[0])),
            pc.equal(table[1], make_scalar(layout.header[1])),
        ),
        _is_in(table[0], list(SUBTOTAL_LABELS)),
        *(pc.not_equal(column, make_scalar("")) for column in table.columns[len(layout.header) :]),
    ]
    return any(pc.any(mask).as_py() for mask in masks)


def _drop_empty_rows(table: pa.Table) -> pa.Table:
    is_empty = make_scalar("true", pa.bool_())
    for column in table.columns:
        is_empty = pc.and_(is_empty, pc.or_(pc.equal(column, make_scalar("")), pc.utf8_is_space(column)))
        if not pc.any(is_empty).as_py():
            return table
    return table.filter(pc.invert(is_empty))


def _parse_plain_numbers(strings: pa.ChunkedArray, decimal_separator: str | None) -> np.ndarray | None:
    """Convert plain numbers and missing tokens. Return None if any value needs type inference."""
    if decimal_separator != "." and pc.any(pc.match_substring(strings, ".")).as_py():
        return None
    if decimal_separator == ",":
        strings = pc.replace_substring(strings, ",", ".")
    numbers = _cast_to_float(strings)
    if numbers is None:
        strings = pc.ascii_trim_whitespace(strings)
        is_missing = _is_in(pc.ascii_lower(strings), list(MISSING_TOKENS))
        numbers = _cast_to_float(pc.if_else(is_missing, make_scalar("nan"), strings))
    # The texts from "00" up to "0:" are those that start with a zero and another digit.
    has_leading_zero = pc.and_(
        pc.greater_equal(strings, make_scalar("00")), pc.less(strings, make_scalar("0:"))
    )
    if numbers is None or pc.any(has_leading_zero).as_py():
        return None
    return numbers if max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) < MAX_EXACT_INTEGER else None


def _cast_to_float(strings: pa.ChunkedArray) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        return convert_to_numpy(strings, np.float64)
    return None
