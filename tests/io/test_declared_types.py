"""What a file declares is respected: ARFF headers, Arrow types, partition directories and error cells."""

import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdltree import read_table
from mdltree.data.conversion import convert_to_table
from mdltree.errors import DataError
from mdltree.io import ReadOptions, read_file
from tests.io.samples import decode_table, read_values


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ('"yyyy-dd-MM"', "2024-02-03", datetime(2024, 3, 2)),
        ("ddMMyyyy", "01022024", datetime(2024, 2, 1)),
        ("\"yyyy-MM-dd'T'HH:mm:ssZ\"", "2024-02-03T04:05:06+0100", datetime(2024, 2, 3, 3, 5, 6)),
        ("'MM/dd/yy hh:mm a' % A comment", "'02/03/24 01:05 PM'", datetime(2024, 2, 3, 13, 5)),
    ],
)
def test_arff_dates_have_the_declared_format(write_file, pattern, text, expected):
    path = write_file(f"@relation r\n@attribute day date {pattern}\n@data\n{text}\n?\n", "a.arff")
    assert read_values(path) == {"day": [expected, None]}


def test_arff_rows_may_have_weights_comments_and_a_quoted_question_mark(write_file):
    header = "@relation r\n@attribute n numeric\n@attribute x {a, '?', '{5}'}\n@data\n"
    rows = ["1, '?'", "2, ?, {5}", "{0 3, 1 '?'} % A {6} comment", "{1 ?}, {0.5} % Another", "?, '{5}'"]
    path = write_file(header + "\n".join(rows), "a.arff")
    expected = {"n": [1, 2, 3, 0, None], "x": ["?", None, "?", None, "{5}"], "{weight}": [1, 5, 1, 0.5, 1]}
    assert read_values(path) == read_values(path, read_file(path).table.columns) == expected


def test_new_spreadsheet_error_values_are_missing(tmp_path):
    from openpyxl import Workbook

    workbook = Workbook()
    for row in [["a", "b"], [1, 2], [3, "#SPILL!"], [4, "#CALC!"]]:
        workbook.active.append(row)
    workbook.active["B3"].data_type = workbook.active["B4"].data_type = "e"
    workbook.save(tmp_path / "a.xlsx")
    assert read_values(tmp_path / "a.xlsx") == {"a": [1, 3, 4], "b": [2, None, None]}


def test_parquet_categories_and_periods_equal_those_of_the_frame(tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["low", "high", None, "None"], ["None", "low", "unused", "high"], True),
            "code": pd.Categorical(["1", "2", "10", None]),
            "month": pd.PeriodIndex(["2024-01", "2024-02", None, "2024-01"], freq="M"),
            "at": pd.date_range("2024-01-31", periods=4, tz="Europe/Paris", unit="ns"),
        }
    )
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=2)
    table, expected = read_file(path).table, convert_to_table(frame)
    assert table.columns == expected.columns
    assert decode_table(table) == decode_table(expected)
    # A process that has not imported pandas has no extension type for periods.
    code = (
        "import sys; from mdltree.io import read_file; print(read_file(sys.argv[1]).table['month'][0].levels)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, path], text=True) == "('2024-01', '2024-02')\n"
    )


@pytest.mark.parametrize(
    "array",
    [
        pa.array(
            [["a", "b c", " a", "a ", "", "Null", "x,y", "it's", 'q"', "a\\b", "a=b", "é", None], None, []]
        ),
        pa.array(
            [{"a'": 1, "b": [1.0, 1e-5], "c": True, "d": date(2024, 1, 2), "e": Decimal("1.10")}, None, {}]
        ),
        pa.array([[{"at": datetime(2024, 1, 2, 3), "bytes": b"a\0"}, None], [None]]),
        pa.array([[("k", [1]), ("a,", None)], None, []], pa.map_(pa.string(), pa.list_(pa.int8()))),
        pa.array([bytes(range(256)), None, "é".encode()]),
    ],
    ids=lambda array: str(array.type)[:20],
)
def test_nested_and_binary_values_have_the_text_of_duckdb(tmp_path, array):
    pq.write_table(pa.table({"x": array}), path := tmp_path / "a.parquet")
    rows = duckdb.execute("select coalesce(x::varchar, '') from read_parquet(?)", [str(path)]).fetchall()
    assert read_file(path, ReadOptions()).raw.get_texts(0) == [text for (text,) in rows]


def test_partition_directories_are_columns(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "year": [2020, 2021, 2021], "city": ["a/b=c", "São Paulo", None]})
    pq.write_to_dataset(pa.table(frame), directory := tmp_path / "run=1", ["year", "city"])
    assert read_values(directory) == {
        "x": [1, 2, 3],
        "year": [2020, 2021, 2021],
        "city": ["a/b=c", "São Paulo", None],
    }
    assert list(read_table(next(directory.rglob("*.parquet")))) == ["x"]
    frame.to_csv(directory / "other.csv")
    with pytest.raises(DataError, match=r"other\.csv.*must be Parquet"):
        read_table(directory)
