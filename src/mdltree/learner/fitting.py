"""Fit an MDL tree to a dataset: sample, bin, grow, prune. The result does not depend on the executor."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np

from mdltree.data.dataset import Dataset, Partition, check_category_count
from mdltree.data.schema import Column
from mdltree.data.table import MISSING
from mdltree.learner.binning import BinMapper
from mdltree.learner.context import build_context, validate_histogram_size
from mdltree.learner.criteria.base import Criterion
from mdltree.learner.criteria.dispatch import CRITERIA
from mdltree.learner.criteria.ranking import RankingCriterion
from mdltree.learner.fixed_top import FixedTop, refine_nonempty_nodes
from mdltree.learner.grower import Progress
from mdltree.learner.large_nodes import grow_partition, split_large_nodes
from mdltree.learner.parameters import Parameters, RankingParameters
from mdltree.learner.pruning import PrunedTree, prune_tree
from mdltree.learner.row_store import (
    BinnedRows,
    RowStore,
    assign_partition_to_root,
    bin_partition,
)
from mdltree.learner.shuffle import compute_max_node_rows, grow_on_workers
from mdltree.learner.structs import NONE, TrainingContext
from mdltree.learner.training_tree import OPEN, SPLIT, SubtreeMerger, TrainingTree
from mdltree.learner.tree_builder import build_nodes
from mdltree.learner.value_sample import MISSING_COUNT, SAMPLE_SIZE, ValueSample
from mdltree.model.tree import Task, Tree
from mdltree.runtime.column_pointers import build_column_pointers
from mdltree.runtime.executors.base import Handle
from mdltree.runtime.threads import ThreadPool


class _FeatureSummary(NamedTuple):
    sample: ValueSample
    missing_counts: np.ndarray  # By feature.

    def merge_with(self, other: Self) -> _FeatureSummary:
        return _FeatureSummary(self.sample.merge(other.sample), self.missing_counts + other.missing_counts)


def fit_mdl_tree(
    dataset: Dataset,
    task: Task,
    parameters: Parameters,
    progress: Progress | None = None,
    top: FixedTop | None = None,
) -> Tree:
    for column in dataset.features:  # Bin indices have 16 bits.
        check_category_count(column)
    criterion = (RankingCriterion if isinstance(parameters, RankingParameters) else CRITERIA[task])(dataset)
    # A table in memory is one partition, whose passes use every thread.
    n_threads = dataset.executor.thread_count if dataset.is_in_memory else 1
    dataset.executor.stage = "Sampling"
    summarize = partial(_summarize_features, min(dataset.n_rows, SAMPLE_SIZE), n_threads)
    summary = dataset.map_reduce(summarize, _FeatureSummary.merge_with)
    mapper = BinMapper.from_sample(dataset.features, summary.sample)
    validate_histogram_size(mapper, criterion)

    context, training_tree = _grow_tree(dataset, mapper, criterion, parameters, n_threads, progress, top=top)
    priors = criterion.build_priors(training_tree.statistics[0])
    forced_splits = top.split_indices if top else np.zeros(0, int)
    pruned = prune_tree(context, training_tree, priors, parameters, forced_splits)
    if (
        not (top or pruned.is_split.any())
        and (feature := _find_stump_feature(training_tree.nodes[0])) != NONE
    ):
        stump_parameters = replace(parameters, max_depth=1, effort=0)
        _, training_tree = _grow_tree(dataset, mapper, criterion, stump_parameters, n_threads, None, feature)
        pruned = prune_tree(context, training_tree, priors, parameters)
    lefts = training_tree.nodes["left"][pruned.is_split]
    kept = np.concatenate([[0], lefts, lefts + 1])
    leaves = kept[~pruned.is_split[kept]]
    if (refined_priors := criterion.refine_priors(priors, training_tree.statistics[leaves])) is not None:
        pruned = prune_tree(context, training_tree, refined_priors, parameters, forced_splits)
    columns = add_missing_counts(dataset, summary.missing_counts.tolist())

    def build_tree(training_tree: TrainingTree, pruned: PrunedTree) -> Tree:
        nodes, bits = build_nodes(context, training_tree, pruned, dataset.features, criterion)
        recorded_parameters = asdict(parameters) | {"leaf_prior": float(pruned.prior[0])}
        tree = Tree(task, "mdl", columns, dataset.targets, nodes, bits, recorded_parameters)
        if top:
            return refine_nonempty_nodes(
                top.apply_conditions(tree), partial(criterion.refine_outcomes, dataset=dataset)
            )
        return criterion.refine_outcomes(tree, dataset)

    if (
        task is not Task.UNSUPERVISED
        and not top
        and parameters.effort
        and (parameters.max_depth or parameters.max_leaf_nodes)
    ):
        from mdltree.learner.size_limit.fitting import fit_within_limits

        return fit_within_limits(
            dataset, mapper, criterion, context, parameters, training_tree, pruned, build_tree
        )
    return build_tree(training_tree, pruned)


def _find_stump_feature(root: np.void) -> int:
    """Return a feature other than the root's whose split may shorten the description length, or NONE."""
    if root["state"] != SPLIT or root["shortest_feature"] == root["feature"]:
        return NONE
    return int(root["shortest_feature"]) if root["shortest_gain_bits"] > root["feature_bits"] else NONE


def _summarize_features(max_rows: int, n_threads: int, partition: Partition) -> _FeatureSummary:
    table, weights = partition.features, partition.weights.integers
    is_numeric = np.array([not column.is_categorical for column in table.columns], bool)
    pointers = build_column_pointers(table.arrays)[is_numeric]
    sample, n_values = ValueSample(len(pointers), max_rows), table.n_rows * len(pointers)
    with ThreadPool(n_threads) as threads:
        slices = [slice(*features) for features in threads.split_range(len(pointers), n_values)]
        threads.map(lambda features: sample.add_rows(pointers[features], weights, features), slices, n_values)
    missing_counts = np.empty(len(is_numeric), np.int64)
    missing_counts[is_numeric] = sample.states[:, MISSING_COUNT]
    for feature in np.flatnonzero(~is_numeric).tolist():
        missing_counts[feature] = np.count_nonzero(table.arrays[feature] == MISSING)
    return _FeatureSummary(sample, missing_counts)


def add_missing_counts(dataset: Dataset, missing_counts: Sequence[int]) -> tuple[Column, ...]:
    counts = {
        column.name: count for column, count in zip(dataset.features, missing_counts, strict=True) if count
    }
    return tuple(
        replace(column, missing_count=counts[column.name]) if column.name in counts else column
        for column in dataset.columns
    )


def _grow_tree(
    dataset: Dataset,
    mapper: BinMapper,
    criterion: Criterion,
    parameters: Parameters,
    n_threads: int,
    progress: Progress | None,
    root_feature: int = NONE,
    top: FixedTop | None = None,
) -> tuple[TrainingContext, TrainingTree]:
    executor, bin_rows = dataset.executor, partial(bin_partition, mapper, criterion, n_threads)
    executor.stage = "Binning"
    binned_rows = executor.persist(bin_rows, dataset.partitions)
    root_statistics = reduce(np.add, executor.map(_get_total_statistics, binned_rows))
    context, root = build_context(mapper, criterion, root_statistics, dataset.n_rows, parameters)
    root.record["feature"] = root_feature
    merger = SubtreeMerger(root)
    route_top = top.route_rows if top else None
    can_split = root.record["state"][0] == OPEN or top
    if can_split and dataset.is_in_memory:
        grow_partition(context, dataset.partitions[0], binned_rows[0], merger, n_threads, progress, route_top)
    elif can_split:
        assignments: Sequence[Handle] = executor.persist(assign_partition_to_root, dataset.partitions)
        store = RowStore(executor, context, dataset.partitions, binned_rows, assignments)
        open_nodes = split_large_nodes(context, store, merger, compute_max_node_rows(dataset), route_top)
        assignments = store.assignments
        del store, binned_rows  # The workers can free the bins.
        grow_on_workers(dataset, context, bin_rows, assignments, open_nodes, merger)
    return context, merger.merge_subtrees()


def _get_total_statistics(binned: BinnedRows) -> np.ndarray:
    return binned.total_statistics
