"""Edit a fitted tree. With data, an edit is a fit whose fixed structure is what remains of the tree."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from mdltree.constraints.forced import parse_forced_splits
from mdltree.constraints.monotonic import enforce_monotonicity, merge_leaves
from mdltree.data.alignment import align_array, get_category_index, make_missing_column_error
from mdltree.data.dataset import Dataset, Partition
from mdltree.data.roles import RawPartition
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import UNSEEN, Table
from mdltree.errors import DataError, IdentifierWarning, MDLTreeError
from mdltree.model.costs import apply_costs
from mdltree.model.nodes import ROOT, renumber_depth_first
from mdltree.model.structure import FixedNode
from mdltree.model.tree import Tree
from mdltree.runtime.executors.base import Executor, Handle
from mdltree.training import METHODS, PUBLISHED_METHODS, TrainingConfiguration, fit_tree, prepare_dataset

# These describe the search that gave the saved tree, and are not true of an edited one.
_OUTDATED_PARAMETERS = ("optimal_thresholds", "min_recall", "cv_sensitivity", "cv_specificity")


class Edit(NamedTuple):
    """An edit without fields only refits the tree."""

    pruned: Collection[int] = ()  # The nodes that become leaves.
    replaced: Mapping[int, Any] = {}  # By node, a subtree in the notation of `forced_splits`.
    parameters: Mapping[str, Any] = {}  # These override the saved ones.


def check_edit(tree: Tree, edit: Edit) -> None:
    if tree.method in PUBLISHED_METHODS or not tree.is_supervised:
        kind = f"method {tree.method!r}" if tree.is_supervised else "no target"
        raise MDLTreeError(f"Only supervised MDL trees and model trees can be edited; this tree has {kind}.")
    for node_id in (*edit.pruned, *edit.replaced):
        if node_id not in tree.nodes:
            raise MDLTreeError(f"The tree has no node {node_id!r}. Its ids are 0 to {max(tree.nodes)}.")
        if node_id in edit.pruned and tree.nodes[node_id].split is None:
            hint = f" Its parent is node {tree.parents[node_id]}." if node_id != ROOT else ""
            raise MDLTreeError(f"Node {node_id} is a leaf already, so it cannot be pruned.{hint}")
    for node_id in edit.replaced:
        for other in (node_id, *tree.iter_ancestors(node_id)):
            if other in edit.pruned or (other != node_id and other in edit.replaced):
                raise MDLTreeError(f"Node {node_id} cannot be replaced, because node {other} is also edited.")
    if unknown := edit.parameters.keys() - METHODS[tree.method]:
        raise MDLTreeError(f"An edit accepts the parameters {METHODS[tree.method]}; got {min(unknown)!r}.")


def prune_saved_tree(tree: Tree, node_ids: Collection[int]) -> Tree:
    """Prune without data: a plain tree stores each node's outcome, and the bits that each split saves."""
    check_edit(tree, Edit(node_ids))
    if tree.is_model_tree:
        raise MDLTreeError(
            "Pruning a model tree changes its other coefficients, so it needs the training data."
        )
    nodes, bits = dict(tree.nodes), tree.bits
    for node_id, node in reversed(list(tree.nodes.items())):
        if node.split and any(other in node_ids for other in (node_id, *tree.iter_ancestors(node_id))):
            nodes[node_id], bits = merge_leaves(node, nodes, bits)
    parameters = _select_kept_parameters(tree)
    pruned = replace(tree, nodes=renumber_depth_first(nodes), bits=bits, parameters=parameters)
    if any(column.direction for column in pruned.tested_columns):
        return apply_costs(enforce_monotonicity(pruned, fixed_ids=pruned.nodes), tree.costs)
    return pruned


def apply_edit(
    tree: Tree,
    edit: Edit,
    executor: Executor,
    raw_partitions: Sequence[Handle],
    weight_mode: str | None,
    are_counts: bool,
) -> Tree:
    """Fit the edited `tree` to handles of `RawPartition`. `weight_mode` is None if they have no weights."""
    check_edit(tree, edit)
    saved = {**_select_kept_parameters(tree), **edit.parameters}
    if "min_leaf_fraction" in saved and "min_samples_leaf" not in edit.parameters:
        saved["min_samples_leaf"] = saved["min_leaf_fraction"]
    configuration = TrainingConfiguration(
        tree.task,
        tree.method,
        saved,
        copy_effect=1.0 if are_counts else None,
        pos_label=saved.get("pos_label"),
    )
    raw_partitions = executor.persist(
        partial(_select_features, tree.columns, tree.tested_columns), raw_partitions
    )
    # The tree has decided already which columns are identifiers.
    keeps_identifiers = replace(configuration, parameters={**saved, "use_identifiers": True})
    dataset = _align_dataset(prepare_dataset(executor, raw_partitions, keeps_identifiers, weight_mode), tree)
    parameters = {**saved, "forced_splits": _build_structure(tree, edit, dataset, ROOT)}
    with warnings.catch_warnings(action="ignore", category=IdentifierWarning):
        edited = fit_tree(dataset, replace(configuration, parameters=parameters))
    return apply_costs(edited, tree.costs)


def _select_kept_parameters(tree: Tree) -> dict[str, Any]:
    if "min_recall" in tree.parameters:
        warnings.warn(
            "The edited tree keeps its probability threshold, which may no longer reach "
            f"min_recall={tree.parameters['min_recall']}. Evaluate it on a test set.",
            stacklevel=4,
        )
    return {name: value for name, value in tree.parameters.items() if name not in _OUTDATED_PARAMETERS}


def _build_structure(tree: Tree, edit: Edit, dataset: Dataset, node_id: int) -> FixedNode:
    node = tree.nodes[node_id]
    if node_id in edit.replaced:
        fixed = parse_forced_splits(edit.replaced[node_id], dataset, f"The new split of node {node_id}")
        return fixed._replace(terms=node.terms, may_be_empty=not fixed.children)
    fixed = FixedNode(terms=node.terms, is_open=False, may_be_empty=True, name=f"Node {node_id}")
    if node.model and node_id not in edit.pruned:
        fixed = fixed._replace(intercepts=node.model.intercepts)
    if (split := node.split) is None or node_id in edit.pruned:
        return fixed
    children = tuple(_build_structure(tree, edit, dataset, child) for child in split.children)
    return fixed._replace(
        column=split.column,
        conditions=split.conditions,
        otherwise=split.otherwise,
        children=children,
        is_forced=split.is_forced,
    )


def _select_features(
    columns: Sequence[Column], required: Sequence[Column], raw: RawPartition
) -> RawPartition:
    for column in required:
        if column.name not in raw.features:
            raise make_missing_column_error(column, raw.features.column_names)
    names = (column.name for column in columns if column.name in raw.features and not column.left_out)
    return raw._replace(features=raw.features.select_columns(names))


def _align_dataset(dataset: Dataset, tree: Tree) -> Dataset:
    """Give `dataset` the tree's columns and category codes. New categories join the pool of rare ones."""
    for label in dataset.targets[0].levels if tree.classes else ():
        if get_category_index(tree.target, label) == UNSEEN:
            raise DataError(f"The tree has no class {label!r}. Remove those rows, or fit a new tree.")
    features = [tree.schema[column.name] for column in dataset.features]
    targets = dataset.targets if tree.task.has_events else tree.targets
    align = partial(
        _align_partition, dataset.features, dataset.targets, features, targets, dataset.is_in_memory
    )
    dataset = replace(dataset, partitions=dataset.executor.persist(align, dataset.partitions))
    schema = {column.name: replace(column, missing_count=0) for column in tree.columns}
    for name in sorted(dataset.map_reduce(_list_unseen_columns, or_)):
        if schema[name].kind is ColumnType.ORDERED:
            raise DataError(
                f"Column {name!r} has a category that is not in the tree's order. Fit a new tree."
            )
        schema[name] = replace(schema[name], pooled_count=schema[name].pooled_count or 1)
    features = [schema[column.name] for column in features]
    return replace(dataset, features=tuple(features), columns=tuple(schema.values()), targets=targets)


def _align_partition(
    source_features: Sequence[Column],
    source_targets: Sequence[Column],
    features: Sequence[Column],
    targets: Sequence[Column],
    lists_categories: bool,
    partition: Partition,
) -> Partition:
    def align_columns(table: Table, sources: Sequence[Column], columns: Sequence[Column]) -> Table:
        arrays = tuple(map(np.ascontiguousarray, map(align_array, columns, sources, table.arrays)))
        if not lists_categories:
            columns = [Column(column.name, column.kind, unit=column.unit) for column in columns]
        return Table(tuple(columns), arrays, table.n_rows)

    return partition._replace(
        features=align_columns(partition.features, source_features, features),
        targets=align_columns(partition.targets, source_targets, targets),
    )


def _list_unseen_columns(partition: Partition) -> set[str]:
    columns = partition.features.iter_columns()
    return {column.name for column, array in columns if column.is_categorical and (array == UNSEEN).any()}
