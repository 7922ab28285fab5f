"""Model trees keep each constraint, alone and combined, on random tables with missing values."""

from dataclasses import replace
from functools import partial

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest

from mdltree import (
    MDLModelTreeClassifier,
    MDLModelTreeRegressor,
    MDLTreeError,
    export,
    load,
    prune_node,
    refit_tree,
    replace_split,
)
from mdltree.cli.main import main
from mdltree.constraints.verification import verify_monotonicity
from mdltree.model_tree import sample
from tests.constraints.test_constraints import DIRECTIONS, assert_monotonic, list_thresholds, make_table
from tests.constraints.test_forced_splits import TOP, list_forced_columns, make_target

ESTIMATORS = [MDLModelTreeClassifier, MDLModelTreeRegressor]
COMBINED = {"significant_digits": 2, "min_samples_leaf": 0.04}


def predict_score(tree, rows):
    return tree.predict_proba(rows)[:, 1] if tree.classes else tree.predict(rows)


def make_interaction_table(seed):
    """The target is monotonic, and needs splits on the constrained columns."""
    X, _ = make_table(seed, 2500)
    score = 3.0 * (X.debt > 3) * (X.income < 25000) + 2 * ~X.owner * (X.grade > "low") - 1.5
    return X, score + np.random.default_rng(100 + seed).normal(size=len(X))


def assert_limits_hold(tree, X, significant_digits=17, min_samples_leaf=0):
    thresholds = list_thresholds(tree)
    assert [float(f"{threshold:.{significant_digits}g}") for threshold in thresholds] == thresholds
    counts = pd.Series(tree.apply(X)).value_counts()
    assert counts.to_dict() == {leaf: tree.nodes[leaf].n_rows for leaf in tree.leaves}
    assert counts.min() >= min_samples_leaf * len(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("make_data", [make_table, make_interaction_table])
@pytest.mark.parametrize(
    ("seed", "limits", "parameters"),
    [(0, {}, {}), (1, COMBINED, {}), (2, {}, {"max_terms": 6}), (3, {}, {"tree_weight": 0.3})],
)
def test_predictions_are_monotonic(tmp_path, estimator, make_data, seed, limits, parameters):
    X, score = make_data(seed)
    model = estimator(monotonic_cst=DIRECTIONS, **limits, **parameters)
    tree = model.fit(X, make_target(estimator, score)).tree_
    assert sum(bool(column.direction) for column in tree.tested_columns) >= 2
    assert_monotonic(partial(predict_score, tree), X)
    assert_limits_hold(tree, X, **limits)
    tree.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == tree


@pytest.mark.parametrize("make_data", [make_table, make_interaction_table])
def test_constraints_hold_in_sql_when_the_search_has_only_a_sample(monkeypatch, make_data):
    monkeypatch.setattr(sample, "MAX_SAMPLE_ROWS", 600)
    X, y = make_data(4)
    tree = MDLModelTreeRegressor(monotonic_cst=DIRECTIONS, **COMBINED).fit(X, y + 10).tree_

    def predict_in_sql(rows):
        with duckdb.connect() as connection:
            connection.register("t", rows)
            return connection.sql(export.to_sql(tree)).df()["prediction"]

    assert_monotonic(predict_in_sql, X)
    assert_limits_hold(tree, X, **COMBINED)
    assert tree.predict(X).mean() == pytest.approx(y.mean() + 10, rel=1e-4)


def test_an_interaction_of_constrained_columns_is_learned():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), columns=["a", "b", "noise"])
    expected = 3.0 * (X.a > 0) * (X.b > 0)
    model = MDLModelTreeRegressor(monotonic_cst={"a": 1, "b": 1}).fit(X[["a", "b"]], expected + X.noise)
    assert np.abs(model.predict(X[["a", "b"]]) - expected).mean() < 0.15  # An additive model has 0.75.


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("digits", [1, 2])
def test_thresholds_are_short(estimator, digits):
    X, score = make_table(digits)
    model = estimator(significant_digits=digits, min_samples_leaf=0.05, forced_splits="income")
    tree = model.fit(X, make_target(estimator, score)).tree_
    assert_limits_hold(tree, X, digits, 0.05)


def test_a_linear_term_reads_values_that_all_round_alike():
    X = pd.DataFrame({"year": np.random.default_rng(0).uniform(1910, 1990, 500)})
    y = X.year / 2 + np.random.default_rng(1).normal(size=len(X))
    assert MDLModelTreeRegressor(significant_digits=1).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_forced_splits_and_edits_keep_the_constraints(estimator):
    X, score = make_table(0, 3000)
    y, (new_X, new_score) = make_target(estimator, score), make_table(9, 200)
    tree = estimator(forced_splits=TOP, monotonic_cst=DIRECTIONS, significant_digits=2).fit(X, y).tree_
    assert list_forced_columns(tree) == ["town", "income", "debt", "grade"]
    refitted = refit_tree(tree, new_X, make_target(estimator, -new_score))
    for edited in (tree, refitted, prune_node(tree, 1, X, y), replace_split(tree, 1, "owner", X, y)):
        assert_monotonic(partial(predict_score, edited), X)
        assert all(float(f"{threshold:.2g}") == threshold for threshold in list_thresholds(edited))


def test_partitions_and_the_command_line_give_the_same_tree(tmp_path):
    X, y = make_interaction_table(0)
    frame, model = X.assign(y=y), MDLModelTreeRegressor(monotonic_cst=DIRECTIONS, **COMBINED)
    expected = model.fit(X, y).tree_
    partitioned = dd.from_pandas(frame.iloc[::-1].reset_index(drop=True), npartitions=3)
    assert model.fit(partitioned[[*X]], partitioned.y).tree_.nodes == expected.nodes
    frame.to_parquet(tmp_path / "table.parquet")
    flags = [f"--monotonic-cst={name}={direction}" for name, direction in DIRECTIONS.items()]
    flags += ["--method=model-tree", "--target=y", "--significant-digits=2", "--min-samples-leaf=0.04"]
    assert main(["fit", str(tmp_path / "table.parquet"), *flags, "-o", str(tmp_path / "model.json")]) == 0
    assert load(tmp_path / "model.json").nodes == expected.nodes


@pytest.mark.parametrize("make_data", [make_table, make_interaction_table])
@pytest.mark.parametrize("name", DIRECTIONS)
def test_verification_rejects_the_opposite_direction(make_data, name):
    tree = MDLModelTreeRegressor(monotonic_cst=DIRECTIONS).fit(*make_data(0)).tree_
    columns = tuple(
        replace(column, direction=-column.direction) if column.name == name else column
        for column in tree.columns
    )
    with pytest.raises(MDLTreeError, match=f"monotonic_cst of {name!r}"):
        verify_monotonicity(replace(tree, columns=columns))
