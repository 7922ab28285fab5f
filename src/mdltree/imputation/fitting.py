"""Fit an imputer: one tree for each column."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import ColumnType
from mdltree.data.table import Table
from mdltree.data.weights import Weights
from mdltree.imputation.dataset import UnsupervisedDataset
from mdltree.imputation.histograms import LeafHistograms
from mdltree.imputation.imputer import Imputer
from mdltree.learner.criteria.regression.criterion import MAX_TARGET_MAGNITUDE
from mdltree.learner.criteria.regression.sentinels import EXTREME_THRESHOLDS, find_sentinels
from mdltree.learner.criteria.regression.target_encoder import compute_outlier_threshold
from mdltree.learner.fitting import fit_mdl_tree
from mdltree.learner.parameters import Parameters
from mdltree.model.tree import Task, Tree
from mdltree.runtime.threads import ThreadPool

# Each imputed value combines many trees, so each tree can be somewhat larger than it could be alone.
IMPUTER_PARAMETERS = Parameters(tree_weight=0.6, effort=0)
N_SENTINEL_CANDIDATES = 8  # The distinct values to check at each end of a column's range.
ROWS_PER_EXTREME_VALUE = 1000


def fit_imputer(
    table: Table,
    parameters: Parameters = IMPUTER_PARAMETERS,
    n_jobs: int | None = None,
    weights: Weights | None = None,
    progress: Callable[[int], None] | None = None,
) -> Imputer:
    """Fit an imputer to `table`. `progress` is called with 1 after each column."""
    dataset = UnsupervisedDataset.from_table(table, weights, parameters.use_identifiers)
    return fit_imputer_to_dataset(dataset, parameters, n_jobs, progress)


def fit_imputer_to_dataset(
    dataset: UnsupervisedDataset,
    parameters: Parameters,
    n_jobs: int | None,
    progress: Callable[[int], None] | None = None,
) -> Imputer:
    def fit_column(name: str) -> tuple[Tree, LeafHistograms | None]:
        partition = _drop_sentinel_rows(dataset.build_partition(name))
        tree = fit_column_tree(partition, parameters)
        if progress:
            progress(1)
        if tree.target.is_categorical:
            return tree, None
        return tree, LeafHistograms.from_partition(tree, partition)

    names = [column.name for column in dataset.modeled_columns]
    with ThreadPool(n_jobs) as pool:
        results = pool.map(fit_column, names, dataset.table.n_rows * len(names) ** 2)
    trees = {tree.target.name: tree for tree, _ in results}
    leaf_histograms = {tree.target.name: histograms for tree, histograms in results if histograms}
    return Imputer(dataset.columns, trees, leaf_histograms)


def fit_column_tree(partition: Partition, parameters: Parameters) -> Tree:
    """Fit, on one thread, the tree that predicts the target of `partition`.

    The tree's schema has only the columns that it references; otherwise the size of an imputer would be
    quadratic in the column count.
    """
    (target,) = partition.targets.columns
    parameters = replace(parameters, use_identifiers=True)  # `UnsupervisedDataset` has excluded them.
    if target.is_categorical:
        task = Task.CLASSIFICATION
    else:
        task = Task.REGRESSION
        partition = partition._replace(targets=_convert_to_regression_target(partition.targets))
    tree = fit_mdl_tree(Dataset.from_partition(partition, n_jobs=1), task, parameters)

    referenced_names = {node.split.column for node in tree.nodes.values() if node.split}
    referenced_names |= {node.runner_up.column for node in tree.nodes.values() if node.runner_up}
    columns = tuple(column for column in tree.columns if column.name in referenced_names)
    return replace(tree, columns=columns, targets=(target,))


def _drop_sentinel_rows(partition: Partition) -> Partition:
    """Drop the rows whose target is a sentinel, or extreme and very rare: one would dominate every mean."""
    if partition.targets.columns[0].is_categorical:
        return partition
    values = _convert_to_regression_target(partition.targets).arrays[0].astype(np.float64)
    median = float(np.median(values))
    distances = np.abs(values - median)
    threshold = compute_outlier_threshold(distances) or 1.0
    candidates = np.delete(np.unique(values), np.s_[N_SENTINEL_CANDIDATES:-N_SENTINEL_CANDIDATES])
    is_dropped = np.isin(values, find_sentinels(candidates, median, threshold))
    is_extreme = (distances > EXTREME_THRESHOLDS * threshold) & ~is_dropped
    if is_extreme.sum() <= 1 + len(values) // ROWS_PER_EXTREME_VALUE:
        is_dropped |= is_extreme
    return partition.take_rows(~is_dropped, drop_unused=False) if is_dropped.any() else partition


def _convert_to_regression_target(targets: Table) -> Table:
    """Regression rejects dates, infinities and very large numbers, but such columns are imputed too."""
    ((column, values),) = targets.iter_columns()
    finite_values = values[np.isfinite(values)].astype(np.float64)
    finite_values = finite_values.clip(-MAX_TARGET_MAGNITUDE, MAX_TARGET_MAGNITUDE)
    clipped_values = values.clip(finite_values.min(), finite_values.max())
    return Table.from_columns([(replace(column, kind=ColumnType.NUMBER), clipped_values)], targets.n_rows)
