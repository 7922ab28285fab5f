"""Write values into a copy of the caller's data frame or array, preserving its type and dtypes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.clock import ClockSeconds, convert_seconds_to_time
from mdltree.data.conversion import convert_to_array, has_column_names, is_pandas
from mdltree.data.values import convert_to_text


class ColumnUpdate(NamedTuple):
    key: str | int  # A column name, or a column index for unnamed data. A new name appends a column.
    rows: np.ndarray
    values: list[Any]  # At least one, from `decode_values`.


def apply_updates(data: Any, updates: Sequence[ColumnUpdate]) -> Any:
    """Return a copy of `data` with `updates` applied. All other values are unchanged."""
    if is_pandas(data):
        return _update_pandas_frame(data, updates)
    if not has_column_names(data):
        return _update_array(data, updates)
    if isinstance(data, np.ndarray | Mapping | list):
        return _update_records(data, updates)
    if type(data).__module__.startswith("polars"):
        return _update_polars_frame(data, updates)
    if type(data).__name__ == "RecordBatch":
        table = _update_arrow_table(sys.modules["pyarrow"].table(data), updates)
        return table.combine_chunks().to_batches()[0] if len(table) else data
    return _update_arrow_table(data, updates)


def _update_array(data: Any, updates: Sequence[ColumnUpdate]) -> np.ndarray:
    array = np.array(convert_to_array(data))
    for column_index, rows, values in updates:
        if array.dtype.kind == "f" and isinstance(values[0], str | datetime):
            array = array.astype(object)
        array[rows, int(column_index)] = _convert_to_durations(values) if array.dtype.kind == "m" else values
    if isinstance(data, list | tuple) and all(isinstance(value, int | float) for value in array.flat):
        return np.array(array.tolist())
    return array


def _update_records(data: Any, updates: Sequence[ColumnUpdate]) -> Any:
    """Update a structured array, a list of row dicts or a dict of columns."""
    import pandas as pd

    if isinstance(data, np.ndarray):
        frame = _update_pandas_frame(pd.DataFrame(data), updates)
        dtypes = {name: data.dtype[name] for name in data.dtype.names or ()}
        return frame.to_records(index=False, column_dtypes=dtypes).view(type(data))
    frame = _update_pandas_frame(pd.DataFrame(data, dtype=object), updates)
    return frame.to_dict("records" if isinstance(data, list) else "list")


def _update_pandas_frame(data: Any, updates: Sequence[ColumnUpdate]) -> Any:
    frame = data.copy()
    names = [str(name) for name in data.columns]
    for key, rows, values in updates:
        if isinstance(key, str) and key not in names:
            frame[key] = values
        else:
            column_index = names.index(key) if isinstance(key, str) else key
            frame.isetitem(column_index, _update_pandas_series(frame.iloc[:, column_index], rows, values))
    return frame


def _update_pandas_series(series: Any, rows: np.ndarray, values: list[Any]) -> Any:
    dtype = series.dtype
    values = _format_clock_values(values, is_text=dtype.name.startswith(("str", "large_str", "category")))
    if dtype.name == "null[pyarrow]" or _has_placeholder_dtype(
        len(series), values, is_float=dtype.kind == "f", is_string=dtype.name.startswith("str")
    ):
        return values

    if hasattr(dtype, "pyarrow_dtype"):
        return type(series.array)(_update_arrow_array(series.array.__arrow_array__(), rows, values))
    series = series.copy()
    if dtype.name == "category":
        values = _restore_objects(values, dtype.categories)
        series = series.cat.add_categories(sorted(set(values) - set(dtype.categories)))
    elif dtype.name == "object" and isinstance(values[0], str):
        objects = series.dropna().unique()
        if not {0, 1}.isdisjoint(objects):  # `unique` treats True and 1 as equal, and drops one of them.
            objects = series.dropna()
        values = _restore_objects(values, objects)
    elif isinstance(dtype, sys.modules["pandas"].SparseDtype):
        series = series.sparse.to_dense()
    series.iloc[rows] = _convert_to_pandas_array(values, series)
    return series


def _convert_to_pandas_array(values: list[Any], series: Any) -> Any:
    """Convert `values` to the dtype of `series`."""
    pd, dtype = sys.modules["pandas"], series.dtype
    if dtype.name == "object":
        return _convert_to_example_type(values, example=next(iter(series.dropna()), None))
    if dtype.name.startswith("interval"):
        return pd.array(_restore_objects(values, series.dropna().unique()), dtype)
    if dtype.kind == "M":
        timestamps = pd.DatetimeIndex(values)
        if time_zone := getattr(dtype, "tz", None):
            timestamps = timestamps.tz_localize(UTC).tz_convert(time_zone)
        return timestamps.astype(dtype)
    if dtype.kind == "m":
        return pd.array(_convert_to_durations(values)).astype(dtype)
    return pd.array(np.rint(values) if dtype.kind in "iu" else values, dtype)


def _update_polars_frame(data: Any, updates: Sequence[ColumnUpdate]) -> Any:
    pl = sys.modules["polars"]
    frame = data.lazy().collect()
    for name, rows, values in updates:
        dtype = frame.schema.get(name, pl.Null)
        values = _convert_temporal_values(values, is_duration=dtype == pl.Duration, is_time=dtype == pl.Time)
        values = _format_clock_values(values, is_text=dtype in (pl.String, pl.Categorical, pl.Enum))
        series = pl.Series(name, values)
        if dtype == pl.Enum and (new_categories := sorted(set(values) - set(dtype.categories))):
            dtype = pl.Enum([*dtype.categories, *new_categories])
        if dtype != pl.Null and not _has_placeholder_dtype(
            len(frame), values, is_float=dtype.is_float(), is_string=dtype == pl.String
        ):
            if dtype.is_integer() and series.dtype.is_float():
                series = series.round()
            series = frame[name].cast(dtype).clone().scatter(rows, series.cast(dtype))
        frame = frame.with_columns(series)
    return frame.lazy() if isinstance(data, pl.LazyFrame) else frame


def _update_arrow_table(table: Any, updates: Sequence[ColumnUpdate]) -> Any:
    pa = sys.modules["pyarrow"]
    for name, rows, values in updates:
        if name not in table.column_names:
            table = table.append_column(name, pa.array(values))
            continue
        field = table.field(name)
        if field.type == pa.null() or _has_placeholder_dtype(
            len(table), values, is_float=pa.types.is_floating(field.type), is_string=field.type == pa.string()
        ):
            column = pa.array(values)
        else:
            column = _update_arrow_array(table[name], rows, values)
        # Reusing the field preserves its metadata and nullability.
        table = table.set_column(table.column_names.index(name), field.with_type(column.type), column)
    return table


def _update_arrow_array(array: Any, rows: np.ndarray, values: list[Any]) -> Any:
    from mdltree.io.formats.arrow import decode_array, scatter_values  # Imports pyarrow.

    pa = sys.modules["pyarrow"]
    arrow_type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if pa.types.is_integer(arrow_type):
        limits = np.iinfo(str(arrow_type))
        integers = [
            min(max(round(value), limits.min), limits.max) if isinstance(value, float) else int(value)
            for value in values
        ]
        return scatter_values(array, rows, pa.chunked_array([integers], arrow_type))
    if "binary" in str(decode_array(array).type) or arrow_type == pa.uuid():
        values = _restore_objects(values, set(array.to_pylist()) - {None})
    values = _convert_temporal_values(
        values, is_duration=pa.types.is_duration(arrow_type), is_time=pa.types.is_time(arrow_type)
    )
    values = _format_clock_values(values, is_text="string" in str(arrow_type))
    return scatter_values(array, rows, pa.chunked_array([values]).cast(arrow_type, safe=False))


def _has_placeholder_dtype(row_count: int, values: list[Any], *, is_float: bool, is_string: bool) -> bool:
    """Return whether an all-missing column has a default dtype, float or string, that `values` do not fit."""
    if len(values) != row_count:
        return False
    if is_float:
        return type(values[0]) not in (int, float)
    return is_string and not isinstance(values[0], str)


def _format_clock_values(values: list[Any], is_text: bool) -> list[Any]:
    """Convert times and durations to text for a text column. Other values are unchanged."""
    return list(map(str, values)) if is_text and isinstance(values[0], ClockSeconds) else values


def _convert_to_durations(seconds: list[float]) -> list[timedelta]:
    return [timedelta(seconds=value) for value in seconds]


def _convert_temporal_values(values: list[Any], *, is_duration: bool, is_time: bool) -> list[Any]:
    """Models store both as seconds. A categorical column stores a time of day as an ISO 8601 string."""
    if is_time:
        convert = time.fromisoformat if isinstance(values[0], str) else convert_seconds_to_time
        return list(map(convert, values))
    return _convert_to_durations(values) if is_duration else values


def _restore_objects(categories: list[Any], objects: Iterable[Any]) -> list[Any]:
    """Replace each category by the one of `objects` that has the same text, such as a `pd.cut` interval."""
    objects_by_text = {convert_to_text(value): value for value in objects}
    return [objects_by_text.get(convert_to_text(category), category) for category in categories]


def _convert_to_example_type(values: list[Any], example: Any) -> list[Any]:
    """Convert `values` to the type of `example`, another element of their object column."""
    match values[0], example:
        case datetime(), datetime(tzinfo=None):
            return values
        case datetime(), datetime(tzinfo=time_zone):
            return [value.replace(tzinfo=UTC).astimezone(time_zone) for value in values]
        case datetime(), date():
            return [value.date() for value in values]
        case str() | float(), time():
            return _convert_temporal_values(values, is_duration=False, is_time=True)
        case ClockSeconds(), str():
            return list(map(str, values))
        case float(), timedelta():
            return _convert_to_durations(values)
        case float(), Decimal():
            return [Decimal(repr(value)) for value in values]
        case float(), int() | np.integer():
            return [int(value) if value.is_integer() else value for value in values]
    return values
