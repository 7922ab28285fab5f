"""The allowed splits of a node, and the best one for one level or for two.

A split gives each bin a *side*, 0 for left and 1 for right. `_list_moves` defines the allowed splits as a
sequence of bins: each move takes one bin to the other side, so each split's statistics follow from the last.
`is_split_allowed` then applies the user's constraints to each.
"""

from typing import NamedTuple

import numpy as np

from mdltree.learner.size_limit.objective import (
    CLASS_LOSS,
    ROUTING_LOSS,
    SUM,
    WEIGHT,
    Problem,
    compute_leaf_cost,
    compute_split_cost,
)
from mdltree.learner.structs import MISSING_BIN, NONE
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct, signed, unsigned

MAX_SUBSET_CATEGORIES = 8
MAX_ORDERINGS = 4  # The number of classes whose rate gets its own ordering of the categories.
TOLERANCE_BITS = 1e-7  # A smaller difference between costs is a rounding error.

STATE = np.dtype([(name, np.int64) for name in ("loss", "n_rows", "n_statistics", "n_bins", "work")])
NODE_ROW = np.dtype([("row", np.uint32), ("statistic", np.uint32), ("weight", np.int64), ("value", np.int64)])
# The rows of `SplitBuffers.totals`. The first three also index `SplitBuffers.histograms`.
NODE_TOTAL, LEFT, RIGHT, SCAN_LEFT, SCAN_RIGHT = range(5)


@jit_struct
class SplitBuffers(NamedTuple):
    state: np.ndarray  # One STATE. `n_bins` is the number of non-empty bins that `_list_moves` last found.
    rows: np.ndarray  # NODE_ROW. Its statistics are renumbered to skip the classes that the node lacks.
    statistic_numbers: np.ndarray
    totals: np.ndarray
    histograms: np.ndarray  # Of one feature, flat by bin and statistic: NODE_TOTAL, LEFT and RIGHT.
    feature_costs: np.ndarray
    moves: np.ndarray  # Those of the split that is being scanned, and those of the upper of two levels.
    sides: np.ndarray  # Likewise.
    sort_keys: np.ndarray
    bin_ends: np.ndarray
    rows_by_bin: np.ndarray
    child_costs: np.ndarray  # By move of the upper level and by side: as a leaf, and with the best split.


def allocate_split_buffers(problem: Problem, n_statistics: int) -> SplitBuffers:
    n_rows, max_bins = len(problem.weights), int(problem.features["n_bins"].max())
    max_moves = max(MAX_ORDERINGS * max_bins, 1 << MAX_SUBSET_CATEGORIES) + max_bins
    return SplitBuffers(
        state=np.zeros(1, STATE),
        rows=np.empty(n_rows, NODE_ROW),
        statistic_numbers=np.empty(n_statistics, np.int64),
        totals=np.empty((5, n_statistics), np.int64),
        histograms=np.empty((3, max_bins * n_statistics), np.int64),
        feature_costs=np.empty(len(problem.features)),
        moves=np.empty((2, max_moves), np.int64),
        sides=np.empty((2, max_bins), np.uint8),
        sort_keys=np.empty(max_bins),
        bin_ends=np.empty(max_bins + 1, np.int64),
        rows_by_bin=np.empty(n_rows, NODE_ROW),
        child_costs=np.empty((max_moves, 2, 2)),
    )


@entry_jit
def load_rows(problem: Problem, rows: np.ndarray, buffers: SplitBuffers) -> None:
    """Make `rows` the node that the other kernels split."""
    state, numbers, total = buffers.state[0], buffers.statistic_numbers, buffers.totals[NODE_TOTAL]
    for statistic in range(len(numbers)):
        numbers[statistic] = total[statistic] = 0
    for row in rows:
        numbers[problem.statistic_indices[row]] = 1
    state.loss, state.n_rows, state.n_statistics = problem.objective[0].loss, len(rows), 1
    for statistic in range(len(numbers)):
        if numbers[statistic]:
            numbers[statistic] = state.n_statistics
            state.n_statistics += 1
    for i in range(len(rows)):
        row, item = rows[i], buffers.rows[i]
        item.row, item.statistic = row, numbers[problem.statistic_indices[row]]
        item.weight, item.value = problem.weights[row], problem.values[row]
        total[WEIGHT] += item.weight
        total[item.statistic] += item.value


@inline_jit
def _accumulate_rows(
    bins: np.ndarray, rows: np.ndarray, sign: int, width: int, histogram: np.ndarray
) -> None:
    for i in range(len(rows)):
        start = unsigned(bins[rows[i].row]) * unsigned(width)
        histogram[start] += sign * rows[i].weight
        histogram[start + rows[i].statistic] += sign * rows[i].value


@internal_jit
def _build_histogram(problem: Problem, feature: int, buffers: SplitBuffers) -> None:
    state, histogram = buffers.state[0], buffers.histograms[NODE_TOTAL]
    for i in range(problem.features[feature].n_bins * state.n_statistics):
        histogram[i] = 0
    _accumulate_rows(problem.bins[feature], buffers.rows[: state.n_rows], 1, state.n_statistics, histogram)
    state.work += state.n_rows


@internal_jit
def _list_moves(
    problem: Problem, feature: int, histogram: np.ndarray, moves: np.ndarray, buffers: SplitBuffers
) -> int:
    """Write the moves that visit each allowed split of `feature`, and return their number.

    All bins start on the left. After a whole ordering they are all on one side again.
    """
    state, layout = buffers.state[0], problem.features[feature]
    width, n_bins = state.n_statistics, signed(0)
    bins = moves[len(moves) - layout.n_bins :]
    for bin_index in range(layout.n_bins):
        bins[n_bins] = bin_index
        n_bins += histogram[bin_index * width] > 0
    state.n_bins = n_bins
    if not layout.is_categorical or n_bins <= 2:
        has_missing = n_bins > 2 and bins[0] == MISSING_BIN
        for i in range(n_bins):
            moves[i] = bins[i]
            if has_missing:  # In the second ordering, missing values go with the highest values.
                moves[n_bins + i] = bins[(i + 1) % n_bins]
        return 2 * n_bins - 2 if has_missing else n_bins - 1
    if n_bins <= problem.objective[0].max_subset_categories and state.loss != ROUTING_LOSS:
        n_moves = (1 << (n_bins - 1)) - 1
        for i in range(n_moves):  # A Gray code.
            bit = 0
            while (i >> bit) & 1:
                bit += 1
            moves[i] = bins[bit]
        return n_moves
    n_orderings = 1 if width <= 3 else min(width - 1, MAX_ORDERINGS)
    total, statistic = buffers.totals[NODE_TOTAL], signed(NONE)
    for ordering in range(n_orderings):
        statistic = _find_next_class(total[:width], statistic) if state.loss == CLASS_LOSS else SUM
        for i in range(n_bins):
            buffers.sort_keys[bins[i]] = histogram[bins[i] * width + statistic] / histogram[bins[i] * width]
            moves[ordering * n_bins + i] = bins[i]
        _sort_bins(moves[ordering * n_bins : (ordering + 1) * n_bins], buffers.sort_keys)
    state.work += 8 * n_orderings * n_bins
    return n_orderings * n_bins - 1


@inline_jit
def is_split_allowed(
    problem: Problem, feature: int, low: np.ndarray, high: np.ndarray, width: int, has_threshold: bool
) -> bool:
    """`low` and `high` are the statistics of the children with the lower and the higher values."""
    if min(low[WEIGHT], high[WEIGHT]) < problem.objective[0].min_leaf_weight:
        return False
    direction = problem.features[feature].direction * has_threshold
    # The last statistic is the weight of the second class, or the sum of a numeric target.
    return direction == 0 or direction * (high[width - 1] / high[WEIGHT] - low[width - 1] / low[WEIGHT]) >= 0


@inline_jit
def _find_next_class(total: np.ndarray, previous: int) -> int:
    """Return the class that follows `previous` by descending weight, or the first if `previous` is NONE."""
    best = signed(NONE)
    for k in range(SUM, len(total)):
        is_later = previous == NONE or total[k] < total[previous] + (k > previous)
        if is_later and (best == NONE or total[k] > total[best]):
            best = k
    return best


@inline_jit
def _sort_bins(bins: np.ndarray, keys: np.ndarray) -> None:
    """Shell sort, because NumPy's sorts allocate."""
    gap = len(bins)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, len(bins)):
            bin_index, j = bins[i], i
            while j >= gap and keys[bins[j - gap]] > keys[bin_index]:
                bins[j] = bins[j - gap]
                j -= gap
            bins[j] = bin_index


@internal_jit
def _scan_splits(
    problem: Problem, feature: int, histogram: np.ndarray, total: np.ndarray, buffers: SplitBuffers
) -> tuple[float, int]:
    """Return the lowest cost of a split on `feature` with two leaves, and the number of moves to it."""
    state, objective, moves, sides = (
        buffers.state[0],
        problem.objective[0],
        buffers.moves[0],
        buffers.sides[0],
    )
    n_moves, width = _list_moves(problem, feature, histogram, moves, buffers), state.n_statistics
    left, right = buffers.totals[SCAN_LEFT], buffers.totals[SCAN_RIGHT]
    for statistic in range(width):
        left[statistic], right[statistic] = total[statistic], 0
    for bin_index in range(problem.features[feature].n_bins):
        sides[bin_index] = 0
    best_cost, best_count, n_right = np.inf, signed(0), signed(0)
    for i in range(n_moves):
        bin_index = unsigned(moves[i])
        sign, sums = 1 - 2 * signed(sides[bin_index]), histogram[bin_index * unsigned(width) :]
        sides[bin_index] ^= 1
        n_right += sign
        for statistic in range(unsigned(width)):
            left[statistic] -= sign * sums[statistic]
            right[statistic] += sign * sums[statistic]
        side = signed(sides[bin_index])  # The bin that has just moved is on the lower side.
        low, high = buffers.totals[SCAN_LEFT + side], buffers.totals[SCAN_RIGHT - side]
        has_threshold = moves[i] != MISSING_BIN and state.loss != ROUTING_LOSS
        if not is_split_allowed(problem, feature, low, high, width, has_threshold):
            continue
        cost = compute_split_cost(problem, feature, state.n_bins, n_right)
        if state.loss == ROUTING_LOSS:
            cost += min(left[SUM], right[SUM]) * objective.routing_bits * objective.weight_scale
        else:
            cost += compute_leaf_cost(problem, left, width) + compute_leaf_cost(problem, right, width)
        if cost < best_cost - TOLERANCE_BITS:
            best_cost, best_count = cost, i + 1
    state.work += 32 + problem.features[feature].n_bins * 2 + max(n_moves, 0) * (4 + 2 * width)
    return best_cost, best_count


@internal_jit
def _write_sides(
    problem: Problem, feature: int, moves: np.ndarray, buffers: SplitBuffers, sides: np.ndarray
) -> None:
    """Write the sides after `moves`. An empty bin of an ordered feature follows the nearest lower bin."""
    layout, histogram, width = problem.features[feature], buffers.histograms[0], buffers.state[0].n_statistics
    for bin_index in range(layout.n_bins):
        sides[bin_index] = 0
    for bin_index in moves:
        sides[bin_index] ^= 1
    side = signed(NONE)
    for bin_index in range(1, 0 if layout.is_categorical else layout.n_bins):
        if histogram[bin_index * width] > 0:
            for lower_bin in range(1, bin_index if side == NONE else 0):
                sides[lower_bin] = sides[bin_index]
            side = signed(sides[bin_index])
        sides[bin_index] = max(side, 0)


@entry_jit
def find_split(
    problem: Problem, first_feature: int, stop_feature: int, buffers: SplitBuffers, sides: np.ndarray
) -> tuple[float, int]:
    """Return the cost and the feature of the best split with two leaves, and write its `sides`.

    Also write each feature's cost to `buffers.feature_costs`. Without an allowed split the feature is NONE.
    """
    best_cost, best_feature = np.inf, signed(NONE)
    for feature in range(first_feature, stop_feature):
        _build_histogram(problem, feature, buffers)
        cost, n_moves = _scan_splits(problem, feature, buffers.histograms[0], buffers.totals[0], buffers)
        buffers.feature_costs[feature] = cost
        if cost < best_cost - TOLERANCE_BITS:
            best_cost, best_feature = cost, feature
            _write_sides(problem, feature, buffers.moves[0, :n_moves], buffers, sides)
    return best_cost, best_feature


@entry_jit
def find_two_level_split(
    problem: Problem, feature: int, max_leaves: int, buffers: SplitBuffers, sides: np.ndarray
) -> float:
    """Return the cost of the best subtree of depth two that starts with `feature`, and write its `sides`.

    `max_leaves` is at least 3.
    """
    state, moves, costs = buffers.state[0], buffers.moves[1], buffers.child_costs
    _build_histogram(problem, feature, buffers)
    n_moves = _list_moves(problem, feature, buffers.histograms[NODE_TOTAL], moves, buffers)
    n_bins = state.n_bins
    _group_rows_by_bin(problem, feature, buffers)
    for i in range(n_moves):
        costs[i, 0, 0] = costs[i, 0, 1] = costs[i, 1, 0] = costs[i, 1, 1] = np.inf
    for child_feature in range(len(problem.features)):
        _scan_children(problem, feature, moves[: max(n_moves, 0)], child_feature, buffers)
    best_cost, best_count, n_right = np.inf, signed(0), signed(0)
    for bin_index in range(problem.features[feature].n_bins):
        sides[bin_index] = 0
    for i in range(n_moves):
        n_right += 1 - 2 * signed(sides[moves[i]])
        sides[moves[i]] ^= 1
        left, right = min(costs[i, 0, 0], costs[i, 0, 1]), min(costs[i, 1, 0], costs[i, 1, 1])
        cost = left + right if max_leaves > 3 else min(left + costs[i, 1, 0], costs[i, 0, 0] + right)
        cost += compute_split_cost(problem, feature, n_bins, n_right)
        if cost < best_cost - TOLERANCE_BITS:
            best_cost, best_count = cost, i + 1
    _build_histogram(problem, feature, buffers)
    _write_sides(problem, feature, moves[:best_count], buffers, sides)
    return best_cost


@inline_jit
def _group_rows_by_bin(problem: Problem, feature: int, buffers: SplitBuffers) -> None:
    """Counting sort. Bin b is then `rows_by_bin[bin_ends[b] : bin_ends[b + 1]]`."""
    bins, ends, rows = problem.bins[feature], buffers.bin_ends, buffers.rows[: buffers.state[0].n_rows]
    n_bins = problem.features[feature].n_bins
    for bin_index in range(n_bins + 1):
        ends[bin_index] = 0
    for i in range(len(rows)):
        ends[bins[rows[i].row]] += 1
    for bin_index in range(n_bins):
        ends[bin_index + 1] += ends[bin_index]
    for i in range(len(rows)):
        ends[bins[rows[i].row]] -= 1
        buffers.rows_by_bin[ends[bins[rows[i].row]]] = rows[i]


@internal_jit
def _scan_children(
    problem: Problem, feature: int, moves: np.ndarray, child_feature: int, buffers: SplitBuffers
) -> None:
    """Update `buffers.child_costs` with the splits on `child_feature`, after each of the `moves`."""
    state, histograms, totals, sides = buffers.state[0], buffers.histograms, buffers.totals, buffers.sides[1]
    width, n_bins = state.n_statistics, problem.features[child_feature].n_bins
    _build_histogram(problem, child_feature, buffers)
    whole, left, right = histograms[NODE_TOTAL], histograms[LEFT], histograms[RIGHT]
    for j in range(n_bins * width):
        right[j] = 0
    for bin_index in range(problem.features[feature].n_bins):
        sides[bin_index] = 0
    for i in range(len(moves)):
        rows = buffers.rows_by_bin[buffers.bin_ends[moves[i]] : buffers.bin_ends[moves[i] + 1]]
        _accumulate_rows(problem.bins[child_feature], rows, 1 - 2 * signed(sides[moves[i]]), width, right)
        sides[moves[i]] ^= 1
        state.work += len(rows) + n_bins * width
        for j in range(n_bins * width):
            left[j] = whole[j] - right[j]
        for statistic in range(width):
            total = 0
            for bin_index in range(n_bins):
                total += right[unsigned(bin_index * width + statistic)]
            totals[LEFT, statistic], totals[RIGHT, statistic] = totals[NODE_TOTAL, statistic] - total, total
        low, high = totals[LEFT + signed(sides[moves[i]])], totals[RIGHT - signed(sides[moves[i]])]
        if not is_split_allowed(problem, feature, low, high, width, moves[i] != MISSING_BIN):
            continue
        for side in range(2):
            costs = buffers.child_costs[i, side]
            cost, _ = _scan_splits(
                problem, child_feature, histograms[LEFT + side], totals[LEFT + side], buffers
            )
            costs[0], costs[1] = compute_leaf_cost(problem, totals[LEFT + side], width), min(costs[1], cost)
