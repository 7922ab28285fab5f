"""Scan a node's histogram for each feature's best split and score.

A split's *penalized gain* is its gain minus its code length. A feature's *score* is the log marginal
log2(sum(2^penalized gain)) over its splits, which rewards a feature for splits that are nearly as good as
its best one.
"""

import math

import numpy as np

from mdltree.learner.category_order import (
    MAX_REFERENCE_CLASSES,
    compute_key_coefficients,
    count_orderings,
    sort_categories,
)
from mdltree.learner.criteria.dispatch import compute_gains
from mdltree.learner.structs import (
    CANDIDATE,
    CATEGORICAL,
    MISSING_BIN,
    NONE,
    QUANTIZED,
    Record,
    ScanBuffers,
    TrainingContext,
    get_histogram_shape,
)
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, signed, unsigned

EXP2_STEPS_PER_BIT = 64
# 2^-bits, down to where a split no longer adds to a score.
EXP2_TABLE = np.append(2.0 ** (-np.arange(16 * EXP2_STEPS_PER_BIT) / EXP2_STEPS_PER_BIT), 0.0)
LOG2_TABLE = np.log2(np.maximum(np.arange(1024), 1))
MISSING_ONLY_SPLIT_BITS = 3.0


def allocate_scan_buffers(context: TrainingContext, max_bins: int) -> ScanBuffers:
    n_statistics, total_bins = get_histogram_shape(context)
    size = max_bins + 1
    return ScanBuffers(
        candidates=np.empty(len(context.features), CANDIDATE),
        split_bins=np.empty(total_bins, np.uint16),
        nonzero_statistics=np.empty(n_statistics, np.uint32),
        key_coefficients=np.empty(n_statistics),
        reference_classes=np.empty(MAX_REFERENCE_CLASSES + 1, np.int64),
        bin_weights=np.empty(size, np.int64),
        bin_order=np.empty(size, np.uint16),
        sort_keys=np.empty(size),
        bucket_starts=np.empty(size, np.uint32),
        bucketed_bins=np.empty(size, np.uint16),
        gains=np.empty(size),
        penalties=np.empty(size),
        left_weights=np.empty(size, np.int64),
    )


@inline_jit
def compute_probability(bits: float) -> float:
    """Return 2^-bits for `bits` of at least 0, rounded to 1 / EXP2_STEPS_PER_BIT of a bit."""
    index, last = bits * EXP2_STEPS_PER_BIT + 0.5, len(EXP2_TABLE) - 1.0
    return EXP2_TABLE[unsigned(signed(index if index < last else last))]


@inline_jit
def compute_log2(n: int) -> float:
    return LOG2_TABLE[unsigned(n)] if n < len(LOG2_TABLE) else math.log2(n)


@internal_jit
def list_nonzero_statistics(statistics: np.ndarray, nonzero: np.ndarray) -> int:
    """Write the indices of the statistics that are not zero, and return their number."""
    n_nonzero = signed(0)
    for statistic in range(len(statistics)):
        if statistics[statistic] != 0:
            nonzero[n_nonzero] = statistic
            n_nonzero += 1
    return n_nonzero


@internal_jit
def list_nonempty_bins(
    context: TrainingContext,
    nonzero: np.ndarray,
    histogram: np.ndarray,
    offset: int,
    n_bins: int,
    scan: ScanBuffers,
) -> int:
    """Write `scan.bin_weights` and `scan.bin_order`, and return the number of non-empty bins."""
    weights, order = scan.bin_weights, scan.bin_order
    mask = signed(0)  # It clears the weights on the first pass.
    for i in range(len(nonzero)):
        if context.statistics[nonzero[i]].is_weight:
            sums = histogram[nonzero[i], offset:]
            for bin_index in range(n_bins):
                weights[bin_index] = (weights[bin_index] & mask) + sums[bin_index]
            mask = signed(-1)
    n_nonempty = signed(0)
    for bin_index in range(n_bins):
        order[unsigned(n_nonempty)] = bin_index
        n_nonempty += weights[bin_index] > 0
    return n_nonempty


@entry_jit
def scan_features(
    context: TrainingContext,
    statistics: np.ndarray,
    weight: int,
    histogram: np.ndarray,
    active: np.ndarray,
    scan: ScanBuffers,
) -> None:
    """Write the candidate of each feature in `active`. A feature without a split scores minus infinity."""
    nonzero = scan.nonzero_statistics[: list_nonzero_statistics(statistics, scan.nonzero_statistics)]
    scale, denominator = context.parameters[0].weight_scale, context.parameters[0].ordering_denominator
    for i in range(len(active)):
        feature = signed(active[i])
        layout, candidate = context.features[feature], scan.candidates[feature]
        offset = signed(layout.offset)
        n_bins = list_nonempty_bins(context, nonzero, histogram, offset, signed(layout.n_bins), scan)
        candidate.feature, candidate.n_bins, candidate.n_left = feature, n_bins, 0
        candidate.penalized_gain_bits = candidate.score_bits = -np.inf
        scan.split_bins[offset] = scan.bin_order[0]
        if n_bins < 2:
            continue
        is_set_split = layout.kind == CATEGORICAL and n_bins > 2
        has_missing = scan.bin_weights[MISSING_BIN] > 0
        # A threshold split has a second ordering, in which missing values go right.
        n_orderings = (
            count_orderings(context, len(nonzero)) if is_set_split else 1 + (has_missing and n_bins > 2)
        )
        for ordering in range(n_orderings):
            if is_set_split:
                node_key = compute_key_coefficients(
                    context, nonzero, statistics, weight, histogram, ordering, n_orderings, candidate, scan
                )
                weights, row_weight = scan.bin_weights, 1 / scale
                if denominator != NONE:
                    weights = histogram[denominator, offset:]
                    row_weight *= max(statistics[denominator], 1) / weight
                sort_categories(nonzero, histogram, offset, n_bins, node_key, weights, row_weight, scan)
                n_positions = _compute_set_penalties(n_bins, scan.penalties)
            else:
                n_positions = _compute_threshold_penalties(n_bins, ordering == 1, scan)
            compute_gains(context, nonzero, statistics, weight, histogram, offset, feature, n_positions, scan)
            _update_candidate(candidate, offset, n_positions, is_set_split, scan)
        if not is_set_split:
            n_values = n_bins - has_missing
            if layout.kind == QUANTIZED:  # The threshold is encoded as the rank of the last left row.
                n_values = max(n_values, signed((weight - scan.bin_weights[MISSING_BIN]) * scale))
            candidate.condition_bits = compute_log2(n_values - 1 + n_values * has_missing)


@inline_jit
def _update_candidate(
    candidate: Record, offset: int, n_positions: int, is_set_split: bool, scan: ScanBuffers
) -> None:
    """Add the splits of one ordering to the feature's score, and record the best split so far."""
    gains, penalties, order, split_bins = scan.gains, scan.penalties, scan.bin_order, scan.split_bins[offset:]
    best_bits, best_position = -np.inf, 0
    for position in range(n_positions):
        if gains[position] - penalties[position] > best_bits:
            best_bits, best_position = gains[position] - penalties[position], position
    # Orderings of categories repeat each other's splits, so only the best ordering counts.
    if best_bits == -np.inf or (is_set_split and best_bits <= candidate.penalized_gain_bits):
        return
    max_bits, mass = best_bits, 0.0
    if not is_set_split and candidate.score_bits > -np.inf:
        max_bits = max(best_bits, candidate.score_bits)
        mass = compute_probability(max_bits - candidate.score_bits)
    for position in range(n_positions):
        mass += compute_probability(max_bits - gains[position] + penalties[position])
    candidate.score_bits = max_bits + math.log2(mass) if mass > 1 else max_bits
    if best_bits > candidate.penalized_gain_bits:
        candidate.penalized_gain_bits, candidate.gain_bits = best_bits, gains[best_position]
        candidate.condition_bits, candidate.n_left = penalties[best_position], best_position + 1
        for i in range(candidate.n_bins):
            split_bins[i] = order[i]


@inline_jit
def _compute_threshold_penalties(n_bins: int, missing_goes_right: bool, scan: ScanBuffers) -> int:
    """Write each threshold's penalty, and return the number of thresholds.

    Any bin edge in a gap gives the same split, so a threshold in a wide gap has a short code. The missing
    bin is first in the order; `missing_goes_right` moves it to the end.
    """
    order, penalties = scan.bin_order, scan.penalties
    if n_bins == 2:
        penalties[0] = 0.0
        return 1
    has_missing = signed(order[0] == MISSING_BIN)
    edge_bits = compute_log2(signed(order[n_bins - 1]) - signed(order[has_missing])) + has_missing
    if missing_goes_right:
        for i in range(n_bins - 1):
            order[i] = order[i + 1]
        order[n_bins - 1] = MISSING_BIN
    n_positions, max_gap = n_bins - 1 - missing_goes_right, unsigned(len(LOG2_TABLE) - 1)
    for position in range(n_positions):
        gap = unsigned(order[position + 1] - order[position])
        penalties[position] = edge_bits - LOG2_TABLE[gap if gap < max_gap else max_gap]
    if order[0] == MISSING_BIN:
        penalties[0] = MISSING_ONLY_SPLIT_BITS
    return n_positions


@internal_jit
def _compute_set_penalties(n_categories: int, penalties: np.ndarray) -> int:
    """Write the code length of each set: the size of the smaller side, then its members. Return the count."""
    bits = compute_log2(n_categories // 2)
    for size in range(1, n_categories // 2 + 1):
        bits += compute_log2(n_categories - size + 1) - compute_log2(size)
        penalties[size - 1] = penalties[n_categories - 1 - size] = bits - (2 * size == n_categories)
    return n_categories - 1
