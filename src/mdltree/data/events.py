"""Targets of two columns: a number of events, and the exposure or time over which they were observed.

The events always come first. In survival data they are 0 for a censored row, and otherwise 1.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mdltree.data.conversion import convert_to_column, convert_to_table
from mdltree.data.dataset import convert_to_numeric_target
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import ColumnData
from mdltree.errors import DataError

ROW_EXPOSURE = ""  # The name of the exposure column if every row has an exposure of 1.
MAX_VALUE = 1e100
_EVENT_LABELS = {"0": 0, "no": 0, "n": 0, "false": 0, "1": 1, "yes": 1, "y": 1, "true": 1}


def convert_counts(counts: ColumnData, exposure: ColumnData | None) -> tuple[ColumnData, ColumnData]:
    """Return the validated events and exposure of a Poisson target."""
    counts = _convert_non_negative("count", *counts)
    if exposure is None:
        return counts, (Column(ROW_EXPOSURE, ColumnType.NUMBER), np.ones(len(counts[1])))
    column, values = _convert_non_negative("exposure", *exposure)
    if ((counts[1] > 0) & (values == 0)).any():
        raise DataError(
            f"The exposure {column.name!r} is 0 in a row where {counts[0].name!r} has events, so the rate "
            "is infinite. Correct the exposure, or make it a missing value to exclude the row."
        )
    return counts, (_rename_duplicate(column, counts[0], "exposure"), values)


def convert_survival_times(event: ColumnData, time: ColumnData) -> tuple[ColumnData, ColumnData]:
    """Return the validated events and times of a survival target."""
    column, values = event
    if column.is_categorical:
        labels = [str(level).lower().removesuffix(".0") for level in column.levels]
        found = [repr(level) for level in column.levels]
        values = np.array([*(_EVENT_LABELS.get(label, -1) for label in labels), np.nan])[values]
    else:
        found = [f"{value:g}" for value in np.unique(values[~np.isnan(values)])[:5]]
    if ((values != 0) & (values != 1) & ~np.isnan(values)).any():
        hint = (
            " If 1 is censored and 2 is an event, as in R, subtract 1." if found[-1].strip("'") == "2" else ""
        )
        raise DataError(
            f"The event column {column.name!r} is ambiguous: its values include {', '.join(found[:5])}. "
            f"Recode it as 1 or true for an event, and 0 or false for a censored row.{hint}"
        )
    time_column, times = _convert_non_negative("time", *time)
    event_column = _rename_duplicate(Column(column.name, ColumnType.NUMBER), time_column, "event")
    return (event_column, values.astype(np.float64)), (time_column, times)


def split_survival_target(y: Any) -> tuple[ColumnData, ColumnData]:
    """Return the event and time columns of a structured array or a data frame that has only those two."""
    columns: list[ColumnData] = []
    if names := getattr(getattr(y, "dtype", None), "names", None):
        columns = [convert_to_column(name, np.ascontiguousarray(y[name])) for name in names]
    elif hasattr(y, "columns"):
        columns = list(convert_to_table(y).iter_columns())
    if len(columns) != 2:
        raise DataError(
            "A survival target y must be a structured array or a data frame with two columns: the event "
            'indicator, then the time. For example, y = frame[["event", "time"]].'
        )
    first, second = columns
    return (second, first) if second[0].is_categorical and not first[0].is_categorical else (first, second)


def _convert_non_negative(role: str, column: Column, values: np.ndarray) -> ColumnData:
    column, values = convert_to_numeric_target(column, values)
    if column.kind is not ColumnType.NUMBER:
        hint = "Subtract the start date" if column.kind is ColumnType.DATE else "Correct its other values"
        raise DataError(f"The {role} {column.name!r} must be numeric, but its type is {column.kind}. {hint}.")
    values = np.add(values, 0.0, dtype=np.float64)  # Converts -0 to 0.
    if len(invalid := values[(values < 0) | (values > MAX_VALUE)]):
        raise DataError(
            f"The {role} {column.name!r} must be finite and not negative, but it contains {invalid[0]:g}. "
            "Correct the value, or make it a missing value to exclude the row."
        )
    return column, values


def _rename_duplicate(column: Column, other: Column, role: str) -> Column:
    return replace(column, name=f"{column.name} ({role})") if column.name == other.name else column
