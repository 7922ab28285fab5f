"""Read options. Each field of `ReadOptions` is a command-line flag and a keyword of `read_table`."""

import codecs
import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mdltree.data.schema import ColumnType
from mdltree.errors import DataError
from mdltree.io.names import NameResolver

FORMATS = ("csv", "tsv", "excel", "parquet", "jsonl", "arff")
INSTANCE_WEIGHT_COLUMN = "{weight}"  # The name under which the instance weights of an ARFF file are read.

_REPEATABLE = (
    "skip_line",
    "blank",
    "ignore",
    "only",
    "always_read",
    "kind",
    "case",
    "decimal",
    "date_format",
)
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
_QUOTES = {"double": '"', '"': '"', "single": "'", "'": "'", "none": "", "": ""}
_DECIMAL_SEPARATORS = {".": ".", ",": ",", "point": ".", "comma": ","}
_DATE_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}

# Either {"age": "number"}, or ["age=number"] as on the command line.
type ColumnSettings = Mapping[str, str] | Sequence[str]


@dataclass(frozen=True)
class ColumnOptions:
    """The validated options of one column."""

    kind: ColumnType | None = None
    category_order: tuple[str, ...] = ()
    case: str | None = None
    decimal_separator: str | None = None
    date_format: str | None = None  # "dmy", "mdy", "ymd", or a strptime pattern
    missing_tokens: tuple[str, ...] = ()
    has_role: bool = False  # It is in `ReadOptions.always_read`, as the target is.

    @property
    def has_numeric_date_format(self) -> bool:
        """Whether `date_format` produces digits only, as %d%m%Y does."""
        return bool(re.fullmatch("(%[dmyYjHMS])+", self.date_format or ""))


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None  # One-based; 0 means that the file has no header.
    skip_line: Sequence[int] = ()
    blank: Sequence[str] = ()
    ignore: Sequence[str] = ()
    only: Sequence[str] = ()
    always_read: Sequence[str] = ()  # Read regardless of `ignore` and `only`, such as the target.
    kind: ColumnSettings = ()  # number, date, category, ordered, or ordered:low,medium,high
    # In the next three, a setting without a column name applies to all columns.
    case: ColumnSettings = ()  # keep or merge
    decimal: ColumnSettings = ()  # point or comma
    date_format: ColumnSettings = ()  # day-first, month-first, year-first, or a pattern such as %d/%m/%Y
    quote: str | None = None  # double, single or none
    partition_keys: Sequence[str] = ()  # Columns whose values are in directory names, such as year=2020.

    def __post_init__(self) -> None:
        for field in _REPEATABLE:
            object.__setattr__(self, field, _convert_to_tuple(getattr(self, field)))
        if self.format is not None:
            object.__setattr__(self, "format", _validate_choice("--format", self.format, FORMATS))
        if self.separator is not None:
            object.__setattr__(self, "separator", _SEPARATORS.get(self.separator.lower(), self.separator))
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise DataError("--separator takes one character, or comma, semicolon, tab, pipe or space.")
        if self.quote is not None:
            object.__setattr__(self, "quote", _QUOTES[_validate_choice("--quote", self.quote, list(_QUOTES))])
        if self.header_row is not None and self.header_row < 0:
            raise DataError("--header-row takes a line number, or 0 for a file without a header.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise DataError(f"--encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None

    def resolve_columns(self, names: Sequence[str]) -> dict[str, ColumnOptions]:
        """Return the options of each selected column, in the order of `names`."""
        resolver = NameResolver(names)
        only, ignored, always_read = map(resolver.resolve_names, (self.only, self.ignore, self.always_read))
        if only:
            only.add(INSTANCE_WEIGHT_COLUMN)
        kinds = dict(map(resolver.split_setting, self.kind))
        if None in kinds:
            raise DataError("--kind takes COLUMN=KIND, such as --kind postcode=category.")
        cases = dict(map(resolver.split_setting, self.case))
        decimals = dict(map(resolver.split_setting, self.decimal))
        date_formats = dict(map(resolver.split_setting, self.date_format))
        return {
            name: self._build_column_options(
                kinds.get(name),
                cases.get(name, cases.get(None)),
                decimals.get(name, decimals.get(None)),
                date_formats.get(name, date_formats.get(None)),
                name in always_read,
            )
            for name in names
            if name in always_read or (name not in ignored and (name in only or not only))
        }

    def _build_column_options(
        self, kind: str | None, case: str | None, decimal: str | None, date_format: str | None, has_role: bool
    ) -> ColumnOptions:
        type_name, _, order = (kind or "").partition(":")
        if order and type_name.strip().lower() != ColumnType.ORDERED:
            raise DataError("Only an ordered column lists categories: --kind COLUMN=ordered:low,medium,high.")
        if date_format is not None and "%" not in date_format:
            choices = [*_DATE_ORDERS, *_DATE_ORDERS.values()]
            date_format = _validate_choice("--date-format", date_format, choices, "%d/%m/%Y")
        if decimal is not None:
            decimal = _DECIMAL_SEPARATORS[_validate_choice("--decimal", decimal, list(_DECIMAL_SEPARATORS))]
        return ColumnOptions(
            kind=None
            if kind is None
            else ColumnType(_validate_choice("--kind", type_name, list(ColumnType))),
            category_order=tuple(map(str.strip, next(csv.reader([order])))) if order else (),
            case=None if case is None else _validate_choice("--case", case, ("keep", "merge")),
            decimal_separator=decimal,
            date_format=_DATE_ORDERS.get(date_format or "", date_format),
            missing_tokens=tuple(map(str, self.blank)),
            has_role=has_role,
        )


def _convert_to_tuple(value: Any) -> tuple[object, ...]:
    if isinstance(value, Mapping):
        return tuple(f"{name}={setting}" for name, setting in value.items())
    if isinstance(value, str | int | float):
        return (value,)
    return () if value is None else tuple(value)


def _validate_choice(flag: str, value: str, choices: Sequence[str], *examples: str) -> str:
    choice = value.strip().lower()
    if choice not in choices:
        allowed = ", ".join(repr(str(option)) for option in (*choices, *examples))
        raise DataError(f"{flag} takes one of {allowed}, not {value!r}.")
    return choice
