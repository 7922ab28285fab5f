import math
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mdltree.data.schema import ColumnType
from mdltree.errors import DataError, MDLTreeError, UnseenLevelWarning
from mdltree.model.prediction import Predictor
from tests.export.agreement import parametrize_trees
from tests.trees import convert_to_frame, find_terminal_node, make_probe_rows, make_random_tree
from tests.written_trees import make_category_stump, make_threshold_stump

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")


@pytest.fixture(
    params=[pd.DataFrame, pl.DataFrame, pa.table, dict], ids=["pandas", "polars", "arrow", "dict"]
)
def make_frame(request):
    """Each library's constructor of a frame from a dict of lists."""
    return request.param


def convert_to_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


@parametrize_trees(n_random=40)
def test_table_and_single_row_routing_match_the_reference(make_tree):
    tree = make_tree()
    rows = make_probe_rows(tree, n_rows=100)
    terminal_ids, table = [find_terminal_node(tree, row) for row in rows], convert_to_frame(tree, rows)
    assert tree.apply(table).tolist() == list(map(tree.apply, rows)) == terminal_ids
    assert (
        tree.predict(table).tolist()
        == list(map(tree.predict, rows))
        == list(map(tree.get_prediction, terminal_ids))
    )
    if tree.classes:
        expected = [list(tree.nodes[node_id].outcome.probabilities) for node_id in terminal_ids]
        assert (
            tree.predict_proba(table).tolist()
            == [tree.predict_proba(row).tolist() for row in rows]
            == expected
        )


@pytest.mark.parametrize("seed", range(12))
def test_routing_is_independent_of_batch_and_library(make_frame, seed):
    tree = make_random_tree(seed, n_splits=12)
    rows = make_probe_rows(tree, n_rows=60)
    for batch in (rows, rows[:3], *([row] for row in rows[:8])):
        assert tree.apply(make_frame(convert_to_columns(batch))).tolist() == [
            find_terminal_node(tree, row) for row in batch
        ]


@pytest.mark.parametrize("seed", range(12))
def test_array_columns_are_matched_by_index(seed):
    tree = make_random_tree(seed, n_splits=12)
    rows = make_probe_rows(tree, n_rows=60)
    array = np.array([list(row.values()) for row in rows], object)
    assert tree.apply(array).tolist() == [find_terminal_node(tree, row) for row in rows]
    with pytest.raises(DataError, match="fitted on 7"):
        tree.apply(array[:, 1:])


def test_columns_are_matched_by_name(make_frame):
    tree = make_random_tree(0, n_splits=12)
    rows = make_probe_rows(tree)
    shuffled = {"extra": [1] * len(rows), **dict(reversed(convert_to_columns(rows).items()))}
    assert tree.apply(make_frame(shuffled)).tolist() == [find_terminal_node(tree, row) for row in rows]


def test_error_names_the_missing_column(make_frame):
    for rows in (make_frame({"Age": [1.0]}), {"Age": 1.0}):
        with pytest.raises(DataError, match=r"no column 'age'\. Did you mean 'Age'"):
            make_threshold_stump(1.0, name="age").predict(rows)


def test_one_warning_counts_the_unseen_categories(make_frame):
    with pytest.warns(UnseenLevelWarning, match="2 in 'x'") as caught:
        assert make_category_stump("a", "b").apply(
            make_frame({"x": ["new", "b", "other", None]})
        ).tolist() == [0, 2, 0, 0]
    assert len(caught) == 1


def test_empty_table_gives_empty_output(make_frame):
    assert make_threshold_stump(1.0).predict(make_frame({"x": []})).shape == (0,)
    assert make_category_stump("a").predict_proba(make_frame({"x": []})).shape == (0, 2)


def test_text_in_a_numeric_column_is_rejected(make_frame):
    with pytest.raises(DataError, match="held numbers in training"):
        make_threshold_stump(1.0).predict(make_frame({"x": ["about 5"]}))


def test_dates_and_aware_timestamps_are_routed(make_frame):
    tree = make_threshold_stump(datetime(2024, 2, 29), ColumnType.DATE)
    assert tree.apply(make_frame({"x": [date(2024, 2, 29), date(2024, 3, 1), None]})).tolist() == [1, 2, 0]
    timestamps = [datetime(2024, 2, 29, second=second, tzinfo=UTC) for second in (0, 1)]
    assert tree.apply(make_frame({"x": timestamps})).tolist() == [1, 2]


def test_float32_is_compared_as_float64():
    assert make_threshold_stump(0.1).apply(np.array([[0.1], [0.09], [math.nan]], np.float32)).tolist() == [
        2,
        1,
        0,
    ]


def test_threads_and_strides_do_not_change_the_result():
    values = np.random.default_rng(0).random((400_001, 3))[::-1, 1:2]
    for n_jobs in (1, 2):
        assert (Predictor(make_threshold_stump(0.5)).apply(values, n_jobs) == 1 + (values[:, 0] > 0.5)).all()


def test_predict_proba_requires_classification():
    with pytest.raises(MDLTreeError, match="regression"):
        make_random_tree(0, "regression").predict_proba({})
