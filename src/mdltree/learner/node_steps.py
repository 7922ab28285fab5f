"""The two steps of depth-first growth on rows in memory: scan a node, and split it.

After a split, the smaller child's histogram is built from its rows, and the larger child's is the
difference from the parent's. The smaller child takes the next slot of the histogram pool and is grown
first, so log2(rows) slots suffice. With fewer slots, some larger children are built from their rows too.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from mdltree.learner.candidates import scan_features
from mdltree.learner.histogram import (
    Rows,
    accumulate_histogram,
    combine_histograms,
    gather_rows,
    partition_rows,
)
from mdltree.learner.splitter import (
    DONE,
    GATHER_AND_REFINE,
    SplitSearch,
    allocate_split_search,
    find_best_split,
)
from mdltree.learner.structs import Record, TrainingContext, get_histogram_shape, get_max_bin_count
from mdltree.learner.thresholds import build_refinement_histogram
from mdltree.learner.training_tree import LEAF, OPEN, TrainingTree
from mdltree.runtime.jit import inline_jit, internal_jit, jit_struct, signed

MAX_HISTOGRAM_POOL_SIZE = 1 << 24  # Integers per thread.
MAX_LOOKAHEAD_FEATURES = 24


@jit_struct
class Workspace(NamedTuple):
    """The buffers that one thread needs to grow a tree."""

    search: SplitSearch
    histograms: np.ndarray  # The pool, by slot.
    bin_sides: np.ndarray
    scratch_rows: np.ndarray
    scratch_values: np.ndarray
    stack: np.ndarray  # Indices of open nodes.
    all_features: np.ndarray
    lookahead_features: np.ndarray


def allocate_workspace(context: TrainingContext, max_rows: int) -> Workspace:
    """Allocate for any node of up to `max_rows`. Pages that are never written take no memory."""
    shape, max_levels = get_histogram_shape(context), max_rows.bit_length() + 2
    n_slots = max(2, min(max_levels, MAX_HISTOGRAM_POOL_SIZE // prod(shape)))
    return Workspace(
        search=allocate_split_search(context),
        histograms=np.empty((n_slots, *shape), np.int64),
        bin_sides=np.empty(get_max_bin_count(context), np.uint8),
        scratch_rows=np.empty(max_rows + 1, np.uint32),
        scratch_values=np.empty(max_rows),
        stack=np.empty(2 * max_levels, np.int64),
        all_features=np.arange(len(context.features), dtype=np.uint32),
        lookahead_features=np.empty(MAX_LOOKAHEAD_FEATURES + 1, np.uint32),
    )


@internal_jit
def scan_node(
    context: TrainingContext,
    rows: Rows,
    tree: TrainingTree,
    index: int,
    active: np.ndarray,
    workspace: Workspace,
) -> int:
    """Find the candidates of the `active` features at node `index`. Return an estimate of the work done."""
    node, statistics = tree.nodes[index], tree.statistics[index]
    histogram = workspace.histograms[node.histogram_slot]
    if not node.has_histogram:
        _build_histogram(context.features, rows, node, statistics, active, histogram)
    scan_features(context, statistics, node.weight, histogram, active, workspace.search.scan)
    return (node.stop - node.start + 16 * len(statistics)) * len(active)


@internal_jit
def split_node(
    context: TrainingContext,
    rows: Rows,
    tree: TrainingTree,
    index: int,
    active: np.ndarray,
    n_unscanned: int,
    max_depth: int,
    workspace: Workspace,
    stack_size: int,
) -> int:
    """Split the node that was just scanned, push its open children, and return the new stack size."""
    node, search, state = tree.nodes[index], workspace.search, workspace.search.state[0]
    histogram = workspace.histograms[node.histogram_slot]
    gathered, values, n_gathered = workspace.scratch_rows, workspace.scratch_values, signed(0)
    while True:
        request = find_best_split(context, tree, index, histogram, active, n_unscanned, search)
        if request == DONE:
            break
        if request == GATHER_AND_REFINE:
            n_gathered = gather_rows(
                rows, node.start, node.stop, state.feature, state.first_bin, state.last_bin, gathered, values
            )
        n_gathered = build_refinement_histogram(
            rows.statistic_indices, rows.increments, gathered[:n_gathered], values, search.refinement
        )
    if node.state == LEAF:
        return stack_size
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    if left.depth >= max_depth:
        left.state = right.state = LEAF
    if left.state == LEAF and right.state == LEAF:
        return stack_size
    split_bins = tree.split_bins[node.split_bins_start :]
    middle = partition_rows(rows, node.start, node.stop, node, split_bins, workspace.bin_sides, gathered)
    left.start, left.stop, right.start, right.stop = node.start, middle, middle, node.stop
    return _push_children(context.features, rows, tree, node, active, workspace, stack_size)


@internal_jit
def _build_histogram(
    features: np.ndarray,
    rows: Rows,
    node: Record,
    statistics: np.ndarray,
    active: np.ndarray,
    histogram: np.ndarray,
) -> None:
    combine_histograms(features, active, statistics, histogram, signed(0), histogram, signed(0))
    accumulate_histogram(features, rows, node.start, node.stop, active, histogram)
    node.has_histogram = True


@inline_jit
def _push_children(
    features: np.ndarray,
    rows: Rows,
    tree: TrainingTree,
    node: Record,
    active: np.ndarray,
    workspace: Workspace,
    stack_size: int,
) -> int:
    nodes, pool, slot = tree.nodes, workspace.histograms, node.histogram_slot
    middle = nodes[node.left].stop
    right_is_larger = signed(middle - node.start < node.stop - middle)
    larger_index, smaller_index = node.left + right_is_larger, node.left + 1 - right_is_larger
    larger, smaller = nodes[larger_index], nodes[smaller_index]
    larger.histogram_slot = smaller.histogram_slot = slot
    if larger.state == OPEN:
        workspace.stack[stack_size] = larger_index
        stack_size += 1
        n_rows_saved = larger.stop - larger.start - (smaller.stop - smaller.start) * (smaller.state != OPEN)
        # For few rows, accumulation is faster than subtraction. The last slot is reserved for lookahead.
        if 4 * n_rows_saved * len(features) > pool.shape[2] and slot + 2 < len(pool):
            smaller.histogram_slot += 1
            statistics, histogram = tree.statistics[smaller_index], pool[slot + 1]
            _build_histogram(features, rows, smaller, statistics, active, histogram)
            combine_histograms(features, active, statistics, pool[slot], signed(1), histogram, signed(-1))
            larger.has_histogram = True
    if smaller.state == OPEN:
        workspace.stack[stack_size] = smaller_index
        stack_size += 1
    return stack_size
