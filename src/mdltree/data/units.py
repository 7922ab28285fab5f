"""Units: recording the training scale of a column, and checking new data against a model's units."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

import numpy as np

from mdltree.data.schema import DURATION, NAIVE_TIME, TIME_OF_DAY, UTC_TIME, Column, ColumnType
from mdltree.data.table import Table
from mdltree.errors import DataError, UnconfirmedUnitError

_SYNONYMS = """
$ US$ USD dollar; € EUR euro; £ GBP; ¥ 円 JPY yen; ¥ 元 CNY; ₹ Rs Rs. INR; $ C$ CA$ CAD;
$ A$ AU$ AUD; $ NZ$ NZD; R$ BRL;
Fr. CHF; zł PLN; Kč CZK; kr kr. SEK; kr kr. NOK; kr kr. DKK; % pct percent; kg kilo; g gr gram; lb pound;
m meter metre; cm; km; mm; mi mile; ft feet foot; in inch inche; l liter litre; ml; s sec second; min minute;
h hr hour; d day; mo month; y yr year; km/h kmh kph
"""
_SYNONYM_SETS = [set(group.casefold().split()) for group in _SYNONYMS.split(";")]
_SYNONYM_SETS.append({TIME_OF_DAY, DURATION})  # Text such as 01:30:00 may be either.
_DESCRIPTIONS = {
    TIME_OF_DAY: "times of day",
    DURATION: "durations",
    UTC_TIME: "timestamps with a time zone",
    NAIVE_TIME: "naive timestamps, without a time zone",
    "%": "percentages (%)",
    None: "numbers without a unit",
}
_LOW_QUANTILE = 0.05
_OFF_SCALE_FACTOR = 4  # Less than the ratio of common units, and more than ordinary drift.
_MIN_FRACTION_COUNT = 10
_MAX_FRACTION_THRESHOLD = 2

_are_units_assumed = ContextVar("are_units_assumed", default=False)


@contextmanager
def assume_units() -> Iterator[None]:
    """Within the block, values are taken to be in the model's units where only one side states a unit.

    Two different stated units, such as kg and g, remain an error.
    """
    token = _are_units_assumed.set(True)
    try:
        yield
    finally:
        _are_units_assumed.reset(token)


def bind_unit_context[T, R](function: Callable[[T], R]) -> Callable[[T], R]:
    """Return a function to which the current `assume_units` block applies in any thread or process."""
    return partial(_call_with_assumed_units, function) if _are_units_assumed.get() else function


def _call_with_assumed_units[T, R](function: Callable[[T], R], argument: T) -> R:
    with assume_units():
        return function(argument)


def get_unit(column: Column) -> str | None:
    """Return the unit of a column of data, in which a date without a time zone is naive."""
    return column.unit or (NAIVE_TIME if column.kind is ColumnType.DATE else None)


def describe_unit(unit: str | None) -> str:
    return _DESCRIPTIONS.get(unit) or f"values in {unit}"


def are_same_unit(first: str, second: str) -> bool:
    keys = {first.casefold().removesuffix("."), second.casefold().removesuffix(".")}
    return first == second or any(keys <= synonyms for synonyms in _SYNONYM_SETS)


def merge_units(name: str, first: str | None, second: str | None) -> str | None:
    """Return the unit of a column whose parts have the units `first` and `second`."""
    if first and second and not are_same_unit(first, second):
        raise DataError(
            f"Column {name!r} has {describe_unit(first)} in one part of the data, but "
            f"{describe_unit(second)} in another. Convert them to one unit."
        )
    return min(filter(None, (first, second)), default=None)  # DURATION sorts before TIME_OF_DAY.


def count_magnitudes(column: Column, array: np.ndarray) -> Counter[tuple[int, int]]:
    """Count the non-zero magnitudes of a number column with a unit, by exponent and two leading digits."""
    if column.kind is not ColumnType.NUMBER or column.unit is None:
        return Counter()
    magnitudes = np.abs(array, dtype=np.float64)
    magnitudes = magnitudes[(magnitudes > 1e-300) & (magnitudes < 1e300)]
    exponents = np.floor(np.log10(magnitudes)) - 1
    keys, counts = np.unique(exponents * 1000 + np.floor(magnitudes / 10**exponents), return_counts=True)
    return Counter({divmod(int(key), 1000): int(count) for key, count in zip(keys, counts, strict=True)})


def record_scale(column: Column, magnitudes: Counter[tuple[int, int]]) -> Column:
    """Return a training column as a model stores it. `magnitudes` is the sum of `count_magnitudes`."""
    if not magnitudes:
        return replace(column, unit=get_unit(column)) if column.kind is ColumnType.DATE else column
    keys = sorted(magnitudes)
    cumulative_counts = np.cumsum([magnitudes[key] for key in keys])
    low_exponent, low_digits = keys[np.searchsorted(cumulative_counts, _LOW_QUANTILE * cumulative_counts[-1])]
    high_exponent, high_digits = keys[-1]
    scale = float(f"{low_digits}e{low_exponent}"), float(f"{high_digits + 1}e{high_exponent}")
    return replace(column, scale=scale)


def record_scales(table: Table) -> Table:
    """Apply `record_scale` to each column of a whole training table."""
    columns = tuple(
        record_scale(column, count_magnitudes(column, array)) if get_unit(column) else column
        for column, array in table.iter_columns()
    )
    return Table(columns, table.arrays, table.n_rows)


def check_units(column: Column, source_column: Column, array: np.ndarray) -> None:
    """Raise DataError unless `array`, the values of `source_column`, is in the unit of a model's `column`."""
    expected, actual = column.unit, get_unit(source_column)
    # A data frame keeps its units after arithmetic, so "%" on both sides may hide a division by 100.
    is_confirmed = source_column.scale is not None or _are_units_assumed.get()
    if expected == actual == "%" and not is_confirmed and _differs_hundredfold(column, array):
        raise UnconfirmedUnitError(
            f"Column {column.name!r} holds percentages from {np.nanmin(array):g} to {np.nanmax(array):g}, "
            "far from those of training, so one of the two may be fractions. Convert the values, or confirm "
            "them with --assume-units (in Python, `with mdltree.assume_units():`)."
        )
    if expected == actual or (expected and actual and are_same_unit(expected, actual)):
        return
    if (expected is None and actual not in ("%", TIME_OF_DAY)) or np.isnan(array).all():
        return
    training_text, actual_text = describe_unit(expected), describe_unit(actual)
    if expected and actual and column.kind is ColumnType.NUMBER:
        raise DataError(
            f"Column {column.name!r} held {training_text} in training, but holds {actual_text} here. "
            "Convert the values to the training unit. In a data frame from read_table, then also set "
            f"attrs['units'][{column.name!r}] = {expected!r}."
        )
    if _are_units_assumed.get():
        return
    if column.kind is ColumnType.NUMBER and actual != TIME_OF_DAY:
        magnitudes = np.abs(array[np.isfinite(array) & (array != 0)])
        if not len(magnitudes):
            return
        if expected is None and _are_fractions_expected(column.max_threshold, magnitudes):
            training_text += f", apparently fractions (the model compares them with {column.max_threshold:g})"
        elif column.scale and _is_off_scale(column, magnitudes):
            training_text += ", typically from {:g} to {:g},".format(*column.scale)
        else:
            return
        actual_text += f" from {np.nanmin(array):g} to {np.nanmax(array):g}"
    raise UnconfirmedUnitError(
        f"Column {column.name!r} held {training_text} in training, but holds {actual_text} here. Convert the "
        "values, or confirm that they are comparable as they are with --assume-units "
        "(in Python, `with mdltree.assume_units():`)."
    )


def confirm_units(
    table: Table, schema: Sequence[Column], confirmed_names: set[str], scan: Callable[[], Iterable[Table]]
) -> Table:
    """Give one batch of a file the model's units, if any of the batches that `scan` yields confirms them.

    One batch of a sorted file may lie far from the training scale. `confirmed_names` is kept between batches.
    """
    model_columns = {column.name: column for column in schema if column.kind is ColumnType.NUMBER}
    columns = list(table.columns)
    for index, source_column in enumerate(columns):
        if (column := model_columns.get(source_column.name)) is None:
            continue
        if not _is_confirmed(column, table):
            if column.name not in confirmed_names and not any(
                _is_confirmed(column, batch) and _has_distinct_values(batch[column.name][1])
                for batch in scan()
            ):
                check_units(column, *table[column.name])
            confirmed_names.add(column.name)
            columns[index] = replace(source_column, unit=column.unit, scale=column.scale)
    return Table(tuple(columns), table.arrays, table.n_rows)


def _is_confirmed(column: Column, table: Table) -> bool:
    try:
        check_units(column, *table[column.name])
    except UnconfirmedUnitError:
        return False
    return True


def _has_distinct_values(array: np.ndarray) -> bool:
    return len(np.unique(np.abs(array[np.isfinite(array) & (array != 0)]))) > 1


def _is_off_scale(column: Column, magnitudes: np.ndarray) -> bool:
    """Return whether all `magnitudes` lie far to one side of the training scale."""
    assert column.scale is not None
    (low, high), smallest, largest = column.scale, float(magnitudes.min()), float(magnitudes.max())
    if smallest == largest:  # One value may be an outlier, so it is no evidence of another unit.
        return False
    if column.unit == "%" and largest <= 1:
        has_many_values = len(np.unique(magnitudes)) >= _MIN_FRACTION_COUNT
        if low >= 2 or (has_many_values and high >= 10):
            return True
    return largest * _OFF_SCALE_FACTOR < low or smallest > high * _OFF_SCALE_FACTOR


def _differs_hundredfold(column: Column, array: np.ndarray) -> bool:
    """Return whether exactly one of the training percentages and `array` appears to hold fractions."""
    if column.scale is None or len(array) < _MIN_FRACTION_COUNT:
        return False
    (low, high), magnitudes = column.scale, np.abs(array[np.isfinite(array) & (array != 0)])
    if len(magnitudes) < _MIN_FRACTION_COUNT:
        return False
    if high <= _MAX_FRACTION_THRESHOLD:
        return bool(np.median(magnitudes) > 10 * high)
    return bool(low >= 2 and magnitudes.max() <= 1 and _has_distinct_values(magnitudes))


def _are_fractions_expected(threshold: float, percentages: np.ndarray) -> bool:
    """Return whether a model without units was probably fitted on fractions, as pandas reads a workbook."""
    if not 0 < threshold <= _MAX_FRACTION_THRESHOLD:
        return False
    if percentages.min() <= threshold < percentages.max() <= 100 * threshold:
        return False  # The threshold separates the percentages, and would not separate their fractions.
    median = np.median(percentages)
    return bool(median > 10 * threshold or threshold <= 1 < median)
