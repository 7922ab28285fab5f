"""Lookahead for a large node without a useful split, on a sample of its rows.

The sample holds the distinct rows of bins with the lowest hashes, each with the sum of the statistics of all
its copies. It therefore depends on neither the row order nor the partitioning.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.learner.grower import split_root
from mdltree.learner.histogram import Rows
from mdltree.learner.row_store import BinnedRows, RowAssignment, RowStore
from mdltree.learner.structs import EXACT, NONE, QUANTIZED, TrainingContext
from mdltree.learner.training_tree import OpenNode
from mdltree.runtime.jit import entry_jit, unsigned

SAMPLE_ROWS = 8192
MIN_SUBTREE_BITS = 16.0  # Below this objective, the best candidate subtree may have fitted noise.


class _Sample(NamedTuple):
    hashes: np.ndarray  # Of `bins`.
    bins: np.ndarray
    statistic_indices: np.ndarray
    increments: np.ndarray


def choose_feature_on_sample(context: TrainingContext, store: RowStore, node: OpenNode) -> int:
    """Return the feature of the best candidate subtree, or NONE if no subtree is clearly useful."""
    _, bins, indices, increments = reduce(_merge_samples, store.map_rows(partial(_sample_rows, node.id)))
    statistics = np.zeros_like(node.statistics)
    np.add.at(statistics, indices.ravel(), increments.ravel())
    record, weight = node.record.copy(), int(statistics @ context.statistics["is_weight"])
    features, parameters = context.features.copy(), context.parameters.copy()
    features["kind"][features["kind"] == QUANTIZED] = EXACT  # The sample has no raw values to refine with.
    parameters["min_leaf_weight"] = np.ceil(parameters["min_leaf_weight"] * (weight / record["weight"]))
    record["start"], record["stop"], record["weight"], record["lookahead_budget"] = (
        0,
        len(bins),
        weight,
        np.inf,
    )
    pointers, order = np.zeros((len(features), 3), np.int64), np.arange(len(bins), dtype=np.uint32)
    root = split_root(
        context._replace(features=features, parameters=parameters),
        Rows(bins, pointers, indices, increments, order),
        OpenNode(0, record, statistics),
    )
    return int(root["feature"]) if root["subtree_bits"] > MIN_SUBTREE_BITS else NONE


def _sample_rows(node_id: int, _: Partition, binned: BinnedRows, assignment: RowAssignment) -> _Sample:
    rows = assignment.get_node_rows(node_id)
    hashes = np.empty(len(rows), np.uint64)
    _hash_rows(binned.bins, rows, hashes)
    is_sampled = _find_lowest_hashes(hashes)
    rows, increments = rows[is_sampled], np.broadcast_to(binned.increments, binned.statistic_indices.shape)
    return _sum_copies(
        _Sample(hashes[is_sampled], binned.bins[rows], binned.statistic_indices[rows], increments[rows])
    )


def _merge_samples(first: _Sample, second: _Sample) -> _Sample:
    merged = _Sample(*map(np.concatenate, zip(first, second, strict=True)))
    is_sampled = _find_lowest_hashes(merged.hashes)
    return _sum_copies(_Sample(*(array[is_sampled] for array in merged)))


def _find_lowest_hashes(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes)
    distinct = np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))
    return hashes <= distinct[:SAMPLE_ROWS].max(initial=0)


def _sum_copies(sample: _Sample) -> _Sample:
    """Merge the rows that have the same bins and add to the same statistics."""
    keys = np.empty_like(sample.hashes)
    _hash_rows(sample.statistic_indices, np.arange(len(keys), dtype=np.uint32), keys)
    _, first_rows, groups = np.unique(
        keys + sample.hashes * np.uint64(3), return_index=True, return_inverse=True
    )
    increments = np.zeros((len(first_rows), sample.increments.shape[1]), np.int64)
    np.add.at(increments, groups, sample.increments)
    return _Sample(*(array[first_rows] for array in sample))._replace(increments=increments)


@entry_jit
def _hash_rows(matrix: np.ndarray, rows: np.ndarray, hashes: np.ndarray) -> None:
    for i in range(len(rows)):
        bits = unsigned(0)
        for column in range(matrix.shape[1]):
            bits = (bits + unsigned(matrix[rows[i], column]) + unsigned(1)) * unsigned(0x9E3779B97F4A7C15)
            bits ^= bits >> unsigned(32)
        hashes[i] = bits
