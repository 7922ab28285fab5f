import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from mdltree import read_table
from mdltree.data.conversion import convert_to_table
from mdltree.errors import DataError
from mdltree.io import ReadOptions, read_file, resolve_name
from tests.io.samples import (
    decode_table,
    format_value,
    make_rows,
    make_sample,
    read_values,
    save_csv,
    save_excel,
)

LOANS = Path(__file__).parents[1] / "data" / "files"
EXPECTED_ERRORS = {"ragged-row.csv": "Line 101.*extra field", "windows-1252.csv": "UTF-8.*--encoding"}

ARFF = r"""% A comment
@RELATION loans
@attribute 'loan size' integer [1,10]
@attribute code {AA, Aa, 'N/A', 'it\'s, so', unused}
@attribute day date "yyyy-MM-dd"
@data
1, AA, 2024-01-31
?,'it\'s, so',? % Another
3 'N/A' "2024-02-01"
{1 Aa, 2 2024-02-02}
"""


@pytest.mark.parametrize("path", sorted(LOANS.glob("*.csv")), ids=lambda path: path.name)
def test_every_loan_file_variant_equals_the_clean_table(path):
    clean = read_file(LOANS / "clean.csv").table
    if path.name in EXPECTED_ERRORS:
        with pytest.raises(DataError, match=EXPECTED_ERRORS[path.name]):
            read_file(path)
    else:
        assert read_values(path) == decode_table(clean)
        assert read_values(path, clean.columns[:-1]) == decode_table(clean.drop_columns(["outcome"]))


def test_specified_encoding_is_used():
    assert read_values(LOANS / "windows-1252.csv", encoding="cp1252") == read_values(LOANS / "clean.csv")


@pytest.fixture(params=["csv", "tsv", "xlsx", "parquet", "jsonl", "json"])
def sample_path(request, tmp_path):
    columns, path = make_sample(0), tmp_path / f"a [1]'s.{request.param}"
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if request.param == "parquet":
        pd.DataFrame(columns).to_parquet(path)
    elif request.param == "xlsx":
        save_excel(path, data=make_rows(columns, lambda name, value: value))
    elif request.param == "jsonl":
        path.write_text("\n".join(json.dumps(record, default=format_value) for record in records))
    elif request.param == "json":
        path.write_text(json.dumps(records, default=format_value, indent=1))
    else:
        save_csv(path, make_rows(columns), delimiter="," if request.param == "csv" else "\t")
    return path


def test_every_format_gives_the_same_table_from_a_file_gzip_or_a_pipe(sample_path, write_file, monkeypatch):
    assert read_values(sample_path) == make_sample(0)
    assert read_values(
        write_file(gzip.compress(sample_path.read_bytes()), sample_path.name + ".GZ")
    ) == make_sample(0)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(sample_path.read_bytes())))
    assert read_values("-") == make_sample(0)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\r1,x\r2,y",
        "sep=;\na;b\n1;x\n2;y\n",
        "a|b\n1|x\n2|y\n",
        'a, b\n1, "x"\n2, "y"\n',
        "Report\n\nMade by:,Ann\nOn:,2024-01-31\n\na,b\n1,x\n2,y\n",
        "Loans, 2024, draft\na,b\n1,x\n2,y\n",
        "Exported,2024-01-31\na,b\n1,x\n2,y\n",
        "# A comment\na,b,,\n1,x,,\n,,,\n \n2,y,,\n",
        ",,\n,a,b\n,1,x\n,2,y\n",
        "a,b\n(kg),\n1,x\n2,y\n",
        "a,b\n1,x\na,b\n2,y\n3,Total\n",
        "a,b\n1,x\n2,y\n(2 rows)\n",
    ],
)
def test_preamble_and_footer_are_skipped(write_file, text):
    assert read_values(write_file(text)) == {"a": [1, 2], "b": ["x", "y"]}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a,b\n#1,x\n#2,y\n", {"a": ["#1", "#2"], "b": ["x", "y"]}),
        (",b\n0,x\n1,y\n", {"column 1": [0, 1], "b": ["x", "y"]}),
        ("a,b\nTotal,1\nShell,2\nTotal,3\n", {"a": ["Total", "Shell", "Total"], "b": [1, 2, 3]}),
        ("a,2023,2024\nx,1,2\n", {"a": ["x"], "2023": [1], "2024": [2]}),
        ("a,b\nx,NA\ny,2\n", {"a": ["x", "y"], "b": [None, 2]}),
        ("a,b\nkg,\ng,2\n", {"a": ["kg", "g"], "b": [None, 2]}),
        ("full name\nAnn Lee\n", {"full name": ["Ann Lee"]}),
        ("a;b, c\n1,5;2,5\n", {"a": [1.5], "b, c": [2.5]}),
        ("G,,H,I\na,b,c,d\n1,2,3,4\n", {"a": [1], "b": [2], "c": [3], "d": [4]}),
    ],
)
def test_data_rows_are_not_skipped_as_preamble_or_footer(write_file, text, values):
    assert read_values(write_file(text)) == values


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ('a,b\n"two\nlines",1\n2\n3,4\n', {}, "Line 4 has 1 field,.*--skip-line 4"),
        ('a,b\n1,"open\n2,x\n', {}, "Line 2.*quote"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", {}, "--header-row 0"),
        ("a,a\n1,2\n", {}, "Two columns are named 'a'"),
        ("a,b\n1,2\n".encode("utf-16"), {}, "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "--encoding"),
        ("income,b\n1,2\n", {"ignore": ["incmoe"]}, "Did you mean 'income'"),
        ("a,b\n1,2\n", {"kind": "a=text"}, "--kind takes"),
        ("a,b\n1,2\n", {"encoding": "rot13"}, "--encoding"),
        ("a,b\n1,2\n", {"sheet": "x"}, "--sheet"),
        ('{"a": 1}\n{"a": \n', {}, "Line 2 is not JSON"),
        (ARFF + "4,aa,?\n", {}, "'aa' on line 11"),
        ("," * 100_000 + "a\n", {}, "limit is 100,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_read_errors_name_the_cause_and_the_flag(write_file, text, options, message):
    with pytest.raises(DataError, match=message):
        read_values(write_file(text), **options)


def test_options_override_layout_detection(write_file):
    assert read_values(write_file("1.5 x\n2  y\n"), header_row=0, separator="space") == {
        "x0": [1.5, 2],
        "x1": ["x", "y"],
    }
    path = write_file("p,q,r\na,b,c\n1,2,3\nragged\n4,5,6\n")
    assert read_values(path, header_row=2, skip_line=[4], only=["A ", "b"], ignore="B") == {"a": [1, 4]}


def test_names_match_regardless_of_case_and_spaces_unless_ambiguous():
    assert resolve_name(" Re\u0301GION", ["a", "région"]) == "région"
    assert resolve_name("ab", ["AB", "ab"]) == "ab"
    with pytest.raises(DataError, match="could be"):
        resolve_name("Ab", ["AB", "ab"])


def test_arff_categories_are_exactly_as_declared(write_file):
    table = read_file(write_file(ARFF, "loans.arff")).table
    assert table["code"][0].levels == ("AA", "Aa", "N/A", "it's, so", "unused")
    assert decode_table(table) == {
        "loan size": [1, None, 3, 0],
        "code": ["AA", "it's, so", "N/A", "Aa"],
        "day": [datetime(2024, 1, 31), None, datetime(2024, 2, 1), datetime(2024, 2, 2)],
    }


def test_missing_token_keeps_a_declared_column_categorical(write_file):
    path = write_file("@relation r\n@attribute x {1, 2, 9}\n@data\n1\n9\n", "a.arff")
    assert read_values(path, blank="9") == {"x": ["1", None]}


def test_excel_numbers_are_exact_under_any_decimal_separator(tmp_path):
    rows = [["a", "b", "c"], [1e-12, 1.234, "1.234"], [0.1234567890123, "n/a", "2,5"]]
    values = read_values(save_excel(tmp_path / "a.xlsx", data=rows), decimal="comma")
    assert values == {"a": [1e-12, 0.1234567890123], "b": [1.234, None], "c": [1234, 2.5]}


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 3)])
def test_percentages_are_read_as_displayed(tmp_path, write_file, top, left):
    import xlsxwriter

    stored, displayed = [0.07, 0.6, 0.12345, -1e-7, 2] * 500, [7, 60, 12.345, -0.00001, 200] * 500
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(top, left, ["plain", "rate", "sign", "late"])
        for index, number_format in enumerate(["0.00", "0%", '0"%"', "0.0%"]):
            n_empty = 1_200 * (index == 3)
            style = workbook.add_format({"num_format": number_format})
            sheet.write_column(top + 1 + n_empty, left + index, stored[n_empty:], style)
    batch = read_file(tmp_path / "a.xlsx", ReadOptions(decimal="comma"))
    late = [None] * 1_200 + displayed[1_200:]
    assert decode_table(batch.table) == {"plain": stored, "rate": displayed, "sign": stored, "late": late}
    assert [note.split("'")[1] for note in batch.notes if "percentages" in note] == ["rate", "late"]
    assert (
        read_values(write_file("\n".join(["rate", *batch.raw.get_texts(batch.column_indices["rate"])])))[
            "rate"
        ]
        == displayed
    )


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    old, new = [["a", "b"], [1, 2]], [["a", "b"], [3, 4]]
    assert read_values(save_excel(tmp_path / "a.xlsx", about=[["Read me"]], none=[], old=old))["a"] == [1]
    path = save_excel(tmp_path / "b.xlsx", old=old, new=new)
    with pytest.raises(DataError, match=r"--sheet.*'old', 'new'"):
        read_file(path)
    assert read_values(path, sheet="NEW")["a"] == read_values(path, sheet=2)["a"] == [3]


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {
            "flag": pd.array([True, None]),
            "at": pd.to_datetime(["2024-01-31 01:00+01:00", None]),
            "big": [2**60, 2**61],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    expected = {"flag": [True, None], "at": [datetime(2024, 1, 31), None], "big": [2**60, 2**61]}
    assert read_values(tmp_path / "a.parquet") == expected
    frame.assign(big=[2**60, 2**60 + 1]).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"'big'.*2\^53"):
        read_file(tmp_path / "a.parquet")


def test_data_frame_round_trips_to_the_same_table(write_file):
    path = write_file("n,x,day,size,town\n1,0.5,2024-01-31,low,Köln\n2,,,high,KÖLN\n3,1,,low,Köln\n")
    frame = read_table(path, kind={"size": "ordered:low,high"})
    assert list(map(str, frame.dtypes)) == ["int64", "float64", "datetime64[us]", "category", "category"]
    table = read_file(path, ReadOptions(kind="size=ordered:low,high")).table
    assert convert_to_table(frame).columns == table.columns
    assert decode_table(convert_to_table(frame)) == decode_table(table)


def test_small_files_import_no_slow_library(write_file):
    code = (
        "import sys; from mdltree.io import read_file; [*map(read_file, sys.argv[1:])];"
        "print(sorted({'duckdb', 'pandas', 'pyarrow', 'numba'} & set(sys.modules)))"
    )
    paths = [LOANS / "clean.csv", write_file(ARFF, "loans.arff")]
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True) == "[]\n"


@pytest.mark.parametrize("is_large", [False, True])
def test_skipping_separator_and_subtotal_rows_preserves_line_numbers(write_file, request, is_large):
    if is_large:
        request.getfixturevalue("force_large_csv")
    rows = [f"r{number},north,{number}\n" for number in range(100)]
    text = "".join(["name,area,sales\n", "----,----,---\n", *rows[:40], "Subtotal,,780\n", *rows[40:]])
    batch = read_file(write_file(text), ReadOptions())
    assert decode_table(batch.table)["sales"] == list(range(100))
    assert batch.notes == ("Skipped line 2, a row of dashes.", "Skipped line 43, a subtotal.")
    assert batch.format_locations([99, 0, 40]) == ["line 103", "line 3", "line 44"]


def test_complete_row_labeled_subtotal_is_data(write_file):
    assert read_values(write_file("item,area,n\nTax,a,1\nSubtotal,b,2\nTip,a,3\n"))["n"] == [1, 2, 3]


def test_commas_list_columns_unless_they_are_in_a_name(write_file):
    path = write_file('a,b,"a,b",c\n1,2,3,4\n')
    assert list(read_values(path, ignore="a,b")) == ["a", "b", "c"]
    assert list(read_values(path, ignore="b, A")) == ["a,b", "c"]
    assert list(read_values(path, only="c,a")) == ["a", "c"]


def test_a_long_cell_is_read_without_changing_the_limit_of_the_csv_module(write_file):
    limit = csv.field_size_limit()
    assert read_values(write_file(f"a,b\n1,{'x' * 200_000}\n"))["b"] == ["x" * 200_000]
    assert csv.field_size_limit() == limit < 200_000


@pytest.mark.parametrize(
    "text",
    [
        " n | a \n---+---\n x | 1\n y | 3\n(2 rows)\n",
        "| n | a |\n|---|---|\n| x | 1 |\n| y | 3 |\n",
        "n,a\nx,1\ny,3\nTotal,4\nAverage,2\n",
        "n,a\nx,1\ny,3\nTOTAL (2 items),4\n",
        "n,a\nAnn,1\nMax,3\n",
    ],
)
def test_printed_table_yields_only_data_rows(write_file, text):
    assert read_values(write_file(text))["a"] == [1, 3]


def test_pyarrow_readers_and_writer_do_not_import_pandas(tmp_path):
    code = (
        "import sys; from mdltree.io import open_writer, read_file\n"
        "for path in sys.argv[1:]:\n"
        "    with open_writer(path + '.parquet') as writer:\n"
        "        writer.write(read_file(path), {})\n"
        "print('pyarrow' in sys.modules, 'pandas' in sys.modules)"
    )
    pd.DataFrame(make_sample(0)).to_parquet(tmp_path / "a.parquet")
    paths = [
        tmp_path / "a.parquet",
        save_excel(tmp_path / "a.xlsx", data=make_rows(make_sample(0))),
        save_csv(tmp_path / "large.csv", [["a", "b"], *[["1.5", "x" * 100], ["", "y"]] * 20_000]),
    ]
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True) == "True False\n"


def test_quoted_line_breaks_are_preserved_across_large_csv_blocks(write_file, force_large_csv, monkeypatch):
    path = write_file("a,b\r\n" + '1,"x\r\ny"\r\n' * 20 + "2,z\r\n" * 20_000)
    for block_bytes in range(40, 50):
        monkeypatch.setattr("mdltree.io.formats.large_csv._BLOCK_BYTES", block_bytes)
        assert read_file(path).raw.get_texts(1)[:20] == ["x\r\ny"] * 20
