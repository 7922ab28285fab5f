from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from mdltree.data.conversion import convert_to_table
from mdltree.data.dataset import Dataset, Partition
from mdltree.data.weights import Weights
from mdltree.learner.criteria.regression.quantiles import N_QUANTILES, N_SMALLEST, summarize_target
from mdltree.learner.fitting import fit_mdl_tree
from mdltree.learner.parameters import Parameters
from mdltree.model.tree import Task


def build_dataset(X, y, weights):
    partition = Partition(convert_to_table(X), convert_to_table({"y": y}), Weights(weights))
    return Dataset.from_partition(partition)


def split_unevenly(dataset):
    (partition,), bounds = dataset.partitions, [0, 7, 8, 900, 1300, dataset.n_rows]
    partitions = [partition.take_rows(np.arange(*rows), drop_unused=False) for rows in pairwise(bounds)]
    return replace(dataset, partitions=partitions)


@pytest.mark.parametrize("n_blocks", [4, 1 << 14])
@pytest.mark.parametrize("seed", range(6))
def test_quantiles_of_partitions_equal_those_of_the_sorted_rows(monkeypatch, n_blocks, seed):
    monkeypatch.setattr("mdltree.learner.criteria.regression.quantiles.N_BLOCKS", n_blocks)
    rng = np.random.default_rng(seed)
    values, weights = rng.standard_cauchy(5000).round(seed), rng.integers(1, 2 + seed, 5000)
    values = np.sort(values) if seed % 2 else values
    summary = summarize_target(split_unevenly(build_dataset(values[:, None], values, weights)))
    rows = np.sort(values.repeat(weights))
    ranks = ((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES * len(rows)).astype(int)
    assert summary.quantiles.tolist() == rows[ranks].tolist()
    assert summary.smallest_values.tolist() == np.unique(values)[:N_SMALLEST].tolist()
    assert (summary.weight, summary.maximum) == (len(rows), rows[-1])


def test_partitions_give_the_tree_of_the_whole_table():
    rng = np.random.default_rng(0)
    X, weights = rng.random((3000, 3)), rng.integers(1, 3, 3000)
    dataset = build_dataset(X, np.where(X[:, 1] < 0.03, 1e9, 1) * rng.lognormal(2 * X[:, 0]), weights)
    tree = fit_mdl_tree(split_unevenly(dataset), Task.REGRESSION, Parameters())
    assert tree.n_leaves > 3
    assert tree == fit_mdl_tree(dataset, Task.REGRESSION, Parameters())
