"""The kernels and pruning, compared with exhaustive search."""

from itertools import combinations, product
from math import comb, log2

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from mdltree import MDLTreeClassifier
from mdltree.data.schema import Column, ColumnType
from mdltree.learner.binning import BinMapper
from mdltree.learner.pruning import find_best_subtree
from mdltree.learner.value_sample import SAMPLE_SIZE, ValueSample
from mdltree.runtime.column_pointers import build_column_pointers


def compute_gain(y, left):
    def compute_entropy_bits(labels):
        return len(labels) * entropy(np.bincount(labels), base=2)

    return compute_entropy_bits(y) - compute_entropy_bits(y[left]) - compute_entropy_bits(y[~left])


def list_threshold_splits(x):
    """Return each split's left rows and its penalty."""
    values, missing = np.unique(x[~np.isnan(x)]), np.isnan(x)
    penalty = log2(len(values) - 1) + missing.any()
    splits = [(x <= value, penalty) for value in values[:-1]]
    return (
        splits + [(left | missing, penalty) for left, _ in splits] + [(missing, 3.0)]
        if missing.any()
        else splits
    )


def list_category_splits(x):
    categories = sorted(set(x))
    m = len(categories)
    return [
        (np.isin(x, chosen), log2(m // 2) + log2(comb(m, q)) - (2 * q == m))
        for q in range(1, m // 2 + 1)
        for chosen in combinations(categories, q)
    ]


def fit_stump(X, y):
    """Return the rows that the root split sends left. With tree_weight=0, it is seldom pruned."""
    model = MDLTreeClassifier(effort=0, max_depth=1, tree_weight=0).fit(X, y)
    return model.apply(X) == 1


@pytest.mark.parametrize("seed", range(40))
def test_the_feature_of_highest_score_gets_its_best_threshold(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(150, 4)).astype(float)
    y = (X @ rng.normal(size=4) / 2 + rng.normal(size=150)).argsort().argsort() * (2 + seed % 3) // 150
    X[rng.random(X.shape) < 0.1 * (seed % 2)] = np.nan
    penalized_gains = [
        np.array([compute_gain(y, left) - penalty for left, penalty in list_threshold_splits(x)]) for x in X.T
    ]
    scores = np.array([np.logaddexp2.reduce(feature_gains) for feature_gains in penalized_gains])
    allowed = [
        list_threshold_splits(X[:, column])[penalized_gains[column].argmax()][0]
        for column in np.flatnonzero(scores > scores.max() - 0.02)  # The kernel rounds to 1/64 bit.
    ]
    assert any((fit_stump(X, y) == left).all() for left in allowed)


@pytest.mark.parametrize("seed", range(40))
def test_two_classes_get_the_best_of_all_category_sets(seed):
    rng = np.random.default_rng(seed)
    n_categories = 3 + seed % 6
    x = np.repeat(np.arange(n_categories), 60)
    y = (rng.random(len(x)) < rng.permutation(np.linspace(0.1, 0.9, n_categories))[x]).astype(int)
    left = fit_stump(pd.DataFrame({"x": pd.Categorical(x)}), y)
    splits = list_category_splits(x)
    chosen_penalty = next(penalty for rows, penalty in splits if (rows == left).all() or (rows != left).all())
    assert compute_gain(y, left) - chosen_penalty == pytest.approx(
        max(compute_gain(y, rows) - penalty for rows, penalty in splits)
    )


def iter_subtrees(left_children, node=0):
    yield frozenset()
    if left_children[node]:
        for left, right in product(
            iter_subtrees(left_children, left_children[node]),
            iter_subtrees(left_children, left_children[node] + 1),
        ):
            yield left | right | {node}


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("max_leaves", [None, 1, 2, 3, 5, 8])
def test_pruning_finds_the_best_of_all_subtrees_under_the_objective(seed, max_leaves):
    rng = np.random.default_rng(seed)
    left_children = np.zeros(25, np.int64)
    for n_nodes in range(1, 25, 2):
        left_children[rng.choice(np.flatnonzero(left_children[:n_nodes] == 0))] = n_nodes
    net_gains = np.where(left_children > 0, rng.normal(1, 3, 25), -np.inf)
    allowed = [
        splits for splits in iter_subtrees(left_children) if max_leaves is None or len(splits) < max_leaves
    ]
    best = max(allowed, key=lambda splits: net_gains[list(splits)].sum())
    objective, is_split = find_best_subtree(left_children, net_gains, max_leaves)
    assert set(np.flatnonzero(is_split)) == best
    assert objective == pytest.approx(net_gains[list(best)].sum())


def sample_partitions(*partitions):
    merged = ValueSample(1)
    for values in partitions:
        sample = ValueSample(1)
        sample.add_rows(build_column_pointers([values]), np.ones(len(values), np.int64))
        merged.merge(sample)
    return merged


@pytest.mark.parametrize("n_distinct", [1, 2, 255, 256, SAMPLE_SIZE + 1, 50_000])
@pytest.mark.parametrize("power", [1, 40])
def test_bins_equal_searchsorted_for_any_partitioning(n_distinct, power):
    rng = np.random.default_rng(n_distinct)
    x = np.append(rng.choice(rng.normal(size=n_distinct) * rng.random(n_distinct) ** power, 60_000), np.nan)
    columns = [Column("x", ColumnType.NUMBER)]
    mapper = BinMapper.from_sample(columns, sample_partitions(x))
    partitioned = BinMapper.from_sample(columns, sample_partitions(*np.array_split(rng.permutation(x), 7)))
    np.testing.assert_array_equal(partitioned.bin_edges, mapper.bin_edges)
    bins = np.empty((len(x), 1), np.uint16)
    mapper.assign_bins(build_column_pointers([x]), bins, 0, len(x))
    assert bins.ravel().tolist() == [*np.searchsorted(mapper.bin_edges[1:-1], x[:-1], "right"), 0]
