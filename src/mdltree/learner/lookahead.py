"""Lookahead: where several features have close scores, grow a candidate subtree under each, and compare.

A candidate subtree grows greedily from a copy of the node, on the highest-scoring features only, and is
then discarded.
"""

import numpy as np

from mdltree.learner.histogram import Rows, combine_histograms
from mdltree.learner.node_steps import MAX_LOOKAHEAD_FEATURES, Workspace, scan_node, split_node
from mdltree.learner.splitter import WEAK_SCORE_BITS
from mdltree.learner.structs import Record, TrainingContext
from mdltree.learner.training_tree import NODE_COUNT, SPLIT, SPLIT_BIN_COUNT, TrainingTree
from mdltree.runtime.jit import inline_jit, internal_jit, signed

# Larger nodes are always split by `large_nodes`, and look ahead only on a sample.
MAX_LOOKAHEAD_ROWS = 1 << 17
LOOKAHEAD_DEPTH = 4
MAX_SUBTREE_NODES = 2 << LOOKAHEAD_DEPTH
MAX_SUBTREES = 12
# A feature is close if it has this fraction of the best score, minus this many bits.
CLOSE_FRACTION, CLOSE_BITS = 0.3, 2.0
SCAN_OVERHEAD_ROWS = (
    100  # Scanning a subtree's histograms takes about as long as accumulating this many rows.
)


@internal_jit
def run_lookahead(
    context: TrainingContext,
    rows: Rows,
    tree: TrainingTree,
    index: int,
    workspace: Workspace,
    stack_size: int,
) -> int:
    """Set the feature of the node that was just scanned to that of its best candidate subtree.

    Return the work done, which is 0 if the node does not look ahead. Otherwise its scan is overwritten.
    """
    node, sizes, candidates = tree.nodes[index], tree.sizes, workspace.search.scan.candidates
    if node.lookahead_budget <= 0:
        return signed(0)
    n_active, n_varying = _rank_features(candidates, workspace.lookahead_features)
    if n_active < 2 or node.depth + 1 >= context.parameters[0].max_depth:
        return signed(0)
    active, pool, slot = workspace.lookahead_features[:n_active], workspace.histograms, node.histogram_slot
    n_subtrees = _reserve_budget(context, node, candidates, active)
    root, n_split_bins, max_depth = sizes[NODE_COUNT], sizes[SPLIT_BIN_COUNT], node.depth + LOOKAHEAD_DEPTH
    statistics, best_bits, work = tree.statistics[index], -np.inf, signed(0)
    for rank in range(n_subtrees):
        sizes[NODE_COUNT] += 1
        tree.nodes[root] = node
        tree.nodes[root].histogram_slot, tree.nodes[root].feature = slot + 1, active[rank]
        tree.nodes[root].is_tentative = True
        for statistic in range(len(statistics)):
            tree.statistics[root, statistic] = statistics[statistic]
        combine_histograms(
            context.features, active, statistics, pool[slot + 1], signed(0), pool[slot], signed(1)
        )

        workspace.stack[stack_size], top = root, stack_size + 1
        while top > stack_size:
            top -= 1
            current = workspace.stack[top]
            work += scan_node(context, rows, tree, current, active, workspace)
            top = split_node(
                context, rows, tree, current, active, n_varying - n_active, max_depth, workspace, top
            )

        bits = _compute_subtree_objective(
            context.parameters[0].tree_weight, tree.nodes, root, sizes[NODE_COUNT]
        )
        if bits > best_bits + 1e-9:
            best_bits, node.subtree_bits, node.feature = bits, bits, active[rank]
        sizes[NODE_COUNT], sizes[SPLIT_BIN_COUNT] = root, n_split_bins
    return work


@inline_jit
def _rank_features(candidates: np.ndarray, ranked: np.ndarray) -> tuple[int, int]:
    """List the features of highest score, best first. Return their number, and that of all with a split."""
    n_ranked = n_varying = 0
    for feature in range(len(candidates)):
        bits = candidates[feature].score_bits
        if bits > -np.inf:
            rank = n_ranked
            while rank > 0 and candidates[ranked[rank - 1]].score_bits < bits:
                ranked[rank] = ranked[rank - 1]
                rank -= 1
            ranked[rank] = feature
            n_ranked, n_varying = min(n_ranked + 1, len(ranked) - 1), n_varying + 1
    return n_ranked, n_varying


@inline_jit
def _reserve_budget(
    context: TrainingContext, node: Record, candidates: np.ndarray, ranked: np.ndarray
) -> int:
    """Return the number of candidate subtrees to grow, and deduct their cost from the node's budget."""
    best_bits = candidates[ranked[0]].score_bits
    cost = len(ranked) * (node.weight * context.parameters[0].weight_scale + SCAN_OVERHEAD_ROWS)
    # A root without a clearly useful split ignores the budget, because the alternative is no tree at all.
    tries_all = (node.depth == 0 and best_bits < WEAK_SCORE_BITS) or node.lookahead_budget == np.inf
    limit = MAX_LOOKAHEAD_FEATURES if tries_all else min(MAX_SUBTREES, node.lookahead_budget // cost)
    n_subtrees, min_bits = 1, -np.inf if tries_all else CLOSE_FRACTION * best_bits - CLOSE_BITS
    while n_subtrees < min(len(ranked), limit) and candidates[ranked[n_subtrees]].score_bits >= min_bits:
        n_subtrees += 1
    if n_subtrees < 2:
        return 0
    node.lookahead_budget -= 0.0 if tries_all else n_subtrees * cost
    return n_subtrees


@inline_jit
def _compute_subtree_objective(tree_weight: float, nodes: np.ndarray, root: int, stop: int) -> float:
    """Return the objective of the best pruning of `nodes[root:stop]` that keeps the root's split."""
    bits = 0.0
    for index in range(stop - 1, root - 1, -1):
        node, bits = nodes[index], 0.0
        if node.state == SPLIT:
            children_bits = nodes[node.left].subtree_bits + nodes[node.left + 1].subtree_bits
            bits = node.saved_bits + children_bits - tree_weight * node.penalty_bits
        node.subtree_bits = max(bits, 0.0)
    return bits
