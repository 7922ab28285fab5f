"""Conversion of pandas, polars, Arrow and NumPy data to a `Table`. Float columns are not copied."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.schema import MAX_COLUMNS, UTC_TIME, Column, ColumnType
from mdltree.data.table import MISSING, ColumnData, Table, remap_codes
from mdltree.data.values import convert_categorical, convert_numpy_array, convert_objects, convert_to_list
from mdltree.errors import DataError
from mdltree.runtime.threads import ThreadPool


class _NativeColumns(NamedTuple):
    """The unconverted columns of a data frame or array, and the function that converts one of them."""

    names: list[str]
    series: list[Any]
    n_rows: int
    convert_column: Callable[[str, Any], ColumnData]


def make_positional_names(n_columns: int) -> list[str]:
    """Return the default names x0, x1, ... of unnamed columns."""
    return [f"x{index}" for index in range(n_columns)]


def is_pandas(data: Any) -> bool:
    """Return whether `data` is a pandas DataFrame, without importing pandas."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def has_column_names(data: Any) -> bool:
    """Return whether the columns of `data` are identified by name and not by index."""
    if is_pandas(data):
        return any(isinstance(name, str) for name in data.columns)
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if hasattr(data, "toarray"):  # SciPy's DOK sparse matrix is a Mapping.
        return False
    return isinstance(data, Table | Mapping) or hasattr(type(data), "schema")


def convert_to_array(data: Any) -> np.ndarray:
    """Convert unnamed data to an array. Lists keep each value's type, and masked values become NaN."""
    if isinstance(data, str | PathLike):
        raise DataError(f"Expected a table, but got {data!r}. To read a file, pass read_table(path).")
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        return np.where(data.mask, np.nan, data if data.dtype.kind == "f" else data.astype(object))
    return np.array(data, object) if isinstance(data, list | tuple) else np.asarray(data)


def convert_to_table(
    data: Any, only: Collection[str] | None = None, names: list[str] | None = None, n_jobs: int | None = None
) -> Table:
    """Convert every column of `data`, or those named in `only`. `names` renames the columns by index."""
    if isinstance(data, Table):
        return data
    native = _extract_columns(data)
    n_columns = len(native.names)
    if names is None:
        names = native.names if has_column_names(data) else make_positional_names(n_columns)
    elif len(names) != n_columns:
        raise DataError(
            f"The data has {n_columns} columns, which are matched by position, but the model was fitted on "
            f"{len(names)}. Pass them all, in order, or pass a data frame with named columns."
        )
    if n_columns > MAX_COLUMNS:
        raise DataError(f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Select fewer.")
    selected = [
        (name, series)
        for name, series in zip(names, native.series, strict=True)
        if only is None or name in only
    ]
    duplicates = [name for name, count in Counter(name for name, _ in selected).items() if count > 1]
    if duplicates:
        raise DataError(f"Two columns are named {duplicates[0]!r}. Rename or drop one of them.")
    with ThreadPool(n_jobs) as threads:
        converted = threads.map(lambda pair: native.convert_column(*pair), selected, n_cells=native.n_rows)
    # `read_table` stores the aliases that it merged and the units that it removed in `attrs`.
    attributes = data.attrs if is_pandas(data) else {}
    aliases, units = attributes.get("spellings", {}), attributes.get("units")
    pairs = (
        (_add_unit(_add_aliases(column, aliases.get(column.name)), units), array)
        for column, array in converted
    )
    return Table.from_columns(pairs, native.n_rows)


def convert_to_column(name: str, series: Any) -> ColumnData:
    """Convert one series, 1-D array or iterable."""
    if hasattr(series, "iloc"):
        return _convert_pandas_array(name, series.array)
    if type(series).__module__.startswith(("polars", "pyarrow")):
        import narwhals.stable.v2 as nw

        if hasattr(series, "buffers"):  # narwhals accepts only chunked Arrow arrays.
            series = sys.modules["pyarrow"].chunked_array([series])
        return _convert_narwhals_series(name, nw.from_native(series, series_only=True))
    return convert_numpy_array(name, convert_to_array(series if hasattr(series, "dtype") else list(series)))


def _extract_columns(data: Any) -> _NativeColumns:
    if is_pandas(data):
        # The constructor drops `attrs`, which pandas would otherwise deep-copy for each column.
        arrays = [series.array for _, series in sys.modules["pandas"].DataFrame(data).items()]
        return _NativeColumns([str(name) for name in data.columns], arrays, len(data), _convert_pandas_array)
    if isinstance(data, Mapping | list) and has_column_names(data):
        import pandas as pd

        # Without dtype=object, pandas would round large integers in a column with missing values.
        return _extract_columns(pd.DataFrame(data, dtype=object if isinstance(data, list) else None))
    if isinstance(data, np.ndarray) and (fields := data.dtype.names):
        arrays = [convert_to_array(data[field]) for field in fields]
        return _NativeColumns(list(fields), arrays, len(data), convert_numpy_array)
    if has_column_names(data):
        import narwhals.stable.v2 as nw

        if type(data).__name__ == "RecordBatch":
            data = sys.modules["pyarrow"].table(data)
        frame = nw.from_native(data)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        return _NativeColumns(frame.columns, list(frame.iter_columns()), len(frame), _convert_narwhals_series)
    if hasattr(data, "toarray"):
        raise DataError(
            "Sparse data is not supported. Pass data.toarray(), or preferably the columns before encoding."
        )
    array = convert_to_array(data)
    if array.ndim != 2:
        raise DataError(
            f"Expected a table of rows and columns, but got {array.ndim} dimensions. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    n_rows, n_columns = array.shape
    return _NativeColumns(make_positional_names(n_columns), list(array.T), n_rows, convert_numpy_array)


def _add_unit(column: Column, units: Any) -> Column:
    """Attach a unit to plain numbers. `units` may be anything, because other libraries use `attrs` too."""
    unit = units.get(column.name) if isinstance(units, Mapping) else None
    if isinstance(unit, str) and unit and column.kind is ColumnType.NUMBER and column.unit is None:
        return replace(column, unit=unit)
    return column


def _convert_zoned_timestamps(name: str, utc_timestamps: np.ndarray) -> ColumnData:
    column, array = convert_numpy_array(name, utc_timestamps)
    return replace(column, unit=UTC_TIME), array


def _add_aliases(column: Column, aliases: Mapping[str, str] | None) -> Column:
    """Attach the aliases whose category still exists, and which are not categories themselves."""
    if not aliases:
        return column
    categories = set(column.levels)
    valid_aliases = [
        (alias, category)
        for alias, category in aliases.items()
        if category in categories and alias not in categories
    ]
    return replace(column, spellings=tuple(sorted(valid_aliases)))


def _convert_pandas_array(name: str, array: Any) -> ColumnData:
    dtype = array.dtype
    if dtype.name == "category":
        return convert_categorical(name, array.codes, convert_to_list(dtype.categories), dtype.ordered)
    if dtype.name.startswith(("dictionary", "string_view", "binary_view", "extension<arrow.uuid>")):
        return convert_to_column(name, array.__arrow_array__())
    if dtype.kind == "M" and getattr(array, "tz", None) is not None:
        return _convert_zoned_timestamps(name, np.asarray(array.tz_convert(None)))
    if dtype.kind in "OUS" or (dtype.kind == "M" and hasattr(dtype, "pyarrow_dtype")):
        return convert_objects(name, array)
    is_nullable = hasattr(dtype, "numpy_dtype") and type(array).__name__ != "NumpyExtensionArray"
    if is_nullable and dtype.kind in "iubf":
        fill_value = np.nan if dtype.kind == "f" else dtype.numpy_dtype.type(0)
        return convert_numpy_array(name, array.to_numpy(dtype.numpy_dtype, na_value=fill_value), array.isna())
    return convert_numpy_array(name, np.asarray(array))


def _convert_narwhals_series(name: str, series: Any) -> ColumnData:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if series.implementation.is_pyarrow():
        array = series.to_native()
        if dtype == nw.Categorical:
            return _convert_arrow_dictionary(name, array)
        if str(array.type) in ("string_view", "binary_view"):  # Few compute functions support these.
            return convert_to_column(name, array.cast(f"large_{str(array.type).removesuffix('_view')}"))
    if dtype == nw.Enum:
        return convert_categorical(
            name, _encode_series(series, dtype.categories), dtype.categories, ordered=True
        )
    if dtype in (nw.String, nw.Categorical):
        categories = series.unique().drop_nulls().to_list()
        return convert_categorical(name, _encode_series(series, categories), categories, ordered=False)
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no 128-bit integers.
        return convert_objects(name, np.array(series.to_list(), object))
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return convert_numpy_array(name, filled.to_numpy(), series.is_null().to_numpy())
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _convert_zoned_timestamps(name, series.to_numpy())
    return convert_numpy_array(name, series.to_numpy())


def _convert_arrow_dictionary(name: str, array: Any) -> ColumnData:
    """Each chunk has its own dictionary, which may contain nulls and duplicates."""
    indices: dict[Any, int] = {}
    codes = [np.empty(0, np.int32)]
    for chunk in array.chunks:
        values = chunk.dictionary.to_pylist()
        new_codes = [
            MISSING if value is None or value != value else indices.setdefault(value, len(indices))
            for value in values
        ]
        codes.append(remap_codes(chunk.indices.cast("int32").fill_null(MISSING).to_numpy(), new_codes))
    return convert_categorical(name, np.concatenate(codes), list(indices), array.type.ordered)


def _encode_series(series: Any, categories: Sequence[Any]) -> np.ndarray:
    """Return the index in `categories` of each value of a narwhals series, or MISSING."""
    import narwhals.stable.v2 as nw

    if not len(categories):
        return np.full(len(series), MISSING, np.int32)
    if isinstance(categories[0], str):
        series = series.cast(nw.String)
    codes = series.replace_strict(
        list(categories), list(range(len(categories))), default=MISSING, return_dtype=nw.Int32
    )
    return codes.fill_null(MISSING).to_numpy()
