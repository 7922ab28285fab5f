"""The description length of a whole table under a tree, and the pruning that minimizes it.

The decoder knows the row count and the distinct values of each column. The encoding has three parts:

1. The positions of the missing values. Their code length is the same under any tree.
2. At each split, the branch of each row, unless its value in the split's column is missing.
3. At each leaf, each non-missing value: first its class (category or bin) among those that the leaf's path
   allows, and then, with a uniform code, one of the allowed distinct values of that class.
"""

from dataclasses import replace
from math import log2
from typing import NamedTuple

import numpy as np

from mdltree.codes import dirichlet_multinomial_bits, string_bits
from mdltree.data.table import MISSING, Table, is_missing
from mdltree.imputation.dataset import UnsupervisedDataset, discretize_table
from mdltree.learner.criteria.multi_output import CONCENTRATIONS
from mdltree.model.domains import Domain, Path
from mdltree.model.nodes import Bits, Node, NodeBits, RunnerUp
from mdltree.model.paths import iter_node_rows
from mdltree.model.tree import ROOT, Tree

HEADER_BITS = log2(len(CONCENTRATIONS))  # Encodes which concentration the leaves use.
NODE_TYPE_BITS = 1.0  # Encodes whether a node is a leaf or a split.


class _NodeCosts(NamedTuple):
    """By node id. A code length is an array with an element for each of `CONCENTRATIONS`."""

    row_counts: dict[int, float]
    leaf_bits: dict[int, np.ndarray]  # Of the node's values, if it is a leaf.
    branch_bits: dict[int, np.ndarray]  # Of the branches that the node's rows take. Splits only.


class _ColumnClasses(NamedTuple):
    class_slice: slice  # Of the classes of all the columns, concatenated.
    distinct_values: np.ndarray
    value_codes: np.ndarray  # The class of each distinct value.


class _TableEncoder:
    """Computes the code length of the values in any subset of a dataset's rows."""

    def __init__(self, dataset: UnsupervisedDataset) -> None:
        self.weights = dataset.weights
        bins = dataset.compute_bins()
        codes, self._class_counts = discretize_table(dataset.table, bins)
        self._class_offsets = self._class_counts.cumsum() - self._class_counts
        total_class_count = self._class_counts.sum()
        # Missing values get an extra class after all the others.
        self._class_indices = np.where(codes == MISSING, total_class_count, codes + self._class_offsets)

        self._columns: dict[str, _ColumnClasses] = {}
        self._distinct_counts = np.zeros(total_class_count)  # By class.
        for index, (column, values) in enumerate(dataset.table.iter_columns()):
            offset, class_count = self._class_offsets[index], self._class_counts[index]
            if column.is_categorical:
                distinct_values = value_codes = np.arange(class_count)
            else:
                distinct_values = np.unique(values[~np.isnan(values)])
                value_codes = bins[column.name].assign_bins(distinct_values)
            class_slice = slice(offset, offset + class_count)
            self._columns[column.name] = _ColumnClasses(class_slice, distinct_values, value_codes)
            self._distinct_counts[class_slice] = np.bincount(value_codes, minlength=class_count)
        # By id(domain), because paths share domain objects. An entry holds its domain to keep the id unique.
        self._allowed_count_cache: dict[int, tuple[Domain, np.ndarray]] = {}

        row_count = dataset.total_weight
        missing_counts = self.weights.integers @ (codes == MISSING) * self.weights.scale
        self.missing_mask_bits = sum(
            string_bits(row_count, count, row_count) for count in missing_counts.tolist()
        )

    def compute_leaf_bits(self, path: Path, rows: np.ndarray) -> np.ndarray:
        """Return the code length of the values of `rows` in a leaf with `path`, by concentration."""
        allowed_counts = self._distinct_counts.copy()
        for name, domain in path.items():
            allowed_counts[self._columns[name].class_slice] = self._count_allowed_values(domain)
        value_weights = self.weights.integers[rows].repeat(len(self._columns))
        counts = np.bincount(self._class_indices[rows].ravel(), value_weights, len(allowed_counts) + 1)[:-1]
        counts = counts * self.weights.scale
        allowed_class_counts = np.add.reduceat(np.sign(allowed_counts), self._class_offsets)
        class_bits = dirichlet_multinomial_bits(
            counts,
            CONCENTRATIONS,
            n_classes=allowed_class_counts.repeat(self._class_counts),
            totals=np.add.reduceat(counts, self._class_offsets),
        )
        return class_bits + counts @ np.log2(np.maximum(allowed_counts, 1))

    def _count_allowed_values(self, domain: Domain) -> np.ndarray:
        """Return the number of distinct values in `domain`, for each class of its column."""
        if id(domain) not in self._allowed_count_cache:
            class_slice, distinct_values, value_codes = self._columns[domain.column.name]
            allowed_codes = value_codes[domain.evaluate_array(distinct_values)]
            counts = np.bincount(allowed_codes, minlength=class_slice.stop - class_slice.start)
            self._allowed_count_cache[id(domain)] = domain, counts
        return self._allowed_count_cache[id(domain)][1]


def score_and_prune(
    tree: Tree, dataset: UnsupervisedDataset, tree_weight: float | None, routing_table: Table | None = None
) -> Tree:
    """Return the best subtree of `tree`, with its description length and row counts on `dataset`.

    The nodes of `tree` must have the code lengths of their splits. A `tree_weight` of None disables pruning.
    If `routing_table` is given, its values, and not the dataset's, determine the branch of each row.
    """
    encoder = _TableEncoder(dataset)
    costs = _compute_node_costs(tree, encoder, routing_table or dataset.table)
    prior_index, retained_splits = _find_best_subtree(tree, costs, tree_weight)
    nodes: dict[int, Node] = {}
    for node_id, node in tree.nodes.items():
        if node_id == ROOT or (tree.parents[node_id] in nodes and tree.parents[node_id] in retained_splits):
            nodes[node_id] = _score_node(node, node_id, costs, prior_index, node_id in retained_splits)

    root_bits = nodes[ROOT].bits
    root_bits = root_bits._replace(
        structure=root_bits.structure + HEADER_BITS,
        data=root_bits.data + encoder.missing_mask_bits,
    )
    nodes[ROOT] = nodes[ROOT]._replace(bits=root_bits)
    totals = NodeBits(*map(sum, zip(*(node.bits for node in nodes.values()), strict=True)))
    null_model_data_bits = float(costs.leaf_bits[ROOT].min()) + encoder.missing_mask_bits
    bits = Bits(
        model=sum((totals.structure, totals.column, totals.cut)),
        data=totals.data,
        baseline=root_bits.structure + null_model_data_bits,
    )
    parameters = {**tree.parameters, "leaf_prior": CONCENTRATIONS[prior_index]}
    return replace(tree, nodes=nodes, bits=bits, parameters=parameters)


def _compute_node_costs(tree: Tree, encoder: _TableEncoder, routing_table: Table) -> _NodeCosts:
    weights = encoder.weights
    row_counts = dict.fromkeys(tree.nodes, 0.0)
    encoded_row_counts = dict.fromkeys(tree.nodes, 0.0)  # The rows whose branch to the node is encoded.
    leaf_bits = dict.fromkeys(tree.nodes, np.zeros(len(CONCENTRATIONS)))
    for node_id, path, rows in iter_node_rows(tree, routing_table):
        row_counts[node_id] = int(weights.integers[rows].sum()) * weights.scale
        leaf_bits[node_id] = encoder.compute_leaf_bits(path, rows)
        if node_id != ROOT and (parent_split := tree.nodes[tree.parents[node_id]].split):
            _, values = routing_table[parent_split.column]
            encoded_row_counts[node_id] = (
                int(weights.integers[rows] @ ~is_missing(values[rows])) * weights.scale
            )

    branch_bits = {}
    for node_id, node in tree.nodes.items():
        if node.split:
            counts = [encoded_row_counts[child] for child in node.split.children]
            branch_bits[node_id] = dirichlet_multinomial_bits(np.array(counts), CONCENTRATIONS)
    return _NodeCosts(row_counts, leaf_bits, branch_bits)


def _find_best_subtree(tree: Tree, costs: _NodeCosts, tree_weight: float | None) -> tuple[int, set[int]]:
    """Return the index of the best concentration, and the splits that have a positive net gain under it."""
    subtree_bits = dict(costs.leaf_bits)
    is_retained = {}
    for node_id, node in reversed(list(tree.nodes.items())):
        if node.split:
            split_bits = costs.branch_bits[node_id] + sum(
                subtree_bits[child] for child in node.split.children
            )
            split_bits += (tree_weight or 0) * _compute_split_model_bits(node)
            is_retained[node_id] = (split_bits < costs.leaf_bits[node_id] - 1e-9) | (tree_weight is None)
            subtree_bits[node_id] = np.where(is_retained[node_id], split_bits, costs.leaf_bits[node_id])
    prior_index = int(subtree_bits[ROOT].argmin())
    return prior_index, {node_id for node_id, flags in is_retained.items() if flags[prior_index]}


def _score_node(node: Node, node_id: int, costs: _NodeCosts, prior_index: int, is_retained: bool) -> Node:
    """Return `node` with its row count and code lengths. A split that is not retained becomes a leaf."""
    row_count = costs.row_counts[node_id]
    leaf_bits = NodeBits(NODE_TYPE_BITS, data=float(costs.leaf_bits[node_id][prior_index]))
    split, runner_up = node.split, node.runner_up
    if split is None:
        return Node(row_count, (), None, leaf_bits, runner_up)

    branch_bits = costs.branch_bits[node_id]
    data_bits = branch_bits + sum(costs.leaf_bits[child] for child in split.children)
    saved_bits = leaf_bits.data - float(data_bits[prior_index]) - _compute_split_model_bits(node)
    if not is_retained:
        # A single-leaf tree reports its best rejected split.
        runner_up = RunnerUp(split.column, saved_bits, split.conditions[0]) if node_id == ROOT else None
        return Node(row_count, (), None, leaf_bits, runner_up)

    if runner_up:  # Preserve its margin behind the split.
        runner_up = runner_up._replace(saved_bits=runner_up.saved_bits - split.saved_bits + saved_bits)
    bits = node.bits._replace(structure=NODE_TYPE_BITS, data=float(branch_bits[prior_index]))
    return Node(row_count, (), split._replace(saved_bits=saved_bits), bits, runner_up)


def _compute_split_model_bits(node: Node) -> float:
    """Return the model bits that a split adds: its column, its conditions, and the type of each child."""
    child_count = len(node.split.children) if node.split else 0
    return node.bits.column + node.bits.cut + child_count * NODE_TYPE_BITS
