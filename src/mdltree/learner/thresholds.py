"""Make a threshold exact: subdivide the two bins beside it until each holds a single value.

Each refinement step needs only a histogram, so the steps are additive over partitions of the rows.
"""

from typing import NamedTuple

import numpy as np

from mdltree.learner.candidates import list_nonempty_bins, list_nonzero_statistics
from mdltree.learner.criteria.dispatch import compute_gains
from mdltree.learner.structs import (
    EXACT,
    MISSING_BIN,
    NONE,
    QUANTIZED,
    Record,
    ScanBuffers,
    TrainingContext,
)
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct, signed, unsigned

SUBDIVISION_BITS = 4
N_SUBDIVISIONS = 1 << SUBDIVISION_BITS
N_REFINEMENT_BINS = 2 * N_SUBDIVISIONS + 2

# The results of `narrow_intervals`.
NO_THRESHOLD, NARROWED, THRESHOLD_FOUND = range(3)


@jit_struct
class Refinement(NamedTuple):
    """Two adjacent intervals of a feature's values, and a histogram of their subdivisions."""

    bounds: np.ndarray  # The minimum and maximum of the lower interval, then of the upper interval.
    histogram: np.ndarray  # The first bin holds all rows left of the intervals, and the last all rows right.
    minima: np.ndarray  # By bin.
    maxima: np.ndarray


def allocate_refinement(n_statistics: int) -> Refinement:
    histogram = np.zeros((n_statistics, N_REFINEMENT_BINS), np.int64)
    return Refinement(np.empty(4), histogram, np.empty(N_REFINEMENT_BINS), np.empty(N_REFINEMENT_BINS))


@inline_jit
def get_first_right_bin(split: Record, split_bins: np.ndarray) -> int:
    """For a split inside a single bin, that is the bin itself."""
    return signed(split_bins[min(split.n_left, split.n_bins - 1)])


@internal_jit
def locate_threshold(
    context: TrainingContext,
    split: Record,
    histogram: np.ndarray,
    statistics: np.ndarray,
    split_bins: np.ndarray,
    refinement: Refinement,
) -> bool:
    """Set the values beside the threshold of `split`, and put its left statistics in refinement bin 0.

    Return True if the two bins beside the threshold still need refinement; its bounds are then set.
    """
    layout, edges = context.features[split.feature], context.bin_edges
    offset, n_left = signed(layout.offset), split.n_left
    split.missing_side = split.threshold_bin = NONE
    for i in range(split.n_bins):
        if split_bins[i] == MISSING_BIN:
            split.missing_side = i >= n_left
    left_bin, right_bin = signed(split_bins[n_left - 1]), get_first_right_bin(split, split_bins)
    has_threshold = (layout.kind == EXACT or layout.kind == QUANTIZED) and left_bin != MISSING_BIN
    split.max_left_value = edges[offset + left_bin] if has_threshold else np.nan
    split.min_right_value = edges[offset + right_bin]
    needs_refinement = has_threshold and layout.kind == QUANTIZED
    for statistic in range(len(statistics)):
        left_sum = 0
        if statistics[statistic] != 0:
            for i in range(n_left - needs_refinement):
                left_sum += histogram[statistic, offset + split_bins[i]]
        refinement.histogram[statistic, 0] = left_sum
    for side in range(2 * needs_refinement):
        bin_index = right_bin if side else left_bin
        is_last = bin_index + 1 == layout.n_bins
        maximum = np.inf if is_last else np.nextafter(edges[offset + bin_index + 1], -np.inf)
        refinement.bounds[2 * side], refinement.bounds[2 * side + 1] = edges[offset + bin_index], maximum
    if needs_refinement:
        split.threshold_bin = left_bin
    return needs_refinement


@inline_jit
def _get_float_rank(value: float) -> int:
    """Return the rank of `value` among all floats. Differences of ranks neither overflow nor round."""
    bits = np.float64(value).view(np.int64)
    return unsigned(bits ^ ((bits >> 63) | (1 << 63)))


@inline_jit
def _compute_shift(low: float, high: float) -> int:
    """Return the right shift that maps the ranks from `low` to `high` to N_SUBDIVISIONS bins."""
    width = np.float64(_get_float_rank(high) - _get_float_rank(low))
    return unsigned(max(0, (np.float64(width).view(np.int64) >> 52) - 1022 - SUBDIVISION_BITS))


@entry_jit
def build_refinement_histogram(
    statistic_indices: np.ndarray,
    increments: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    refinement: Refinement,
) -> int:
    """Fill the inner bins of `refinement`. Keep only `rows` and `values` in bounds; return the count."""
    bounds, histogram = refinement.bounds, refinement.histogram
    minima, maxima = refinement.minima, refinement.maxima
    for statistic in range(len(histogram)):
        for bin_index in range(1, N_REFINEMENT_BINS - 1):
            histogram[statistic, bin_index] = 0
    for bin_index in range(N_REFINEMENT_BINS):
        minima[bin_index], maxima[bin_index] = np.inf, -np.inf
    shifts = _compute_shift(bounds[0], bounds[1]), _compute_shift(bounds[2], bounds[3])
    n_kept = 0
    for i in range(len(rows)):
        row, value = rows[i], values[i]
        side = signed(value > bounds[1])
        if bounds[2 * side] <= value <= bounds[2 * side + 1]:
            distance = _get_float_rank(value) - _get_float_rank(bounds[2 * side])
            bin_index = 1 + side * N_SUBDIVISIONS + signed(distance >> shifts[side])
            minima[bin_index], maxima[bin_index] = (
                min(minima[bin_index], value),
                max(maxima[bin_index], value),
            )
            for entry in range(statistic_indices.shape[1]):
                increment = increments[row * (len(increments) > 1), entry]
                histogram[statistic_indices[row, entry], bin_index] += increment
            rows[n_kept], values[n_kept] = row, value
            n_kept += 1
    return n_kept


@internal_jit
def narrow_intervals(
    context: TrainingContext, statistics: np.ndarray, split: Record, refinement: Refinement, scan: ScanBuffers
) -> int:
    """Narrow the bounds to the two refinement bins beside the threshold of highest gain.

    On THRESHOLD_FOUND, the first refinement bin holds the statistics of the left child.
    """
    bounds, histogram = refinement.bounds, refinement.histogram
    minima, maxima, last = refinement.minima, refinement.maxima, N_REFINEMENT_BINS - 1
    nonzero = scan.nonzero_statistics[: list_nonzero_statistics(statistics, scan.nonzero_statistics)]
    for statistic in nonzero:
        histogram[statistic, last] = statistics[statistic]
        for bin_index in range(last):
            histogram[statistic, last] -= histogram[statistic, bin_index]
    n_bins = list_nonempty_bins(context, nonzero, histogram, signed(0), signed(N_REFINEMENT_BINS), scan)
    order, gains = scan.bin_order, scan.gains
    first_position = signed(order[0] == 0)
    n_positions = n_bins - 1 - (order[n_bins - 1] == last)
    if n_positions == first_position:  # All the values fell into one refinement bin.
        bounds[0] = minima[order[first_position]]
        bounds[1] = bounds[2] = bounds[3] = maxima[order[first_position]]
        return NARROWED if bounds[0] < bounds[1] else NO_THRESHOLD
    compute_gains(
        context, nonzero, statistics, split.weight, histogram, signed(0), split.feature, n_positions, scan
    )
    best = first_position
    for position in range(first_position, n_positions):
        if gains[position] > gains[best]:
            best = position
    if gains[best] == -np.inf:
        return NO_THRESHOLD
    left_bin, right_bin = signed(order[best]), signed(order[best + 1])
    bounds[0], bounds[1] = minima[left_bin], maxima[left_bin]
    bounds[2], bounds[3] = minima[right_bin], maxima[right_bin]
    is_exact = bounds[0] == bounds[1] and bounds[2] == bounds[3]
    for statistic in nonzero:
        for bin_index in range(1, left_bin + is_exact):
            histogram[statistic, 0] += histogram[statistic, bin_index]
    split.max_left_value, split.min_right_value, split.gain_bits = bounds[1], bounds[2], gains[best]
    return THRESHOLD_FOUND if is_exact else NARROWED
