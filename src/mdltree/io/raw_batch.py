"""The interface of a file format: it receives a `ReadContext` and yields `RawBatch` objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from mdltree.data.schema import MAX_COLUMNS, Column, ColumnType
from mdltree.data.table import ColumnData
from mdltree.errors import DataError
from mdltree.io.names import normalize_name, normalize_text
from mdltree.io.options import ColumnOptions, ReadOptions
from mdltree.io.parsers.numbers import parse_plain_numbers
from mdltree.io.parsers.text import EncodedText
from mdltree.io.sources import Source

# A text batch that fits in the CPU cache is read twice as fast as one that is ten times larger.
_STREAMING_BATCH_CELLS = 60_000
_MIN_BATCH_ROWS = 50


@dataclass(frozen=True)
class ReadContext:
    source: Source
    options: ReadOptions
    schema: Sequence[Column] | None = None  # A model's columns; None infers the schema.
    batch_rows: int | None = None  # None reads the file as one batch.
    # Streamed batches are written out and discarded, so they are small and contain every column.
    is_streaming: bool = False

    def select_columns(self, header: Sequence[str]) -> dict[int, ColumnOptions]:
        """Return the options of the columns that may be parsed, by column index."""
        names = make_column_names(header)
        options = self.options.resolve_columns([*names, *self.options.partition_keys])
        schema_keys = {normalize_name(column.name) for column in self.schema or ()}
        return {
            index: options[name]
            for index, name in enumerate(names)
            if name in options and (self.schema is None or normalize_name(name) in schema_keys)
        }

    def compute_batch_rows(self, n_columns: int, max_cells: int = _STREAMING_BATCH_CELLS) -> int | None:
        """Return `batch_rows`, reduced to about `max_cells` cells if the file is streamed."""
        if self.batch_rows is None or not self.is_streaming:
            return self.batch_rows
        return min(self.batch_rows, max(max_cells // n_columns, _MIN_BATCH_ROWS))


def make_column_names(header: Sequence[str]) -> list[str]:
    """Normalize the header cells. An unnamed column is named after its one-based position."""
    if len(header) > MAX_COLUMNS:
        raise DataError(f"The file has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    return [normalize_text(cell) or f"column {number}" for number, cell in enumerate(header, 1)]


@dataclass(eq=False, kw_only=True)
class RawBatch:
    """Rows of a file that are split into cells but not parsed. Subclasses add format-specific storage."""

    has_stored_types: ClassVar[bool] = False

    header: Sequence[str]
    n_rows: int
    columns: Sequence[Sequence[str]] = ()
    line_numbers: Sequence[int] = ()
    line_label: str = "line"  # The format's term for a line in messages: "line" or "row".
    default_decimal_separator: str | None = "."
    notes: Sequence[str] = ()

    @cached_property
    def names(self) -> list[str]:
        return make_column_names(self.header)

    def apply_declared_type(self, index: int, options: ColumnOptions) -> ColumnOptions:
        """Add what the file declares about a column to those `options` that the user left unspecified."""
        return options

    def find_nulls(self, index: int) -> np.ndarray | None:
        """Return the mask of a column's nulls, or None if the format has only text."""
        return None

    def get_texts(self, index: int) -> Sequence[str]:
        """Return the original text of the column at `index`."""
        return self.columns[index]

    def encode_column(self, index: int) -> EncodedText:
        return EncodedText.from_values(self.get_texts(index))

    def read_typed_column(self, index: int, decimal_separator: str | None) -> ColumnData | None:
        """Return the column's values if they need no inference. `decimal_separator` is the user's option."""
        numbers = parse_plain_numbers(self.get_texts(index), decimal_separator)
        return None if numbers is None else (Column(self.names[index], ColumnType.NUMBER), numbers)

    def detect_decimal_separator(self, index: int) -> str | None:
        """Return the decimal separator in the text of a column that `read_typed_column` accepted."""
        return "." if self.columns and any("." in text for text in self.columns[index]) else None

    def get_line_number(self, row: int) -> int:
        return self.line_numbers[row]

    def format_location(self, row: int) -> str:
        return f"{self.line_label} {self.get_line_number(row)}"
