"""The dialects mysql and spark in real engines, ansi in two others, and the rest through sqlglot."""

import math
import re
import struct
import sys
from datetime import UTC, datetime, timedelta
from random import Random

import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

from mdltree.data.clock import format_clock
from mdltree.data.schema import TIME_OF_DAY, ColumnType
from mdltree.errors import ExportError
from mdltree.export import to_sql
from mdltree.export.sql_dialects import DIALECTS
from mdltree.model.terms import LinearTerm
from mdltree.model.tree import Task
from tests.export.agreement import assert_agrees_with_predict, make_model_tree_case, make_rows
from tests.export.clock_cases import CLOCK_CASES, make_clock_case
from tests.export.databases import open_database
from tests.export.test_sql import assert_values_agree, compute_leaves, flush_subnormal, make_balanced_tree
from tests.trees import (
    EDGE_CASE_TEXTS,
    NUMBERS,
    make_chain_tree,
    make_probe_rows,
    make_random_tree,
)
from tests.written_trees import make_category_stump, make_threshold_stump

TEXTS = (*EDGE_CASE_TEXTS, "a", "A", "a ", "á", "a|", "a\\\nb", "a\r\nb", "\\'", "`]", "${java:java.version}")
UNSEEN_TEXTS = ("", " ", "a  ", "Á", "ab", "naïve 木 🌲")


# The group sends all tests of an engine to one pytest-xdist worker, so that the engine starts once.
@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("mysql", "spark")],
)
def database(request):
    with open_database(request.param) as database:
        yield database


def convert_to_finite(value):
    """Return the value that an engine with neither NaN nor infinity stores."""
    if not isinstance(value, float):
        return value
    return None if math.isnan(value) else min(max(value, -sys.float_info.max), sys.float_info.max)


def assert_rows_agree(database, tree, rows, query=None, is_finite=False):
    stored_rows = rows
    if is_finite or database.dialect == "mysql":
        rows = [row for row in rows if -sys.float_info.max not in row.values()]  # It stands for -inf.
        stored_rows = [{name: convert_to_finite(value) for name, value in row.items()} for row in rows]
    outputs = database.score_rows(tree, stored_rows, query=query)
    assert_agrees_with_predict(tree, rows, outputs, tolerance=1e-14 if tree.is_model_tree else 0)


def list_trees(count, pattern=r"[ -~]{1,63}(?<! )"):
    """Return `count` plain trees and as many model trees, each with its rows, whose names match `pattern`."""
    plain_trees = (make_random_tree(seed, n_splits=12) for seed in range(10_000))
    plain_cases = ((tree, make_probe_rows(tree, n_rows=100)) for tree in plain_trees)
    model_cases = (make_model_tree_case(seed, flush_subnormal) for seed in range(10_000))
    cases = []
    for candidates in (plain_cases, model_cases):
        matches = (case for case in candidates if all(re.fullmatch(pattern, name) for name in case[0].schema))
        cases += [next(matches) for _ in range(count)]
    return cases


def test_plain_and_model_trees_agree_with_predict(database):
    for tree, rows in list_trees(3 if database.dialect == "spark" else 20):
        assert_rows_agree(database, tree, rows)


def test_deep_and_wide_trees_agree_with_predict(database):
    depth = 300 if database.dialect == "spark" else 2_000
    for tree in (make_chain_tree(depth), make_random_tree(7, Task.REGRESSION, 100, edge_cases=False)):
        assert_rows_agree(database, tree, make_probe_rows(tree))


def test_text_matches_exactly_in_a_collation_that_ignores_case_and_trailing_spaces(database):
    tree = make_category_stump(*TEXTS)
    values = [*TEXTS, *UNSEEN_TEXTS, None]
    if database.dialect == "spark":
        assert_values_agree(database, tree, values, "STRING COLLATE UTF8_LCASE_RTRIM")
        assert_values_agree(
            database, make_category_stump("a", "b"), values, "STRING COLLATE UTF8_LCASE_RTRIM"
        )
        return
    for sql_mode in ("ANSI,NO_BACKSLASH_ESCAPES", "TRADITIONAL"):
        database.execute(f"SET sql_mode = '{sql_mode}'")
        assert_values_agree(database, tree, values)
    assert_values_agree(database, make_category_stump("a", "á"), ["a", "á", "Á"], "TEXT CHARACTER SET latin1")


def test_class_labels_are_returned_verbatim(database):
    tree = make_threshold_stump(1.0, classes=("back\\", "it's 🌳 ", "É", "é", "${x}", "x" * 51 + " y"))
    assert_rows_agree(database, tree, make_rows([0.0, 2.0, None]))


def test_the_engine_parses_every_literal_as_the_same_double(database):
    numbers = list(filter(math.isfinite, [*NUMBERS, *struct.unpack("200d", Random(0).randbytes(1600))]))
    literals = map(DIALECTS[database.dialect].format_literal, numbers)
    assert list(database.fetch_rows(f"SELECT {', '.join(literals)}")[0]) == numbers


def test_columns_may_have_other_types_than_in_training(database):
    text_type = "STRING" if database.dialect == "spark" else "TEXT"
    assert compute_leaves(database, make_threshold_stump(0.1), [0.09, 0.1, None], "FLOAT") == [1, 2, 0]
    assert compute_leaves(database, make_threshold_stump(10.5), ["0", "9", "100"], text_type) == [1, 1, 2]
    assert_values_agree(database, make_threshold_stump(0.3), [0.29, 0.3, 0.31, None], "DECIMAL(6, 2)")
    tree = make_category_stump("01", "1", "1.0", "1.5", "10", "3+")
    for sql_type in ("DOUBLE", "DECIMAL(6, 2)"):
        assert_values_agree(database, tree, [1.0, 1.5, 2.5, 10.0, None], sql_type)
    assert_values_agree(database, tree, ["1", "1.0", "1.00", "01", None], text_type)
    tree = make_category_stump(2**60, 2**60 + 1)
    assert compute_leaves(database, tree, [2**60, 2**60 + 1, 2**60 + 2], "BIGINT") == [1, 2, 0]
    if database.dialect == "spark":
        tree = make_category_stump("no", "yes")
        assert compute_leaves(database, tree, [False, True, None], "BOOLEAN") == [1, 2, 0]
    else:
        assert compute_leaves(database, make_threshold_stump(10.5), ["", "NA"], text_type) == [0, 0]


def test_dates_agree_in_every_storage_type(database):
    threshold = datetime(2024, 3, 10, 2, 30)  # Daylight saving time skips it in the time zone of Spark.
    tree = make_threshold_stump(threshold, ColumnType.DATE)
    timestamps = [threshold + timedelta(microseconds=step) for step in (-1, 0, 1)]
    assert_values_agree(database, tree, timestamps)
    assert compute_leaves(database, tree, ["2024-03-10", "2024-03-11"], "DATE") == [1, 2]
    if database.dialect == "spark":
        zoned = [timestamp.replace(tzinfo=UTC) for timestamp in timestamps]
        assert compute_leaves(database, tree, zoned, "TIMESTAMP") == [1, 1, 2]


def format_day_interval(seconds):
    duration = timedelta(seconds=abs(seconds))
    return f"{'-' if seconds < 0 else ''}{duration.days} {(datetime.min + duration).time()}"


def test_times_and_durations_agree_in_every_storage_type(database):
    is_spark = database.dialect == "spark"
    for unit, seconds in CLOCK_CASES[1:]:
        tree, values = make_clock_case(unit, seconds)
        expected = [tree.apply(row) for row in make_rows(values)]
        numbers = [pd.Timedelta(str(value)).value / 1e9 for value in values[:-1]]
        texts = [format_clock(number, with_days=False) for number in numbers]
        values_by_type = {"DOUBLE": numbers, "STRING" if is_spark else "TEXT": texts}
        if is_spark:
            values_by_type["INTERVAL DAY TO SECOND"] = list(map(format_day_interval, numbers))
        elif unit == TIME_OF_DAY:
            values_by_type["TIME(6)"] = texts
        for sql_type, stored_values in values_by_type.items():
            assert compute_leaves(database, tree, [*stored_values, None], sql_type) == expected, sql_type
    with pytest.raises(Exception, match=r"9:11:00 PM|more than 1 row"):
        compute_leaves(database, tree, ["9:11:00 PM"], "STRING" if is_spark else "TEXT")
    if is_spark:
        with pytest.raises(Exception, match="Cast to INTERVAL"):
            compute_leaves(database, tree, [60_000_000], "BIGINT")


def has_linear_date_term(tree):
    return any(
        isinstance(term, LinearTerm) and term.unit for node in tree.nodes.values() for term in node.terms
    )


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_standard_sql_agrees_with_predict(engine):
    with open_database(engine) as database:
        for tree, rows in list_trees(20):
            if has_linear_date_term(tree):
                with pytest.raises(ExportError, match="linear term of the date"):
                    to_sql(tree, "ansi")
            else:
                assert_rows_agree(database, tree, rows, to_sql(tree, "ansi"), is_finite=True)


def translate_to_duckdb(query, dialect):
    """Translate with sqlglot, which leaves collation names, NCHAR and the + of T-SQL strings unchanged."""
    statement = sqlglot.parse_one(query, dialect)
    for node in reversed(list(statement.walk())):
        if isinstance(node, exp.Collate):
            node.replace(node.this)
        elif isinstance(node, exp.Anonymous) and node.name == "NCHAR":
            node.replace(exp.Chr(expressions=node.expressions))
        elif isinstance(node, exp.Add) and (node.expression.is_string or node.expression.key == "chr"):
            node.replace(exp.DPipe(this=node.this, expression=node.expression))
        elif isinstance(node, exp.National):
            node.replace(exp.Literal.string(node.name))
    return statement.sql("duckdb")


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "tsql"])
def test_a_query_that_sqlglot_translates_to_duckdb_agrees_with_predict(dialect):
    with open_database("duckdb") as database:
        database.execute("SET TimeZone = 'UTC'")
        text_case = make_category_stump(*TEXTS), make_rows([*TEXTS, *UNSEEN_TEXTS, None])
        for tree, rows in [text_case, *list_trees(6, r"[\w' -]+")]:
            query = translate_to_duckdb(to_sql(tree, dialect), dialect)
            assert_rows_agree(database, tree, rows, query, is_finite=dialect == "tsql")


@pytest.mark.parametrize("dialect", ["mysql", "spark", "snowflake", "bigquery", "tsql"])
def test_a_table_name_stays_one_identifier(dialect):
    name = "a`b\"c]d'e\\"
    query = sqlglot.parse_one(to_sql(make_threshold_stump(1.0), dialect, table=(name,)), dialect)
    assert query.find(exp.Table).name == name


def test_tsql_has_at_most_ten_levels_of_case():
    def count_levels(node):
        return 0 if node is None else 1 + count_levels(node.find_ancestor(exp.Case))

    query = sqlglot.parse_one(to_sql(make_balanced_tree(10), "tsql"), "tsql")
    assert max(map(count_levels, query.find_all(exp.Case))) == 10
    assert not query.find(exp.Coalesce, exp.Nullif, exp.Boolean)
    with pytest.raises(ExportError, match="nests too deeply"):
        to_sql(make_balanced_tree(11), "tsql")


def test_bigquery_output_names_have_no_forbidden_characters():
    query = to_sql(make_threshold_stump(1.0, classes=("1.5", "1/5", "<=50K")), "bigquery", keep=[])
    names = sqlglot.parse_one(query, "bigquery").named_selects
    assert names[1:4] == ["probability_1_5", "probability_1_5_2", "probability_<=50K"]


@pytest.mark.parametrize(("dialect", "name"), [("bigquery", "a.b"), ("mysql", "🌳"), ("spark", "${x}")])
def test_a_feature_name_that_the_engine_forbids_is_rejected(dialect, name):
    with pytest.raises(ExportError, match="does not allow"):
        to_sql(make_threshold_stump(1.0, name=name), dialect)
