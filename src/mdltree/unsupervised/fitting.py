"""Fit one tree to all the columns of a table."""

from dataclasses import asdict, replace

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import Table, is_missing
from mdltree.data.weights import Weights
from mdltree.errors import DataError, MDLTreeError
from mdltree.imputation.dataset import UnsupervisedDataset, discretize_table
from mdltree.imputation.fitting import fit_imputer_to_dataset
from mdltree.imputation.imputed_values import apply_imputed_values
from mdltree.learner.fitting import Progress, fit_mdl_tree
from mdltree.learner.parameters import Parameters
from mdltree.model.domains import make_full_domain
from mdltree.model.nodes import Bits, Node, renumber_depth_first
from mdltree.model.tree import ROOT, Task, Tree
from mdltree.unsupervised.average_gain import grow_by_average_gain
from mdltree.unsupervised.description_length import score_and_prune
from mdltree.unsupervised.node_statistics import fit_node_outcomes
from mdltree.unsupervised.tree import MixtureTree

CRITERIA = ("mdl", "average-gain")
_DEFAULT_PARAMETERS = Parameters()


def fit_unsupervised(
    table: Table,
    parameters: Parameters = _DEFAULT_PARAMETERS,
    n_jobs: int | None = None,
    weights: Weights | None = None,
    criterion: str = "mdl",
    progress: Progress | None = None,
) -> MixtureTree:
    if criterion not in CRITERIA:
        raise MDLTreeError(f"criterion must be one of {', '.join(CRITERIA)}; got {criterion!r}.")
    dataset = UnsupervisedDataset.from_table(table, weights, parameters.use_identifiers)
    if not dataset.table.columns:
        raise DataError(
            "Every column has only rare categories, is an identifier or has no values, "
            "so no column is left for training."
        )

    tree = Tree(
        task=Task.UNSUPERVISED,
        method="mdl",
        columns=dataset.columns,
        targets=(),
        nodes={ROOT: Node(0, ())},
        bits=Bits(0, 0, 0),
        parameters=asdict(parameters) | {"criterion": criterion},
    )
    if criterion == "average-gain":
        tree = replace(tree, nodes=renumber_depth_first(grow_by_average_gain(dataset, parameters)))
        tree = score_and_prune(tree, dataset, tree_weight=None)
    else:
        tree = _grow_and_prune(tree, dataset, parameters, n_jobs, progress)
    return MixtureTree.from_tree(fit_node_outcomes(tree, dataset))


def _grow_and_prune(
    tree: Tree,
    dataset: UnsupervisedDataset,
    parameters: Parameters,
    n_jobs: int | None,
    progress: Progress | None,
) -> Tree:
    """Grow the single-leaf `tree` by minimum description length.

    Growth and the first pruning pass use imputed values. Otherwise, extra splits would be spent on
    separating the rows that missing values sent down the wrong branch.
    """
    has_missing_values = any(is_missing(values).any() for values in dataset.table.arrays)
    complete_table = _impute_table(dataset, n_jobs) if has_missing_values else dataset.table
    if len(complete_table.columns) > 1:
        grown_tree = _fit_multi_output_tree(complete_table, dataset, parameters, n_jobs, progress)
        tree = replace(tree, nodes=grown_tree.nodes)
    if has_missing_values:
        tree = score_and_prune(tree, dataset, parameters.tree_weight, routing_table=complete_table)
        if parameters.min_samples_leaf > 1:
            tree = _remove_small_branches(tree, dataset, parameters.min_samples_leaf)
    tree = score_and_prune(tree, dataset, parameters.tree_weight)
    return replace(tree, nodes=renumber_depth_first(tree.nodes))


def _remove_small_branches(tree: Tree, dataset: UnsupervisedDataset, min_rows: float) -> Tree:
    """Replace each split that has a branch of fewer than `min_rows` rows with the subtree of its largest.

    Growth counted rows by their imputed values, but a row with a missing value takes the default branch.
    """
    nodes, weights = dict(tree.nodes), dataset.weights
    stack = [(ROOT, np.arange(dataset.table.n_rows))]
    while stack:
        node_id, rows = stack.pop()
        if split := nodes[node_id].split:
            column, values = dataset.table[split.column]
            domains = (
                split.restrict_domain(make_full_domain(column), index) for index in range(len(split.children))
            )
            branch_rows = [rows[domain.evaluate_array(values[rows])] for domain in domains]
            sizes = [weights.integers[indices].sum() * weights.scale for indices in branch_rows]
            if min(sizes) >= min_rows:
                stack += zip(split.children, branch_rows, strict=True)
            else:
                nodes[node_id] = nodes[split.children[int(np.argmax(sizes))]]
                stack.append((node_id, rows))
    return replace(tree, nodes=renumber_depth_first(nodes))


def _impute_table(dataset: UnsupervisedDataset, n_jobs: int | None) -> Table:
    imputer = fit_imputer_to_dataset(dataset, Parameters(effort=0), n_jobs)
    return apply_imputed_values(dataset.table, imputer.estimate_missing_values(dataset.table, n_jobs))


def _fit_multi_output_tree(
    features: Table,
    dataset: UnsupervisedDataset,
    parameters: Parameters,
    n_jobs: int | None,
    progress: Progress | None,
) -> Tree:
    """Fit a tree whose targets are the discretized `features`, which must have no missing values."""
    codes, class_counts = discretize_table(features, dataset.compute_bins())
    target_columns = tuple(
        Column(name, ColumnType.CATEGORY, tuple(range(class_count)))
        for name, class_count in zip(features.column_names, class_counts.tolist(), strict=True)
    )
    partition = Partition(features, Table(target_columns, tuple(codes.T), features.n_rows), dataset.weights)
    # The lookahead budget counts feature values, and here each one is counted once for every target.
    parameters = replace(parameters, use_identifiers=True, effort=parameters.effort / len(features.columns))
    return fit_mdl_tree(Dataset.from_partition(partition, n_jobs), Task.UNSUPERVISED, parameters, progress)
