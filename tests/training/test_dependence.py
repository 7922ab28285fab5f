"""Copies, integer weights and groups have an effective sample size. Natural repeats count in full."""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdltree import (
    ID3Classifier,
    MDLModelTreeRegressor,
    MDLTreeClassifier,
    MDLTreeRegressor,
    TreeImputer,
    UnsupervisedTree,
    evaluate,
    load,
)
from mdltree.errors import MDLTreeError, RepeatedRowsWarning
from mdltree.model.intervals import compute_rate_interval
from tests.large_tables import assert_same_tree, partition_frame

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.RepeatedRowsWarning")


def make_continuous_table(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    rates = np.where(X.a > 0, np.where(X.b > 0, 0.85, 0.35), np.where(X.c > 0.5, 0.7, 0.15))
    return X, pd.Series(rng.random(n_rows) < rates, name="y")


def make_factors(*level_counts):
    return pd.DataFrame(product(*(list("pqrstuvw")[:count] for count in level_counts))).add_prefix("factor")


def repeat_rows(counts, *frames):
    rows = np.random.default_rng(0).permutation(np.arange(len(frames[0])).repeat(counts))
    return [frame.iloc[rows].reset_index(drop=True) for frame in frames]


def get_splits(tree):
    return [node.split and node.split.conditions for node in tree.nodes.values()]


def assert_counted_in_full(X, y, sample_weight=None, estimator=MDLTreeClassifier):
    with warnings.catch_warnings(action="error"):
        tree = estimator().fit(X, y, sample_weight).tree_
    assert tree == estimator(weights="counts").fit(X, y, sample_weight).tree_
    return tree


@pytest.mark.parametrize("kind", ["survey", "class", "small", "rare"])
def test_integer_and_fractional_weights_give_the_same_tree(kind):
    (X, y), rng = make_continuous_table(), np.random.default_rng(1)
    weights = {
        "survey": rng.integers(500, 3000, len(y)),
        "class": np.where(y, 10, 1),
        "small": rng.integers(1, 4, len(y)),
        "rare": np.where(rng.random(len(y)) < 0.02, 30, 1),
    }[kind]
    tree, expected = (MDLTreeClassifier().fit(X, y, values).tree_ for values in (weights, weights * 1.0001))
    assert tree.n_leaves == expected.n_leaves <= 6
    assert tree.bits.total == pytest.approx(expected.bits.total, rel=0.01)
    assert tree.root.n_rows == weights.sum()


def test_copies_give_the_tree_of_the_distinct_rows_with_true_counts_and_one_warning(tmp_path):
    X, y = make_continuous_table()
    with pytest.warns(RepeatedRowsWarning, match="effective sample size is 2,000, not 10,000") as record:
        tree = MDLTreeClassifier().fit(*repeat_rows(5, X, y)).tree_
    expected = MDLTreeClassifier().fit(X, y).tree_
    assert len(record) == 1 and get_splits(tree) == get_splits(expected)
    tree.save(tmp_path / "tree.json")
    assert load(tmp_path / "tree.json") == tree
    for node_id, node in expected.nodes.items():
        assert tree.nodes[node_id].n_rows == 5 * node.n_rows
        assert tree.get_class_counts(node_id) == tuple(5 * count for count in node.outcome.counts)
        assert tree.compute_interval(node_id) == pytest.approx(expected.compute_interval(node_id))
    assert "10,000 rows" in str(tree) and "effective sample size of 2,000" in str(tree)


def test_counts_mode_forces_the_literal_meaning():
    X, y = repeat_rows(5, *make_continuous_table(500))
    assert MDLTreeClassifier(weights="counts").fit(X, y).tree_.n_leaves > 30
    assert "Stratified" in evaluate(MDLTreeClassifier(weights="counts", effort=0), X, y).method


@pytest.mark.parametrize(("estimator", "n_rows"), [(MDLTreeClassifier, 12_000), (MDLTreeRegressor, 900)])
def test_weights_duplicates_and_partitions_are_equivalent(estimator, n_rows):
    X, y = make_continuous_table(n_rows)
    X["town"] = np.random.default_rng(0).choice(["Ely", "Rye", None], n_rows)
    y = y if estimator is MDLTreeClassifier else y + X.e
    counts = np.random.default_rng(2).integers(1, 6, n_rows)
    weighted = estimator().fit(X, y, counts).tree_
    (frame,) = repeat_rows(counts, X.assign(y=y))
    repeated = estimator().fit(frame.drop(columns="y"), frame.y).tree_
    partitioned = partition_frame(frame, [3, 700])
    assert weighted.nodes == repeated.nodes and weighted.parameters["design_effect"] > 3
    assert_same_tree(estimator().fit(partitioned.drop(columns="y"), partitioned.y).tree_, repeated)


def test_duplicates_with_fractional_weights_are_copies():
    X, y = make_continuous_table()
    weights = pd.Series(np.random.default_rng(0).uniform(0.5, 2, len(y)))
    tree = MDLTreeClassifier().fit(*repeat_rows(4, X, y, weights)).tree_
    assert get_splits(tree) == get_splits(MDLTreeClassifier().fit(X, y, weights).tree_)


def test_a_repeated_table_of_flags_gives_the_tree_of_the_original():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1500, 9)) < 0.5).add_prefix("flag")
    y = X.flag0 ^ (rng.random(1500) < 0.25)
    assert MDLTreeClassifier().fit(*repeat_rows(8, X, y)).tree_.n_leaves == 2


def test_min_samples_leaf_counts_rows_and_not_observations():
    X, y = repeat_rows(5, *make_continuous_table())
    tree = MDLTreeClassifier(min_samples_leaf=1200).fit(X, y).tree_
    assert tree.n_leaves == 4 and min(node.n_rows for node in tree.nodes.values()) >= 1200


@pytest.mark.parametrize("copy_count", [2, 3, 7, 20])
def test_cross_validation_of_copies_matches_fresh_rows(copy_count):
    X, y = make_continuous_table(4000, copy_count)
    fresh_X, fresh_y = make_continuous_table(20_000, seed=100)
    model, copies = MDLTreeClassifier(effort=0), repeat_rows(copy_count, X, y)
    result = evaluate(model, *copies)
    assert result.error == pytest.approx(1 - model.fit(*copies).score(fresh_X, fresh_y), abs=0.02)
    assert result.n_rows == 4000 * copy_count
    assert result.interval == pytest.approx(compute_rate_interval(result.error * 4000, 4000))


def test_a_test_set_of_copies_has_the_interval_of_its_distinct_rows():
    model, test_set = MDLTreeClassifier().fit(*make_continuous_table()), make_continuous_table(300, seed=1)
    interval = evaluate(model, *repeat_rows(6, *test_set)).interval
    assert interval == pytest.approx(evaluate(model, *test_set).interval)


def test_a_published_method_counts_copies_in_full_but_is_evaluated_on_other_rows():
    X, y = repeat_rows(5, *make_continuous_table(200))
    assert ID3Classifier().fit(X, y).tree_ == ID3Classifier(weights="counts").fit(X, y).tree_
    assert evaluate(ID3Classifier(), X, y).error > 0.25
    with pytest.raises(MDLTreeError, match="does not support groups"):
        ID3Classifier().fit(X, y, groups=np.arange(len(y)))


@pytest.mark.parametrize("decimals", [2, 15])
def test_weighted_rates_are_one_observation_each(decimals):
    X, rng = make_factors(4, 4, 4), np.random.default_rng(0)
    y = (0.3 + 0.2 * (X.factor0 == "p") + rng.normal(0, 0.05, 64)).round(decimals)
    weights = rng.integers(20, 400, 64)
    assert MDLTreeRegressor().fit(X, y, weights).tree_.n_leaves == 2
    assert 0.04 < evaluate(MDLTreeRegressor(), X, y, sample_weight=weights).error < 0.08


def test_a_contingency_table_counts_in_full():
    cells, rng = make_factors(4, 4, 3, 2), np.random.default_rng(0)
    y = cells.pop("factor3")
    counts = rng.poisson(np.where((y == "p") & (cells.factor0 == "q"), 270, 200))
    for X, weights in product([cells, pd.get_dummies(cells)], [counts, 100 * counts]):
        assert assert_counted_in_full(X, y, weights).n_leaves > 1


@pytest.mark.parametrize("counts", [(40, 5), (20, 10), (20, 0)])
def test_a_balanced_design_counts_in_full(counts):
    towns = np.arange(60).repeat(2)
    X, y = pd.DataFrame({"town": towns.astype(str)}), (towns + np.arange(120)) % 2
    assert assert_counted_in_full(X, y, np.tile(counts, 60)).n_leaves == 2


def test_the_weather_table_ten_times_counts_in_full():
    weather = pd.concat([pd.read_csv(Path(__file__).parents[2] / "examples/weather.csv")] * 10)
    X = weather[["outlook", "temperature", "humidity", "windy"]]
    assert (assert_counted_in_full(X, weather.play).predict(X) == weather.play).all()


@pytest.mark.parametrize(("flag_rate", "noise_rate"), [(0.5, 0), (0.5, 0.2), (0.1, 0)])
def test_many_rows_of_ten_flags_count_in_full(flag_rate, noise_rate):
    rng = np.random.default_rng(0)
    X = rng.random((70_000, 10)) < flag_rate
    assert_counted_in_full(X, (X.sum(axis=1) > 10 * flag_rate) ^ (rng.random(70_000) < noise_rate))


def test_counts_that_depend_on_a_few_factors_count_in_full():
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(5000, 3))
    for noise in (0, rng.poisson(1, 5000)):
        assert_counted_in_full(X, X @ [20, 4, 1] + noise, estimator=MDLTreeRegressor)


def test_strongly_correlated_flags_count_in_full():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=3000)
    X = (rng.random((4, 24)) < 0.5)[y] ^ (rng.random((3000, 24)) < 0.04)
    assert_counted_in_full(X, y)
    assert_counted_in_full(X, None, estimator=UnsupervisedTree)


def test_a_noise_free_value_for_each_category_counts_in_full():
    rng = np.random.default_rng(0)
    codes, values = rng.integers(30, size=3000), rng.normal(size=30)
    X = pd.DataFrame({"town": codes.astype(str), "noise": rng.integers(3, size=3000)})
    for features in (X, X[["town"]]):
        assert_counted_in_full(features, values[codes], estimator=MDLTreeRegressor)


def test_rows_that_coincide_where_a_number_is_missing_count_in_full():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    X = np.c_[rng.normal(size=900), y, y, y, y]
    assert_counted_in_full(np.where(rng.random(X.shape) < 0.15, np.nan, X), None, estimator=UnsupervisedTree)


def test_point_masses_and_occasional_duplicates_count_in_full():
    X, y = make_continuous_table()
    counts = np.ones(len(y), int)
    counts[:3], counts[3:100], counts[100:120] = 700, 2, 3
    assert_counted_in_full(*repeat_rows(counts, X, y))


def test_models_without_a_target_do_not_memorize_copies():
    X = make_continuous_table(300)[0].assign(f=lambda frame: frame.a > 0)
    (copies,) = repeat_rows(6, X)
    assert UnsupervisedTree().fit(copies).tree_.n_leaves <= UnsupervisedTree().fit(X).tree_.n_leaves + 1
    trees, expected = (TreeImputer().fit(frame).imputer_.trees for frame in (copies, X))
    assert [tree.n_leaves for tree in trees.values()] == [tree.n_leaves for tree in expected.values()]


def make_visits(seed, n_groups=200):
    """Return features that are constant within groups, and the group of each row."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n_groups).repeat(rng.integers(2, 20, n_groups))
    X = pd.DataFrame(rng.normal(size=(n_groups, 4))[groups], columns=list("abcd"))
    return X.assign(visit=rng.normal(size=len(groups))), groups, rng


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_noise_that_is_constant_within_groups_gives_one_leaf(estimator):
    leaf_counts = []
    for seed in range(30):
        X, groups, rng = make_visits(seed)
        y = (rng.random(200) < 0.5 if estimator is MDLTreeClassifier else rng.normal(size=200))[groups]
        tree = estimator().fit(X, y, groups=groups).tree_
        assert tree.root.n_rows == len(X)
        leaf_counts.append(tree.n_leaves)
    assert leaf_counts.count(1) >= 27
    assert estimator().fit(X, y).tree_.n_leaves > 20


def test_a_model_tree_uses_the_effective_sample_size():
    X, groups, rng = make_visits(0)
    y = rng.normal(size=200)[groups]
    assert MDLModelTreeRegressor().fit(X, y, groups=groups).tree_.n_terms == 0
    X, y = make_continuous_table(500)
    tree, expected = (MDLModelTreeRegressor().fit(*rows).tree_ for rows in (repeat_rows(5, X, y), (X, y)))
    assert (tree.n_terms, tree.root.n_rows) == (expected.n_terms, 2500)


def test_groups_keep_a_weak_signal_if_the_tree_explains_their_differences():
    X, groups, rng = make_visits(0, 400)
    y = rng.random(len(X)) < np.where(X.a > 0, 0.95, np.where(X.visit > 0, 0.22, 0.05))
    tree = MDLTreeClassifier().fit(X, y, groups=groups).tree_
    assert [column.name for column in tree.tested_columns] == ["a", "visit"] and tree.n_leaves == 3


def test_groups_keep_a_weak_signal_if_every_feature_varies_within_them():
    _, groups, rng = make_visits(0)
    X = rng.normal(size=(len(groups), 3))
    y = rng.normal(size=200)[groups] + 0.35 * (X[:, 0] > 0)
    assert MDLTreeRegressor().fit(X, y, groups=groups).tree_.n_leaves == 2


def test_groups_give_the_same_tree_in_any_order_and_in_partitions():
    X, groups, rng = make_visits(0, 11_000)
    labels = np.where(groups % 50 == 0, None, np.char.add("patient ", groups.astype(str)))
    frame = X.assign(y=X.a + rng.normal(size=11_000)[groups] + rng.normal(size=len(X)) > 0, patient=labels)
    trees = [
        MDLTreeClassifier(effort=0).fit(data[list(X)], data.y, groups=data.patient).tree_
        for data in (frame, partition_frame(frame.sample(frac=1, random_state=0), [0, 10, 50_000]))
    ]
    assert_same_tree(*trees)
    assert trees[0].parameters["design_effect"] > 3


def test_grouped_cross_validation_fits_with_groups_and_widens_its_interval():
    X, groups, rng = make_visits(0)
    y = (X.a > 0) ^ (rng.random(200) < 0.2)[groups]
    result = evaluate(MDLTreeClassifier(), X, y, group=groups)
    assert len(result.leaves) == 2 and result.n_rows == len(X)
    assert 0.1 < result.interval.high - result.interval.low < 0.16  # About 160 independent rows.
