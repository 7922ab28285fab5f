"""The check that an export agrees with `predict`, and the trees on which every export is checked."""

import warnings
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pytest

import mdltree
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import UnseenLevelWarning
from mdltree.model.conditions import OneOf
from mdltree.model.tree import Task
from tests.event_tables import fit_counts, fit_survival, make_segment_frame
from tests.model_trees import make_model_tree_rows, make_random_model_tree
from tests.trees import RANDOM_TASKS, convert_to_frame, make_chain_tree, make_random_tree
from tests.written_trees import make_category_stump, make_stump


def assert_agrees_with_predict(tree, rows, outputs, tolerance=0):
    """`outputs` has (prediction, probabilities, leaf) for each row. Only classifiers have probabilities."""
    frame = convert_to_frame(tree, rows)
    with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):
        all_probabilities = tree.predict_proba(frame).tolist() if tree.classes else [[]] * len(rows)
        expected = zip(
            tree.predict(frame).tolist(), all_probabilities, tree.apply(frame).tolist(), strict=True
        )
    for row, actual, (prediction, probabilities, leaf) in zip(rows, outputs, expected, strict=True):
        if tolerance:
            probabilities = pytest.approx(probabilities, abs=tolerance)
        assert (actual[0], list(actual[1]), actual[2]) == (prediction, probabilities, leaf), row


def make_model_tree_case(seed, convert_value=lambda value: value):
    """Return a random model tree and its probe rows, with `convert_value` applied to each value."""
    tree = make_random_model_tree(seed)
    rows = make_model_tree_rows(tree, seed, n_rows=60)
    return tree, [{name: convert_value(value) for name, value in row.items()} for row in rows]


def add_column(tree, column):
    return replace(tree, columns=(*tree.columns, column))


def make_rows(values, name="x"):
    return [{name: value} for value in values]


def _make_high_cardinality_stump():
    categories = tuple(sorted(f"category {index}" for index in range(5_000)))
    conditions = [OneOf("x", frozenset(categories[start::3])) for start in range(2)]
    return make_stump(Column("x", ColumnType.CATEGORY, categories), *conditions)


@cache
def _fit_penguin_tree(estimator_name, target):
    frame = mdltree.read_table(Path(__file__).parents[2] / "examples/penguins.csv").dropna(subset=target)
    return getattr(mdltree, estimator_name)().fit(frame.drop(columns=target), frame[target]).tree_


_TREE_FACTORIES = {
    "penguin species": partial(_fit_penguin_tree, "MDLTreeClassifier", "species"),
    "penguin mass": partial(_fit_penguin_tree, "MDLTreeRegressor", "body_mass_g"),
    "counts": lambda: fit_counts(make_segment_frame()).tree_,
    "survival": lambda: fit_survival(make_segment_frame()).tree_,
    **{f"one leaf, {task}": partial(make_random_tree, 1, task, n_splits=0) for task in RANDOM_TASKS},
    "depth 2,000": partial(make_chain_tree, 2_000),
    "300 splits": partial(make_random_tree, 7, Task.CLASSIFICATION, n_splits=300),
    "5,000 categories": _make_high_cardinality_stump,
    "single branch": partial(make_category_stump, "only"),
}


def parametrize_trees(n_random):
    """Parametrize a test's `make_tree` with `n_random` random trees and with the fixed ones."""
    factories = {
        f"seed {seed}": partial(make_random_tree, seed) for seed in range(n_random)
    } | _TREE_FACTORIES
    return pytest.mark.parametrize("make_tree", factories.values(), ids=factories)
