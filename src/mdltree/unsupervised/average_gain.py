"""Average gain: the information gain of a column about each other column, averaged, with no penalty."""

from collections import deque
from math import inf, log2
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.table import MISSING, Table
from mdltree.data.weights import Weights
from mdltree.imputation.dataset import UnsupervisedDataset, discretize_table
from mdltree.learner.parameters import Parameters
from mdltree.model.conditions import Above, AtMost, Condition, OneOf
from mdltree.model.formatting import align_columns, format_name
from mdltree.model.nodes import Node, NodeBits, Split
from mdltree.model.thresholds import choose_threshold
from mdltree.model.tree import ROOT

_EMPTY_NODE = Node(0, ())


class AverageGain(NamedTuple):
    column: str
    gain_bits: float  # Per row, averaged over the other columns.
    n_classes: int  # The column's categories or bins.


class AverageGains(tuple[AverageGain, ...]):
    """Columns in descending order of average gain. Prints as a table."""

    def records(self) -> list[dict[str, Any]]:
        return [gain._asdict() for gain in self]

    def __repr__(self) -> str:
        rows = [[format_name(gain.column), f"{gain.gain_bits:.4f}", f"{gain.n_classes:,}"] for gain in self]
        lines = align_columns([["column", "average gain", "categories or bins"], *rows], "<>>")
        legend = "Average gain: the mean information gain about each other column, in bits per row."
        return "\n".join([*lines, "", legend])


class _CandidateSplit(NamedTuple):
    conditions: tuple[Condition, ...]
    branch_indices: np.ndarray  # For each row of the node; MISSING where the value is missing.
    condition_bits: float  # The code length of the set of categories, or of the threshold.


def rank_by_average_gain(
    table: Table, weights: Weights | None = None, use_identifiers: bool = False
) -> AverageGains:
    dataset = UnsupervisedDataset.from_table(table, weights, use_identifiers)
    codes, class_counts = discretize_table(dataset.table, dataset.compute_bins())
    gain_bits = _compute_average_gains(codes, dataset.weights.integers)
    gains = map(AverageGain, dataset.table.column_names, gain_bits, class_counts.tolist(), strict=True)
    return AverageGains(sorted(gains, key=lambda gain: -gain.gain_bits))


def grow_by_average_gain(dataset: UnsupervisedDataset, parameters: Parameters) -> dict[int, Node]:
    """Split, breadth first, on the column of highest average gain, until no gain remains or a limit applies.

    The nodes have only their splits and the code lengths of those splits.
    """
    table, weights = dataset.table, dataset.weights
    codes, _ = discretize_table(table, dataset.compute_bins())
    nodes = [_EMPTY_NODE]
    leaf_count = 1
    queue = deque([(ROOT, 0, np.arange(table.n_rows))])
    while queue:
        node_id, depth, rows = queue.popleft()
        if depth == parameters.max_depth or len(rows) < 2:
            continue
        node_codes, node_weights = codes[rows], weights.integers[rows]
        gains = _compute_average_gains(node_codes, node_weights)
        for column_index in sorted(np.flatnonzero(gains).tolist(), key=lambda index: -gains[index]):
            conditions, branch_indices, condition_bits = _build_candidate_split(
                table, column_index, rows, node_codes, node_weights
            )
            is_known = branch_indices != MISSING
            branch_weights = np.bincount(branch_indices[is_known], node_weights[is_known]) * weights.scale
            if not _satisfies_size_limits(branch_weights, leaf_count, parameters):
                continue

            children = tuple(range(len(nodes), len(nodes) + len(conditions)))
            default_branch = int(branch_weights.argmax())
            bits = NodeBits(1.0, log2(len(table.columns)), condition_bits + log2(len(children)))
            nodes[node_id] = Node(0, (), Split(conditions, children, default_branch), bits)
            branch_indices[~is_known] = default_branch
            for branch_index, child in enumerate(children):
                nodes.append(_EMPTY_NODE)
                queue.append((child, depth + 1, rows[branch_indices == branch_index]))
            leaf_count += len(children) - 1
            break
    return dict(enumerate(nodes))


def _satisfies_size_limits(branch_weights: np.ndarray, leaf_count: int, parameters: Parameters) -> bool:
    if leaf_count + len(branch_weights) - 1 > (parameters.max_leaf_nodes or inf):
        return False
    # The default of 1 is no limit, even where fractional weights make a branch lighter than that.
    return parameters.min_samples_leaf == 1 or branch_weights.min() >= parameters.min_samples_leaf


def _build_candidate_split(
    table: Table, column_index: int, rows: np.ndarray, node_codes: np.ndarray, node_weights: np.ndarray
) -> _CandidateSplit:
    """Return a branch for each category, or the binary split between bins that has the highest gain."""
    column = table.columns[column_index]
    codes = node_codes[:, column_index]
    missing_mask = codes == MISSING
    present_codes = np.unique(codes[~missing_mask])
    if column.is_categorical:
        categories = [column.levels[code] for code in present_codes.tolist()]
        conditions = tuple(OneOf(column.name, frozenset([category])) for category in categories)
        branch_indices = np.where(missing_mask, MISSING, np.searchsorted(present_codes, codes))
        return _CandidateSplit(conditions, branch_indices, len(column.levels))

    other_codes = np.delete(node_codes, column_index, axis=1)
    branch_indices = max(
        (np.where(missing_mask, MISSING, codes > last_left_bin) for last_left_bin in present_codes[:-1]),
        key=lambda candidate: _compute_average_gain(candidate, other_codes, node_weights),
    )
    values = table.arrays[column_index][rows]
    left_max, right_min = float(values[branch_indices == 0].max()), float(values[branch_indices == 1].min())
    threshold = choose_threshold(column.kind, left_max, right_min, column.is_clock)
    threshold_conditions = (AtMost(column.name, threshold), Above(column.name, threshold))
    return _CandidateSplit(threshold_conditions, branch_indices, log2(table.n_rows))


def _compute_average_gains(codes: np.ndarray, weights: np.ndarray) -> list[float]:
    """Return the average gain of each column of `codes`, which is indexed by row and column."""
    return [
        _compute_average_gain(codes[:, index], np.delete(codes, index, axis=1), weights)
        for index in range(codes.shape[1])
    ]


def _compute_average_gain(codes: np.ndarray, other_codes: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean mutual information, in bits per row, of `codes` with each column of `other_codes`.

    A pair of values contributes no gain if either is missing.
    """
    is_known = codes != MISSING
    other_column_count = other_codes.shape[1]
    if not is_known.any() or not other_column_count:
        return 0.0

    # The contingency tables of all the other columns, concatenated. Each block starts with a missing class.
    codes, other_codes = codes[is_known], other_codes[is_known] - MISSING
    block_sizes = other_codes.max(axis=0) + 1
    block_offsets = block_sizes.cumsum() - block_sizes
    width = block_sizes.sum()
    flat_indices = (codes[:, None] * width + block_offsets + other_codes).ravel()
    flat_weights = weights[is_known].repeat(other_column_count)
    joint_counts = np.bincount(flat_indices, flat_weights, (codes.max() + 1) * width).reshape(-1, width)
    joint_counts[:, block_offsets] = 0

    marginal_counts = np.add.reduceat(joint_counts, block_offsets, axis=1)
    total_bits = (
        _sum_n_log2_n(joint_counts)
        - _sum_n_log2_n(marginal_counts)
        - _sum_n_log2_n(joint_counts.sum(axis=0))
        + _sum_n_log2_n(marginal_counts.sum(axis=0))
    )
    return max(round(total_bits / weights.sum() / other_column_count, 12), 0.0)


def _sum_n_log2_n(counts: np.ndarray) -> float:
    positive_counts = counts[counts > 0]
    return float(positive_counts @ np.log2(positive_counts))
