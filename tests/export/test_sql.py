import math
import struct
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from random import Random

import numpy as np
import pandas as pd
import pytest

from mdltree import read_table
from mdltree.data.clock import format_clock
from mdltree.data.schema import TIME_OF_DAY, Column, ColumnType
from mdltree.errors import ExportError
from mdltree.export import to_sql
from mdltree.export.sql_dialects import DIALECTS
from mdltree.model.conditions import Above, AtMost
from mdltree.model.nodes import Split
from tests.export.agreement import (
    add_column,
    assert_agrees_with_predict,
    make_model_tree_case,
    make_rows,
    parametrize_trees,
)
from tests.export.clock_cases import CLOCK_CASES, make_clock_case
from tests.export.databases import open_database
from tests.model_trees import make_model_tree_rows, make_random_model_tree
from tests.trees import NUMBERS, TIMESTAMPS, make_probe_rows
from tests.written_trees import make_category_stump, make_threshold_stump


@pytest.fixture(scope="module", params=["duckdb", "postgres", "sqlite"])
def database(request):
    with open_database(request.param) as database:
        yield database


def assert_values_agree(database, tree, values, sql_type=None):
    assert_agrees_with_predict(
        tree, make_rows(values), database.score_rows(tree, make_rows(values), sql_type)
    )


def compute_leaves(database, tree, values, sql_type):
    return [leaf for _, _, leaf in database.score_rows(tree, make_rows(values), sql_type)]


@parametrize_trees(n_random=25)
def test_sql_agrees_with_predict(database, make_tree):
    tree = make_tree()
    rows = make_probe_rows(tree, n_rows=100)
    assert_agrees_with_predict(tree, rows, database.score_rows(tree, rows))


def test_the_engine_parses_every_literal_as_the_same_double(database):
    rng = Random(0)
    numbers = [*NUMBERS, 6.329901, 779.086703, 0.525330771443208, 1.8039188218034955e-295]
    numbers += [round(rng.uniform(-1000, 1000), rng.randint(0, 15)) for _ in range(500)]
    numbers += filter(math.isfinite, struct.unpack("500d", rng.randbytes(4000)))
    literals = map(DIALECTS[database.dialect].format_literal, numbers)
    assert list(database.execute(f"SELECT {', '.join(literals)}").fetchone()) == numbers


def test_single_precision_columns_are_compared_as_doubles(database):
    nearest = np.float32(0.1)
    values = [float(np.nextafter(nearest, np.float32(direction))) for direction in (0, nearest, 1)]
    assert_values_agree(database, make_threshold_stump(0.1), [*values, math.nan, None], "REAL")


def test_integer_and_decimal_columns_are_numbers(database):
    assert_values_agree(
        database, make_threshold_stump(20_000_000.5), [20_000_000, 20_000_001, None], "INTEGER"
    )
    assert_values_agree(database, make_threshold_stump(2.0**53), [2**53, 2**53 + 1, 2**53 + 2], "BIGINT")
    assert_values_agree(database, make_threshold_stump(0.3), [0.29, 0.3, 0.31, None], "DECIMAL(6, 2)")


def test_numbers_that_were_imported_as_text_are_not_compared_as_text(database):
    assert compute_leaves(database, make_threshold_stump(10.5), ["9", "100"], "TEXT") == [1, 2]
    if database.dialect == "sqlite":  # The other engines raise an error for such text.
        assert compute_leaves(database, make_threshold_stump(10.5), ["", "NA"], "TEXT") == [0, 0]


def test_integer_categories_match_in_a_column_of_doubles(database):
    assert_values_agree(database, make_category_stump(1, 2), [1.0, 2.0, 2.5, math.nan], "DOUBLE PRECISION")


def test_large_integer_categories_remain_distinct(database):
    assert compute_leaves(
        database, make_category_stump(2**60, 2**60 + 1), [2**60, 2**60 + 1, 2**60 + 2], "BIGINT"
    ) == [1, 2, 0]


def test_text_categories_match_in_integer_and_boolean_columns(database):
    assert compute_leaves(database, make_category_stump("1", "2"), [1, 2, 3], "INTEGER") == [1, 2, 0]
    if database.dialect != "sqlite":  # SQLite has no boolean type.
        assert compute_leaves(database, make_category_stump("no", "yes"), [False, True, None], "BOOLEAN") == [
            1,
            2,
            0,
        ]


@pytest.mark.parametrize("threshold", TIMESTAMPS, ids=str)
def test_dates_agree_in_every_storage_type(database, threshold):
    tree = make_threshold_stump(threshold, ColumnType.DATE)
    days = [threshold.date() + timedelta(days) for days in (-1, 0, 1)]
    timestamps = [threshold + timedelta(microseconds=step) for step in (-1000, -1, 0, 1, 1000)]
    zoned = [
        timestamp.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=-7))) for timestamp in timestamps
    ]
    seconds = [threshold.replace(microsecond=0) + timedelta(seconds=step) for step in (-1, 0, 1)]
    if database.dialect != "sqlite":
        database.execute("SET TimeZone = 'Asia/Tokyo'")
    values_by_type = {"DATE": days, "TIMESTAMP": timestamps, "TIMESTAMPTZ": zoned, "TIMESTAMP(0)": seconds}
    for sql_type, values in values_by_type.items():
        texts = [value.isoformat() for value in values]
        assert compute_leaves(database, tree, texts, sql_type) == [
            tree.apply(row) for row in make_rows(values)
        ], sql_type


@pytest.mark.parametrize("sql_type", ["INTEGER", "DOUBLE PRECISION", "DECIMAL(6, 2)"])
def test_text_categories_are_not_rounded_to_the_column_type(database, sql_type):
    values = [1, 2, 3, 10, None] if sql_type == "INTEGER" else [1.0, 1.5, 2.0, 2.5, 10.0, None]
    assert_values_agree(database, make_category_stump("01", "1", "1.5", "10", "2", "3+"), values, sql_type)


def test_numeric_categories_in_a_text_column_match_exactly(database):
    assert_values_agree(database, make_category_stump("1", "1.0"), ["1", "1.0", "1.00", "01", None], "TEXT")


@pytest.mark.parametrize("suffix", ["+00", "-05", "-0500", "+0530", "+05:30", "Z"])
@pytest.mark.parametrize("clock", ["12:00", "12:00:00", "12:00:00.000000999", "12:00:00.000001"])
def test_sqlite_reads_every_form_of_offset(suffix, clock):
    value = datetime.fromisoformat(f"2024-03-01 {clock}{suffix}")
    threshold = value.astimezone(UTC).replace(tzinfo=None)
    with open_database("sqlite") as database:
        for microseconds, leaf in ((0, 1), (1, 2)):
            tree = make_threshold_stump(threshold - timedelta(microseconds=microseconds), ColumnType.DATE)
            assert compute_leaves(database, tree, [f"2024-03-01 {clock}{suffix}"], "TEXT") == [leaf]


@pytest.mark.parametrize("time_zone", ["Europe/Rome", None])
def test_duckdb_reads_nanosecond_timestamps_from_parquet(tmp_path, time_zone):
    threshold = datetime(2024, 10, 27, 0, 30)
    offsets = pd.to_timedelta([-1000, 0, 999, 2000, 3600 * 10**9, None], unit="ns")
    timestamps = pd.Series(pd.Timestamp(threshold, tz=time_zone and UTC) + offsets)
    frame = pd.DataFrame({"x": timestamps.dt.tz_convert(time_zone) if time_zone else timestamps})
    frame.to_parquet(tmp_path / "t.parquet")
    tree = make_threshold_stump(threshold, ColumnType.DATE)
    with open_database("duckdb") as database:
        database.execute(f"SET TimeZone = 'Europe/Rome'; CREATE VIEW t AS FROM '{tmp_path / 't.parquet'}'")
        leaves = [row[-1] for row in database.execute(to_sql(tree, keep=[])).fetchall()]
    assert leaves == list(tree.apply(read_table(tmp_path / "t.parquet"))) == [1, 1, 1, 2, 2, 0]


@pytest.mark.parametrize(("unit", "seconds"), CLOCK_CASES)
def test_times_and_durations_agree_in_every_storage_type(database, unit, seconds):
    tree, values = make_clock_case(unit, seconds)
    expected = [tree.apply(row) for row in make_rows(values)]
    numbers = [None if value is None else pd.Timedelta(str(value)).value / 1e9 for value in values]
    texts = [None if number is None else format_clock(number, with_days=False) for number in numbers]
    assert compute_leaves(database, tree, numbers, "DOUBLE PRECISION") == expected
    for sql_type in ("TIME" if unit == TIME_OF_DAY else "INTERVAL", "TEXT"):
        assert compute_leaves(database, tree, texts, sql_type) == expected
    if database.dialect == "sqlite":
        assert compute_leaves(database, tree, [*map(str, values[:-1]), None], "TEXT") == expected


def test_a_time_that_the_engine_would_misread_is_an_error(database):
    tree, _ = make_clock_case(TIME_OF_DAY, 43_200.0)
    with pytest.raises(Exception, match="9:11:00 PM"):
        compute_leaves(database, tree, ["9:11:00 PM"], "TEXT")
    if database.dialect == "duckdb":  # It reads a Parquet duration as ticks.
        with pytest.raises(Exception, match="INTERVAL"):
            compute_leaves(database, tree, [60_000_000], "BIGINT")


def test_a_case_insensitive_column_matches_exactly(database):
    if database.dialect == "postgres":
        database.execute(
            "CREATE COLLATION nocase "
            "(provider = icu, locale = '@colStrength=secondary', deterministic = false)"
        )
    assert_values_agree(database, make_category_stump("AA", "Aa"), ["AA", "Aa", "aa"], "TEXT COLLATE nocase")
    assert_values_agree(
        database, make_category_stump("no", "yes"), ["no", "yes", "YES"], "TEXT COLLATE nocase"
    )


def test_an_enumeration_need_not_have_every_category(database):
    if database.dialect != "sqlite":
        database.execute("CREATE TYPE color AS ENUM ('red', 'green')")
    assert_values_agree(database, make_category_stump("blue", "red"), ["red", "green", None], "color")


def test_an_absent_column_is_an_error_and_not_a_string(database):
    database.create_table(make_threshold_stump(1.0), make_rows([1.0]))
    with pytest.raises(Exception, match="age"):
        database.execute(to_sql(make_threshold_stump(1.0, name="age"), database.dialect))


def test_output_columns_precede_input_columns(database):
    tree = make_threshold_stump(1.0, classes=("a", "b", "c"))
    database.create_table(add_column(tree, Column("id", ColumnType.NUMBER)), [{"x": 1.0, "id": 7}])
    output_names = ["prediction", "probability_a", "probability_b", "probability_c", "leaf"]
    assert database.get_column_names(to_sql(tree, database.dialect)) == [*output_names, "x", "id"]
    assert database.get_column_names(to_sql(tree, database.dialect, keep=["id"])) == [*output_names, "id"]


@pytest.mark.parametrize("name", ["prediction", "leaf", "probability_a", "scored", "t", "true"])
def test_output_column_names_are_unique(database, name):
    tree = make_threshold_stump(1.0, name=name, classes=("A", "a", "é" * 40, "é" * 41))
    rows = make_rows([0.0, 2.0, None], name)
    assert_agrees_with_predict(tree, rows, database.score_rows(tree, rows))
    names = database.get_column_names(to_sql(tree, database.dialect))
    assert len(set(names if database.dialect == "postgres" else map(str.lower, names))) == 7
    assert (names[0], names[5]) == ("prediction", "leaf")


def test_a_table_name_can_have_a_schema_or_special_characters(database):
    schema = "public" if database.dialect == "postgres" else "main"
    database.create_table(make_threshold_stump(1.0), make_rows([2.0]))
    database.execute('CREATE TABLE "it\'s ""a.b""" AS SELECT * FROM t')
    for table in (f"{schema}.t", (schema, 'it\'s "a.b"')):
        assert (
            database.execute(to_sql(make_threshold_stump(1.0), database.dialect, table)).fetchone()[0]
            == "class 2"
        )


def make_balanced_tree(depth):
    """Return a complete tree whose splits all use the most deeply nested SQLite expression."""
    tree = make_threshold_stump(TIMESTAMPS[0], ColumnType.DATE)
    conditions = (AtMost("x", TIMESTAMPS[0], or_missing=True), Above("x", TIMESTAMPS[0]))
    nodes, stack = {}, [(0, 2**depth)]
    while stack:
        node_id, n_leaves = stack.pop()
        children = (node_id + 1, node_id + n_leaves) if n_leaves > 1 else ()
        nodes[node_id] = tree.root._replace(split=Split(conditions, children, 0) if children else None)
        stack += [(child, n_leaves // 2) for child in reversed(children)]
    return replace(tree, nodes=nodes)


def test_sqlite_parses_a_tree_at_the_nesting_limit():
    depth = DIALECTS["sqlite"].max_nesting_depth - DIALECTS["sqlite"].time_nesting_depth + 1
    with open_database("sqlite") as database:
        database.execute(f"CREATE VIEW parsed AS {to_sql(make_balanced_tree(depth), 'sqlite')}")
    with pytest.raises(ExportError, match="nests too deeply"):
        to_sql(make_balanced_tree(depth + 1), "sqlite")


@pytest.mark.parametrize(
    ("tree", "dialect", "message"),
    [
        (make_threshold_stump(1.0), "oracle", "Choose from duckdb"),
        (make_category_stump("a\0b"), "sqlite", "cannot represent the character"),
        (make_threshold_stump(1.0, name=""), "duckdb", "Rename it"),
        (
            add_column(make_threshold_stump(1.0), Column("X", ColumnType.NUMBER)),
            "duckdb",
            "distinguish it from another",
        ),
        (
            add_column(make_threshold_stump(1.0, name="x" * 63), Column("x" * 64, ColumnType.NUMBER)),
            "postgres",
            "distinguish it from another",
        ),
        (make_threshold_stump(1.0, classes=tuple(range(1_700))), "postgres", "1,700 classes"),
    ],
)
def test_a_tree_that_the_dialect_cannot_represent_is_rejected(tree, dialect, message):
    with pytest.raises(ExportError, match=message):
        to_sql(tree, dialect)


def flush_subnormal(value):
    """PostgreSQL raises an error if a product underflows to 0."""
    return 0.0 if isinstance(value, float) and abs(value) < 1e-300 else value


@pytest.mark.parametrize("seed", range(24))
def test_a_model_tree_agrees_with_predict(database, seed):
    tree, rows = make_model_tree_case(seed, flush_subnormal)
    assert_agrees_with_predict(tree, rows, database.score_rows(tree, rows), tolerance=1e-14)


@pytest.mark.parametrize("n_kept", [0, 2])
def test_a_model_tree_passes_through_only_the_kept_columns(database, n_kept):
    tree = make_random_model_tree(4, edge_cases=False, n_splits=3)
    keep = [column.name for column in tree.tested_columns[:n_kept]]
    database.create_table(tree, make_model_tree_rows(tree, n_rows=20))
    query = to_sql(tree, database.dialect, keep=keep)
    counts = tree.get_class_counts(0)
    rarest = counts[1] <= counts[0]
    output_names = ["prediction", "probability_False", "probability_True", f"log_odds_{rarest}", "leaf"]
    assert database.get_column_names(query) == [*output_names, *keep]
    expected = database.execute(to_sql(tree, database.dialect)).fetchall()
    assert [row[:5] for row in database.execute(query).fetchall()] == [row[:5] for row in expected]
