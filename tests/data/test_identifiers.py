"""A table, its folds and its copies have the same identifier columns."""

import warnings

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, MDLTreeRegressor
from mdltree.errors import IdentifierWarning
from tests.large_tables import partition_frame

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.RepeatedRowsWarning")


def find_excluded_names(frame, sample_weight=None):
    with warnings.catch_warnings(action="ignore", category=IdentifierWarning):
        tree = MDLTreeClassifier(max_depth=0).fit(frame.drop(columns="y"), frame.y, sample_weight).tree_
    return {column.name for column in tree.columns if column.left_out}


def test_a_table_its_folds_and_its_copies_have_the_same_identifiers():
    rng, numbers = np.random.default_rng(0), np.arange(1, 301)
    identifiers = ["Unnamed: 0", "__index_level_0__", "PassengerId", "index", "row_number", "n", "name"]
    features = ["day", "rank", "price_index", "week_number"]
    frame = pd.DataFrame(dict.fromkeys(features + identifiers, numbers))
    frame = frame.assign(
        name=[f"p{number}" for number in numbers], store_id=numbers % 40, y=rng.random(300) < 0.5
    )
    copies = frame.sample(1500, replace=True, random_state=0)
    for rows in (
        frame,
        frame[100:],
        frame.sample(100, random_state=0),
        copies,
        partition_frame(copies, [9, 400]),
    ):
        assert find_excluded_names(rows) == set(identifiers)
    assert find_excluded_names(frame, rng.integers(1, 9, 300)) == set(identifiers)
    assert find_excluded_names(copies.assign(row=range(1500))) == {*identifiers, "row"}


def test_an_excluded_column_is_named_in_a_warning():
    with pytest.warns(IdentifierWarning, match="'Id'.*use_identifiers=True"):
        MDLTreeClassifier().fit(pd.DataFrame({"Id": range(50), "x": 1}), np.arange(50) < 25)


def test_a_day_number_is_a_feature_in_a_frame_and_in_an_array():
    X = pd.DataFrame({"day": np.arange(1, 366), "x": np.arange(365) % 2})
    sales = X.day + np.random.default_rng(0).normal(0, 10, 365)
    with warnings.catch_warnings(action="error"):
        for rows in (X, X.to_numpy()):
            assert MDLTreeRegressor().fit(rows, sales.to_numpy()).score(rows, sales) > 0.95


def test_a_category_that_alone_determines_the_target_is_a_feature():
    states = np.arange(3000) % 50
    frame = pd.DataFrame(
        {"state": [f"s{state}" for state in states], "region": states // 10, "y": states % 3}
    )
    assert find_excluded_names(frame) == set()
