"""The search under `max_leaf_nodes` and `max_depth`, compared with brute force and with its invariants."""

from itertools import combinations
from math import comb, log, log2

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import mdltree
from mdltree import MDLTreeClassifier, MDLTreeRegressor
from mdltree.inspection.description_length import compute_description_length
from mdltree.inspection.training_rows import prepare_classification_rows
from mdltree.learner.size_limit import fitting
from tests.training.test_partitioned import fit_and_compare


def make_mixed_table(seed, n_rows, n_values=5):
    """Return features of every type, with missing values, and a score with interactions."""
    rng = np.random.default_rng(seed)
    codes = rng.integers([n_values, n_values, 4, 4], size=(n_rows, 4))
    effects = rng.normal(size=(4, n_values))
    a, b, c, d = (effects[column, codes[:, column]] for column in range(4))
    score = np.sign(codes[:, 0] - n_values / 2) * (c + d) + a * b + rng.normal(size=n_rows) / 2
    X = pd.DataFrame({"a": codes[:, 0] / 2, "b": codes[:, 1] - 2.0})
    X["c"] = pd.Categorical.from_codes(codes[:, 2], list("pqrs"))
    X["d"] = pd.Categorical.from_codes(codes[:, 3], ["low", "mid", "high", "top"], ordered=True)
    return X.mask(rng.random(X.shape) < 0.1 * (seed % 2)), score


def convert_to_classes(score, n_classes):
    return score.argsort().argsort() * n_classes // len(score)


class BruteForce:
    """The objective of docs/size-limits.md, and its minimum over every tree."""

    def __init__(self, X, y, weights, tree, min_samples_leaf):
        self.X, self.y, self.weights, self.tree, self.min_samples_leaf = X, y, weights, tree, min_samples_leaf
        self.error_bits = 5 * log2(len(tree.classes)) if tree.classes else 0
        self.columns = {}
        for name, column in X.items():
            codes = column.cat.codes.where(column.notna()) if column.dtype == "category" else column
            self.columns[name] = codes.fillna(-9).to_numpy()

    def compute_leaf_cost(self, rows):
        y, weights = self.y[rows], self.weights[rows]
        if self.tree.classes:
            counts = np.bincount(y, weights)
            return counts.sum() * entropy(counts, base=2) + self.error_bits * (counts.sum() - counts.max())
        variance = np.cov(self.y, fweights=self.weights, ddof=0) * self.tree.parameters["residual_fraction"]
        return weights @ (y - np.average(y, weights=weights)) ** 2 / (2 * log(2) * variance)

    def compute_split_cost(self, name, rows, left):
        values, bits, set_bits = self.columns[name], 2 + log2(len(self.columns)), 0
        if name != "c":
            bits += min(4, log2(len(set(values) - {-9}) - 1)) + (-9 in values)
        elif (m := len(set(values[rows]))) > 2:
            q = len(set(values[left]))
            set_bits = log2(m // 2) + log2(comb(m, q)) - (2 * q == m)
        return bits * (1 + 0.15 * self.error_bits) + set_bits * (3.5 if self.tree.classes else 1)

    def iter_splits(self, rows):
        for name, values in self.columns.items():
            present = sorted(set(values[rows]))
            if name == "c":
                subsets = [chosen for q in range(1, len(present)) for chosen in combinations(present[1:], q)]
            else:
                subsets = [present[start:stop] for start in (0, 1) for stop in range(1, len(present) + 1)]
                subsets = subsets if present[0] == -9 else subsets[: len(present)]
            for subset in subsets:
                left = rows & np.isin(values, subset)
                if min(self.weights[left].sum(), self.weights[rows & ~left].sum()) >= self.min_samples_leaf:
                    yield self.compute_split_cost(name, rows, left), left, rows & ~left

    def find_min_costs(self, rows, depth):
        """Return the lowest cost by number of leaves."""
        costs = {1: self.compute_leaf_cost(rows)}
        for split_cost, left, right in self.iter_splits(rows) if depth else ():
            right_costs = self.find_min_costs(right, depth - 1)
            for n_left, left_cost in self.find_min_costs(left, depth - 1).items():
                for n_right, right_cost in right_costs.items():
                    cost = split_cost + left_cost + right_cost
                    costs[n_left + n_right] = min(cost, costs.get(n_left + n_right, np.inf))
        return costs

    def measure_subtree(self, node_id=0):
        """Return the rows and the cost of a subtree of the fitted tree."""
        split = self.tree.nodes[node_id].split
        if split is None:
            rows = self.tree.apply(self.X) == node_id
            return rows, self.compute_leaf_cost(rows)
        (left, left_cost), (right, right_cost) = map(self.measure_subtree, split.children)
        split_cost = self.compute_split_cost(split.conditions[0].column, left | right, left)
        return left | right, split_cost + left_cost + right_cost


@pytest.mark.parametrize("seed", range(24))
def test_a_tree_of_depth_two_has_the_lowest_cost_of_any(seed):
    X, score = make_mixed_table(seed, 300)
    n_classes, max_leaves, min_samples_leaf = (0, 2, 4)[seed % 3], 3 + seed // 12, (1, 60)[seed // 2 % 2]
    y = convert_to_classes(score, n_classes) if n_classes else score
    weights = np.random.default_rng(seed).integers(1, 4, len(y))
    estimator = MDLTreeClassifier if n_classes else MDLTreeRegressor
    model = estimator(
        max_depth=2, max_leaf_nodes=max_leaves, min_samples_leaf=min_samples_leaf, weights="counts"
    )
    tree = model.fit(X, y, weights).tree_
    brute_force = BruteForce(X, y, weights, tree, min_samples_leaf)
    costs = brute_force.find_min_costs(np.ones(len(y), bool), 2)
    expected = min(cost for n_leaves, cost in costs.items() if n_leaves <= max_leaves)
    assert brute_force.measure_subtree()[1] == pytest.approx(expected, rel=1e-6)
    assert "Optimal" in str(tree) and "all thresholds" in str(tree)


def test_the_text_names_the_thresholds_of_an_exhaustive_search_and_claims_nothing_otherwise(tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 6))
    y = (X[:, 0] > 0.3) ^ (X[:, 1] > -0.2) ^ (X[:, 2] > 1)
    tree = MDLTreeClassifier(max_depth=2).fit(X, y).tree_
    tree.save(tmp_path / "tree.json")
    assert "255 thresholds" in str(mdltree.load(tmp_path / "tree.json"))
    assert "Optimal" not in str(MDLTreeClassifier(max_depth=3).fit(X, y).tree_)


@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 5}, {"max_leaf_nodes": 12}, {"max_depth": 3}])
def test_the_search_beats_pruning_and_greedy_growth(limit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    score = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] / 2 + np.abs(X[:, 3]) / 2
    for estimator, greedy, y in [
        (MDLTreeRegressor, DecisionTreeRegressor, score),
        (MDLTreeClassifier, DecisionTreeClassifier, convert_to_classes(score, 6)),
    ]:
        model = estimator(**limit).fit(X, y)
        assert model.tree_.n_leaves <= limit.get("max_leaf_nodes", 8)
        assert model.tree_.depth <= limit.get("max_depth", 11)
        peers = [estimator(effort=0, **limit), greedy(random_state=0, **limit)]
        assert model.score(X, y) > max(peer.fit(X, y).score(X, y) for peer in peers)


@pytest.mark.parametrize("seed", range(12))
def test_counts_and_bits_are_those_of_the_printed_tree(seed, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_SAMPLE_ROWS", (60_000, 1500)[seed // 6])
    X, score = make_mixed_table(seed, 3000, n_values=(5, 40, 900)[seed % 3])
    X.loc[:20, "b"], X.loc[21:40, "b"] = np.inf, -np.inf
    y = convert_to_classes(score + 2 * X["a"].isna().to_numpy(), 3)
    tree = MDLTreeClassifier(max_leaf_nodes=7, min_samples_leaf=25).fit(X, y).tree_
    leaves = tree.apply(X)
    for leaf in tree.leaves:
        assert tree.nodes[leaf].outcome.counts == tuple(np.bincount(y[leaves == leaf], minlength=3))
        assert tree.nodes[leaf].n_rows >= 25
    rows = prepare_classification_rows(X, y, None, "auto")[0]
    assert compute_description_length(tree, rows).total == pytest.approx(tree.bits.total)


@pytest.mark.parametrize("limit", [{"max_depth": 1}, {"max_depth": 2}, {"max_leaf_nodes": 8}])
@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_noise_gives_one_leaf(estimator, limit):
    leaf_counts = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, noise = rng.integers(30, size=(500, 6)), rng.normal(size=500)
        y = noise > 0 if estimator is MDLTreeClassifier else noise
        leaf_counts.append(estimator(**limit).fit(X, y).tree_.n_leaves)
    assert leaf_counts.count(1) >= 19


def test_a_limit_that_is_not_reached_changes_nothing():
    X, score = make_mixed_table(0, 400)
    expected = MDLTreeClassifier().fit(X, score > 0).tree_
    limits = {"max_leaf_nodes": expected.n_leaves + 10, "max_depth": expected.depth + 5}
    assert MDLTreeClassifier(**limits).fit(X, score > 0).tree_.nodes == expected.nodes


def test_a_noise_free_boundary_is_exact():
    X = np.random.default_rng(0).random((20_000, 3))
    y = (X[:, 0] > 0.123456) ^ (X[:, 1] > 0.654321)
    assert MDLTreeClassifier(max_leaf_nodes=4).fit(X, y).score(X, y) == 1


def test_a_rare_class_that_the_sample_misses_is_kept(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_SAMPLE_ROWS", 200)
    X = np.random.default_rng(0).random((20_000, 2))
    y = np.where(X[:, 0] > 0.999, 2, X[:, 1] > 0.5)
    assert MDLTreeClassifier(max_leaf_nodes=4).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("max_sample_rows", [60_000, 2500])
@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_the_tree_depends_on_neither_order_nor_partitions(estimator, max_sample_rows, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_SAMPLE_ROWS", max_sample_rows)
    X, score = make_mixed_table(1, 4000, n_values=400)
    frame = X.assign(y=convert_to_classes(score, 3) if estimator is MDLTreeClassifier else score)
    tree = fit_and_compare(frame, [7, 1000, 3100], estimator, max_leaf_nodes=6)
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    model = estimator(max_leaf_nodes=6, n_jobs=2).fit(shuffled.drop(columns="y"), shuffled["y"])
    assert model.tree_.nodes == tree.nodes
    assert tree.nodes != estimator(max_leaf_nodes=6, effort=0).fit(X, frame["y"]).tree_.nodes


@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 3}, {"max_leaf_nodes": 4}, {"max_depth": 3}])
@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_no_leaf_is_spent_on_a_split_against_a_monotonic_constraint(estimator, limit):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["falls", "rises", "free"])
    score = X @ [-2, 1, 1] + rng.normal(size=4000)
    y = score > 0 if estimator is MDLTreeClassifier else score
    tree = estimator(monotonic_cst={"falls": 1, "rises": 1}, **limit).fit(X, y).tree_
    assert {column.name for column in tree.tested_columns} == {"rises", "free"}
    assert tree.n_leaves >= limit.get("max_leaf_nodes", 7)
