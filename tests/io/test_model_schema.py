from datetime import datetime

import pandas as pd
import pytest

from mdltree.data.schema import Column, ColumnType
from mdltree.errors import DataError
from mdltree.io import ReadOptions, read_batches, read_file
from tests.io.samples import decode_table, make_rows, make_sample, read_values, save_csv

DEFAULTS = ReadOptions()


def make_schema(*categories):
    return [Column("x", ColumnType.CATEGORY, categories)]


def concatenate_batches(batches):
    parts = [decode_table(batch.table) for batch in batches]
    return {name: [value for part in parts for value in part[name]] for name in parts[0]}


def test_uppercase_file_matches_the_model_names_and_categories(tmp_path):
    columns = make_sample(1)
    schema = read_file(save_csv(tmp_path / "train.csv", make_rows(columns))).table.columns
    rows = [[f" {cell.upper()}" for cell in reversed(row)] for row in make_rows(columns)]
    assert read_values(save_csv(tmp_path / "new.csv", rows), schema) == columns


def test_each_row_alone_is_read_as_in_the_whole_file(tmp_path):
    columns = make_sample(2)
    header, *rows = make_rows(columns)
    schema = read_file(save_csv(tmp_path / "train.csv", [header, *rows])).table.columns
    assert (
        concatenate_batches(
            read_file(save_csv(tmp_path / "one.csv", [header, row]), schema=schema) for row in rows
        )
        == columns
    )


@pytest.mark.parametrize(
    ("categories", "texts", "expected"),
    [
        (("AA", "Aa"), ["Aa", "aa", " AA"], ["Aa", "aa", "AA"]),
        (("EU", "NA"), ["NA", "na", "N/A"], ["NA", "NA", None]),
        (("EU", "SA"), ["NA"], ["NA"]),
        (("male",), ["NA", "other"], [None, "other"]),
        (("02134", "10001"), ["2134", "10001.0"], ["02134", "10001"]),
        ((1, 2), ["1", "2.0", "x"], [1, 2, "x"]),
        ((False, True), ["TRUE", "0", "no", ""], [True, False, False, None]),
    ],
)
def test_texts_match_the_model_categories(read_column, categories, texts, expected):
    assert read_column(texts, schema=make_schema(*categories)) == expected


def test_columns_outside_the_schema_never_cause_an_error(write_file):
    path = write_file("x,code,code,day\na,Aa,1,01/02/2024\nb,aa,2,03/04/2024\n")
    assert read_values(path, make_schema("a", "b")) == {"x": ["a", "b"]}


def test_model_category_is_never_skipped_as_a_total(write_file):
    assert read_values(write_file("x,n\nShell,1\nTotal,2\n"), make_schema("Shell", "Total")) == {
        "x": ["Shell", "Total"]
    }


def test_names_match_regardless_of_word_separators(write_file):
    schema = [
        Column("bill_length", ColumnType.NUMBER),
        Column("a b", ColumnType.NUMBER),
        Column("a_b", ColumnType.NUMBER),
    ]
    assert read_values(write_file("Bill Length,a_b\n1,2\n"), schema) == {"bill_length": [1], "a_b": [2]}


def test_only_required_columns_must_be_present(write_file):
    path, schema = write_file("x,incme\na,1\n"), [*make_schema("a"), Column("income", ColumnType.NUMBER)]
    assert read_file(path, schema=schema).table.column_names == ["x"]
    with pytest.raises(DataError, match=r"'income'.*'incme'"):
        read_file(path, schema=schema, required=["income"])


def test_empty_row_is_kept_if_the_file_has_only_features(write_file):
    schema = [*make_schema("a"), Column("n", ColumnType.NUMBER)]
    assert read_values(write_file("x,n\n,\n\na,1\n"), schema) == {"x": [None, "a"], "n": [None, 1]}
    assert read_values(write_file("x\n\na\n"), schema) == {"x": [None, "a"]}
    assert read_values(write_file("id,x\n,\n7,a\n"), schema) == {"x": ["a"]}
    assert read_values(write_file("x,n\n"), schema) == {"x": [], "n": []}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("batch_rows", [7, 30, 1000])
def test_batches_concatenate_to_the_whole_file(tmp_path, suffix, batch_rows):
    columns, path = make_sample(3, 90), tmp_path / f"new.{suffix}"
    if suffix == "csv":
        save_csv(path, [*make_rows(columns), ["Total", "5", *[""] * 5]])
    else:
        pd.DataFrame(columns).to_parquet(path, row_group_size=20)
    batches = list(read_batches(path, DEFAULTS, read_file(path).table.columns, batch_rows))
    assert max(batch.table.n_rows for batch in batches) <= batch_rows
    assert concatenate_batches(batches) == columns


def test_later_batch_resolves_the_date_order_of_an_earlier_one(write_file):
    path = write_file("x,n\n" + "01/02/2024,1\n" * 100 + "31/01/2024,1\n")
    assert concatenate_batches(read_batches(path, DEFAULTS, [Column("x", ColumnType.DATE)], 10))["x"][
        0
    ] == datetime(2024, 2, 1)


def test_a_later_batch_cannot_change_the_order_of_dates(write_file):
    path = write_file("x,n\n" + "31/01/2024,1\n" * 10 + "01/31/2024,1\n" * 90)
    with pytest.raises(DataError, match="'01/31/2024' on line 12"):
        list(read_batches(path, DEFAULTS, [Column("x", ColumnType.DATE)], 10))
