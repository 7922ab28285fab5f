"""Type inference for NumPy arrays and Python objects, and the conversion of values to categories."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from mdltree.data.clock import convert_seconds_to_time, convert_time_to_seconds
from mdltree.data.schema import DURATION, TIME_OF_DAY, UTC_TIME, Category, Column, ColumnType, to_microseconds
from mdltree.data.table import MISSING, ColumnData, build_category_column, drop_unused_categories
from mdltree.errors import DataError

MAX_EXACT_INTEGER = 2**53

_BOOLEAN_TYPES = {bool, np.bool_}
_MIN_TIMESTAMP = to_microseconds(date.min)
_YEAR_10000 = to_microseconds(date.max) + 86_400e6
# Many databases store 9999-12-31 23:59:59.999999, which as a float rounds up into the year 10000.
_MAX_TIMESTAMP = float(np.nextafter(_YEAR_10000, 0))
# Non-negative integers below this limit are their own category codes, which avoids a sort.
_DIRECT_CODE_LIMIT = 256


def convert_numpy_array(name: str, values: np.ndarray, missing_mask: np.ndarray | None = None) -> ColumnData:
    """Convert a 1-D array. `missing_mask` is for integers and booleans, which have no missing value."""
    if values.ndim > 1:
        raise _make_nested_values_error(name)
    match values.dtype.kind:
        case "f":
            is_supported = values.dtype.char in "fd" and values.dtype.isnative
            return Column(name, ColumnType.NUMBER), values if is_supported else values.astype(np.float64)
        case "i" | "u":
            return Column(name, ColumnType.NUMBER), _convert_integers(name, values, missing_mask)
        case "b":
            codes = values.astype(np.int32)
            if missing_mask is not None:
                codes[missing_mask] = MISSING
            return drop_unused_categories(Column(name, ColumnType.CATEGORY, (False, True)), codes)
        case "M":
            return Column(name, ColumnType.DATE), _convert_datetimes(name, values)
        case "m":
            return Column(name, ColumnType.NUMBER, unit=DURATION), values / np.timedelta64(1, "s")
        case "c":
            raise DataError(
                f"Complex data not supported: column {name!r}. Pass its real and imaginary parts."
            )
        case _:
            return convert_objects(name, values)


def _convert_integers(name: str, integers: np.ndarray, missing_mask: np.ndarray | None = None) -> np.ndarray:
    floats = integers.astype(np.float64)
    if len(floats) and max(floats.max(), -floats.min()) >= MAX_EXACT_INTEGER:
        _check_values_stay_distinct(name, integers, floats, "integers above 2^53", "Subtract an offset")
    if missing_mask is not None:
        floats[missing_mask] = np.nan
    return floats


def _convert_datetimes(name: str, timestamps: np.ndarray) -> np.ndarray:
    is_valid = ~np.isnat(timestamps)
    floats = timestamps.astype("datetime64[us]").view(np.int64).astype(np.float64)
    floats[~is_valid] = np.nan
    if np.datetime_data(timestamps.dtype)[0] == "ns" and (timestamps.view(np.int64)[is_valid] % 1000).any():
        description = "timestamps within a microsecond"
        _check_values_stay_distinct(name, timestamps[is_valid], floats[is_valid], description, "Round them")
    if (floats < _MIN_TIMESTAMP).any() or (floats > _YEAR_10000).any():
        raise DataError(
            f"Column {name!r} has a date outside the years 1 to 9999. Correct it, or mark it as missing."
        )
    return np.minimum(floats, _MAX_TIMESTAMP, out=floats)


def _check_values_stay_distinct(
    name: str, exact: np.ndarray, floats: np.ndarray, description: str, hint: str
) -> None:
    if len(np.unique(floats)) < len(np.unique(exact)):
        raise DataError(
            f"Column {name!r} has {description} that a tree cannot distinguish. "
            f"{hint}, pass the column as text, or exclude it."
        )


def convert_objects(name: str, values: Any) -> ColumnData:
    """Convert an array of strings or Python objects. Values of mixed types are converted to text."""
    import pandas as pd

    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise _make_nested_values_error(name) from error
    distinct = convert_to_list(distinct)
    if values.dtype.name == "object" and _has_booleans_and_numbers(values, codes, distinct):
        texts = [
            None if code == MISSING else convert_to_text(value)
            for code, value in zip(codes, values, strict=True)
        ]
        return convert_objects(name, np.array(texts, object))
    return _convert_factorized(name, codes, distinct)


def _make_nested_values_error(name: str) -> TypeError:
    # scikit-learn's estimator checks require this exception type and wording.
    return TypeError(
        f"Column {name!r} holds lists, dicts or other nested values, but each argument must be a string, "
        "a date or a number. Flatten it into separate columns."
    )


def _has_booleans_and_numbers(values: Any, codes: np.ndarray, distinct: list[Any]) -> bool:
    """Return whether factorization may have merged True with 1, or False with 0."""
    if set(map(type, distinct)) <= {str} or {0, 1}.isdisjoint(distinct):
        return False
    types = set(map(type, np.asarray(values)[codes != MISSING]))
    return bool(types & _BOOLEAN_TYPES and types - _BOOLEAN_TYPES)


def convert_to_list(values: Any) -> list[Any]:
    """Convert a pandas array to a list. Its own `tolist` is slow on Arrow-backed strings."""
    return np.asarray(values, object).tolist()


def _convert_factorized(name: str, codes: np.ndarray, distinct: Sequence[Any]) -> ColumnData:
    """Build a column from its `distinct` values and each row's index into them, or MISSING."""
    types = set(map(type, distinct))

    def are_all(base: Any) -> bool:
        return all(issubclass(value_type, base) for value_type in types)

    def build_column(column_type: ColumnType, numbers: Any, unit: str | None = None) -> ColumnData:
        # MISSING indexes the NaN.
        return Column(name, column_type, unit=unit), np.append(numbers, np.nan)[codes]

    if types and not types & _BOOLEAN_TYPES:
        if are_all(timedelta | np.timedelta64):
            return build_column(ColumnType.NUMBER, [convert_to_scalar(value) for value in distinct], DURATION)
        if are_all(time):
            return build_column(ColumnType.NUMBER, list(map(convert_time_to_seconds, distinct)), TIME_OF_DAY)
        if are_all(int | np.integer):
            return build_column(ColumnType.NUMBER, _convert_integers(name, np.array(distinct, object)))
        if are_all(Real | Decimal):
            return build_column(ColumnType.NUMBER, [float(value) for value in distinct])
        if are_all(date | np.datetime64):
            timestamps = [convert_to_timestamp(value) for value in distinct]
            return build_column(ColumnType.DATE, timestamps, _get_zone_unit(name, distinct))
    return build_category_column(name, codes, convert_to_categories(distinct))


def _get_zone_unit(name: str, dates: Sequence[Any]) -> str | None:
    has_zone = {value.tzinfo is not None for value in dates if isinstance(value, datetime)}
    if len(has_zone) > 1:
        raise DataError(f"Column {name!r} mixes timestamps with and without a time zone. Give each its zone.")
    return UTC_TIME if True in has_zone else None


def convert_categorical(name: str, codes: np.ndarray, values: Sequence[Any], ordered: bool) -> ColumnData:
    """Build a column from `codes` into `values`. Only an ordered column keeps its unused categories."""
    categories = convert_to_categories(values)
    if ordered:
        return Column(name, ColumnType.ORDERED, tuple(categories)), codes.astype(np.int32)
    return drop_unused_categories(*build_category_column(name, codes, categories))


def convert_to_timestamp(value: Any) -> float:
    """Convert a Python, NumPy or pandas date to microseconds since 1970."""
    if isinstance(value, np.datetime64):
        return min(float(value.astype("datetime64[us]").astype(np.int64)), _MAX_TIMESTAMP)
    if hasattr(value, "to_pydatetime"):
        value = value.to_pydatetime(warn=False)
    return min(to_microseconds(value), _MAX_TIMESTAMP)


def convert_to_scalar(value: Any) -> Category:
    """Convert a value of any library to a str, bool, int or float. A duration becomes seconds."""
    if type(value) in (str, bool, int, float):
        return value
    if isinstance(value, date | np.datetime64):
        return str(np.datetime_as_string(np.datetime64(int(convert_to_timestamp(value)), "us"), "auto"))
    if isinstance(value, timedelta):
        return value / timedelta(seconds=1)
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal | np.floating):
        return float(value)
    return value.item() if isinstance(value, np.bool_ | np.integer) else str(value)


def convert_to_text(value: Any) -> str:
    """Convert a value to its category in a mixed-type column. Both 2 and 2.0 become "2"."""
    scalar = convert_to_scalar(value)
    return str(int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar)


def convert_to_categories(values: Sequence[Any]) -> Sequence[Category]:
    """Convert `values` to scalars of a single type, which is str if they have no common type."""
    if set(map(type, values)) <= {str}:
        return values
    scalars = list(map(convert_to_scalar, values))
    types = set(map(type, scalars))
    if types == {int, float}:
        return list(map(float, scalars))
    return scalars if len(types) == 1 else list(map(convert_to_text, scalars))


def convert_to_category(column: Column, array: np.ndarray) -> ColumnData:
    """Convert a numeric or date column to a categorical one. Integral floats become integer categories."""
    if column.is_categorical:
        return column, array
    if (
        column.kind is ColumnType.NUMBER
        and column.unit != TIME_OF_DAY
        and len(array)
        and array.min() >= 0
        and (maximum := array.max()) < _DIRECT_CODE_LIMIT
    ):
        codes = array.astype(np.int32)
        if (codes == array).all():
            converted = Column(column.name, ColumnType.CATEGORY, tuple(range(int(maximum) + 1)))
            return drop_unused_categories(converted, codes)
    missing_mask = np.isnan(array)
    distinct = np.unique(array[~missing_mask])
    codes = np.where(missing_mask, MISSING, np.searchsorted(distinct, array)).astype(np.int32)
    categories = distinct.tolist()
    if column.kind is ColumnType.DATE:
        categories = np.datetime_as_string(distinct.astype("datetime64[us]"), "auto").tolist()
    elif column.unit == TIME_OF_DAY:
        categories = [str(convert_seconds_to_time(seconds)) for seconds in categories]
    elif all(category.is_integer() for category in categories):
        categories = [int(category) for category in categories]
    return build_category_column(column.name, codes, categories)
