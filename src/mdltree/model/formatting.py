"""Text formatting of names, numbers, conditions, rules and aligned tables.

Thresholds are formatted exactly. Text from the user's data is quoted if it could be read as rule syntax.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal
from itertools import groupby
from math import floor, isfinite, log10
from unicodedata import combining, east_asian_width

from mdltree.data.clock import ClockSeconds, format_clock
from mdltree.data.schema import Category, Column, ColumnType, from_microseconds
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.domains import CategoryDomain, Domain, IntervalDomain, Path

_MAX_DECIMAL_LENGTH = 24  # A longer number is written in scientific notation.
_MAX_COLUMN_WIDTH = 76  # A wider cell shifts the rest of its row, and does not widen the column.
_MICROSECONDS_PER_SECOND = 1e6
_MICROSECONDS_PER_DAY = 86_400e6
_RULE_SYNTAX = re.compile(
    r'^$|^ | $|  |[",<>=*\\()]|(^| )(and|or|is|to|from)( |$)|^(missing|present|unseen|always)$',
    re.IGNORECASE,
)


def escape_text(text: str) -> str:
    """Escape what a terminal would interpret or hide: newlines, control codes and direction marks."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_name(value: Category) -> str:
    """Format a column name or a category, in quotes if it is ambiguous without them."""
    if not isinstance(value, str):
        return format_exact(value) if isinstance(value, float) else str(value)
    if value.isprintable() and not _RULE_SYNTAX.search(value):
        return value
    return '"' + escape_text(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def format_exact(value: float | datetime, column: Column | None = None) -> str:
    """Return the shortest text that parses to the same number, timestamp, or time of `column`."""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, ClockSeconds) or (column and column.is_clock):
        return format_clock(value)
    shortest = repr(float(value))
    positional = format(Decimal(shortest), "f").removesuffix(".0") if isfinite(value) else shortest
    return positional if len(positional) <= _MAX_DECIMAL_LENGTH else shortest


def format_rounded(value: float, spread: float = 0.0) -> str:
    """Format `value` to four significant digits, or to as many as resolve `spread`.

    The integer part is not rounded below 1e15.
    """
    if not value or not isfinite(value):
        return format_exact(value or 0.0)
    decimals = 3 - floor(log10(abs(value)))
    if 0 < spread < abs(value):
        decimals = max(decimals, min(1 - floor(log10(spread)), decimals + 8))
    value = round(value, max(decimals, 0)) if abs(value) < 1e15 else float(f"{value:.4g}")
    text = format_exact(value)
    return f"{Decimal(text):,}" if 10_000 <= abs(value) < 1e15 else text


def format_estimate(column: Column, value: float, spread: float) -> str:
    """Format an estimated value of a number or date column, to a precision that suits `spread`."""
    if column.is_clock:
        return format_clock(round(value, 0 if spread >= 10 else 3))
    if column.kind is not ColumnType.DATE:
        return format_rounded(value, spread)
    unit = _MICROSECONDS_PER_DAY if spread >= _MICROSECONDS_PER_DAY else _MICROSECONDS_PER_SECOND
    return format_exact(from_microseconds(round(value / unit) * unit))


def format_count(count: float) -> str:
    """Format a count, which is fractional if the rows have fractional weights."""
    return f"{count:,.0f}" if count >= 100 or abs(count - round(count)) < 1e-6 else f"{count:.3g}"


def format_quantity(count: float, noun: str, plural: str = "") -> str:
    """Format a count with its noun: "1 row", "2 rows"."""
    text = format_count(count)
    return f"{text} {noun}" if text == "1" else f"{text} {plural or noun + 's'}"


def format_percent(rate: float, decimals: int = 0) -> str:
    """Format `rate` with at least `decimals` decimals, and enough that it does not round to 0% or 100%."""
    distance_to_bound = 100 * min(rate, 1 - rate)
    if 1e-9 < distance_to_bound < 9.95:
        decimals = max(decimals, 1, -floor(log10(distance_to_bound)))
    return f"{rate:.{decimals}%}"


def format_bits(n_bits: float) -> str:
    return f"{n_bits:,.1f} bits"


def join_items(items: Sequence[str], conjunction: str = "or") -> str:
    """Join `items` as in "a, b or c"."""
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def format_categories(column: Column, categories: Set[Category]) -> list[str]:
    """Format categories in column order. Three or more contiguous ordered ones become "from a to c"."""
    indices = sorted(column.category_indices[category] for category in categories)
    texts = []
    for _, run in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        names = [format_name(column.levels[index]) for _, index in run]
        if column.pooled_count:  # Without quotes, "other" means the pooled categories.
            names = [f'"{name}"' if name.casefold() == "other" else name for name in names]
        if column.kind is ColumnType.ORDERED and len(names) > 2:
            texts.append(f"from {names[0]} to {names[-1]}")
        else:
            texts += names
    return texts


def format_alternatives(condition: Condition, column: Column) -> list[str]:
    """Format the alternatives that `condition` accepts, without the column name: ["<= 30", "missing"]."""
    match condition:
        case IsMissing():
            return ["missing"]
        case IsPresent():
            return ["present"]
        case OneOf():
            alternatives = format_categories(column, condition.levels) or ["other"]
        case AtMost():
            alternatives = [f"<= {format_exact(condition.threshold, column)}"]
        case Above():
            alternatives = [f"> {format_exact(condition.threshold, column)}"]
    return [*alternatives, "missing"] if condition.or_missing else alternatives


def format_condition(condition: Condition, column: Column) -> str:
    """Format as in "age <= 30 or missing", "job is clerk or nurse" and "income is missing"."""
    separator = " " if isinstance(condition, AtMost | Above) else " is "
    return format_name(column.name) + separator + join_items(format_alternatives(condition, column))


def format_domain(domain: Domain) -> str:
    """Format as in "30 < age <= 50" and "job is clerk, unseen or missing"."""
    return join_items(_format_disjuncts(domain))


def format_rule(path: Path) -> str:
    """Format the conjunction of the domains of `path`."""
    terms = []
    for domain in path.values():
        disjuncts = _format_disjuncts(domain)
        text = join_items(disjuncts)
        terms.append(f"({text})" if len(disjuncts) > 1 and len(path) > 1 else text)
    return " and ".join(terms) or "always"


def _format_disjuncts(domain: Domain) -> list[str]:
    """Format the alternatives of `domain`. The first includes the column name.

    "missing" is omitted for a column that had no missing value in training, unless nothing else is left.
    """
    name = format_name(domain.column.name)
    is_relevant = domain.column.missing_count or not replace(domain, missing=False)
    missing = ["missing"] if domain.missing and is_relevant else []
    if isinstance(domain, CategoryDomain):
        if domain.unseen and len(domain.levels) == len(domain.column.levels):
            values = ["present"]
        else:
            values = format_categories(domain.column, domain.levels)
            if domain.unseen:
                values.append("other" if domain.column.pooled_count else "unseen")
    elif not domain.present:
        values = []
    elif domain.above is None and domain.at_most is None:
        values = ["present"]
    else:
        return [_format_bounds(name, domain), *missing]
    first, *others = [*values, *missing] or [""]
    return [f"{name} is {first}", *others]


def _format_bounds(name: str, domain: IntervalDomain) -> str:
    if domain.at_most is None:
        return f"{name} > {format_exact(domain.above, domain.column)}"
    if domain.above is None:
        return f"{name} <= {format_exact(domain.at_most, domain.column)}"
    low, high = (format_exact(bound, domain.column) for bound in (domain.above, domain.at_most))
    return f"{low} < {name} <= {high}"


def get_display_width(text: str) -> int:
    """Return the width in terminal cells: 2 for a wide East Asian character, 0 for a combining one."""
    if text.isascii():
        return len(text)
    return sum(
        2 if east_asian_width(character) in "WF" else 1 for character in text if not combining(character)
    )


def align_columns(rows: Sequence[Sequence[str]], alignments: str, indent: str = "") -> list[str]:
    """Return the lines of a table. `alignments` has "<" or ">" for each column.

    A row may omit its last cells. A row of one cell does not affect the column widths.
    """
    widths = [0] * len(alignments)
    for row in rows:
        if len(row) > 1:
            for index, width in enumerate(map(get_display_width, row)):
                if widths[index] < width <= _MAX_COLUMN_WIDTH:
                    widths[index] = width
    lines = []
    for row in rows:
        cells = []
        for cell, width, alignment in zip(row, widths, alignments, strict=False):
            padding = " " * (width - get_display_width(cell))
            cells.append(cell + padding if alignment == "<" else padding + cell)
        lines.append((indent + "  ".join(filter(None, cells))).rstrip())
    return lines
