"""Type inference: chooses a `ColumnParser` for each column from statistics alone, without reading rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mdltree.data.schema import DURATION, NAIVE_TIME, TIME_OF_DAY, UTC_TIME, Column, ColumnType
from mdltree.data.units import are_same_unit, describe_unit
from mdltree.errors import DataError
from mdltree.io.column_statistics import MAX_LABEL_COUNT, ColumnStatistics, Flag
from mdltree.io.names import NameResolver, normalize_text
from mdltree.io.options import ColumnOptions
from mdltree.io.parsers.categories import find_aliases
from mdltree.io.parsers.column_parser import ColumnParser
from mdltree.io.parsers.dates import DATE_ORDER_NAMES, PIVOT_YEAR
from mdltree.io.parsers.numbers import find_colliding_codes

_MAX_TIME_SLOTS = 100


class AmbiguousColumnError(DataError):
    """A column has two valid interpretations. More rows may resolve the ambiguity."""


@dataclass(frozen=True)
class TableStatistics:
    """The statistics of one or more batches. A sum has the column names and order of its first term."""

    source_label: str
    columns: Mapping[str, ColumnStatistics]
    options: Mapping[str, ColumnOptions]
    model_columns: Mapping[str, Column]  # These have a fixed type and fixed categories.
    default_decimal_separator: str | None

    def __add__(self, other: TableStatistics) -> TableStatistics:
        other_columns = other.columns
        if self.columns.keys() != other.columns.keys():
            other._require_columns(self)
            self._require_columns(other)
            resolver = NameResolver(other.columns)
            other_columns = {name: other.columns[resolver.resolve_name(name)] for name in self.columns}
        if self.source_label != other.source_label:
            for name, statistics in other_columns.items():
                self._require_same_unit(name, statistics, other.source_label)
        columns = {name: statistics + other_columns[name] for name, statistics in self.columns.items()}
        if self.default_decimal_separator != other.default_decimal_separator:
            return replace(self, columns=columns, default_decimal_separator=None)
        return replace(self, columns=columns)

    def _require_same_unit(self, name: str, other: ColumnStatistics, other_label: str) -> None:
        pair = self.columns[name], other
        first, second = (statistics.stated_unit for statistics in pair)
        if first == second or self.options[name].kind or (first and second and are_same_unit(first, second)):
            return
        if not (first and second):  # Dates without a time, and amounts without their currency, are common.
            unit = first or second
            if unit not in ("%", DURATION, TIME_OF_DAY, pair[0].unit, pair[1].unit):
                return
        if all(item.value_sample - {"nan"} or _has_quantities(item) for item in pair) and all(
            _infer_type(item) is not ColumnType.CATEGORY for item in pair
        ):
            raise DataError(
                f"Column {name!r} has {describe_unit(first)} in {self.source_label}, but "
                f"{describe_unit(second)} in {other_label}. Convert them to one unit."
            )

    def _require_columns(self, other: TableStatistics) -> None:
        resolver = NameResolver(self.columns)
        if absent := [name for name in other.columns if resolver.find_name(name) is None]:
            raise DataError(
                f"{other.source_label} has a column {absent[0]!r}, but {self.source_label} has none. "
                "Select the columns that all files have with --only."
            )


def infer_parsers(table: TableStatistics) -> dict[str, ColumnParser]:
    """Return the parser of each column. Columns resolve each other's decimal separator and date order."""
    parsers = {}
    file_separators: set[str] = set()
    file_date_orders: set[str] = set()
    for name, statistics in table.columns.items():
        model_column, options = table.model_columns.get(name), table.options[name]
        kind = model_column.kind if model_column else options.kind or _infer_type(statistics)
        if options.has_role and not (model_column or options.kind) and _has_clock_labels(statistics):
            kind = ColumnType.CATEGORY
        if not (model_column or options.kind):
            _reject_ambiguous_codes(name, kind, statistics)
        parsers[name] = ColumnParser(name, kind, options, model_column)
        if kind is ColumnType.NUMBER and (separator := statistics.decimal_separator):
            file_separators.add(separator)
        elif kind is ColumnType.DATE and len(orders := _find_date_orders(statistics)) == 1:
            file_date_orders.update(orders)
    for name, parser in parsers.items():
        statistics = table.columns[name]
        if parser.kind is ColumnType.NUMBER and _has_clocks(statistics, parser.reference):
            parsers[name] = _infer_clock_unit(parser, statistics)
        elif parser.kind is ColumnType.NUMBER:
            parser = _infer_decimal_separator(
                parser, statistics, file_separators, table.default_decimal_separator
            )
            parsers[name] = _infer_unit(parser, statistics)
        elif parser.kind is ColumnType.DATE:
            parsers[name] = _infer_date_format(_infer_zone(parser, statistics), statistics, file_date_orders)
        elif name not in table.model_columns:
            parsers[name] = _infer_categories(parser, statistics)
    return parsers


def _infer_type(statistics: ColumnStatistics) -> ColumnType:
    counts = statistics.counts
    n_present, n_numbers, n_dates = counts[Flag.PRESENT], counts[Flag.NUMBER], counts[Flag.DATE]
    if not n_present:  # Words such as "None" are categories if the column has nothing else.
        text_counts = statistics.text_counts or {}
        aliases = find_aliases("", text_counts, "merge", ())
        words = (text for text in text_counts if text[:1].isalpha())
        has_categories = any(aliases.get(normalize_text(word), word) for word in words)
        return ColumnType.CATEGORY if has_categories else ColumnType.NUMBER
    if n_dates == n_present:
        return ColumnType.DATE
    if _has_clocks(statistics) and _is_dominant(counts[Flag.CLOCK], statistics):
        return ColumnType.NUMBER
    if _has_zero_padded_codes(statistics):
        return ColumnType.CATEGORY
    if statistics.unit and _has_quantities(statistics) and counts[Flag.SUFFIXED] + n_numbers == n_present:
        return ColumnType.NUMBER
    # 20240131 may be a number and 2011-12 a season, so these count as dates only if all cells are dates.
    if n_dates > max(n_numbers, counts[Flag.YEAR_MONTH]) and _is_dominant(n_dates, statistics):
        return ColumnType.DATE
    return ColumnType.NUMBER if _is_dominant(n_numbers, statistics) else ColumnType.CATEGORY


def _has_clocks(statistics: ColumnStatistics, model_column: Column | None = None) -> bool:
    is_expected = statistics.stated_unit in (DURATION, TIME_OF_DAY) or (
        model_column and model_column.is_clock
    )
    return bool(is_expected) and statistics.counts[Flag.CLOCK] > statistics.counts[Flag.NUMBER]


def _has_clock_labels(statistics: ColumnStatistics) -> bool:
    """Return whether a target has a few times that repeat, such as slots. Classes keep their spelling."""
    text_count = len(statistics.text_counts or ())
    return _has_clocks(statistics) and 0 < text_count <= min(
        _MAX_TIME_SLOTS, statistics.counts[Flag.CLOCK] / 2
    )


def _has_zero_padded_codes(statistics: ColumnStatistics) -> bool:
    return statistics.counts[Flag.LEADING_ZERO] > 0 and not statistics.get_parameters(Flag.DECIMAL_SEPARATOR)


def _reject_ambiguous_codes(name: str, kind: ColumnType, statistics: ColumnStatistics) -> None:
    """Raise an error if reading the column as `kind` would merge codes, or make quantities categories."""
    if kind is ColumnType.NUMBER and (codes := find_colliding_codes(statistics.text_counts or ())):
        problem = f"{codes[0]!r} and {codes[1]!r}, which are equal as numbers"
    elif kind is ColumnType.CATEGORY and _has_padded_quantities(statistics):
        problem = f"many distinct zero-padded values, such as {statistics.examples[Flag.LEADING_ZERO]!r}"
    else:
        return
    raise AmbiguousColumnError(
        f"Column {name!r} has {problem}. Pass --kind {name + '=number'!r} if they are quantities, or "
        f"--kind {name + '=category'!r} if they are codes."
    )


def _has_padded_quantities(statistics: ColumnStatistics) -> bool:
    """Return whether most cells are padded, to values that are too rare for categories but not unique."""
    counts = statistics.counts
    if not 2 * counts[Flag.LEADING_ZERO] > counts[Flag.NUMBER] == counts[Flag.PRESENT]:
        return False
    texts = [text for text in statistics.text_counts or () if text.isdigit()]
    has_many_values = max(MAX_LABEL_COUNT, counts[Flag.PRESENT] / 10) < len(texts) < counts[Flag.PRESENT]
    return has_many_values and len({len(text.lstrip("0")) for text in texts}) > 1


def _has_quantities(statistics: ColumnStatistics) -> bool:
    """Return whether at least 80% of cells are suffixed numbers, with too many values to be labels."""
    counts = statistics.counts
    return (
        len(statistics.text_sample) > MAX_LABEL_COUNT
        and 5 * counts[Flag.SUFFIXED] >= 4 * counts[Flag.PRESENT]
    )


def _is_dominant(n_values: int, statistics: ColumnStatistics) -> bool:
    """Return whether `n_values` numbers or dates make the other cells parse errors instead of categories."""
    n_others = statistics.counts[Flag.PRESENT] - n_values
    if n_others == 0 or (n_others <= 2 and n_values > 2 * n_others):
        return True
    if len(statistics.value_sample) <= MAX_LABEL_COUNT:
        return n_values >= 100 * n_others
    return n_values >= 4 * n_others or (len(statistics.text_sample) <= 3 and 10 * n_values >= n_others)


def _add_note(parser: ColumnParser, note: str) -> ColumnParser:
    return replace(parser, notes=(*parser.notes, f"Column {parser.name!r}: {note}."))


def _infer_decimal_separator(
    parser: ColumnParser, statistics: ColumnStatistics, file_separators: set[str], default: str | None
) -> ColumnParser:
    separator = parser.options.decimal_separator or statistics.decimal_separator
    comma_example = statistics.examples.get((Flag.AMBIGUOUS_SEPARATOR, ","))
    example = comma_example or statistics.examples.get((Flag.AMBIGUOUS_SEPARATOR, "."))
    if separator or not example:
        separator = separator or "."
    elif default == "." and not comma_example and "," not in file_separators:
        separator = "."
    elif len(file_separators) == 1:
        (separator,) = file_separators
        parser = _add_note(parser, f"read {example!r} with the decimal separator of the other columns")
    elif _has_thousands_separators(statistics, default or ","):
        separator = default or ","
        parser = _add_note(parser, f"read the separator in {example!r} as a thousands separator")
    else:
        raise AmbiguousColumnError(
            f"Column {parser.name!r} has numbers like {example!r}, whose separator may be a thousands or a "
            "decimal separator. Specify the decimal separator with --decimal point or --decimal comma."
        )
    return replace(parser, decimal_separator=separator)


def _has_thousands_separators(statistics: ColumnStatistics, decimal_separator: str) -> bool:
    """A column that has 980 without decimals would not have 7.25 formatted as 7,250."""
    counts = statistics.counts
    return (
        counts[Flag.SHORT_INTEGER] > 0
        and counts[Flag.TRAILING_ZERO] > 0
        and len(statistics.value_sample) > MAX_LABEL_COUNT
        and not counts[Flag.AMBIGUOUS_SEPARATOR, decimal_separator]
    )


def _infer_unit(parser: ColumnParser, statistics: ColumnStatistics) -> ColumnParser:
    counts = statistics.counts
    symbols = [symbol for symbol in statistics.get_parameters(Flag.SYMBOL) if symbol]
    mixes_fractions = "%" in symbols and 0 < counts[Flag.FRACTION] == counts[Flag.SYMBOL, ""]
    units = [unit for unit in statistics.get_parameters(Flag.UNIT) if unit]
    if len(units) > 1 and counts[Flag.SUFFIXED] > counts[Flag.NUMBER]:
        first, second = (statistics.examples[Flag.UNIT, unit] for unit in units[:2])
        raise DataError(
            f"Column {parser.name!r} is not a number in one unit: it has {first!r} and {second!r}. "
            "Convert the values to one unit."
        )
    if (len(symbols) > 1 or mixes_fractions) and parser.options.kind is None:
        first, second = (statistics.examples[Flag.SYMBOL, symbol] for symbol in [*symbols, ""][:2])
        raise DataError(
            f"Column {parser.name!r} mixes units, as in {first!r} and {second!r}. Convert them to one unit, "
            f"or pass --kind {parser.name + '=number'!r} to drop the symbols."
        )
    parser = replace(parser, stated_unit=None if statistics.counts[Flag.CLOCK] else statistics.stated_unit)
    if symbols:
        parser = _add_note(parser, f"read the numbers as written, without {' and '.join(symbols)}")
    if unit := statistics.unit:
        example = statistics.examples[Flag.SUFFIXED]
        parser = replace(parser, unit=unit, stated_unit=unit)
        parser = _add_note(parser, f"read values like {example!r} without their unit")
    return parser


def _infer_clock_unit(parser: ColumnParser, statistics: ColumnStatistics) -> ColumnParser:
    unit = TIME_OF_DAY if statistics.stated_unit == TIME_OF_DAY else DURATION
    formats = statistics.get_parameters(Flag.CLOCK_FIELDS)
    if unit == DURATION and "h:mm" in formats:
        examples = [statistics.examples[Flag.CLOCK_FIELDS, fields] for fields in formats]
        if len(examples) > 1 and parser.options.kind is None:
            raise DataError(
                f"Column {parser.name!r} has durations like {examples[1]!r} and like {examples[0]!r}, which "
                "may be hours and minutes or minutes and seconds. Write them all as h:mm:ss, or pass "
                f"--kind {parser.name + '=number'!r} for hours and minutes."
            )
        parser = _add_note(parser, f"read durations like {examples[0]!r} as hours and minutes")
    return replace(parser, stated_unit=unit)


def _infer_zone(parser: ColumnParser, statistics: ColumnStatistics) -> ColumnParser:
    examples = [statistics.examples.get((Flag.TIME_UNIT, unit)) for unit in (UTC_TIME, NAIVE_TIME)]
    if None not in examples and parser.options.kind is None:
        if not (parser.reference and parser.reference.unit):
            note = f"read timestamps without a time zone, like {examples[1]!r}, as UTC"
            return _add_note(replace(parser, stated_unit=UTC_TIME), note)
        raise DataError(
            f"Column {parser.name!r} mixes timestamps with a time zone and without one, as in "
            f"{examples[0]!r} and {examples[1]!r}. Give each its zone, or pass "
            f"--kind {parser.name + '=date'!r} if those without one are in UTC."
        )
    return parser if examples[0] is None else replace(parser, stated_unit=UTC_TIME)


def _find_date_orders(statistics: ColumnStatistics) -> list[str]:
    """Return the field orders under which the most cells are valid dates."""
    counts = {order: statistics.counts[Flag.DATE_ORDER, order] for order in DATE_ORDER_NAMES}
    orders = [order for order, count in counts.items() if count == max(counts.values()) > 0]
    if len(orders) > 1 and "ymd" in orders:
        # Days that are misread as years span decades: 01/03/24 to 31/03/24 would be 2001 to 2031.
        spans = {order: last - first for order, (first, last) in statistics.year_ranges.items()}
        if spans["ymd"] > 2 * spans[orders[0]] + 5:
            orders.remove("ymd")
    return orders


def _infer_date_format(
    parser: ColumnParser, statistics: ColumnStatistics, file_orders: set[str]
) -> ColumnParser:
    specified_format = parser.options.date_format
    orders = [specified_format] if specified_format else _find_date_orders(statistics)
    if len(orders) > 1 and statistics.counts[Flag.AMBIGUOUS_DATE]:
        if len(file_orders) != 1 or not file_orders <= set(orders):
            names = [DATE_ORDER_NAMES[order] for order in orders]
            flags = " or ".join(f"--date-format {name}" for name in names)
            raise AmbiguousColumnError(
                f"Column {parser.name!r} has dates like {statistics.examples[Flag.AMBIGUOUS_DATE]!r}, which "
                f"are valid both {' and '.join(names)}. Pass {flags}."
            )
        orders = list(file_orders)
        parser = _add_note(parser, f"read the dates {DATE_ORDER_NAMES[orders[0]]}, like the other columns")
    if statistics.counts[Flag.TWO_DIGIT_YEAR] and "%" not in (specified_format or ""):
        parser = _add_note(parser, f"read two-digit years as {PIVOT_YEAR} to {PIVOT_YEAR + 99}")
    return replace(parser, date_format=orders[0] if orders else "ymd")


def _infer_categories(parser: ColumnParser, statistics: ColumnStatistics) -> ColumnParser:
    options = parser.options
    if options.category_order:
        levels = tuple(dict.fromkeys(options.category_order))
        return replace(parser, reference=Column(parser.name, ColumnType.ORDERED, levels))
    aliases = find_aliases(
        parser.name, statistics.text_counts or {"": 1}, options.case, options.missing_tokens
    )
    parser = replace(parser, aliases=aliases)
    if merged := sorted((text, category) for text, category in aliases.items() if category is not None):
        examples = ", ".join(f"{text!r} as {category!r}" for text, category in merged[:3])
        remainder = f", and {len(merged) - 3:,} more" if len(merged) > 3 else ""
        parser = _add_note(parser, f"read {examples}{remainder}")
    if tokens := sorted(text for text, category in aliases.items() if category is None and text):
        parser = _add_note(parser, f"read {', '.join(map(repr, tokens))} as missing")
    if options.kind is not None:
        return parser
    for flag in (Flag.NUMBER, Flag.DATE):
        if 2 * statistics.counts[flag] > statistics.counts[Flag.PRESENT]:
            example = min(statistics.text_sample, default="")
            if _has_zero_padded_codes(statistics):
                example = statistics.examples[Flag.LEADING_ZERO]
            parser = _add_note(parser, f"read as categories, not {flag}s, because of values like {example!r}")
    if _has_quantities(statistics):
        parser = _add_note(
            parser,
            f"read values like {statistics.examples[Flag.SUFFIXED]!r} as categories, because they do not all "
            "have one unit. If they are quantities, write them as plain numbers",
        )
    return parser
