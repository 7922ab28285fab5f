"""ARFF, the format of Weka: a header that declares each attribute, followed by dense or sparse rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import override

import numpy as np

from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import MISSING, ColumnData
from mdltree.errors import DataError
from mdltree.io.options import INSTANCE_WEIGHT_COLUMN, ColumnOptions
from mdltree.io.raw_batch import RawBatch, ReadContext

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[^\s,%]+")
_COMMA_SEPARATED_CELL = re.compile(rf"\s*+({_QUOTED}|[^,%]*+)\s*+(?:,|%.*|$)")
_NON_CSV_SYNTAX = re.compile(r'["\\%{\t]| ,')
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_UNQUOTED_MISSING = "\0"  # The token of a bare ?, because a quoted '?' may be a category.
# The values of a row, and its optional instance weight, without the comment.
_ROW = re.compile(rf"(\{{?(?:{_QUOTED}|[^%{{])*+)(?:\{{([^}}]*)\}}\s*)?(?:%.*)?")
_JAVA_DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*")
_STRPTIME_CODES = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}  # Other fields match by letter.
_STRPTIME_CODES |= {
    letter: f"%{code}" for letter, code in zip("yMdDHhmsSaEZXz", "YmdjHIMSfpazzZ", strict=True)
}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: ColumnType | None  # None for strings and dates, whose type is inferred from the text.
    categories: tuple[str, ...] = ()
    date_format: str | None = None

    @property
    def missing_text(self) -> str:
        return "" if "?" in self.categories else "?"

    def is_valid_value(self, text: str) -> bool:
        if text == self.missing_text or self.kind is ColumnType.CATEGORY:
            return text == self.missing_text or text in self.categories
        try:
            float(text)
        except ValueError:
            return False
        return True


@dataclass(eq=False, kw_only=True)
class _ArffBatch(RawBatch):
    attributes: Sequence[_Attribute]

    @override
    def apply_declared_type(self, index: int, options: ColumnOptions) -> ColumnOptions:
        if (date_format := self.attributes[index].date_format) is None:
            return options
        return replace(
            options, kind=options.kind or ColumnType.DATE, date_format=options.date_format or date_format
        )

    @override
    def read_typed_column(self, index: int, decimal_separator: str | None) -> ColumnData | None:
        attribute, texts = self.attributes[index], self.get_texts(index)
        if attribute.kind is None:
            return None
        column = Column(self.names[index], attribute.kind, tuple(sorted(set(attribute.categories))))
        try:
            if attribute.kind is ColumnType.NUMBER:
                numbers = ["nan" if text == "?" else text for text in texts] if "?" in texts else texts
                return column, np.fromiter(map(float, numbers), np.float64, self.n_rows)
            codes = {attribute.missing_text: MISSING} | column.category_indices
            return column, np.fromiter(map(codes.__getitem__, texts), np.int32, self.n_rows)
        except KeyError, ValueError:
            row = next(row for row, text in enumerate(texts) if not attribute.is_valid_value(text))
            raise DataError(
                f"Column {column.name!r} has {texts[row]!r} on {self.format_location(row)}, which its "
                "@attribute line does not allow. Correct one of them; a missing value is written as ?."
            ) from None


def read_arff(context: ReadContext) -> Iterator[RawBatch]:
    lines = _iter_lines(context)
    attributes = _parse_header(lines, context.source.label)
    if any(
        line.rfind("{") > 0 and _split_weight(line)[1] for _, line in _iter_lines(context) if line[0] != "@"
    ):
        attributes.append(_Attribute(INSTANCE_WEIGHT_COLUMN, ColumnType.NUMBER))
    batch_rows = context.compute_batch_rows(len(attributes))
    yield _build_batch(list(islice(lines, batch_rows)), attributes)
    while batch := list(islice(lines, batch_rows)):
        yield _build_batch(batch, attributes)


def _iter_lines(context: ReadContext) -> Iterator[tuple[int, str]]:
    with context.source.open_text() as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if line and line[0] != "%" and number not in context.options.skip_line:
                yield number, line


def _parse_header(lines: Iterator[tuple[int, str]], source_label: str) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        name, declaration = (_unquote_token(match[1]), match[2]) if match else ("", "")
        while declaration.startswith("{") and "}" not in declaration and (continuation := next(lines, None)):
            declaration += continuation[1]
        if declaration.startswith("{") and "}" in declaration:
            categories = _split_cells(declaration[1 : declaration.rindex("}")])
            categories = [category for category in categories if category != _UNQUOTED_MISSING]
            attributes.append(_Attribute(name, ColumnType.CATEGORY, tuple(filter(None, categories))))
        elif declaration.lower().startswith(("numeric", "real", "integer")):
            attributes.append(_Attribute(name, ColumnType.NUMBER))
        elif declaration.lower().startswith(("string", "date")):
            attributes.append(_Attribute(name, None, date_format=_convert_date_format(declaration)))
        else:
            raise DataError(
                f"Line {number} is not a numeric, nominal, string or date @attribute: {line[:60]!r}."
            )
    raise DataError(f"The ARFF file {source_label} has no @data line. It may be truncated.")


def _convert_date_format(declaration: str) -> str | None:
    """Return the strptime equivalent of the Java pattern in `declaration`, if there is one."""

    def convert_field(match: re.Match[str]) -> str:
        return (_STRPTIME_CODES.get(match[0]) or _STRPTIME_CODES[match[2]]) if match[2] else match[1] or "'"

    with suppress(KeyError):
        return _JAVA_DATE_FIELD.sub(convert_field, " ".join(_split_tokens(declaration)[1:])) or None
    return None


def _build_batch(numbered_lines: list[tuple[int, str]], attributes: list[_Attribute]) -> RawBatch:
    lines, width = [line for _, line in numbered_lines], len(attributes)
    rows: list[list[str]] = []
    # The csv module is a fast path.
    if not _NON_CSV_SYNTAX.search("\n".join(lines)) and all(
        attribute.missing_text for attribute in attributes
    ):
        with suppress(csv.Error):
            rows = list(csv.reader(lines, quotechar="'", skipinitialspace=True, strict=True))
    if len(rows) != len(lines) or set(map(len, rows)) != {width}:
        rows = [_parse_row(number, line, attributes) for number, line in numbered_lines]
    cells = list(chain.from_iterable(rows))
    return _ArffBatch(
        header=[attribute.name for attribute in attributes],
        n_rows=len(rows),
        columns=[cells[index::width] for index in range(width)],
        line_numbers=[number for number, _ in numbered_lines],
        notes=[f"Read the instance weights as the column {INSTANCE_WEIGHT_COLUMN!r}."]
        if _has_weights(attributes)
        else [],
        attributes=attributes,
    )


def _has_weights(attributes: list[_Attribute]) -> bool:
    return attributes[-1].name == INSTANCE_WEIGHT_COLUMN


def _split_weight(line: str) -> tuple[str, str | None]:
    """Return the values of a row without its comment, and its instance weight, if it has one."""
    match = _ROW.fullmatch(line) if "{" in line else None
    if match is None:
        return line, None
    return match[1].rstrip().removesuffix(",").rstrip() if match[2] else match[1].rstrip(), match[2]


def _parse_row(number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    line, weight = _split_weight(line)
    parse_values = _parse_sparse_row if line.startswith("{") else _parse_dense_row
    if _has_weights(attributes):
        row = [*parse_values(number, line, attributes[:-1]), (weight or "1").strip()]
    else:
        row = parse_values(number, line, attributes)
    pairs = zip(row, attributes, strict=True)
    return [attribute.missing_text if text == _UNQUOTED_MISSING else text for text, attribute in pairs]


def _parse_dense_row(number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    row = _split_cells(line)
    if len(row) != len(attributes):
        row = _split_tokens(line)
    if len(row) != len(attributes):
        raise DataError(
            f"Line {number} has {len(row)} values, but there are {len(attributes)} attributes. Correct it, "
            f"or skip it with --skip-line {number}."
        )
    return row


def _parse_sparse_row(number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    """Parse a row such as {1 x, 3 y}. An omitted value is 0, or the attribute's first category."""
    row = [attribute.categories[0] if attribute.categories else "0" for attribute in attributes]
    tokens = _split_tokens(line[1:-1])
    indices = [int(token) if token.isdecimal() else len(row) for token in tokens[::2]]
    if not line.endswith("}") or len(tokens) % 2 or max(indices, default=0) >= len(row):
        raise DataError(f"Line {number} is not a sparse row of indices and values, such as {{0 1.5, 3 red}}.")
    for index, value in zip(indices, tokens[1::2], strict=True):
        row[index] = value
    return row


def _split_cells(text: str) -> list[str]:
    if "," not in text:
        return _split_tokens(text)
    return [_unquote_token(cell.rstrip()) for cell in _COMMA_SEPARATED_CELL.findall(text)[:-1]]


def _split_tokens(text: str) -> list[str]:
    return [_unquote_token(token) for token in _TOKEN.findall(text) if token[0] != "%"]


def _unquote_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return _UNQUOTED_MISSING if token == "?" else token
    text = token[1:-1]
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text) if "\\" in text else text
