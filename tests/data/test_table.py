import numpy as np
import pytest

from mdltree.data.schema import Column, ColumnType, make_unique_names
from mdltree.data.table import MISSING, Table


@pytest.fixture
def table():
    columns = (
        Column("size", ColumnType.NUMBER),
        Column("color", ColumnType.CATEGORY, ("blue", "green", "red")),
    )
    return Table(columns, (np.array([0.0, np.nan, 2.0, -0.0]), np.array([2, MISSING, 0, 2], np.int32)), 4)


@pytest.mark.parametrize("rows", [np.array([0, 1]), np.array([True, True, False, False]), slice(2)])
def test_take_rows_drops_unused_categories_unless_disabled(table, rows):
    column, codes = table.take_rows(rows)["color"]
    assert (column.levels, codes.tolist()) == (("red",), [0, MISSING])
    subset = table.take_rows(rows, drop_unused=False)
    assert (subset.n_rows, subset.columns, subset.arrays[1].tolist()) == (2, table.columns, [2, MISSING])


def test_concatenate_rows_inverts_slicing(table):
    result = Table.concatenate_rows([table.take_rows(rows, False) for rows in (slice(1), slice(1, None))])
    assert (result.n_rows, result.columns) == (4, table.columns)
    for actual, expected in zip(result.arrays, table.arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_row_hashes_depend_on_values_and_not_on_column_order(table):
    hashes = table.hash_rows()
    assert hashes[0] == hashes[3] and len(set(hashes)) == 3
    assert (table.select_columns(["color", "size"]).hash_rows() == hashes).all()


def test_unique_names_avoid_collisions_within_the_byte_limit():
    assert make_unique_names(["a", "A", "b"], reserved=["B"], key=str.lower) == ["a", "A_2", "b_2"]
    assert make_unique_names(["ééé", "ééx"], max_bytes=4) == ["éé", "é_2"]
