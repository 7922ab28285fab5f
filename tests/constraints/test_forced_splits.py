"""Forced splits hold on random tables with missing values, with true counts and bits."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest

from mdltree import (
    MDLModelTreeClassifier,
    MDLModelTreeRegressor,
    MDLTreeClassifier,
    MDLTreeError,
    MDLTreeRegressor,
    evaluate,
    export,
    load,
)
from mdltree.errors import UnseenLevelWarning
from mdltree.inspection.description_length import compute_description_length
from mdltree.inspection.training_rows import prepare_classification_rows
from mdltree.model.conditions import Above, AtMost, IsMissing
from tests.constraints.test_constraints import DIRECTIONS, assert_monotonic, list_thresholds, make_table

ESTIMATORS = [MDLTreeClassifier, MDLTreeRegressor, MDLModelTreeClassifier, MDLModelTreeRegressor]
TOP = {
    "town": {
        ("a", "c"): {"income": {"<= 21000": None, "> 21000": "leaf"}},
        ("b", "d", "e"): {"debt": {"<= ?": {"grade": None}, "> ?": None}},
    }
}


def make_target(estimator, score):
    return score > 0 if "Classifier" in estimator.__name__ else score


def list_forced_columns(tree):
    return [node.split.column for node in tree.nodes.values() if node.split and node.split.is_forced]


def assert_true_counts(tree, X, y):
    leaves = tree.apply(X)
    for leaf in tree.leaves:
        node, labels = tree.nodes[leaf], np.asarray(y)[leaves == leaf]
        assert node.n_rows == len(labels)
        assert list(node.outcome.counts) == [(labels == label).sum() for label in tree.classes]
    assert sum(sum(node.bits) for node in tree.nodes.values()) == pytest.approx(tree.bits.total)


def assert_true_bits(tree, X, y):
    rows = prepare_classification_rows(X, y, None, "counts")[0]
    assert compute_description_length(tree, rows) == pytest.approx(tree.bits)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("seed", range(2))
def test_the_top_is_kept_and_the_rest_is_grown(tmp_path, estimator, seed):
    X, score = make_table(seed)
    y = make_target(estimator, score)
    tree = estimator(forced_splits=TOP).fit(X, y).tree_
    assert list_forced_columns(tree) == ["town", "income", "debt", "grade"]
    assert [set(item.levels) for item in tree.root.split.conditions] == [set("ac"), set("bde")]
    assert tree.nodes[1].split.conditions == (AtMost("income", 21000), Above("income", 21000))
    assert tree.nodes[tree.nodes[1].split.children[1]].split is None
    assert tree.n_terms > 6 and tree.bits.total < tree.bits.baseline
    assert_true_counts(tree, X, y)
    tree.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == tree
    assert str(tree).count("(forced)") == 8
    assert "the split on town at node 0 is forced. It costs" in str(tree)
    exported = duckdb.from_df(X).query("data", export.to_sql(tree, table="data")).df()["prediction"]
    assert exported.astype(float).to_numpy() == pytest.approx(tree.predict(X).astype(float))


@pytest.mark.parametrize("seed", range(3))
def test_bits_equal_an_independent_computation(seed):
    X, score = make_table(seed)
    assert_true_bits(MDLTreeClassifier(forced_splits=TOP).fit(X, score > 0).tree_, X, score > 0)


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
@pytest.mark.parametrize("seed", range(3))
def test_all_constraints_hold_together(estimator, seed):
    X, score = make_table(seed, 3000)
    limits = {"max_depth": 4, "max_leaf_nodes": 7, "min_samples_leaf": 0.03, "significant_digits": 2}
    model = estimator(forced_splits=TOP, monotonic_cst=DIRECTIONS, tree_weight=0.2, **limits)
    tree = model.fit(X, y := make_target(estimator, score)).tree_
    assert list_forced_columns(tree) == ["town", "income", "debt", "grade"]
    assert tree.depth <= 4 and tree.n_leaves <= 7
    assert min(tree.nodes[leaf].n_rows for leaf in tree.leaves) >= 90
    assert all(float(f"{threshold:.2g}") == threshold for threshold in list_thresholds(tree))
    assert_true_counts(tree, X, y)
    assert_monotonic((lambda rows: tree.predict_proba(rows)[:, 1]) if tree.classes else tree.predict, X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_partitions_and_row_order_give_the_same_tree(estimator):
    X, score = make_table(0)
    frame = X.assign(y=make_target(estimator, score))
    expected = estimator(forced_splits=TOP).fit(X, frame.y).tree_
    partitioned = dd.from_pandas(frame.iloc[::-1].reset_index(drop=True), npartitions=3)
    assert estimator(forced_splits=TOP).fit(partitioned[[*X]], partitioned.y).tree_.nodes == expected.nodes


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_useless_split_stays_and_nothing_grows_on_noise(estimator):
    X, _ = make_table(0)
    y = make_target(estimator, np.random.default_rng(1).normal(size=len(X)))
    tree = estimator(forced_splits="income").fit(X, y).tree_
    assert tree.n_terms == 1 and tree.root.split.threshold is not None
    assert tree.bits.total > tree.bits.baseline


def test_a_split_against_the_direction_has_equal_leaves():
    X = pd.DataFrame({"x": np.arange(200.0)})
    model = MDLTreeClassifier(forced_splits={"x": None}, monotonic_cst={"x": -1}).fit(X, X.x > 80)
    assert list_forced_columns(model.tree_) == ["x"]
    assert len(np.unique(model.predict_proba(X)[:, 1])) == 1


def test_the_learner_finds_the_threshold_the_groups_and_the_side_of_missing_values():
    X, _ = make_table(0)
    tree = MDLTreeClassifier(forced_splits={"income": None}).fit(X, X.income > 30000).tree_
    assert (tree.predict(X) == (X.income > 30000)).all() and tree.n_leaves == 2
    tree = MDLTreeClassifier(forced_splits={"town": {"?": "leaf"}}).fit(X, X.town.isin(["b", "e"])).tree_
    assert {"b", "e"} in [condition.levels for condition in tree.root.split.conditions]
    y = ~(X.income <= 40000)  # Missing values belong with the smaller side.
    assert (
        MDLTreeClassifier(forced_splits={"income": {"> 40000": y.any()}}, max_depth=1).fit(X, y).predict(X)
        == y
    ).all()


def test_an_open_split_has_a_threshold_even_if_only_missingness_matters():
    X, _ = make_table(0)
    tree = MDLTreeClassifier(forced_splits="income").fit(X, X.income.isna()).tree_
    assert tree.root.split.threshold is not None


@pytest.mark.parametrize(
    ("branches", "expected"),
    [
        ({"town": {"a": "leaf", "d": "leaf"}}, [{"a"}, {"d"}, set("bce")]),
        ({"town": dict.fromkeys("abcde", "leaf")}, [{level} for level in "abcde"]),
        ({"grade": {"medium": "leaf"}}, [{"low"}, {"medium"}, {"high", "top"}]),
    ],
)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_branch_gets_its_own_rows(estimator, branches, expected):
    X, _ = make_table(0)
    y = make_target(estimator, np.random.default_rng(1).normal(size=len(X)))
    leaves = estimator(forced_splits=branches).fit(X, y).apply(X)
    assert [set(values.dropna()) for _, values in X[next(iter(branches))].groupby(leaves)] == expected


def test_missing_values_can_have_a_branch():
    X, score = make_table(0)
    tree = MDLTreeRegressor(forced_splits={"debt": {"<= 3": None, None: "leaf"}}).fit(X, score).tree_
    assert tree.root.split.conditions[0] == IsMissing("debt") and tree.nodes[2].split.threshold == 3
    assert tree.nodes[1].n_rows == X.debt.isna().sum()


def test_omitted_categories_without_rows_get_no_branch():
    X, score = make_table(0)
    top = {"town": {("a", "b"): {"town": {"a": "leaf", "b": "leaf"}}}}
    tree = MDLTreeRegressor(forced_splits=top).fit(X, score).tree_
    assert list_forced_columns(tree) == ["town", "town"]


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLModelTreeRegressor])
@pytest.mark.parametrize(
    ("top", "min_samples_leaf"),
    [({"town": {"z": "leaf"}}, 1), ({"town": {"y": {"debt": None}}}, 1), ({"town": {("y", "z"): None}}, 3)],
)
def test_cross_validation_accepts_folds_that_lack_a_forced_branch(estimator, top, min_samples_leaf):
    X, score = make_table(0, 300)
    X.loc[:2, ["town", "debt"]] = [["z", 0], ["y", 1], ["y", 2]]
    model = estimator(forced_splits=top, min_samples_leaf=min_samples_leaf)
    assert evaluate(model, X.assign(y=make_target(estimator, score)), "y").n_rows == 300


def test_rare_categories_can_be_listed_and_absent_ones_warn():
    X, score = make_table(0)
    X.loc[:9, "town"] = list("qrstuvwxyz")
    with pytest.warns(UnseenLevelWarning, match="nowhere"):
        model = MDLTreeRegressor(forced_splits={"town": {("q", "r", "nowhere"): "leaf"}}).fit(X, score)
    assert model.tree_.nodes[1].n_rows >= 2 and (model.apply(X)[:3] == 1).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("forced_splits", "parameters", "message"),
    [
        ({"incom": None}, {}, "forced_splits: .*income"),
        ({"town": {"z": None}}, {}, "forced_splits: 'town' has no value 'z'"),
        ({"town": {"<= ?": None}}, {}, "To let the learner split 'town'"),
        ({"debt": {"<= ?": None, "> 3": None}}, {}, "To let the learner split 'debt'"),
        ({"town": {("a", "b"): None, "b": None}}, {}, "each value once"),
        ({"town": {tuple("abcde"): None}}, {}, "only one branch"),
        ({"grade": {("low", "top"): None}}, {}, "consecutive categories"),
        ({"debt": {"<= 3": {"debt": {"> 5": None}}}}, {}, "debt <= 3 and debt > 5 has no rows"),
        ({"owner": {True: {"owner": None}}}, {}, "has no split on 'owner'"),
        ({"debt": {"> 9": False}}, {}, "not its most frequent class"),
        (["debt"], {}, "Expected a dict"),
        (TOP, {"max_depth": 2}, "need max_depth=3"),
        (TOP, {"max_leaf_nodes": 4}, "need max_leaf_nodes=5"),
        (TOP, {"min_samples_leaf": 400}, "rows, but min_samples_leaf requires 400"),
        (TOP, {"significant_digits": 1}, "21000.0 of 'income' has more than significant_digits=1"),
    ],
)
def test_an_impossible_split_is_an_error_that_names_it(forced_splits, parameters, message):
    X, _ = make_table(0)
    with pytest.raises(MDLTreeError, match=message):
        MDLTreeClassifier(forced_splits=forced_splits, **parameters).fit(X, X.debt > 5)
