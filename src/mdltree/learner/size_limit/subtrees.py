"""Measure, grow and prune a subtree, and re-optimize its splits with their subtrees fixed."""

from typing import NamedTuple

import numpy as np

from mdltree.learner.size_limit.objective import (
    CLASS_LOSS,
    ROUTING_LOSS,
    SUM,
    WEIGHT,
    Problem,
    compute_leaf_cost,
    compute_row_cost,
    compute_split_cost,
)
from mdltree.learner.size_limit.splits import (
    NODE_TOTAL,
    TOLERANCE_BITS,
    SplitBuffers,
    find_split,
    is_split_allowed,
    load_rows,
)
from mdltree.learner.structs import MISSING_BIN, NONE
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct, signed

SEARCH_NODE = np.dtype(
    [
        ("feature", np.int64),  # NONE for a leaf.
        ("left", np.int64),  # The index of the left child. The right child follows it.
        ("depth", np.int64),
        ("start", np.int64),  # The node's range in `TreeBuffers.order`.
        ("stop", np.int64),
        ("n_leaves", np.int64),
        ("leaf_cost", np.float64),
        ("split_cost", np.float64),
        ("cost", np.float64),  # Of the subtree.
        ("next_feature", np.int64),  # The best split of a leaf during growth, and its gain.
        ("next_gain", np.float64),
    ]
)


@jit_struct
class SearchTree(NamedTuple):
    """Node 0 is the root. A node that cannot be reached from it is free."""

    nodes: np.ndarray  # SEARCH_NODE
    sides: np.ndarray  # By node and bin.


@jit_struct
class TreeBuffers(NamedTuple):
    split: SplitBuffers
    order: np.ndarray  # Row indices, grouped by node.
    statistics: np.ndarray  # By node. Like `order`, it is valid for the subtree that was measured last.
    row_costs: np.ndarray  # By leaf and class.
    queue: np.ndarray
    is_used: np.ndarray  # By node.
    has_rows: np.ndarray  # By bin.
    sides: np.ndarray


@internal_jit
def _list_nodes(tree: SearchTree, root: int, queue: np.ndarray) -> int:
    """Write the nodes of a subtree in breadth-first order, and return their number."""
    queue[0], position, n_nodes = root, 0, signed(1)
    while position < n_nodes:
        node = tree.nodes[queue[position]]
        position += 1
        if node.feature != NONE:
            queue[n_nodes], queue[n_nodes + 1] = node.left, node.left + 1
            n_nodes += 2
    return n_nodes


@internal_jit
def _partition_rows(problem: Problem, tree: SearchTree, index: int, buffers: TreeBuffers) -> None:
    """Set the split cost of node `index`, and the rows, statistics and leaf costs of its children."""
    node, sides, order, has_rows = tree.nodes[index], tree.sides[index], buffers.order, buffers.has_rows
    bins, n_bins = problem.bins[node.feature], problem.features[node.feature].n_bins
    statistics, middle = buffers.statistics[node.left :], node.start
    for statistic in range(statistics.shape[1]):
        statistics[0, statistic] = statistics[1, statistic] = 0
    for bin_index in range(n_bins):
        has_rows[bin_index] = False
    for i in range(node.start, node.stop):
        row = order[i]
        side, has_rows[bins[row]] = sides[bins[row]], True
        statistics[side, WEIGHT] += problem.weights[row]
        statistics[side, problem.statistic_indices[row]] += problem.values[row]
        order[i], order[middle] = order[middle], row
        middle += 1 - signed(side)
    n_nonempty = n_right = signed(0)
    for bin_index in range(n_bins):
        n_nonempty += has_rows[bin_index]
        n_right += signed(has_rows[bin_index] * sides[bin_index])
    node.split_cost = compute_split_cost(problem, node.feature, n_nonempty, n_right)
    n_right -= signed(has_rows[MISSING_BIN] * sides[MISSING_BIN])
    if not problem.features[node.feature].is_categorical and n_right in (
        0,
        n_nonempty - has_rows[MISSING_BIN],
    ):
        for bin_index in range(1, n_bins):  # Only missing values are separated, so there is no threshold.
            sides[bin_index] = n_right > 0
    for side in range(2):
        child = tree.nodes[node.left + side]
        child.start, child.stop = (middle, node.stop) if side else (node.start, middle)
        child.depth = node.depth + 1
        child.leaf_cost = compute_leaf_cost(problem, statistics[side], statistics.shape[1])
    buffers.split.state[0].work += 4 * (node.stop - node.start)


@entry_jit
def measure_subtree(problem: Problem, tree: SearchTree, root: int, buffers: TreeBuffers) -> None:
    """Route the rows of `root` to its leaves. A split that is not allowed becomes its heavier child."""
    queue, position, n_nodes = buffers.queue, 0, 1
    queue[0] = root
    if np.isnan(tree.nodes[root].leaf_cost):  # The root of a new tree.
        load_rows(problem, buffers.order, buffers.split)
        total, width = buffers.split.totals[NODE_TOTAL], buffers.split.state[0].n_statistics
        tree.nodes[root].leaf_cost = compute_leaf_cost(problem, total, width)
    while position < n_nodes:
        index = queue[position]
        node = tree.nodes[index]
        position += 1
        while node.feature != NONE:
            _partition_rows(problem, tree, index, buffers)
            sides, statistics = tree.sides[index], buffers.statistics[node.left :]
            low, high = statistics[signed(sides[1])], statistics[1 - signed(sides[1])]
            has_threshold = sides[1] != sides[problem.features[node.feature].n_bins - 1]
            if is_split_allowed(problem, node.feature, low, high, len(low), has_threshold):
                queue[n_nodes], queue[n_nodes + 1] = node.left, node.left + 1
                n_nodes += 2
                break
            heavier = node.left + (statistics[1, WEIGHT] > statistics[0, WEIGHT])
            node.feature, node.left = tree.nodes[heavier].feature, tree.nodes[heavier].left
            for bin_index in range(tree.sides.shape[1]):
                tree.sides[index, bin_index] = tree.sides[heavier, bin_index]


@internal_jit
def _evaluate_leaf(problem: Problem, tree: SearchTree, index: int, buffers: TreeBuffers) -> None:
    """Find the best split of a leaf. Its sides are stored, but the node remains a leaf."""
    node = tree.nodes[index]
    node.next_gain = -np.inf
    if node.depth < problem.objective[0].max_depth:
        load_rows(problem, buffers.order[node.start : node.stop], buffers.split)
        if problem.objective[0].loss != CLASS_LOSS or buffers.split.state[0].n_statistics > 2:
            n_features, sides = len(problem.features), tree.sides[index]
            cost, node.next_feature = find_split(problem, signed(0), n_features, buffers.split, sides)
            node.next_gain = node.leaf_cost - cost


@entry_jit
def split_leaf(problem: Problem, tree: SearchTree, index: int, feature: int, buffers: TreeBuffers) -> None:
    """Split node `index` on `feature` with its stored sides. Any subtree that it had is discarded."""
    node, is_used = tree.nodes[index], buffers.is_used
    node.feature = NONE
    for i in range(len(is_used)):
        is_used[i] = False
    for i in range(_list_nodes(tree, signed(0), buffers.queue)):
        is_used[buffers.queue[i]] = True
    node.feature, node.left = feature, 1
    while is_used[node.left]:
        node.left += 2
    tree.nodes[node.left].feature = tree.nodes[node.left + 1].feature = NONE
    _partition_rows(problem, tree, index, buffers)


@entry_jit
def grow_subtree(
    problem: Problem, tree: SearchTree, root: int, max_leaves: int, buffers: TreeBuffers
) -> None:
    """Split the leaf of highest gain until none has a gain, or the measured subtree has `max_leaves`."""
    nodes, queue = tree.nodes, buffers.queue
    n_nodes = _list_nodes(tree, root, queue)
    for index in queue[:n_nodes]:
        nodes[index].next_gain = np.nan
    while n_nodes < 2 * max_leaves - 1:
        best, best_gain = signed(NONE), TOLERANCE_BITS
        for index in queue[:n_nodes]:
            if nodes[index].feature == NONE:
                if np.isnan(nodes[index].next_gain):
                    _evaluate_leaf(problem, tree, index, buffers)
                if nodes[index].next_gain > best_gain:
                    best, best_gain = index, nodes[index].next_gain
        if best == NONE:
            return
        split_leaf(problem, tree, best, nodes[best].next_feature, buffers)
        nodes[nodes[best].left].next_gain = nodes[nodes[best].left + 1].next_gain = np.nan
        n_nodes = _list_nodes(tree, root, queue)


@entry_jit
def prune_subtree(tree: SearchTree, root: int, max_leaves: int, queue: np.ndarray) -> float:
    """Remove the splits that raise the cost, and the weakest ones beyond `max_leaves`. Return the cost."""
    while True:
        weakest, lowest_gain = signed(NONE), np.inf
        for i in range(_list_nodes(tree, root, queue) - 1, -1, -1):
            node = tree.nodes[queue[i]]
            node.cost, node.n_leaves = node.leaf_cost, 1
            if node.feature == NONE:
                continue
            left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
            gain = node.leaf_cost - (node.split_cost + left.cost + right.cost)
            if gain <= TOLERANCE_BITS:
                node.feature = NONE
                continue
            node.cost, node.n_leaves = node.leaf_cost - gain, left.n_leaves + right.n_leaves
            if node.n_leaves == 2 and gain < lowest_gain:
                weakest, lowest_gain = queue[i], gain
        if tree.nodes[root].n_leaves <= max_leaves:
            return tree.nodes[root].cost
        tree.nodes[weakest].feature = NONE


@entry_jit
def reoptimize_splits(problem: Problem, tree: SearchTree, root: int, buffers: TreeBuffers) -> None:
    """Replace each split of a measured subtree by the best one for the predictions of the leaves below it.

    This is one pass of tree alternating optimization (Carreira-Perpiñán and Tavallali, 2018).
    """
    nodes, queue, n_features = tree.nodes, buffers.queue, len(problem.features)
    n_nodes = _list_nodes(tree, root, queue)
    for index in queue[:n_nodes]:
        for statistic in range(buffers.row_costs.shape[1]):
            buffers.row_costs[index, statistic] = np.nan
    for index in queue[:n_nodes]:
        node = nodes[index]
        if node.feature == NONE or node.start == node.stop:
            continue
        load_rows(problem, buffers.order[node.start : node.stop], buffers.split)
        is_inner = nodes[node.left].feature != NONE or nodes[node.left + 1].feature != NONE
        old_cost = _load_routing_values(problem, tree, index, buffers) if is_inner else np.inf
        cost, feature = find_split(problem, signed(0), n_features, buffers.split, buffers.sides)
        if cost < old_cost - TOLERANCE_BITS:
            balance = signed(0)
            for item in buffers.split.rows[: node.stop - node.start]:
                balance += item.value * (1 - 2 * signed(buffers.sides[problem.bins[feature, item.row]]))
            node.feature = feature
            for bin_index in range(problem.features[feature].n_bins):
                tree.sides[index, bin_index] = buffers.sides[bin_index] ^ (is_inner and balance > 0)
        if is_inner:
            _reroute_rows(problem, tree, index, buffers.order)


@inline_jit
def _reroute_rows(problem: Problem, tree: SearchTree, index: int, order: np.ndarray) -> None:
    """Unlike `_partition_rows`, keep the statistics, and so the predictions, of the children."""
    node = tree.nodes[index]
    middle = node.start
    for i in range(node.start, node.stop):
        row = order[i]
        order[i], order[middle] = order[middle], row
        middle += 1 - signed(tree.sides[index, problem.bins[node.feature, row]])
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    left.start, left.stop, right.start, right.stop = node.start, middle, middle, node.stop


@internal_jit
def _load_routing_values(problem: Problem, tree: SearchTree, index: int, buffers: TreeBuffers) -> float:
    """Give each loaded row its cost in the left subtree minus the right. Return the current split's cost."""
    node, nodes, objective = tree.nodes[index], tree.nodes, problem.objective[0]
    state, total, left_sum = buffers.split.state[0], buffers.split.totals[NODE_TOTAL], signed(0)
    state.loss, state.n_statistics, total[SUM] = ROUTING_LOSS, 2, 0
    for item in buffers.split.rows[: state.n_rows]:
        row, statistic, difference = item.row, problem.statistic_indices[item.row], 0.0
        for side in range(2):
            leaf = node.left + side
            while nodes[leaf].feature != NONE:
                leaf = nodes[leaf].left + signed(tree.sides[leaf, problem.bins[nodes[leaf].feature, row]])
            if objective.loss != CLASS_LOSS or np.isnan(buffers.row_costs[leaf, statistic]):
                buffers.row_costs[leaf, statistic] = compute_row_cost(problem, buffers.statistics[leaf], row)
            difference += (1 - 2 * side) * buffers.row_costs[leaf, statistic]
        item.statistic, item.value = SUM, signed(difference / objective.routing_bits) * item.weight
        total[SUM] += item.value
        left_sum += item.value * (tree.sides[index, problem.bins[node.feature, row]] == 0)
    state.work += 16 * state.n_rows
    return node.split_cost + left_sum * objective.routing_bits * objective.weight_scale
