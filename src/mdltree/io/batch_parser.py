"""Conversion of a `RawBatch` to a `ParsedBatch`: compute statistics, infer parsers, then parse."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdltree.data.alignment import make_missing_column_error
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import MISSING, ColumnData, Table, drop_unused_categories, is_missing, remap_codes
from mdltree.errors import DataError
from mdltree.io.column_statistics import ColumnStatistics
from mdltree.io.names import NameResolver, fold_case, normalize_name
from mdltree.io.parsers.column_parser import ColumnParser
from mdltree.io.parsers.numbers import mask_missing_numbers, match_number_format
from mdltree.io.parsers.text import EncodedText, ParseError, compute_digit_pattern, may_be_value
from mdltree.io.raw_batch import RawBatch, ReadContext
from mdltree.io.type_inference import TableStatistics


@dataclass(frozen=True, eq=False)
class ParsedBatch:
    """Rows of a file, both as a typed table and in their original form."""

    table: Table
    notes: tuple[str, ...]  # Messages about merged values and skipped rows.
    raw: RawBatch  # All columns of the file, including those that were not parsed.
    column_indices: Mapping[str, int]  # The index in `raw` of each column of `table`.
    parsers: Mapping[str, ColumnParser]

    def format_locations(self, rows: Iterable[int]) -> list[str]:
        """Return the location of each row in the file, such as "line 12"."""
        return list(map(self.raw.format_location, rows))

    def find_preserved_rows(self, name: str) -> np.ndarray:
        """Return the rows that are missing in `table`, but whose text may be a value, such as - for zero.

        Imputation does not overwrite them, unless the text is one of the user's missing tokens.
        """
        (column, array), index = self.table[name], self.column_indices[name]
        mask, nulls = is_missing(array), self.raw.find_nulls(index)
        rows = np.flatnonzero(mask if nulls is None else mask & ~nulls)
        if not len(rows):
            return rows
        encoded = EncodedText.from_values(np.array(self.raw.get_texts(index), object)[rows].tolist())
        tokens = self.parsers[name].options.missing_tokens
        # In a format with nulls, every other cell is a value. A numeric token also matches by value.
        is_preserved = [
            fold_case(text) not in map(fold_case, tokens)
            and not (column.kind is ColumnType.NUMBER and match_number_format(compute_digit_pattern(text)))
            and (nulls is not None or may_be_value(text, column.levels))
            for text in encoded.normalized
        ]
        return rows[np.array(is_preserved)[encoded.codes]]


class BatchParser:
    """The selected columns of one batch. Each is either typed by the file format or still text."""

    def __init__(self, raw: RawBatch, context: ReadContext, required: Collection[str] = ()) -> None:
        self._raw = raw
        self._source_label = context.source.label
        # A partition key that the file also stores is read from the file.
        self._constants = {
            key: text for key, text in context.source.partition_values.items() if key not in raw.names
        }
        names = [*raw.names, *self._constants]
        file_options = context.options.resolve_columns(names)
        if context.schema is None:
            file_names = {name: name for name in file_options}
        else:
            file_names = _match_schema(context.schema, list(file_options), required, names)
        name_counts = Counter(names)
        if duplicates := [name for name in file_names.values() if name_counts[name] > 1]:
            raise DataError(
                f"Two columns are named {duplicates[0]!r}. Rename one, exclude both with --ignore, or pass "
                "--header-row if the names are on another line."
            )
        indices = {name: index for index, name in enumerate(names)}
        self._indices = {name: indices[file_name] for name, file_name in file_names.items()}
        self._model_columns = {
            column.name: column for column in context.schema or () if column.name in file_names
        }
        self._options = {name: file_options[file_name] for name, file_name in file_names.items()}
        stored = {name: index for name, index in self._indices.items() if index < len(raw.names)}
        self._options |= {
            name: raw.apply_declared_type(index, self._options[name]) for name, index in stored.items()
        }
        self._typed = {name: data for name in stored if (data := self._read_typed_column(name))}
        self._encoded: dict[str, EncodedText] = {}
        self.unnamed_columns = frozenset(
            name for name, index in stored.items() if not raw.header[index].strip()
        )

    def _read_typed_column(self, name: str) -> ColumnData | None:
        """Return the values that the file format provides, if they have the expected type."""
        options, model_column = self._options[name], self._model_columns.get(name)
        expected_type = model_column.kind if model_column else options.kind
        if expected_type is ColumnType.ORDERED or (model_column and model_column.levels):
            return None
        if expected_type is None and options.has_numeric_date_format and not self._raw.has_stored_types:
            return None
        data = self._raw.read_typed_column(self._indices[name], options.decimal_separator)
        if data is None or expected_type not in (None, data[0].kind):
            return None
        column, array = replace(data[0], name=name), data[1]
        if not options.missing_tokens:
            return column, array
        if column.kind is ColumnType.NUMBER:
            return column, mask_missing_numbers(array, options.missing_tokens)
        if not column.is_categorical:
            return None
        missing_keys = set(map(fold_case, options.missing_tokens))
        new_codes = [
            MISSING if fold_case(str(category)) in missing_keys else code
            for code, category in enumerate(column.levels)
        ]
        return drop_unused_categories(column, remap_codes(array, new_codes))

    def _encode_column(self, name: str) -> EncodedText:
        if name in self._constants:
            return EncodedText([self._constants[name]], np.zeros(self._raw.n_rows, np.int32))
        if name not in self._encoded:
            self._encoded[name] = self._raw.encode_column(self._indices[name])
        return self._encoded[name]

    def compute_statistics(self) -> TableStatistics:
        columns = {}
        for name, index in self._indices.items():
            model_column = self._model_columns.get(name)
            if name in self._typed:
                separator = self._raw.detect_decimal_separator(index)
                columns[name] = ColumnStatistics.from_typed_column(*self._typed[name], separator)
            elif model_column and model_column.is_categorical:  # There is nothing to infer.
                columns[name] = ColumnStatistics()
            else:
                columns[name] = ColumnStatistics.from_text(
                    self._encode_column(name), self._options[name], may_be_categorical=model_column is None
                )
        return TableStatistics(
            self._source_label,
            columns,
            self._options,
            self._model_columns,
            self._raw.default_decimal_separator,
        )

    def parse_batch(self, parsers: Mapping[str, ColumnParser]) -> ParsedBatch:
        columns = []
        notes = list(self._raw.notes)
        for name in self._indices:
            column, array = self._parse_column(name, parsers[name])
            notes += parsers[name].notes
            # Spreadsheets export columns that have neither a name nor a value.
            if self._model_columns or name not in self.unnamed_columns or not is_missing(array).all():
                columns.append((column, array))
        table = Table.from_columns(columns, self._raw.n_rows)
        return ParsedBatch(table, tuple(notes), self._raw, self._indices, parsers)

    def _parse_column(self, name: str, parser: ColumnParser) -> ColumnData:
        # The types differ if other batches showed that the numbers in this one are category codes.
        if name in self._typed and self._typed[name][0].kind is parser.kind:
            return self._typed[name]
        encoded = self._encode_column(name)
        try:
            return parser.parse_column(encoded)
        except ParseError as error:
            raise DataError(self._format_parse_error(name, encoded, error)) from None

    def _format_parse_error(self, name: str, encoded: EncodedText, error: ParseError) -> str:
        rows = np.flatnonzero(np.isin(encoded.codes, error.indices))
        row = int(rows[0])
        text = encoded.texts[encoded.codes[row]][:80]
        message = f"Column {name!r} has {text!r} on {self._raw.format_location(row)}, which {error.reason}."
        if len(rows) > 1:
            message += f" It is the first of {len(rows):,} such cells."
        if name not in self._model_columns:
            message += f" To read the column as text, pass --kind {name + '=category'!r}."
        if row in (0, self._raw.n_rows - 1) and not self._raw.has_stored_types:
            message += (
                f" If that is a row of units or totals, pass --skip-line {self._raw.get_line_number(row)}."
            )
        return message


def _match_schema(
    schema: Sequence[Column], selected_names: list[str], required: Collection[str], all_names: list[str]
) -> dict[str, str]:
    """Map the name of each `schema` column to the matching element of `selected_names`, if there is one."""
    resolver = NameResolver(selected_names)
    schema_names = {column.name for column in schema}
    direct_matches = {}
    for column in schema:
        file_name = resolver.find_name(column.name)
        if file_name == column.name or file_name not in schema_names:
            direct_matches[column.name] = file_name
    matched_names = set(direct_matches.values())
    unmatched = {normalize_name(name): name for name in selected_names if name not in matched_names}
    matches = {}
    for column in schema:
        if file_name := direct_matches.get(column.name) or unmatched.pop(normalize_name(column.name), None):
            matches[column.name] = file_name
        elif column.name in required:
            if normalize_name(column.name) in map(normalize_name, set(all_names) - set(selected_names)):
                raise DataError(f"The model needs {column.name!r}, which --ignore or --only excludes.")
            raise make_missing_column_error(column, selected_names)
    return matches
