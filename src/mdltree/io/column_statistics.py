"""The statistics that type inference needs. They are small, and those of several batches can be added."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Self

import numpy as np

from mdltree.data.clock import SECONDS_PER_DAY, match_clock, parse_clock
from mdltree.data.schema import DURATION, MAX_CATEGORIES, TIME_OF_DAY, Column, ColumnType
from mdltree.data.units import get_unit
from mdltree.io.options import ColumnOptions
from mdltree.io.parsers.dates import DATE_ORDER_NAMES, get_zone_unit, match_date_format, parse_date_group
from mdltree.io.parsers.numbers import (
    MAX_COMPACT_DATE,
    MIN_COMPACT_DATE,
    NumberFormat,
    match_number_format,
    parse_unit,
    split_suffix,
)
from mdltree.io.parsers.text import EncodedText, is_missing_token

MAX_LABEL_COUNT = 12  # Up to this many distinct numbers may be labels, as in 0, 1, 2, 3+.
_SAMPLE_SIZE = MAX_LABEL_COUNT + 1
_MAX_EXACT_DIGITS = 15
_MAX_COUNTED_TEXTS = 2 * MAX_CATEGORIES
_MAX_PATTERNS = 5_000  # No column of numbers or dates has more digit patterns.
_MICROSECONDS_PER_YEAR = 31_556_952e6


class Flag(StrEnum):
    """A property of a cell. Those with a parameter are counted under the key (flag, parameter)."""

    PRESENT = auto()  # Not a missing value.
    NUMBER = auto()
    DECIMAL_SEPARATOR = auto()  # Parameter: the only decimal separator under which it is a number.
    AMBIGUOUS_SEPARATOR = auto()  # Parameter: the separator in a number like 1.234 or 1,234.
    SHORT_INTEGER = auto()  # One to three digits.
    TRAILING_ZERO = auto()  # Like 7,250. Counted once per digit pattern.
    LEADING_ZERO = auto()  # Like 007.
    FRACTION = auto()  # Like 0.07.
    FORMATTED = auto()  # A number with a symbol or thousands separators.
    SYMBOL = auto()  # Parameter: a currency, "%", or "" for none.
    SUFFIXED = auto()  # Digits followed by a short word.
    UNIT = auto()  # Parameter: the unit of that word, or "" for none.
    INEXACT = auto()  # An integer that float64 cannot represent. Counted once per digit pattern.
    DATE = auto()  # A valid date in at least one field order.
    DATE_ORDER = auto()  # Parameter: a field order in which it is a valid date.
    AMBIGUOUS_DATE = auto()  # A different date in two field orders.
    TWO_DIGIT_YEAR = auto()
    YEAR_MONTH = auto()  # A date without a day.
    CLOCK = auto()  # A time of day or a duration.
    CLOCK_FIELDS = auto()  # Parameter: "h:mm" or "h:mm:ss".
    TIME_UNIT = auto()  # Parameter: the `Column.unit` of a time of day, a duration or a timestamp.


type FlagKey = Flag | tuple[Flag, str]


@dataclass
class ColumnStatistics:
    counts: Counter[FlagKey] = field(default_factory=Counter)
    examples: dict[FlagKey, str] = field(default_factory=dict)  # The minimum text with each flag.
    year_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # By date field order.
    # Bounded samples of distinct texts: numbers and dates, and all other non-missing texts.
    value_sample: set[str] = field(default_factory=set)
    text_sample: set[str] = field(default_factory=set)
    # The row count of each text, or None if the column has too many texts to be categorical.
    text_counts: dict[str, int] | None = field(default_factory=dict)

    @classmethod
    def from_text(cls, encoded: EncodedText, options: ColumnOptions, may_be_categorical: bool = True) -> Self:
        statistics = cls(text_counts=None)
        if may_be_categorical and len(encoded.texts) <= _MAX_COUNTED_TEXTS:
            statistics.text_counts = dict(zip(encoded.texts, encoded.counts, strict=True))
        groups = encoded.group_by_pattern(options.missing_tokens)
        for pattern, indices in groups.items():
            if not is_missing_token(pattern):
                texts = [encoded.normalized[index] for index in indices]
                counts = [encoded.counts[index] for index in indices]
                statistics._add_group(pattern if len(groups) <= _MAX_PATTERNS else "", texts, counts, options)
        return statistics

    @classmethod
    def from_typed_column(cls, column: Column, array: np.ndarray, decimal_separator: str | None) -> Self:
        """Summarize a column that is already typed, because other batches of it may need inference."""
        statistics = cls(text_counts=None)
        flags: list[FlagKey] = [Flag.PRESENT]
        if not column.is_categorical:
            is_date = column.kind is ColumnType.DATE
            flags.append(Flag.DATE if is_date else Flag.CLOCK if column.is_clock else Flag.NUMBER)
            if (unit := get_unit(column)) and not np.isnan(array).all():
                flags.append((Flag.TIME_UNIT if is_date or column.is_clock else Flag.SYMBOL, unit))
            if decimal_separator:
                flags.append((Flag.DECIMAL_SEPARATOR, decimal_separator))
            distinct_values = list(set(array[: 4 * MAX_LABEL_COUNT].tolist()))
            statistics.value_sample = set(map(str, distinct_values[:_SAMPLE_SIZE]))
        statistics._add_flags(flags, max(len(array), 1))
        return statistics

    def get_parameters(self, flag: Flag) -> list[str]:
        """Return the parameters with which `flag` occurs, in sorted order."""
        return sorted(key[1] for key in self.counts if isinstance(key, tuple) and key[0] is flag)

    @property
    def decimal_separator(self) -> str | None:
        """The decimal separator that the column's own values imply, if any."""
        n_points, n_commas = (self.counts[Flag.DECIMAL_SEPARATOR, separator] for separator in ".,")
        if n_points or n_commas:
            return "." if n_points >= n_commas else ","
        return "." if self.counts[Flag.SYMBOL, "$"] or self.counts[Flag.SYMBOL, "£"] else None

    @property
    def unit(self) -> str:
        """The unit of the majority of cells, or "" if there is none or any cell has another suffix."""
        units = self.get_parameters(Flag.UNIT)
        is_majority = 2 * self.counts[Flag.SUFFIXED] > self.counts[Flag.PRESENT]
        return units[0] if len(units) == 1 and is_majority else ""

    @property
    def stated_unit(self) -> str | None:
        """The `Column.unit` of a number or date column. None if the cells state none, or several."""
        symbols = [symbol for symbol in self.get_parameters(Flag.SYMBOL) if symbol]
        time_unit = min(self.get_parameters(Flag.TIME_UNIT), default=None)  # DURATION precedes TIME_OF_DAY.
        return time_unit or self.unit or (symbols[0] if len(symbols) == 1 else None)

    @property
    def has_only_plain_numbers(self) -> bool:
        if any(self.counts[flag] for flag in (Flag.FORMATTED, Flag.LEADING_ZERO, Flag.DATE)):
            return False
        return self.counts[Flag.NUMBER] == self.counts[Flag.PRESENT] > 0

    def __add__(self, other: ColumnStatistics) -> ColumnStatistics:
        total = ColumnStatistics(
            self.counts.copy(),
            dict(self.examples),
            dict(self.year_ranges),
            value_sample=set(sorted(self.value_sample | other.value_sample)[:_SAMPLE_SIZE]),
            text_sample=set(sorted(self.text_sample | other.text_sample)[:_SAMPLE_SIZE]),
            text_counts=None,
        )
        for key, example in other.examples.items():
            total._add_flags([key], other.counts[key], example)
        for order, year_range in other.year_ranges.items():
            total._extend_year_range(order, *year_range)
        if self.text_counts is not None and other.text_counts is not None:
            text_counts = Counter(self.text_counts) + Counter(other.text_counts)
            total.text_counts = text_counts if len(text_counts) <= _MAX_COUNTED_TEXTS else None
        return total

    def _add_flags(self, keys: Sequence[FlagKey], n_rows: int, example: str = "") -> None:
        if n_rows:
            for key in keys:
                self.counts[key] += n_rows
                self.examples[key] = min(self.examples.get(key, example), example)

    def _extend_year_range(self, order: str, first: float, last: float) -> None:
        previous_first, previous_last = self.year_ranges.get(order, (first, last))
        self.year_ranges[order] = min(previous_first, first), max(previous_last, last)

    def _add_group(self, pattern: str, texts: list[str], counts: list[int], options: ColumnOptions) -> None:
        """Add `texts`, which share the digit `pattern` and occur `counts` times."""
        self._add_flags([Flag.PRESENT], sum(counts), min(texts))
        digits, suffix = split_suffix(pattern)
        if number_format := match_number_format(pattern):
            self._add_numbers([Flag.NUMBER], pattern, number_format, texts, counts)
        elif suffix and (prefix_format := match_number_format(digits)):
            flags: list[FlagKey] = [Flag.SUFFIXED, (Flag.UNIT, parse_unit(suffix))]
            self._add_numbers(flags, digits, prefix_format, texts, counts)
        has_clocks = number_format is None and self._add_clocks(pattern, texts, counts)
        if number_format is None:
            has_strptime_format = "%" in (options.date_format or "") and len(pattern) > 5
            may_be_date = has_strptime_format or match_date_format(pattern) is not None
        elif options.has_numeric_date_format:
            may_be_date = pattern.isdigit() and len(pattern) in (6, 8, 12, 14)
        else:
            may_be_date = (
                pattern == "9" * 8
                and MIN_COMPACT_DATE <= int(min(texts)) <= int(max(texts)) <= MAX_COMPACT_DATE
            )
        has_dates = may_be_date and self._add_dates(pattern, texts, np.array(counts), options.date_format)
        sample = self.value_sample if number_format or has_dates or has_clocks else self.text_sample
        if len(sample) < _SAMPLE_SIZE:
            sample.update(texts[:_SAMPLE_SIZE])

    def _add_numbers(
        self, flags: list[FlagKey], pattern: str, number: NumberFormat, texts: list[str], counts: list[int]
    ) -> None:
        self._add_flags([*flags, *_list_number_flags(pattern, number)], sum(counts), min(texts))
        is_ambiguous = number.has_separator and len(number.decimal_separators) == 2
        if is_ambiguous and any(text[number.span].endswith("0") for text in texts):
            self._add_flags([Flag.TRAILING_ZERO], 1)
        if len(pattern) > _MAX_EXACT_DIGITS and _remove_grouping(pattern[number.span]).isdigit():
            integers = (_remove_grouping(text[number.span]) for text in texts)
            if any(int(digits) != float(digits) for digits in integers):
                self._add_flags([Flag.INEXACT], 1)

    def _add_clocks(self, pattern: str, texts: list[str], counts: list[int]) -> bool:
        """Add the flags of times of day and durations, and return whether `texts` have any."""
        if (fields := match_clock(pattern)) is None:
            return False
        seconds = np.array(list(map(parse_clock, texts)))
        is_valid = ~np.isnan(seconds)
        n_valid, example = int(np.array(counts)[is_valid].sum()), texts[is_valid.argmax()]
        self._add_flags([Flag.CLOCK], n_valid, example)
        if fields.keys() == {"days"}:  # Alone, "3 days" is a number with a unit.
            return False
        is_duration = "days" in fields or ((seconds < 0) | (seconds >= SECONDS_PER_DAY)).any()
        flags: list[FlagKey] = [(Flag.TIME_UNIT, DURATION if is_duration else TIME_OF_DAY)]
        if "hours" in fields and ":" in pattern:
            flags.append((Flag.CLOCK_FIELDS, "h:mm:ss" if "seconds" in fields else "h:mm"))
        self._add_flags(flags, n_valid, example)
        return n_valid > 0

    def _add_dates(self, pattern: str, texts: list[str], counts: np.ndarray, date_format: str | None) -> bool:
        """Add the date flags of `texts`, and return whether any of them is a valid date."""
        match = match_date_format(pattern)
        groups = match.groupdict() if match else {}
        orders = [date_format or "ymd"]
        if "a" in groups and date_format is None:
            orders = list(DATE_ORDER_NAMES) if len(groups["c"]) == 2 else ["dmy", "mdy"]
        timestamps = np.array([parse_date_group(texts, pattern, order) for order in orders])
        is_valid = ~np.isnan(timestamps)
        masks: dict[FlagKey, np.ndarray] = {Flag.DATE: is_valid.any(axis=0)}
        if len(orders) > 1:
            masks[Flag.AMBIGUOUS_DATE] = np.fmax.reduce(timestamps) > np.fmin.reduce(timestamps)
            for order, mask, order_timestamps in zip(orders, is_valid, timestamps, strict=True):
                masks[Flag.DATE_ORDER, order] = mask
                if mask.any():
                    years = order_timestamps[mask] / _MICROSECONDS_PER_YEAR
                    self._extend_year_range(order, years.min(), years.max())
        if len(groups.get("y") or groups.get("c") or "") == 2:
            masks[Flag.TWO_DIGIT_YEAR] = masks[Flag.DATE]
        if match and "a" not in groups and "d" not in groups:
            masks[Flag.YEAR_MONTH] = masks[Flag.DATE]
        if zone_unit := get_zone_unit(match, date_format):
            masks[Flag.TIME_UNIT, zone_unit] = masks[Flag.DATE]
        for key, mask in masks.items():
            self._add_flags([key], int(counts[mask].sum()), texts[mask.argmax()])
        return bool(is_valid.any())


def _remove_grouping(digits: str) -> str:
    """Remove thousands separators. Return "" for a single comma, which may be a decimal separator."""
    return digits.replace(",", "").replace(" ", "").replace("'", "") if digits.count(",") != 1 else ""


def _list_number_flags(pattern: str, number: NumberFormat) -> list[FlagKey]:
    flags: list[FlagKey] = []
    if pattern != "0":
        flags.append((Flag.SYMBOL, number.symbol))
    if len(number.decimal_separators) == 1:
        flags.append((Flag.DECIMAL_SEPARATOR, number.decimal_separators))
    elif number.has_separator:
        flags.append((Flag.AMBIGUOUS_SEPARATOR, "." if "." in pattern[number.span] else ","))
    if pattern.startswith("09") and pattern.isdigit():
        flags.append(Flag.LEADING_ZERO)
    if pattern.lstrip("-").startswith(("0.", "0,")) and not number.symbol:
        flags.append(Flag.FRACTION)
    if pattern.lstrip("-") in ("9", "99", "999"):
        flags.append(Flag.SHORT_INTEGER)
    if not number.is_plain:
        flags.append(Flag.FORMATTED)
    return flags
