"""Alignment of new data to a model's schema: columns by name, and categories by the model's codes."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from mdltree.data.clock import ClockSeconds, convert_time_to_seconds, parse_clock
from mdltree.data.conversion import convert_to_table, has_column_names, make_positional_names
from mdltree.data.schema import UTC_TIME, Category, Column, ColumnType, from_microseconds
from mdltree.data.table import MISSING, UNSEEN, Table, is_missing, remap_codes
from mdltree.data.units import check_units, describe_unit
from mdltree.data.values import convert_to_category, convert_to_scalar, convert_to_text, convert_to_timestamp
from mdltree.errors import DataError, make_unknown_column_error

_TYPE_DESCRIPTIONS = {
    ColumnType.NUMBER: "numbers",
    ColumnType.DATE: "dates",
    ColumnType.CATEGORY: "categories",
    ColumnType.ORDERED: "categories",
}
# float and int come first, because isinstance is slow for the abstract class Real.
_NUMERIC_TYPES = (float, int, Real, Decimal, np.bool_, timedelta)


def align_table(
    data: Any, required_columns: Sequence[Column], all_columns: Sequence[Column], n_jobs: int | None = None
) -> Table:
    """Return a table of exactly `required_columns`. Unnamed data must have `all_columns`, in order."""
    table = convert_to_named_table(data, required_columns, all_columns, n_jobs)
    pairs = ((column, align_array(column, *table[column.name])) for column in required_columns)
    return Table.from_columns(pairs, table.n_rows)


def convert_to_named_table(
    data: Any,
    required_columns: Sequence[Column],
    all_columns: Sequence[Column],
    n_jobs: int | None = None,
    optional_names: Collection[str] = (),
) -> Table:
    """Return a table with at least `required_columns`, with the model's names but the data's own types."""
    all_names = [column.name for column in all_columns]
    required_names = {column.name for column in required_columns}
    names = {*required_names, *optional_names}
    table = convert_to_table(data, names, None if has_column_names(data) else all_names, n_jobs)
    if required_names and not table.columns and all_names == make_positional_names(len(all_names)):
        # The model was fitted on an array, so match the columns of the data frame by index.
        table = convert_to_table(data, names, all_names, n_jobs)
    for column in required_columns:
        if column.name not in table:
            raise make_missing_column_error(column, convert_to_table(data).column_names)
    return table


def make_missing_column_error(column: Column, names: Sequence[str]) -> DataError:
    return DataError(
        f"The model needs a column that the data lacks. {make_unknown_column_error(column.name, names)}"
    )


def align_array(column: Column, source_column: Column, array: np.ndarray) -> np.ndarray:
    """Convert `array` from the representation of `source_column` to that of the model's `column`."""
    if column.is_categorical:
        return _align_categories(column, source_column, array)
    if source_column.kind is column.kind:
        check_units(column, source_column, array)
        return array
    if source_column.is_categorical:  # For example, a column that has only missing values.
        # Digits sort before letters, so in reverse order an error reports the non-numeric text.
        values = [convert_value(column, category) for category in reversed(source_column.levels)][::-1]
        numbers = [convert_to_timestamp(value) if isinstance(value, datetime) else value for value in values]
        return np.array([*numbers, np.nan], np.float64)[array]
    if is_missing(array).all():
        return array
    raise _make_type_error(column, _TYPE_DESCRIPTIONS[source_column.kind])


def _align_categories(column: Column, source_column: Column, array: np.ndarray) -> np.ndarray:
    if (
        source_column.kind is ColumnType.NUMBER
        and any(map(_is_inexact_as_float, column.levels))
        and not is_missing(array).all()
    ):
        raise DataError(
            f"Column {column.name!r} has categories above 2^53, which floats would round. "
            "Pass it as a category, or as text."
        )
    if source_column.is_clock and (indices := _index_clock_categories(column)):
        distinct, codes = np.unique(array, return_inverse=True)
        new_codes = [MISSING if value != value else indices.get(value, UNSEEN) for value in distinct.tolist()]
        return np.array(new_codes, np.int32)[codes]
    source_column, codes = convert_to_category(source_column, array)
    if source_column.levels == column.levels:
        return codes
    return remap_codes(codes, [get_category_index(column, category) for category in source_column.levels])


def _index_clock_categories(column: Column) -> dict[float, int]:
    """Return the code of each category such as "20:51" by its seconds, for a model fitted on such text."""
    texts = (item for item in column.category_indices.items() if isinstance(item[0], str))
    pairs = ((parse_clock(str(text)), index) for text, index in texts)
    return {seconds: index for seconds, index in pairs if seconds == seconds}


def _is_inexact_as_float(category: Category) -> bool:
    return isinstance(category, int) and float(category) != category


def get_category_index(column: Column, category: Any) -> int:
    """Return the code of `category` in `column`, or UNSEEN.

    A mixed-type column is converted to text, in training or at prediction time, so 1 and "1" match.
    """
    indices = column.category_indices
    if category in indices:
        return indices[category]
    if not column.levels or isinstance(column.levels[0], str):
        return indices.get(convert_to_text(category), UNSEEN)
    return indices.get(_parse_category(category), UNSEEN) if isinstance(category, str) else UNSEEN


def _parse_category(text: str) -> Category:
    """Invert `convert_to_text` for booleans and numbers. Any other text is returned unchanged."""
    if text in ("True", "False"):
        return text == "True"
    try:
        number = int(text) if text.removeprefix("-").isdecimal() else float(text)
    except ValueError:
        return text
    return number if convert_to_text(number) == text else text


def convert_value(column: Column, value: Any) -> Any:
    """Convert one value for conditions: to None, a float, a naive datetime, or a canonical category."""
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    if column.is_categorical:
        category = convert_to_scalar(value)
        index = get_category_index(column, category)
        if index == UNSEEN and isinstance(value, time | timedelta):
            index = _index_clock_categories(column).get(_convert_to_seconds(value), UNSEEN)
        return column.levels[index] if index > MISSING else category
    if column.is_clock and (seconds := _convert_to_seconds(value)) == seconds:
        return ClockSeconds(seconds)
    if column.kind is ColumnType.NUMBER and isinstance(value, _NUMERIC_TYPES):
        return float(convert_to_scalar(value) if isinstance(value, timedelta | np.timedelta64) else value)
    if column.kind is ColumnType.DATE and isinstance(value, date | np.datetime64):
        timestamp, unit = convert_to_timestamp(value), UTC_TIME if getattr(value, "tzinfo", None) else None
        if column.unit and (column.unit == UTC_TIME) != bool(unit):
            check_units(column, Column(column.name, column.kind, unit=unit), np.array([timestamp]))
        return from_microseconds(timestamp)
    raise _make_type_error(column, repr(value))


def _convert_to_seconds(value: Any) -> float:
    """Convert a time, a duration, its text or a number to seconds. Any other value gives NaN."""
    if isinstance(value, str):
        return parse_clock(value.strip())
    if isinstance(value, time):
        return convert_time_to_seconds(value)
    if isinstance(value, timedelta | np.timedelta64):
        return float(convert_to_scalar(value))
    return float(value) if isinstance(value, Real | Decimal) else np.nan


def _make_type_error(column: Column, actual: str) -> DataError:
    has_unit = column.unit and column.kind is ColumnType.NUMBER
    expected = describe_unit(column.unit) if has_unit else _TYPE_DESCRIPTIONS[column.kind]
    return DataError(
        f"Column {column.name!r} held {expected} in training, but holds {actual} "
        "here. Convert it, or read the file with read_table."
    )
