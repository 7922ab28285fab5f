"""The learner's behavior under default parameters."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import joblib
import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, MDLTreeError, load, price_tree


def fit_classifier(X, y, sample_weight=None, **parameters):
    return MDLTreeClassifier(**parameters).fit(X, y, sample_weight)


def make_flags(rng, n_rows, n_columns):
    return pd.DataFrame(rng.integers(2, size=(n_rows, n_columns)).astype(bool)).add_prefix("flag")


def make_mixed_table(seed, n_rows=600):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "count": rng.poisson(3, n_rows).astype(float),
            "town": rng.choice(list("abcdefg"), n_rows),
            "grade": pd.Categorical(rng.choice(list("lmh"), n_rows), list("lmh"), ordered=True),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
        }
    )
    score = X["size"] + X["count"] / 2 * X.town.isin(list("abc")) + (X.grade > "l") + (X.day > "2021-03-01")
    y = pd.cut(score + rng.normal(size=n_rows) / 2, [-np.inf, 1, 2.5, np.inf], labels=list("xyz")).astype(str)
    return X.mask(rng.random(X.shape) < 0.05), y


@pytest.mark.parametrize("kind", ["numbers", "flags", "categories"])
def test_a_random_class_gives_one_leaf(kind):
    n_single = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = {
            "numbers": lambda rng: rng.normal(size=(1000, 10)),
            "flags": lambda rng: make_flags(rng, 1000, 10),
            "categories": lambda rng: rng.choice(list("abcdef"), (1000, 10)),
        }[kind](rng)
        n_single += fit_classifier(X, rng.integers(2, size=1000)).tree_.n_leaves == 1
    assert n_single >= 57


def test_one_leaf_reports_the_best_rejected_split_and_its_deficit():
    rng = np.random.default_rng(0)
    tree = fit_classifier(make_flags(rng, 1000, 10), rng.integers(2, size=1000)).tree_
    assert tree.root.runner_up.saved_bits < 0
    assert tree.root.runner_up.column in str(tree)
    assert tree.bits.total == pytest.approx(tree.bits.baseline)


def test_a_flag_that_moves_the_risk_gets_a_split_although_no_decision_changes():
    n_correct = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = make_flags(rng, 2000, 3).assign(a=rng.normal(size=2000), b=rng.normal(size=2000))
        tree = fit_classifier(X, rng.random(2000) < np.where(X.flag0, 0.3, 0.02)).tree_
        rates = sorted(tree.nodes[leaf].outcome.probabilities[1] for leaf in tree.leaves)
        n_correct += rates == pytest.approx([0.02, 0.3], abs=0.05) and tree.decision_view().n_leaves == 1
    assert n_correct >= 38


def test_missingness_can_be_the_signal():
    x = np.random.default_rng(0).normal(size=300)
    x[::3] = np.nan
    tree = fit_classifier(pd.DataFrame({"x": x}), np.isnan(x)).tree_
    assert tree.n_leaves == 2
    assert "x is missing" in str(tree)


def test_xor_among_twelve_flags_gives_four_leaves_and_equal_importance():
    for seed in range(40):
        X = make_flags(np.random.default_rng(seed), 2000, 12)
        model = fit_classifier(X, X.flag3 ^ X.flag8)
        assert model.tree_.n_leaves == 4
        assert model.feature_importances_[[3, 8]] == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize(
    ("name", "values"),
    [("name", [f"p{i}" for i in range(200)]), ("n", range(1, 201)), ("CustomerId", range(7000, 7600, 3))],
)
def test_an_identifier_is_reported_and_never_split_on(name, values):
    X, y = pd.DataFrame({name: values, "other": [0, 1] * 100}), np.arange(200) >= 100
    tree = fit_classifier(X, y).tree_
    assert tree.n_leaves == 1
    assert (tree.schema[name].left_out, tree.schema[name].levels) == ("identifier", ())
    assert fit_classifier(X, y, use_identifiers=True).tree_.schema[name].left_out is None


@pytest.mark.parametrize("name", ["paid", "valid", "price", "Grid"])
def test_distinct_integers_under_an_ordinary_name_are_used(name):
    assert (
        fit_classifier(pd.DataFrame({name: range(7000, 7600, 3)}), np.arange(200) >= 100).tree_.n_leaves == 2
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_rows_and_columns_and_the_threads_do_not_change_the_tree(seed):
    X, y = make_mixed_table(seed, 8000)
    X["copy"] = X["size"]
    rows = np.random.default_rng(seed).permutation(len(X))
    weights = np.random.default_rng(seed).random(len(X)) if seed % 2 else np.ones(len(X))
    tree = fit_classifier(X, y, weights, n_jobs=1).tree_
    assert fit_classifier(X.iloc[rows, ::-1], y.iloc[rows], weights[rows], n_jobs=3).tree_.nodes == tree.nodes


def test_large_nodes_get_the_same_splits_for_any_thread_count():
    X, y = make_mixed_table(0, 300_000)
    assert fit_classifier(X, y, n_jobs=1).tree_ == fit_classifier(X, y, n_jobs=4).tree_


@pytest.mark.parametrize("n_rows", [4, 50, 3000])
def test_counts_give_the_tree_of_repeated_rows(n_rows):
    X, y = make_mixed_table(1, n_rows)
    counts = np.random.default_rng(0).integers(0, 30, n_rows)
    rows = np.repeat(np.arange(n_rows), counts)
    assert fit_classifier(X, y, counts).tree_.nodes == fit_classifier(X.iloc[rows], y.iloc[rows]).tree_.nodes


def test_the_scale_of_relative_weights_does_not_matter():
    X, y = make_mixed_table(2)
    assert fit_classifier(X, y, np.full(len(X), 1 / len(X))).tree_ == fit_classifier(X, y).tree_
    assert fit_classifier(X, y, np.full(len(X), 10), weights="relative").tree_ == fit_classifier(X, y).tree_
    weights = np.random.default_rng(0).random(len(X))
    assert fit_classifier(X, y, weights / 1024).tree_ == fit_classifier(X, y, weights).tree_
    assert fit_classifier(X, y, weights).tree_.root.n_rows == pytest.approx(
        weights.sum() ** 2 / (weights**2).sum(), 1e-4
    )


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [0, 0, 0], [1, 1]])
def test_invalid_weights_are_rejected(weights):
    with pytest.raises(MDLTreeError, match=r"[Ww]eight"):
        fit_classifier([[1], [2], [3]], [0, 1, 0], weights)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ({"a": [1.0]}, ["only"]),
        ({"a": [1, 2, 3]}, ["only"] * 3),
        ({"a": [5, 5, 5], "b": [None] * 3, "c": [np.nan] * 3, "d": ["k"] * 3}, ["only", "only", "other"]),
        (pd.DataFrame(index=range(3)), ["only", "only", "other"]),
    ],
)
def test_a_table_with_no_signal_gives_one_leaf(X, y):
    assert set(fit_classifier(pd.DataFrame(X), y).predict(pd.DataFrame(X))) == {"only"}


def test_rows_with_a_missing_class_are_excluded():
    X, y = make_mixed_table(3)
    assert fit_classifier(X, y.mask(X.index < 50)).tree_ == fit_classifier(X[50:], y[50:]).tree_


def test_a_target_that_differs_on_every_row_is_rejected():
    with pytest.raises(MDLTreeError, match="regression"):
        fit_classifier(np.ones((500, 1)), np.arange(500))


@pytest.mark.parametrize("seed", range(8))
def test_node_statistics_match_the_training_rows(seed):
    X, y = make_mixed_table(seed, 200 * 2**seed)
    model = fit_classifier(X, y)
    tree, leaf_counts = model.tree_, pd.crosstab(model.apply(X), y)
    assert {leaf: tree.nodes[leaf].outcome.counts for leaf in tree.leaves} == {
        leaf: tuple(counts) for leaf, counts in leaf_counts.iterrows()
    }
    for node in tree.nodes.values():
        counts, probabilities, decision = (
            node.outcome.counts,
            node.outcome.probabilities,
            node.outcome.decision,
        )
        assert counts[decision] == max(counts)
        assert decision == np.argmax(probabilities)
        if node.split:
            sizes = [tree.nodes[child].n_rows for child in node.split.children]
            assert sizes[node.split.otherwise] == max(sizes)
    assert sum(sum(node.bits) for node in tree.nodes.values()) == pytest.approx(tree.bits.total)


def test_the_description_length_never_exceeds_the_null_model():
    for seed in range(150):
        X, y = make_mixed_table(seed, 5 + seed // 2)
        bits = fit_classifier(X, y).tree_.bits
        assert bits.total <= bits.baseline + 1e-9


def test_limits_hold():
    X, y = make_mixed_table(4, 3000)
    assert fit_classifier(X, y, max_depth=2).tree_.depth == 2
    assert [fit_classifier(X, y, max_leaf_nodes=n).tree_.n_leaves for n in (1, 2, 7)] == [1, 2, 7]
    assert min(node.n_rows for node in fit_classifier(X, y, min_samples_leaf=150).tree_.nodes.values()) >= 150
    sizes = [fit_classifier(X, y, tree_weight=weight).tree_.n_leaves for weight in (0.3, 1, 3, 1e6)]
    assert sizes[0] > sizes[1] > sizes[2] > sizes[3] == 1


def test_a_tree_2000_levels_deep_fits_prints_saves_and_pickles(tmp_path):
    X, y = np.eye(2000 + 1, 2000), np.arange(2001) == 2000
    counts = np.where(y, 10**7, 10**4)
    model = fit_classifier(X, y, counts, weights="counts")
    assert model.tree_.depth == 2000
    assert (pickle.loads(pickle.dumps(model)).predict(X) == y).all()
    model.tree_.save(tmp_path / "deep.json")
    assert str(load(tmp_path / "deep.json")) == str(model.tree_)


def fit_nodes(seed=5):
    return fit_classifier(*make_mixed_table(seed, 10_000)).tree_.nodes


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_joblib_and_a_fork_give_the_same_tree():
    expected = fit_nodes()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_nodes, [5] * 4)) == [expected] * 4
    X, y = make_mixed_table(5, 10_000)
    models = joblib.Parallel(2)(joblib.delayed(MDLTreeClassifier().fit)(X, y) for _ in range(2))
    assert [model.tree_.nodes for model in models] == [expected] * 2
    with get_context("fork").Pool(1) as pool:
        assert pool.apply(MDLTreeClassifier().fit, (X, y)).tree_.nodes == expected


@pytest.mark.parametrize("n_rows", [140_000, 1_000_000])
def test_xor_is_found_in_a_large_table(n_rows):
    X = np.random.default_rng(0).integers(2, size=(n_rows, 10), dtype=np.int8)
    model = fit_classifier(X, X[:, 3] != X[:, 8])
    assert model.tree_.n_leaves == 4
    assert model.score(X, X[:, 3] != X[:, 8]) == 1


def test_sampled_lookahead_is_independent_of_row_order_and_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 6))
    y = ((X[:, 1] > 0) != (X[:, 4] > 0)) ^ (rng.random(len(X)) < 0.3)
    tree = fit_classifier(X, y, n_jobs=1).tree_
    assert np.mean(tree.predict(X) == ((X[:, 1] > 0) != (X[:, 4] > 0))) > 0.995
    assert fit_classifier(X[::-1], y[::-1], n_jobs=3).tree_ == tree


@pytest.mark.parametrize(("n_rows", "n_noise_features"), [(10_000, 0), (20_000, 3), (100_000, 0)])
def test_400_stripes_are_found(n_rows, n_noise_features):
    X = np.random.default_rng(0).random((n_rows + 5000, 1 + n_noise_features))
    y = (X[:, 0] * 400).astype(int) % 2
    assert fit_classifier(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:]) > 0.95


def test_the_result_is_one_leaf_only_if_no_flag_shortens_the_description_length():
    n_shortened = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = make_flags(rng, 228, 4).assign(age=rng.normal(size=228), weight=rng.normal(size=228))
        y = rng.random(228) < np.where(X.flag0, 0.5, 0.74)
        stump = price_tree({"flag0": {False: None, True: None}}, X, y, method="mdl")
        if stump.bits.total < stump.bits.baseline:
            n_shortened += 1
            assert fit_classifier(X, y).tree_.n_leaves > 1
    assert n_shortened > 20
