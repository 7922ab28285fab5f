"""Delimited text. This parser defines the accepted syntax, the line numbers and the error messages."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import module_from_spec
from itertools import islice
from typing import Any

from mdltree.errors import DataError
from mdltree.io.header_detection import SAMPLE_ROWS, Layout, Record, detect_layout
from mdltree.io.raw_batch import RawBatch, ReadContext

MAX_CELL_CHARACTERS = 2_000_000
_SEPARATORS = "\t;|,"  # In order of precedence. The comma is last because it also occurs inside cells.
_MAX_SAMPLE_CHARACTERS = 500_000
# Importing pyarrow takes 0.1 s, and each column adds a constant cost.
_LARGE_FILE_BYTES = 1_500_000
_LARGE_FILE_BYTES_PER_COLUMN = 20_000


def _load_csv_module() -> Any:
    """Load a private instance of `_csv`, because `csv.field_size_limit` is global to the process."""
    spec: Any = import_module("_csv").__spec__
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_CELL_CHARACTERS)
    return module


_csv = _load_csv_module()


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # Empty if cells are never quoted.
    skips_initial_space: bool = False

    def create_reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        return _csv.reader(
            self._normalize_whitespace(lines) if self.separator == " " else lines,
            delimiter=self.separator,
            quotechar=self.quote or None,
            skipinitialspace=self.skips_initial_space,
            strict=strict,
        )

    def _normalize_whitespace(self, lines: Iterable[str]) -> Iterator[str]:
        """Outside quoted cells, replace tabs with spaces and remove trailing whitespace."""
        quote = self.quote or "(?!)"
        token = re.compile(rf"((?<!\S){quote}(?:{quote}{quote}|(?!{quote}).)*+({quote})?)|\t", re.DOTALL)
        prefix = ""  # The opening quote of a cell that continues from the previous line.
        for line in lines:
            is_open = any(match[1] and not match[2] for match in token.finditer(prefix + line))
            if "\t" in line:
                line = token.sub(lambda match: match[1] or " ", prefix + line).removeprefix(prefix)
            prefix = self.quote if is_open else ""
            yield line if is_open else line.rstrip(" \r\n")

    def parse_records(self, lines: Iterable[str]) -> Iterator[Record]:
        reader = self.create_reader(lines)
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except _csv.Error as error:
            raise DataError(
                f"Line {line} cannot be split into cells ({error}). A cell that opens with a quote must "
                'close with one, and a quote inside it must be doubled: "6"" nail". If the file does not '
                "quote its cells, pass --quote none."
            ) from error


@dataclass(frozen=True)
class CsvFile:
    context: ReadContext
    dialect: Dialect
    layout: Layout

    @property
    def is_large(self) -> bool:
        """Whether reading the whole file with pyarrow is worth its start-up time."""
        width = len(self.layout.header)
        min_bytes = max(_LARGE_FILE_BYTES, width * _LARGE_FILE_BYTES_PER_COLUMN)
        return width > 1 and os.path.getsize(self.context.source.path) > min_bytes

    def iter_batches(self, batch_rows: int | None) -> Iterator[RawBatch]:
        # Semicolons are common in locales with a decimal comma, so they imply no decimal separator.
        decimal_separator = None if self.dialect.separator == ";" else "."
        with _open_lines(self.context) as lines:
            yield from self.layout.iter_batches(
                self.dialect.parse_records(lines), batch_rows, decimal_separator
            )


def open_csv(context: ReadContext) -> CsvFile:
    """Detect the dialect and the layout from the first lines of the file."""
    with _open_lines(context) as lines:
        sample = list(_sample_lines(lines, context.options.header_row or 0))
    if sample and sample[0].count("\0") > len(sample[0]) // 4:  # UTF-16 or UTF-32 without a byte order mark.
        raise context.source.make_encoding_error()
    dialect = _detect_dialect(sample, context)
    with _open_lines(context) as lines:
        records = list(islice(dialect.parse_records(lines), len(sample)))
    if _find_declared_separator(sample):
        records = records[1:]
    layout = detect_layout(records, context)
    if _has_row_names(records, layout, dialect.separator):
        header_line = layout.header_line
        records = [(line, ["", *row] if line == header_line else row) for line, row in records]
        layout = detect_layout(
            records, replace(context, options=replace(context.options, header_row=header_line))
        )
        note = (
            f"Line {header_line} has one field fewer than the rows, so the first column is read as row names."
        )
        layout = replace(layout, notes=(*layout.notes, note))
    return CsvFile(context, dialect, layout)


def _has_row_names(records: list[Record], layout: Layout, separator: str) -> bool:
    """Return whether the header omits a first column of unique names, as that of R's write.table does."""
    rows = [row for line, row in records if line > layout.header_line and row]
    if len(rows) < 2 or any(len(row) != layout.n_fields + 1 for row in rows):
        return False
    names = [row[0] for row in rows]
    # With other separators, the extra field may be part of an unquoted cell, such as 1,5.
    are_names = separator.isspace() or names == [str(number) for number in range(1, len(rows) + 1)]
    return are_names and len(set(names)) == len(names) and any(row[-1].strip() for row in rows)


@contextmanager
def _open_lines(context: ReadContext) -> Iterator[Iterable[str]]:
    """Open the file. Lines in `skip_line` become empty, so that later lines keep their numbers."""
    skipped = set(context.options.skip_line)
    with context.source.open_text() as file:
        yield (
            ("\n" if number in skipped else line for number, line in enumerate(file, 1)) if skipped else file
        )


def _sample_lines(lines: Iterable[str], header_row: int) -> Iterator[str]:
    n_nonempty = n_characters = 0
    for line in lines:
        yield line
        if line.strip(_SEPARATORS + " \r\n"):
            n_nonempty += 1
        n_characters += len(line)
        if n_nonempty >= header_row + (10 if n_characters > _MAX_SAMPLE_CHARACTERS else SAMPLE_ROWS):
            return


def _find_declared_separator(lines: list[str]) -> str | None:
    """Return the separator of an Excel directive such as sep=; on the first line."""
    match = re.fullmatch(r'"?sep=([^"\r\n])"?[,;\s]*', lines[0], re.IGNORECASE) if lines else None
    return match[1] if match else None


def _detect_dialect(lines: list[str], context: ReadContext) -> Dialect:
    header_index = max((context.options.header_row or 0) - 1, 0)
    body = [line for line in lines[header_index:] if line.strip()]
    separator = context.options.separator or _find_declared_separator(lines)
    quote = '"' if context.options.quote is None else context.options.quote
    if separator is None:
        scores = {
            candidate: _score_dialect(body, Dialect(candidate, quote, True)) for candidate in _SEPARATORS
        }
        default = "\t" if context.source.format == "tsv" else ","
        separator = max(scores, key=scores.__getitem__) if any(scores.values()) else default
        if body and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', body[0]):
            separator = " "
    if context.options.quote is None:
        _reject_single_quotes(body, separator)
    # Spaces after a separator are part of the cell, unless they precede an opening quote.
    has_spaced_quotes = bool(quote) and f"{separator} {quote}" in re.sub(
        f"{quote}[^{quote}]*{quote}", quote, "".join(body)
    )
    return Dialect(separator, quote, separator == " " or has_spaced_quotes)


def _reject_single_quotes(lines: list[str], separator: str) -> None:
    """Raise DataError if most lines have a cell in single quotes, which may be syntax or text."""
    boundary = re.escape(separator)
    quoted_cell = re.compile(rf"(?:^|{boundary}) *+('[^']*+')(?= *+(?:{boundary}|\s*+$))")
    matches = [
        match for line in lines if "'" in line and (match := quoted_cell.search(re.sub('"[^"]*"', '"', line)))
    ]
    if 2 * len(matches) >= max(len(lines), 1):
        raise DataError(
            f"The file has cells in single quotes, such as {matches[-1][1][:60]}. Pass --quote single "
            "to remove the quotes, or --quote double if they are part of the values."
        )


def _score_dialect(lines: list[str], dialect: Dialect) -> int:
    """Count the rows with the most frequent field count above 1. Return 0 if most rows are not split."""
    field_counts: Counter[int] = Counter()
    with suppress(_csv.Error):
        field_counts.update(map(len, dialect.create_reader(lines, strict=False)))
    n_unsplit = field_counts.pop(1, 0)
    n_consistent = max(field_counts.values(), default=0)
    return n_consistent if 4 * n_consistent >= n_unsplit else 0
