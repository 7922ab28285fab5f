"""An edit changes only what it names, keeps the constraints, and gives true counts and bits."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from mdltree import (
    ID3Classifier,
    MDLModelTreeClassifier,
    MDLModelTreeRegressor,
    MDLTreeClassifier,
    MDLTreeError,
    MDLTreeRegressor,
    export,
    load,
    prune_node,
    refit_tree,
    replace_split,
)
from mdltree.cli.main import main
from mdltree.errors import UnseenLevelWarning
from tests.constraints.test_constraints import DIRECTIONS, assert_monotonic, list_thresholds, make_table
from tests.constraints.test_forced_splits import (
    ESTIMATORS,
    TOP,
    assert_true_bits,
    assert_true_counts,
    list_forced_columns,
    make_target,
)


def fit_table(estimator, seed=0, **parameters):
    X, score = make_table(seed)
    y = make_target(estimator, score)
    return estimator(**parameters).fit(X, y).tree_, X, y


def list_structure(tree):
    """Return everything but the fitted numbers."""
    return [
        (
            node.split and node.split._replace(saved_bits=0),
            [getattr(term, "condition", None) or (term.column, term.constants) for term in node.terms],
        )
        for node in tree.nodes.values()
    ]


def find_rows(tree, X, node_id):
    leaves = [leaf for leaf in tree.leaves if node_id in (leaf, *tree.iter_ancestors(leaf))]
    return np.isin(tree.apply(X), leaves)


def predict_score(tree, rows):
    return tree.predict_proba(rows)[:, 1] if tree.classes else tree.predict(rows)


def find_inner_node(tree):
    return max((child for child in tree.root.split.children), key=lambda child: tree.nodes[child].n_rows)


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
@pytest.mark.parametrize("seed", range(3))
def test_refitting_on_the_training_rows_gives_the_same_tree(estimator, seed):
    tree, X, y = fit_table(estimator, seed)
    refitted = refit_tree(tree, X, y)
    assert refitted.bits == pytest.approx(tree.bits) and refitted.columns == tree.columns
    assert refitted.predict(X).astype(float) == pytest.approx(tree.predict(X).astype(float))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_rows", [5, 40, 2000])  # Few rows leave some nodes empty.
def test_refitting_keeps_the_structure_and_counts_the_new_rows(tmp_path, estimator, n_rows):
    tree, _, _ = fit_table(estimator, forced_splits=TOP)
    X, score = make_table(7, n_rows)
    X.loc[:1, "town"] = "new"
    y = make_target(estimator, -score)
    refitted = refit_tree(tree, X, y)
    assert list_structure(refitted) == list_structure(tree)
    with pytest.warns(UnseenLevelWarning):
        assert_true_counts(refitted, X, y)
    refitted.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == refitted
    assert "forced" in str(refitted) and "forced" in export.to_html(refitted)
    if n_rows > 1000:
        old_error, new_error = (
            np.mean((predict_score(item, X[2:]) - y[2:]) ** 2) for item in (tree, refitted)
        )
        assert new_error < y.var() < old_error  # The new target has the opposite sign.


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_pruning_needs_no_data(estimator):
    tree, X, y = fit_table(estimator)
    node_id = find_inner_node(tree)
    pruned, is_below = prune_node(tree, node_id), find_rows(tree, X, node_id)
    assert pruned.nodes[node_id].split is None and ((pruned.apply(X) == node_id) == is_below).all()
    assert (pruned.predict(X) == tree.predict(X))[~is_below].all()
    assert_true_counts(pruned, X, y)
    with_data = prune_node(tree, node_id, X, y)
    assert list_structure(with_data) == list_structure(pruned)
    assert with_data.bits.model == pytest.approx(pruned.bits.model)
    assert with_data.bits.total <= pruned.bits.total + 1e-6  # It may choose another leaf prior.
    if tree.classes:
        assert_true_bits(with_data, X, y)
        assert prune_node(tree, 0).bits.total >= tree.bits.baseline - 1e-6


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_replacing_a_split_regrows_only_below_it(estimator):
    tree, X, y = fit_table(estimator, forced_splits="town")
    node_id = tree.root.split.children[1]  # The ids of the other nodes then stay the same.
    edited = replace_split(tree, node_id, {"income": {"<= 25000": None}}, X, y)
    assert list_structure(edited)[:node_id] == list_structure(tree)[:node_id]
    assert edited.nodes[node_id].split.threshold == 25000
    assert list_forced_columns(edited) == ["town", "income"]
    pruned = prune_node(edited, node_id, X, y)
    assert (
        list_structure(pruned)[:node_id] == list_structure(tree)[:node_id]
        and len(pruned.nodes) == node_id + 1
    )
    # A model tree keeps the node's own terms, which may leave nothing to add.
    assert edited.n_terms > pruned.n_terms + (not tree.is_model_tree)
    assert_true_counts(edited, X, y)


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
@pytest.mark.parametrize("seed", range(2))
def test_edits_keep_the_constraints(estimator, seed):
    constraints = {"monotonic_cst": DIRECTIONS, "significant_digits": 2, "max_leaf_nodes": 12}
    tree, X, y = fit_table(estimator, seed, tree_weight=0.3, **constraints)
    node_id, (new_X, score) = find_inner_node(tree), make_table(9, 60)
    refitted = refit_tree(tree, new_X, make_target(estimator, -score))
    assert list_structure(refitted) == list_structure(tree)
    for edited in (prune_node(tree, node_id), replace_split(tree, node_id, "income", X, y), refitted):
        assert_monotonic(partial(predict_score, edited), X)
        assert all(float(f"{threshold:.2g}") == threshold for threshold in list_thresholds(edited))
        assert edited.n_leaves <= 12 and "never falls as debt increases" in str(edited)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_refitting_a_model_tree_on_its_rows_gives_nearly_the_same_model(n_classes):
    X, score = make_table(0, 3000)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)) % 700, "D")
    score += np.arange(len(X)) % 700 / 300
    y = pd.qcut(score, n_classes, labels=False) if n_classes else score
    tree = (MDLModelTreeClassifier if n_classes else MDLModelTreeRegressor)().fit(X, y).tree_
    refitted = refit_tree(tree, X, y)
    assert list_structure(refitted) == list_structure(tree) and len(refitted.histograms) == len(
        tree.histograms
    )
    assert refitted.bits.total == pytest.approx(tree.bits.total, rel=0.01)
    assert np.abs(predict_score(refitted, X) - predict_score(tree, X)).mean() < 0.01


def test_refitting_recovers_new_coefficients_and_pruning_needs_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 2000), "flag": rng.random(2000) < 0.5})
    noise = rng.normal(size=2000) / 10
    tree = MDLModelTreeRegressor(forced_splits="flag").fit(X, X.x * np.where(X.flag, 2, -1) + noise).tree_
    expected = 5 + X.x * np.where(X.flag, -3, 4)
    assert refit_tree(tree, X, expected + noise).predict(X) == pytest.approx(expected.to_numpy(), abs=0.05)
    with pytest.raises(MDLTreeError, match="needs the training data"):
        prune_node(tree, 0)
    assert prune_node(tree, 0, X, expected).n_leaves == 1


def test_a_fractional_leaf_size_applies_to_the_new_rows():
    X = pd.DataFrame({"x": np.arange(1000.0)})
    tree = MDLTreeClassifier(min_samples_leaf=0.2, class_weight={True: 3}).fit(X, X.x >= 700).tree_
    refitted = refit_tree(tree, X[::10], X.x[::10] >= 700)
    assert refitted.parameters["min_samples_leaf"] == 20 and refitted.costs == tree.costs
    with pytest.raises(MDLTreeError, match="Node 2 has 50 rows, but min_samples_leaf requires 150"):
        refit_tree(tree, X[:750], X.x[:750] >= 700)
    assert refit_tree(tree, X[:750], X.x[:750] >= 700, min_samples_leaf=50).nodes[2].n_rows == 50


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_partitions_give_the_same_edit(estimator):
    tree, X, y = fit_table(estimator, forced_splits="town")
    frame = X.assign(y=y)
    expected = replace_split(tree, 1, "debt", frame, "y")
    assert replace_split(tree, 1, "debt", dd.from_pandas(frame, npartitions=3), "y").nodes == expected.nodes


def test_an_impossible_edit_is_an_error_that_names_it():
    tree, X, y = fit_table(MDLTreeClassifier, max_depth=2)
    for edit, message in [
        (lambda: prune_node(tree, 99), "no node 99"),
        (lambda: prune_node(tree, tree.leaves[0]), "leaf already"),
        (lambda: prune_node(ID3Classifier().fit(X, y), 0), "method 'id3'"),
        (lambda: replace_split(tree, 1, TOP, X, y), "need max_depth=4"),
        (lambda: replace_split(tree, 1, "incom", X, y), "new split of node 1: .*income"),
        (lambda: refit_tree(tree, X), "no target column"),
        (lambda: refit_tree(tree, X.drop(columns=tree.root.split.column), y), "needs a column"),
        (lambda: refit_tree(tree, X, y.map({True: "True", False: "maybe"})), "no class 'maybe'"),
        (lambda: refit_tree(tree, X, y, depth=3), "got 'depth'"),
    ]:
        with pytest.raises(MDLTreeError, match=message):
            edit()


@pytest.mark.parametrize("method", ["mdl", "model-tree"])
def test_the_command_line_gives_the_trees_of_the_library(tmp_path, monkeypatch, capsys, method):
    monkeypatch.chdir(tmp_path)
    X, score = make_table(0)
    frame = X.assign(
        income=X.income.round(), town=X.town.map(dict(zip("abcde", "12345", strict=True))), y=score.round(3)
    )
    frame.to_csv("data.csv", index=False)
    top = "{'town': {('1', '2'): None}}"
    assert (
        main(
            [
                "fit",
                "data.csv",
                "--target",
                "y",
                "--kind",
                "town=category",
                "--method",
                method,
                "--forced-splits",
                top,
                "-o",
                "a.json",
            ]
        )
        == 0
    )
    tree = load("a.json")
    for arguments, expected in [
        (["--prune", "0"], prune_node(tree, 0, frame)),
        (["--refit"], refit_tree(tree, frame)),
        (
            ["--replace", "1", '{"debt": {"<= 2": null}}'],
            replace_split(tree, 1, {"debt": {"<= 2": None}}, frame),
        ),
    ]:
        assert main(["edit", "a.json", "data.csv", *arguments, "-o", "b.json"]) == 0
        assert load("b.json").nodes == expected.nodes and str(expected) in capsys.readouterr().out
    assert main(["edit", "a.json", "--refit"]) == 2
    assert main(["edit", "a.json", "--prune", "0"]) == (2 if tree.is_model_tree else 0)
