from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mdltree import TreeImputer

TIMESTAMP = datetime(2024, 3, 1, 12, 30, tzinfo=ZoneInfo("Asia/Tokyo"))
# By column name: the value where "key" is "a", the value where it is "b", and their Arrow type.
COLUMN_VALUES = {
    "integer": (3, 40, pa.int16()),
    "float32": (0.1, 2.5, pa.float32()),
    "boolean": (True, False, pa.bool_()),
    "text": ("x", "y", pa.string()),
    "dictionary": ("x", "y", pa.dictionary(pa.int8(), pa.string())),
    "date": (date(2020, 1, 1), date(2021, 5, 5), pa.date32()),
    "timestamp": (TIMESTAMP, TIMESTAMP + timedelta(400), pa.timestamp("ms", "Asia/Tokyo")),
    "duration": (timedelta(hours=1), timedelta(3), pa.duration("us")),
    "decimal": (Decimal("1.10"), Decimal("29.99"), pa.decimal128(6, 2)),
}
NULLABLE_DTYPES = {
    pa.int16(): pd.Int16Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.float32(): pd.Float32Dtype(),
}
CONVERTERS = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "polars enum": lambda table: pl.from_arrow(table).cast({"dictionary": pl.Enum(["y", "x"])}),
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE_DTYPES.get),
    "pandas arrow": lambda table: table.drop_columns("duration").to_pandas(types_mapper=pd.ArrowDtype),
}


def make_arrow_table(with_missing):
    """If `with_missing`, each column has one missing value, in a different row."""
    columns = {"key": pa.array(["a", "b"] * 100)}
    for missing_row, (name, (*pair, arrow_type)) in enumerate(COLUMN_VALUES.items()):
        values = [None if with_missing and row == missing_row else pair[row % 2] for row in range(200)]
        columns[name] = pa.array(values, arrow_type)
    return pa.table(columns)


def convert_to_dict(frame):
    return frame.to_dict("list") if isinstance(frame, pd.DataFrame) else pa.table(frame).to_pydict()


def get_dtypes(frame):
    return frame.dtypes.to_dict() if isinstance(frame, pd.DataFrame) else frame.schema


@pytest.mark.parametrize("library", CONVERTERS)
def test_container_type_and_dtypes_are_preserved(library):
    complete, incomplete = (CONVERTERS[library](make_arrow_table(flag)) for flag in (False, True))
    imputer = TreeImputer().fit(incomplete)
    for row_slice in (slice(None), *(slice(row, row + 2) for row in range(len(COLUMN_VALUES)))):
        rows, expected = incomplete[row_slice], complete[row_slice]
        imputed = imputer.transform(rows)
        assert type(imputed) is type(rows) and get_dtypes(imputed) == get_dtypes(rows)
        assert convert_to_dict(imputed) == convert_to_dict(expected)
        assert get_dtypes(imputer.transform(rows[:1])) == get_dtypes(rows)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("missing_value", [None, np.nan])
def test_all_missing_column_takes_the_dtype_of_its_imputed_values(make_frame, missing_value):
    names = ["key", "integer", "boolean", "text"]
    imputer = TreeImputer().fit(make_arrow_table(with_missing=False).select(names))
    row = {"key": ["b"], "integer": [40], "boolean": [False], "text": ["y"]}
    for name in names:
        imputed = convert_to_dict(imputer.transform(make_frame(row | {name: [missing_value]})))
        assert imputed == row and imputed["boolean"][0] is False


def test_arrays_and_unnamed_frames_are_matched_by_position():
    complete = np.array([[1, 10], [2, 20]] * 50, np.float32)
    incomplete = np.where(np.arange(200).reshape(100, 2) == 3, np.float32("nan"), complete)
    imputer = TreeImputer().fit(incomplete)
    assert (
        imputer.transform(incomplete).dtype == np.float32
        and (imputer.transform(incomplete) == complete).all()
    )
    assert imputer.transform(pd.DataFrame(incomplete)).equals(pd.DataFrame(complete))
    assert imputer.transform(pd.DataFrame(incomplete, columns=["a", "b"])).equals(
        pd.DataFrame(complete, columns=["a", "b"])
    )
    assert TreeImputer().fit([["a", 1], ["b", 2]] * 50).transform([[None, 2]]).tolist() == [["b", 2]]


def test_lazy_frame_stays_lazy():
    complete, incomplete = (pl.from_arrow(make_arrow_table(flag)) for flag in (False, True))
    assert TreeImputer().fit_transform(incomplete.lazy()).collect().equals(complete)


def test_arrow_field_metadata_is_preserved():
    table = make_arrow_table(with_missing=True)
    schema = pa.schema([field.with_metadata({"unit": field.name}) for field in table.schema])
    imputed = TreeImputer().fit_transform(table.cast(schema))
    assert imputed.schema.equals(schema, check_metadata=True)


def test_arrow_chunks_with_different_dictionaries_are_imputed():
    complete, incomplete = (make_arrow_table(flag) for flag in (False, True))
    imputer = TreeImputer().fit(incomplete)
    chunks = [pa.Table.from_pylist([row], incomplete.schema) for row in incomplete[:12].to_pylist()]
    assert imputer.transform(pa.concat_tables(chunks)).to_pydict() == complete[:12].to_pydict()
