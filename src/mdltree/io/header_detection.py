"""Detection of the header, preamble, footer and other non-data rows in text files and workbooks."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from mdltree.data.conversion import make_positional_names
from mdltree.errors import DataError
from mdltree.io.names import fold_case, normalize_name, normalize_width
from mdltree.io.parsers.dates import match_date_format
from mdltree.io.parsers.numbers import match_number_format, parse_numbers
from mdltree.io.parsers.text import EncodedText, ParseError, compute_digit_pattern, is_missing_token
from mdltree.io.raw_batch import RawBatch, ReadContext, make_column_names

type Row = Sequence[str]
type Record = tuple[int, list[str]]  # The number of a row's first line, and the row's cells.

SAMPLE_ROWS = 200
SUBTOTAL_LABELS = frozenset(
    convert_case(label)
    for label in ("subtotal", "sub-total", "sub total", "zwischensumme", "sous-total")
    for convert_case in (str, str.capitalize, str.title, str.upper)
)

_SAMPLE_COLUMNS = 50
_CONTEXT_ROWS = 10
_MAX_FOOTER_ROWS = 20
_TOTAL = re.compile(
    r"(grand |overall )?(totals?|sum|summe|gesamt|totaal|totale)( général| general| \(\d.*\))? ?:?"
)
_STATISTIC = re.compile(r"(average|avg|mean|median|min(imum)?|max(imum)?|count) ?:?")
_SEPARATOR_CELL = re.compile(r":?--[-+]*:?")
_NOTE = re.compile(r"```|\(\d+ rows?( affected)?\)|(sources?|notes?) ?:.*|(exported|generated|printed)\b.+")
_UNIT = re.compile(r"\([^\d()]+\)|\[[^\d\[\]]+\]|[-$€£¥%]|°[cf]|[km]?g|[kcm]?m|ml|usd|eur|gbp|years|days")


@dataclass(frozen=True)
class Layout:
    header: list[str]
    header_line: int
    last_header_line: int  # `header_line`, or the line of the units or separator row below it.
    n_fields: int  # The length of the header row, including trailing empty fields.
    keeps_empty_rows: bool
    model_categories: frozenset[str]  # Case-folded. A row that has one is data, even if it is "Total".
    line_label: str
    notes: tuple[str, ...]

    def iter_batches(
        self, records: Iterator[Record], batch_rows: int | None, decimal_separator: str | None
    ) -> Iterator[RawBatch]:
        """Yield the data rows among `records`, in at least one batch."""
        records = (record for record in records if record[0] > self.last_header_line)
        notes = list(self.notes)
        if batch_rows is None:
            buffer = list(records)
        else:
            buffer_rows = batch_rows + 2 * _MAX_FOOTER_ROWS  # Read ahead, so that the footer is not split.
            buffer = list(islice(records, buffer_rows))
            while len(buffer) == buffer_rows:
                yield self._build_batch(buffer[:batch_rows], notes, decimal_separator)
                buffer, notes = [*buffer[batch_rows:], *islice(records, batch_rows)], []
        notes += self.remove_footer(buffer)
        n_rows = batch_rows or len(buffer) or 1
        for start in range(0, len(buffer) or 1, n_rows):
            yield self._build_batch(buffer[start : start + n_rows], [] if start else notes, decimal_separator)

    def _build_batch(
        self, records: Sequence[Record], notes: list[str], decimal_separator: str | None
    ) -> RawBatch:
        width = len(self.header)
        special_first_cells = {self.header[0], *SUBTOTAL_LABELS}
        line_numbers, rows = [], []
        for line, row in records:
            if len(row) != width or not row[0].strip() or row[0] in special_first_cells:
                if width > 1 and row[:width] == self.header:
                    notes.append(f"Skipped {self.line_label} {line}, which repeats the header.")
                    continue
                if row and _is_subtotal(row) and fold_case(row[0]) not in self.model_categories:
                    notes.append(f"Skipped {self.line_label} {line}, a subtotal.")
                    continue
                is_complete = len(row) >= width or width == 1
                if not _find_nonempty(row) and not (self.keeps_empty_rows and is_complete):
                    continue
                row = self._trim_row(line, row)
            line_numbers.append(line)
            rows.append(row)
        cells = list(chain.from_iterable(rows))
        return RawBatch(
            header=self.header,
            n_rows=len(rows),
            columns=[cells[index::width] for index in range(width)],
            line_numbers=line_numbers,
            line_label=self.line_label,
            default_decimal_separator=decimal_separator,
            notes=notes,
        )

    def _trim_row(self, line: int, row: list[str]) -> list[str]:
        """Remove empty fields beyond the header's width, or raise an error for any other mismatch."""
        width = len(self.header)
        extra = [cell for cell in row[width:] if cell.strip()]
        if row and (extra or len(row) < width):
            cause = f"its extra field is {extra[0][:60]!r}" if extra else f"it ends with {row[-1][:60]!r}"
            fields = "1 field" if len(row) == 1 else f"{len(row)} fields"
            reference = (
                f"the header, {self.line_label} {self.header_line}, has" if self.header_line else "most have"
            )
            raise DataError(
                f"{self.line_label.title()} {line} has {fields}, but {reference} {width}: {cause}. "
                f"Correct it, or skip it with --skip-line {line}. If the header or the separator was "
                "misdetected, pass --header-row or --separator."
            )
        return row[:width] or [""]

    def remove_footer(self, records: list[Record]) -> list[str]:
        """Delete trailing totals and notes from `records`, and return a message for each."""
        notes: list[str] = []
        for index in reversed(range(max(len(records) - _MAX_FOOTER_ROWS, 1), len(records))):
            line, row = records[index]
            if not _find_nonempty(row):
                continue
            rows_above = [cells for _, cells in records[max(index - SAMPLE_ROWS, 0) : index]]
            description = _classify_footer(row, rows_above, len(self.header))
            labels = (fold_case(cell) for cell in row if cell[:1].isalpha())
            if description is None or not self.model_categories.isdisjoint(labels):
                break
            if description == "a total" and not _is_total(row, rows_above[-_MAX_FOOTER_ROWS:]):
                notes.insert(
                    0,
                    f"Read {self.line_label} {line} as data, because its values are not the sums of their "
                    f"columns. If it is a total, pass --skip-line {line}.",
                )
                break
            notes.insert(0, f"Skipped {self.line_label} {line}, {description} below the table.")
            del records[index:]
        return notes


def detect_layout(records: Sequence[Record], context: ReadContext, line_label: str = "line") -> Layout:
    """Detect the layout of a file from its first `records`."""
    records = [record for record in records if _find_nonempty(record[1])]
    header_line, header = _find_header(records, context, line_label)
    notes = []
    if records[0][0] < header_line:
        notes.append(
            f"Used {line_label} {header_line} as the header, and skipped the {line_label}s above it."
        )
    body = [record for record in records if record[0] > header_line]
    rows = [row for _, row in body]
    # An unnamed column counts if it has values within the length of the header row.
    width = 1 + max(max(_find_nonempty(row[: len(header)]), default=0) for row in [header, *rows])
    # If the file has only the model's features, an empty row may be a row of missing values to score.
    features = [column for column in context.schema or () if not column.left_out]
    feature_keys = {normalize_name(column.name) for column in features}
    keeps_empty_rows = feature_keys >= set(map(normalize_name, make_column_names(header[:width])))
    last_header_line = header_line
    may_have_subheader = header_line > 0 and len(rows) > 1
    if may_have_subheader and (description := _classify_subheader(rows[0], rows[1:], keeps_empty_rows)):
        last_header_line = body[0][0]
        notes.append(f"Skipped {line_label} {last_header_line}, {description}.")
    elif may_have_subheader and context.options.header_row is None and _is_second_header(rows[0], rows[2:]):
        raise DataError(
            f"{line_label.title()} {body[0][0]} looks like a second header: it has {rows[0][-1][:60]!r}, "
            f"unlike the rows below it. Skip it with --skip-line {body[0][0]}, or pass --header-row "
            f"{header_line} if it is data."
        )
    return Layout(
        header=header[:width],
        header_line=header_line,
        last_header_line=last_header_line,
        n_fields=len(header),
        keeps_empty_rows=keeps_empty_rows,
        model_categories=frozenset(fold_case(str(level)) for column in features for level in column.levels),
        line_label=line_label,
        notes=tuple(notes),
    )


def _find_header(records: Sequence[Record], context: ReadContext, line_label: str) -> Record:
    header_row = context.options.header_row
    if not records:
        raise context.source.make_empty_error()
    if header_row == 0:
        return 0, make_positional_names(_find_common_width([row for _, row in records]))
    if header_row is not None:
        if header_row not in dict(records):
            raise DataError(f"--header-row {header_row} names a {line_label} that is empty or past the end.")
        return header_row, dict(records)[header_row]
    index = _find_header_index([row for _, row in records])
    line, header = records[index]
    if value := _find_data_value(header, has_preamble=index > 0):
        raise DataError(
            f"{line_label.title()} {line} should name the columns, but has values such as {value!r}. Specify "
            f"the header's {line_label} with --header-row, or pass --header-row 0 if the file has none."
        )
    return line, header


def _find_common_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _find_header_index(rows: Sequence[Row]) -> int:
    """Return the first row that spans the table, unless it is a title, column groups or metadata."""
    width = _find_common_width(rows)
    n_used = len({index for row in rows if len(row) == width for index in _find_nonempty(row)})

    def spans_table(row: Row) -> bool:
        return 2 * len(_find_nonempty(row)) > n_used or (len(row) == width == 2 and bool(row[1].strip()))

    first = next((index for index, row in enumerate(rows) if spans_table(row)), 0)
    for index in range(first + 1, min(first + _CONTEXT_ROWS, len(rows) - 1)):
        row, above = rows[index], rows[first:index]
        n_cells = len(_find_nonempty(row))
        follows_titles = len(row) == width and all(len(other) != width for other in above)
        follows_groups = (
            len(above) == 1 and n_cells > len(_find_nonempty(above[0])) and not _list_values(above[0])
        )
        follows_preamble = follows_titles or follows_groups or _is_metadata(above)
        if follows_preamble and n_cells >= n_used - 1 and _is_header_of_values(row, rows[index + 1 :]):
            return index
    return first


def _is_metadata(rows: Sequence[Row]) -> bool:
    """Return whether `rows` are key-value pairs, such as "Exported on, 2024-01-31"."""
    are_pairs = all(_find_nonempty(row) in ([0], [0, 1]) and not _is_value(row[0]) for row in rows)
    return are_pairs and (rows[0][0].endswith(":") or bool(_list_values(rows[0])))


def _is_header_of_values(row: Row, below: Sequence[Row]) -> bool:
    """Return whether `row` contains only distinct names, and is directly above a number or date."""
    names = [normalize_width(row[index]) for index in _find_nonempty(row[:_SAMPLE_COLUMNS])]
    if len(set(names)) < len(names) or _list_values(row) or any(map(is_missing_token, names)):
        return False
    return (
        any(name.strip() and _is_value(cell) for name, cell in zip(row, below[0], strict=False))
        and not _is_units_row(row, below)
        and all(row[0] != other[0] for other in below)
    )


def _find_data_value(header: Row, has_preamble: bool) -> str | None:
    """Return a number or date that shows `header` to be a data row, if there is one."""
    values = _list_values(header)
    # Numeric names, such as indices, years, wavelengths and months, are in increasing order.
    is_increasing = sorted(set(values), key=lambda value: (len(value), value)) == values
    if not values or (is_increasing and (len(values) > 4 or all(map(str.isdigit, values)))):
        return None
    return values[0] if has_preamble or len(values) > 2 or 2 * len(values) >= len(header) else None


def _classify_subheader(row: Row, below: Sequence[Row], keeps_empty_rows: bool) -> str | None:
    """Describe the row below the header if it is not data. Dashes alone may be missing values to score."""
    if _is_units_row(row, below, accept_dashes=not keeps_empty_rows):
        return "a row of units"
    cells = {row[index].strip() for index in _find_nonempty(row)}
    may_be_data = keeps_empty_rows and all(map(is_missing_token, cells))
    return "a row of dashes" if all(map(_SEPARATOR_CELL.fullmatch, cells)) and not may_be_data else None


def _is_second_header(row: Row, below: Sequence[Row]) -> bool:
    """Return whether `row` has only names, and in two columns of repeated values a longer one than any."""
    if len(below) < _CONTEXT_ROWS or _list_values(row):
        return False
    n_labels = 0
    for index in _find_nonempty(row[:_SAMPLE_COLUMNS]):
        values = {other[index] for other in below if index < len(other)}
        if row[index] in values or is_missing_token(row[index].strip()):
            return False
        n_labels += 2 * len(values) <= len(below) and len(row[index]) > max(map(len, values), default=0) + 3
    return n_labels >= 2


def _is_units_row(row: Row, below: Sequence[Row], accept_dashes: bool = False) -> bool:
    """Return whether `row` contains only units, with numbers below them."""
    units = {index: fold_case(row[index]) for index in _find_nonempty(row)}
    if not all(map(_UNIT.fullmatch, units.values())):
        return False
    indices = [index for index, unit in units.items() if unit != "-"]
    cells_below = [other[index] for other in below[:_CONTEXT_ROWS] for index in indices if index < len(other)]
    if cells_below:
        return any(map(_is_value, cells_below))
    # Dashes alone are placeholders for units only in a row that is sparser than every data row.
    is_sparsest = len(units) < len(row) and all(len(_find_nonempty(other)) > len(units) for other in below)
    return accept_dashes and is_sparsest


def _is_subtotal(row: Row) -> bool:
    """Return whether `row` has a subtotal label, followed by values in only some of the columns."""
    sums = [row[index] for index in _find_nonempty(row)[1:]]
    return row[0] in SUBTOTAL_LABELS and len(sums) < len(row) - 1 and all(map(_is_value, sums))


def _is_total(row: Row, above: Sequence[Row]) -> bool:
    """Return whether a row with the label of a total is one. A single word, such as Total, may be a name.

    Only the last rows are `above`, because a streamed file has no others in memory.
    """
    cells = [fold_case(row[index]) for index in _find_nonempty(row)]
    if 2 * len(cells) < len(row) or not any(_TOTAL.fullmatch(cell) and cell.isalpha() for cell in cells):
        return True
    data_rows = [other for other in above if len(other) == len(row) and not _is_subtotal(other)]
    for column in zip(*data_rows, row, strict=True):
        encoded = EncodedText.from_values([cell if _is_value(cell) else "" for cell in column])
        for decimal_separator in ".,":
            with suppress(ParseError), np.errstate(all="ignore"):
                numbers = parse_numbers(encoded, decimal_separator, (), "")[encoded.codes]
                total, partial_sum = numbers[-1], np.nansum(numbers[:-1])
                if total and np.isclose(total, partial_sum, rtol=0.01):
                    return True
                # Earlier rows can only increase the sum, unless the column has negative values.
                has_negatives = (numbers < 0).any() and not np.isnan(total)
                if len(above) == _MAX_FOOTER_ROWS and (total > partial_sum or has_negatives):
                    return True
    return False


def _classify_footer(row: Row, above: Sequence[Row], width: int) -> str | None:
    """Describe a trailing row if it is not data."""
    label_indices = [
        index
        for index in _find_nonempty(row)
        if not _is_value(row[index]) and not is_missing_token(normalize_width(row[index]))
    ]
    if len(label_indices) != 1 or width == 1:
        return None
    (index,) = label_indices
    cells_above = [other[index] if index < len(other) else "" for other in above]
    if row[index] in cells_above:  # A repeated label is a category.
        return None
    label = fold_case(row[index])
    # "Max" may be a name and "Average" a grade, except below a total.
    follows_total = any(_TOTAL.fullmatch(fold_case(cell)) for cell in cells_above[-_CONTEXT_ROWS:])
    if _TOTAL.fullmatch(label) or (follows_total and _STATISTIC.fullmatch(label)):
        return "a total"
    is_detached = width > 2 and " " in row[index].strip() and not all(map(_find_nonempty, above[-3:]))
    return "a note" if _find_nonempty(row) == [0] and (is_detached or _NOTE.fullmatch(label)) else None


def _find_nonempty(row: Row) -> list[int]:
    return [index for index, cell in enumerate(row) if cell.strip()]


def _list_values(row: Row) -> list[str]:
    return [cell.strip() for cell in row[:_SAMPLE_COLUMNS] if _is_value(cell)]


def _is_value(cell: str) -> bool:
    """Return whether `cell` is a number or a date."""
    pattern = compute_digit_pattern(normalize_width(cell))
    return "9" in pattern and bool(match_number_format(pattern) or match_date_format(pattern))
