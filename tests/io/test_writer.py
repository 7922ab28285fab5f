import csv
import errno
import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdltree.data.conversion import convert_to_table
from mdltree.errors import MDLTreeError
from mdltree.io import ReadOptions, open_writer, read_batches, read_file
from tests.io.samples import read_values, save_csv

FORMULAS = ["=SUM(A1)", "=1+1", "+SUM(A1)", "-2+3+cmd|' /C calc'!A0", "@SUM(1)", "\t=1"]
NON_FORMULAS = [
    "-5",
    "+1e3",
    "+1 (555) 010-0100",
    "+44(0)20",
    "@name",
    "+",
    "-",
    "a=b",
    "f(x)",
    "- see note (a)",
]


def write_batch(path, batch, raw=False, **changes):
    with open_writer(path, raw) as writer:
        writer.write(batch, **changes)
    return writer.notes


def read_cells(path, separator=","):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline=""), delimiter=separator))


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_every_row_keeps_its_text_and_order(tmp_path, name, separator):
    rows = [[" N ", "note"], ["1,50", 'say "hi"'], ["N/A", "two\r\nlines"], [" 007,0 ", "a\tb "], ["2", ""]]
    path = save_csv(tmp_path / "in.csv", rows, delimiter=";")
    with open_writer(tmp_path / name) as writer:
        for batch in read_batches(path, ReadOptions(), read_file(path).table.columns, 3):
            writer.write(batch, {"p": np.full(batch.table.n_rows, 0.25)})
    assert read_cells(tmp_path / name, separator) == [[*rows[0], "p"], *([*row, "0.25"] for row in rows[1:])]


def test_standard_output_is_csv_with_unique_column_names(write_file, capsysbinary):
    notes = write_batch(
        None, read_file(write_file("Prediction;é\na;b\n")), added={"prediction": [True], "leaf": [None]}
    )
    assert capsysbinary.readouterr().out.decode() == "Prediction,é,prediction_2,leaf\na,b,True,\n"
    assert "'prediction_2'" in notes[0]


def test_only_spreadsheet_formulas_are_escaped(tmp_path):
    rows = [["n", "=name"], *(["1", text] for text in FORMULAS + NON_FORMULAS)]
    batch, output_path = read_file(save_csv(tmp_path / "in.csv", rows)), tmp_path / "out.csv"
    assert f"{len(FORMULAS) + 1} cells" in write_batch(output_path, batch)[0]
    assert [row[1] for row in read_cells(output_path)] == [
        "'" + text for text in ["=name", *FORMULAS]
    ] + NON_FORMULAS
    assert write_batch(output_path, batch, raw=True) == []
    assert read_cells(output_path) == rows


@pytest.mark.parametrize(
    ("example", "imputed_value", "text"),
    [
        ("1.5", 3.0, "3"),
        ("1.234,5", 1.234, "1,2340"),
        ("12%", 0.5, "0.5%"),
        ("31/01/2024", datetime(2024, 2, 1), "01/02/2024"),
        ("Jan 31, 2024", datetime(2024, 2, 1), "Feb 01, 2024"),
        ("31/01/2024", datetime(2024, 2, 1, 12), "2024-02-01 12:00:00"),
        ("red", "blue", "blue"),
    ],
)
def test_imputed_value_has_the_column_format_and_round_trips(tmp_path, example, imputed_value, text):
    path = save_csv(tmp_path / "in.csv", [["id", "x"], ["a", example], ["b", "N/A"]], delimiter=";")
    write_batch(
        tmp_path / "out.csv",
        read_file(path),
        imputed=convert_to_table(pd.DataFrame({"x": [imputed_value, imputed_value]})),
    )
    assert read_cells(tmp_path / "out.csv")[1:] == [["a", example], ["b", text]]
    assert read_values(tmp_path / "out.csv")["x"] == [read_values(path)["x"][0], imputed_value]


def test_parquet_output_keeps_types_and_rounds_imputed_values_to_them(tmp_path):
    columns = {
        "text": ["", None, '=a,"b"\n'],
        "big": [2**60 + 1, 1, None],
        "n": [1, None, 2],
        "x": [0.1, 1e-310, None],
        "flag": [True, None, False],
        "at": [datetime(2024, 1, 31, 1, 2, 3, 4), None, None],
        "list": [[1, 2], None, []],
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    imputed = convert_to_table(pd.DataFrame({"n": [1, 1.75, 2]}))
    write_batch(
        tmp_path / "out.parquet",
        read_file(tmp_path / "in.parquet"),
        added={"leaf": np.arange(3)},
        imputed=imputed,
    )
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == columns | {
        "n": [1, 2, 2],
        "leaf": [0, 1, 2],
    }


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(write_file, tmp_path, name):
    batch = read_file(write_file("a,b\n1,x\n"))
    write_batch(tmp_path / name, batch)
    with pytest.raises(KeyboardInterrupt), open_writer(tmp_path / name) as writer:
        writer.write(batch, {"more": [1]})
        raise KeyboardInterrupt
    assert read_values(tmp_path / name) == {"a": [1], "b": ["x"]}
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", name}


def test_csv_is_never_written_under_the_name_of_another_format(write_file, tmp_path):
    with pytest.raises(MDLTreeError, match=r"\.xlsx.*\.csv"):
        write_batch(tmp_path / "out.xlsx", read_file(write_file("a,b\n1,x\n")))


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), pa.ArrowInvalid("Invalid data")])
def test_failed_parquet_write_leaves_no_temporary_file(write_file, tmp_path, monkeypatch, error):
    def fail_write(*arguments):
        raise error

    batch = read_file(write_file("a,b\n1,x\n"))
    monkeypatch.setattr(pq.ParquetWriter, "write_table", fail_write)
    with pytest.raises(MDLTreeError, match="Cannot write"):
        write_batch(tmp_path / "out.parquet", batch)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_parquet_output_accepts_any_cell_text(write_file, tmp_path):
    write_batch(tmp_path / "out.parquet", read_file(write_file('a,b\n"x\r\né",\n')), added={"p": [None]})
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"a": ["x\r\né"], "b": [None], "p": [None]}


# An Arrow type, a value of that type, and the value's text in CSV output.
TYPED_VALUES = [
    (pa.int8(), 3, "3"),
    (pa.float16(), 1.5, "1.5"),
    (pa.float32(), 2.0, "2.0"),
    (pa.float64(), 1e-5, "1e-05"),
    (pa.float64(), 12345678901.5, "12345678901.5"),
    (pa.decimal128(9, 2), Decimal("1.10"), "1.10"),
    (pa.decimal256(50, 2), Decimal("1.10"), "1.10"),
    (pa.bool_(), True, "true"),
    (pa.date32(), date(2024, 1, 31), "2024-01-31"),
    (pa.timestamp("ms"), datetime(2024, 1, 31, 1, 2, 30), "2024-01-31 01:02:30"),
    (pa.timestamp("us"), datetime(2024, 1, 31, 1, 2, 3, 500), "2024-01-31 01:02:03.0005"),
    (pa.timestamp("ns", "Europe/Paris"), datetime(2024, 1, 31, tzinfo=UTC), "2024-01-31 00:00:00+00"),
    (pa.time64("us"), time(9, 10), "09:10:00"),
    (pa.duration("s"), timedelta(seconds=90), "00:01:30"),
    (pa.large_string(), "red", "red"),
    (pa.string_view(), "red", "red"),
    (pa.binary(), b"red", "red"),
    (pa.dictionary(pa.int8(), pa.string()), "red", "red"),
    (pa.list_(pa.int64()), [1, 2], "[1, 2]"),
]


@pytest.mark.parametrize(("arrow_type", "value", "text"), TYPED_VALUES, ids=str)
def test_arrow_type_is_copied_formatted_and_imputed(tmp_path, arrow_type, value, text):
    input_path, output_path = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(pa.table({"x": pa.array([value, None], arrow_type), "X": [1, 2]}), input_path)
    original, batch = pq.read_table(input_path), read_file(input_path)
    write_batch(output_path, batch)
    assert pq.read_table(output_path).equals(original)
    write_batch(tmp_path / "out.csv", batch)
    assert read_cells(tmp_path / "out.csv") == [["x", "X"], [text, "1"], ["", "2"]]
    write_batch(output_path, batch, imputed=batch.table.take_rows(np.array([0, 0])))
    assert pq.read_table(output_path)["x"].to_pylist() == [value, value]


def test_later_batch_widens_only_the_type_of_an_added_column(tmp_path):
    days = [date(2024, 1, 31), date(2024, 2, 1), None, date(2024, 2, 2)]
    pq.write_table(pa.table({"n": [1, 2, None, 3], "day": days}), path := tmp_path / "in.parquet")
    imputed = convert_to_table(pd.DataFrame({"n": [2.75], "day": [datetime(2024, 2, 1, 12)]}))
    added = iter([None, 1, 2.5, 3])
    with open_writer(tmp_path / "out.parquet") as writer:
        for batch in read_batches(path, ReadOptions(), imputed.columns, batch_rows=1):
            writer.write(batch, {"new": [next(added)]}, imputed)
    output = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (output["n"], output["new"]) == ([1, 2, 3, 3], [None, 1, 2.5, 3])
    assert output["day"] == [*days[:2], date(2024, 2, 1), days[3]]
