"""Choose a node's split and add its children. Every way of storing the rows uses `find_best_split`."""

import math
from typing import NamedTuple

import numpy as np

from mdltree.learner.candidates import allocate_scan_buffers, compute_log2, compute_probability
from mdltree.learner.criteria.dispatch import compute_saved_bits, is_impure
from mdltree.learner.structs import (
    MISSING_BIN,
    NONE,
    QUANTIZED,
    Record,
    ScanBuffers,
    TrainingContext,
    get_max_bin_count,
)
from mdltree.learner.thresholds import (
    N_REFINEMENT_BINS,
    NARROWED,
    THRESHOLD_FOUND,
    Refinement,
    allocate_refinement,
    get_first_right_bin,
    locate_threshold,
    narrow_intervals,
)
from mdltree.learner.training_tree import (
    LEAF,
    NODE,
    NODE_COUNT,
    OPEN,
    SPLIT,
    SPLIT_BIN_COUNT,
    STRUCTURE_BITS,
    TrainingTree,
)
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct, signed, unsigned

MAX_NON_IMPROVING_DEPTH = 3  # Growth stops below this many consecutive splits without a net gain.
REUSE_BONUS_BITS = 1.0  # A near tie goes to a feature that an ancestor uses.
WEAK_SCORE_BITS = 8.0  # Noise seldom reaches this score.
MIN_EDGE_ROWS = 32
EDGE_THRESHOLD_BITS = 8.0  # The penalty of a threshold at the edge, of which there are few.

# What `find_best_split` needs from its caller.
DONE, GATHER_AND_REFINE, REFINE = range(3)

SEARCH_STATE = np.dtype(
    [
        ("request", np.int64),  # The last result of `find_best_split`.
        ("step", np.int64),
        ("feature", np.int64),  # The feature and the range of bins whose rows are to be gathered.
        ("first_bin", np.int64),
        ("last_bin", np.int64),
    ],
    align=True,
)


@jit_struct
class SplitSearch(NamedTuple):
    """The buffers and the state of the search for one node's split."""

    scan: ScanBuffers
    refinement: Refinement
    state: np.ndarray  # One SEARCH_STATE.
    probe: np.ndarray  # One NODE.


def allocate_split_search(context: TrainingContext) -> SplitSearch:
    scan = allocate_scan_buffers(context, max(N_REFINEMENT_BINS, get_max_bin_count(context)))
    refinement = allocate_refinement(len(context.statistics))
    return SplitSearch(scan, refinement, np.zeros(1, SEARCH_STATE), np.empty(1, NODE))


@entry_jit
def find_best_split(
    context: TrainingContext,
    tree: TrainingTree,
    index: int,
    histogram: np.ndarray,
    active: np.ndarray,
    n_unscanned: int,
    search: SplitSearch,
) -> int:
    """Split node `index` on the best of the `active` features, or make it a leaf. Call `scan_features` first.

    The function never reads rows. When it needs a refinement histogram it returns a request, and the caller
    fills `search.refinement` and calls it again, until the result is DONE. GATHER_AND_REFINE asks for the
    node's rows in the bins of `search.state`; REFINE asks for the same rows under narrower bounds.
    `n_unscanned` features vary at the node but are not active.
    """
    node, statistics, state, scan = tree.nodes[index], tree.statistics[index], search.state[0], search.scan
    probe, edge_step = search.probe[0], len(active)
    if state.request == DONE:
        state.step = NONE
    else:
        split = probe if state.step <= edge_step else node
        result = narrow_intervals(context, statistics, split, search.refinement, scan)
        if result == NARROWED:
            state.request = REFINE
            return REFINE
        if result == THRESHOLD_FOUND and state.step <= edge_step:
            _update_candidate(context, node, probe, state.step == edge_step, scan)

    # Probes look inside bins for splits that the histogram hides: one step for each feature that lies in a
    # single bin, and one for the edge of the node. The last step refines the selected feature.
    while state.step <= edge_step:
        state.step += 1
        split = probe
        if state.step < edge_step:
            if not _probe_single_bin(context, node, signed(active[state.step]), scan, probe):
                continue
        elif state.step == edge_step:
            if not _probe_edge(context, node, statistics, histogram, scan, probe):
                continue
        elif _select_feature(node, active, n_unscanned, scan):
            split = node
        else:
            node.state, state.request = LEAF, DONE
            return DONE
        split_bins = scan.split_bins[context.features[split.feature].offset :]
        if locate_threshold(context, split, histogram, statistics, split_bins, search.refinement):
            state.feature, state.first_bin = split.feature, split.threshold_bin
            state.last_bin, state.request = get_first_right_bin(split, split_bins), GATHER_AND_REFINE
            return GATHER_AND_REFINE

    _add_children(context, tree, index, search)
    state.request = DONE
    return DONE


@inline_jit
def _is_used_above(node: Record, feature: int) -> bool:
    return (node.used_features >> unsigned(feature & 63)) & unsigned(1) != 0


@inline_jit
def _probe_single_bin(
    context: TrainingContext, node: Record, feature: int, scan: ScanBuffers, probe: Record
) -> bool:
    """Set up `probe` if the splits above have restricted a feature to one quantized bin."""
    layout = context.features[feature]
    if scan.candidates[feature].n_bins > 1 or layout.kind != QUANTIZED:
        return False
    probe.feature, probe.n_bins, probe.n_left, probe.weight = feature, 1, 1, node.weight
    return _is_used_above(node, feature) and scan.split_bins[layout.offset] != MISSING_BIN


@internal_jit
def _probe_edge(
    context: TrainingContext,
    node: Record,
    statistics: np.ndarray,
    histogram: np.ndarray,
    scan: ScanBuffers,
    probe: Record,
) -> bool:
    """Set up `probe` on the two bins beside the parent's threshold, if no feature has a useful split.

    A target that alternates faster than the bins averages out in the histogram, but a run at the edge of the
    node is a useful split.
    """
    if node.parent_feature == NONE or node.is_tentative:
        return False
    layout, candidate = context.features[node.parent_feature], scan.candidates[node.parent_feature]
    if layout.kind != QUANTIZED or candidate.score_bits == -np.inf:
        return False
    if _get_best_score(scan) >= WEAK_SCORE_BITS:
        return False
    bins = scan.split_bins[layout.offset :]
    first, last = (
        signed(bins[0] == MISSING_BIN),
        candidate.n_bins - 1 - (bins[candidate.n_bins - 1] == MISSING_BIN),
    )
    if first >= last:
        return False
    n_left, weight = first + 1 if node.is_right_child else last, 0
    for statistic in range(len(statistics)):
        if statistics[statistic] != 0 and context.statistics[statistic].is_weight:
            sums = histogram[statistic, layout.offset :]
            weight += sums[bins[n_left - 1]] + sums[bins[n_left]]
    probe.feature, probe.n_bins, probe.n_left, probe.weight = (
        candidate.feature,
        candidate.n_bins,
        n_left,
        node.weight,
    )
    return weight * context.parameters[0].weight_scale >= MIN_EDGE_ROWS


@inline_jit
def _update_candidate(
    context: TrainingContext, node: Record, probe: Record, is_edge: bool, scan: ScanBuffers
) -> None:
    """Make the split that `probe` found its feature's candidate, if it has the higher score."""
    candidate = scan.candidates[probe.feature]
    condition_bits = math.log2(max(1.0, probe.weight * context.parameters[0].weight_scale - 1))
    score_bits = probe.gain_bits - (EDGE_THRESHOLD_BITS if is_edge else condition_bits)
    if score_bits <= candidate.score_bits:
        return
    if not is_edge:
        candidate.condition_bits = condition_bits
    elif score_bits > max(0.0, _get_best_score(scan)):
        node.feature = NONE  # Overrides lookahead, which did not see this split.
    candidate.n_left, candidate.gain_bits, candidate.score_bits = probe.n_left, probe.gain_bits, score_bits


@internal_jit
def _get_best_score(scan: ScanBuffers) -> float:
    best_bits = -np.inf
    for feature in range(len(scan.candidates)):
        best_bits = max(best_bits, scan.candidates[feature].score_bits)
    return best_bits


@internal_jit
def _select_feature(node: Record, active: np.ndarray, n_unscanned: int, scan: ScanBuffers) -> bool:
    """Copy to `node` the candidate of highest score, or that of `node.feature` if it is set already.

    The penalty is the code length of the statement that *some* such split exists: the split's own code
    length, minus a credit for the thresholds and features that are nearly as good. Return False if there
    is no candidate.
    """
    candidates = scan.candidates
    best = second = signed(NONE)
    best_bits = second_bits = -np.inf
    n_varying, node.shortest_gain_bits = n_unscanned, -np.inf
    for i in range(len(active)):
        feature = signed(active[i])
        bits = candidates[feature].score_bits
        n_varying += candidates[feature].n_bins > 1 or bits > -np.inf
        gain_bits = candidates[feature].gain_bits - candidates[feature].condition_bits
        if bits > -np.inf and gain_bits > node.shortest_gain_bits:
            node.shortest_feature, node.shortest_gain_bits = feature, gain_bits
        bits += REUSE_BONUS_BITS * _is_used_above(node, feature)
        if feature == node.feature:
            bits = np.inf
        if bits > best_bits:
            best, best_bits, second, second_bits = feature, bits, best, best_bits
        elif bits > second_bits:
            second, second_bits = feature, bits
    if best == NONE:
        return False
    candidate, n_equivalent = candidates[best], 0.0
    for i in range(len(active)):
        n_equivalent += compute_probability(abs(candidate.score_bits - candidates[active[i]].score_bits))
    node.feature, node.n_bins, node.n_left = best, candidate.n_bins, candidate.n_left
    node.feature_bits, node.condition_bits = compute_log2(n_varying), candidate.condition_bits
    condition_penalty = candidate.gain_bits - candidate.score_bits
    node.penalty_bits = STRUCTURE_BITS + node.feature_bits - math.log2(n_equivalent) + condition_penalty
    node.runner_up = second
    node.runner_up_gap_bits = candidate.score_bits - candidates[max(second, 0)].score_bits
    return True


@internal_jit
def _add_children(context: TrainingContext, tree: TrainingTree, index: int, search: SplitSearch) -> None:
    """Record the split of node `index`, and append its children, which are open unless growth stops there."""
    parameters, nodes, statistics, sizes = context.parameters[0], tree.nodes, tree.statistics, tree.sizes
    node, left = nodes[index], sizes[NODE_COUNT]
    offset = context.features[node.feature].offset
    split_bins = search.scan.split_bins[offset:]
    if node.threshold_bin != NONE:
        right_bin = get_first_right_bin(node, split_bins)
        if node.max_left_value >= context.bin_edges[offset + right_bin]:
            node.threshold_bin = right_bin
    node.state, node.left, node.split_bins_start = SPLIT, left, sizes[SPLIT_BIN_COUNT]
    for i in range(node.n_bins):
        tree.split_bins[node.split_bins_start + i] = split_bins[i]
    sizes[NODE_COUNT] += 2
    sizes[SPLIT_BIN_COUNT] += node.n_bins

    left_weight = 0
    for statistic in range(statistics.shape[1]):
        statistics[left, statistic] = search.refinement.histogram[statistic, 0]
        statistics[left + 1, statistic] = statistics[index, statistic] - statistics[left, statistic]
        left_weight += statistics[left, statistic] * context.statistics[statistic].is_weight
    nodes[left].weight, nodes[left + 1].weight = left_weight, node.weight - left_weight
    for_objective = bool(1)  # A literal True has its own Numba type, and would compile the callee twice.
    node.saved_bits = compute_saved_bits(context, context.prior, nodes, statistics, index, for_objective)
    has_net_gain = node.saved_bits > parameters.tree_weight * node.penalty_bits
    for side in range(2):
        child = nodes[left + side]
        child.depth = node.depth + 1
        child.non_improving_depth = 0 if has_net_gain else node.non_improving_depth + 1
        child.used_features = node.used_features | (unsigned(1) << unsigned(node.feature & 63))
        child.parent_feature, child.is_right_child, child.is_tentative = node.feature, side, node.is_tentative
        child.lookahead_budget = node.lookahead_budget * child.weight / node.weight
        child.feature, child.has_histogram, child.subtree_bits = NONE, False, 0.0
        can_grow = (
            child.depth < parameters.max_depth
            and child.non_improving_depth < MAX_NON_IMPROVING_DEPTH
            and child.weight >= 2 * parameters.min_leaf_weight
            and is_impure(context, statistics[left + side], child.weight)
        )
        child.state = OPEN if can_grow else LEAF
