"""Passes over a node's rows in memory: build its histogram, partition it, and gather rows by bin."""

from typing import NamedTuple

import numpy as np

from mdltree.learner.structs import NONE, Record
from mdltree.runtime.column_pointers import get_column_pointer, prefetch, read_value
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct, signed, unsigned

PREFETCH_ROWS = 32  # A node's rows are scattered in memory.
_COMPARE_VALUE = 2  # The side of a bin that contains the threshold; the others are 0 (left) and 1 (right).


@jit_struct
class Rows(NamedTuple):
    """Training rows in memory. Row r adds `increments[r, i]` to the statistic `statistic_indices[r, i]`."""

    bins: np.ndarray  # By row and feature.
    pointers: np.ndarray  # To the raw feature values, which the caller keeps alive.
    statistic_indices: np.ndarray
    increments: np.ndarray  # It has a single row if that is the same for all rows.
    order: np.ndarray  # Row indices, grouped by node.


@inline_jit
def _get_row_address(array: np.ndarray, row: int) -> int:
    return signed(array.ctypes.data) + row * array.strides[0]


@inline_jit
def _prefetch_bin(bins: np.ndarray, order: np.ndarray, i: int, feature: int) -> None:
    later_row = signed(order[min(i + 4 * PREFETCH_ROWS, len(order) - 1)])
    prefetch(_get_row_address(bins, later_row) + 2 * signed(feature))


@entry_jit
def accumulate_histogram(
    features: np.ndarray, rows: Rows, start: int, stop: int, active: np.ndarray, histogram: np.ndarray
) -> None:
    """Add the rows `rows.order[start:stop]` to `histogram`, for the features whose indices are `active`."""
    bins, statistic_indices, increments = rows.bins, rows.statistic_indices, rows.increments
    order, increments_vary = rows.order[start:stop], len(increments) > 1
    for i in range(len(order)):
        row = order[i]
        later_row = signed(order[min(i + PREFETCH_ROWS, len(order) - 1)])
        prefetch(_get_row_address(bins, later_row))
        prefetch(_get_row_address(bins, later_row + 1) - 1)
        prefetch(_get_row_address(statistic_indices, later_row))
        prefetch(_get_row_address(increments, later_row * increments_vary))
        row_bins = bins[row]
        for entry in range(statistic_indices.shape[1]):
            sums = histogram[statistic_indices[row, entry]]
            increment = increments[unsigned(row * increments_vary), entry]
            if len(active) == len(features):
                for feature in range(len(features)):
                    sums[features[feature].offset + row_bins[feature]] += increment
            else:
                for j in range(len(active)):
                    active_feature = active[j]
                    sums[features[active_feature].offset + row_bins[active_feature]] += increment


@internal_jit
def combine_histograms(
    features: np.ndarray,
    active: np.ndarray,
    statistics: np.ndarray,
    target: np.ndarray,
    target_factor: int,
    source: np.ndarray,
    source_factor: int,
) -> None:
    """Set `target = target_factor * target + source_factor * source`, which clears, copies or subtracts.

    Statistics that are zero in `statistics` are skipped. No kernel reads them, so they may hold anything.
    """
    all_active = len(active) == len(features)
    for statistic in range(len(statistics)):
        if statistics[statistic] == 0:
            continue
        for i in range(1 if all_active else len(active)):
            offset = 0 if all_active else signed(features[active[i]].offset)
            n_bins = target.shape[1] if all_active else signed(features[active[i]].n_bins)
            target_sums, source_sums = target[statistic, offset:], source[statistic, offset:]
            if source_factor == 0:
                for j in range(n_bins):
                    target_sums[j] = 0
            else:
                for j in range(n_bins):
                    target_sums[j] = target_factor * target_sums[j] + source_factor * source_sums[j]


@entry_jit
def partition_rows(
    rows: Rows,
    start: int,
    stop: int,
    split: Record,
    split_bins: np.ndarray,
    bin_sides: np.ndarray,
    scratch_rows: np.ndarray,
) -> int:
    """Reorder `rows.order[start:stop]` so that the left rows of `split` come first, and return their end."""
    feature, max_left_value = unsigned(split.feature), split.max_left_value
    for i in range(split.n_bins):
        bin_sides[split_bins[i]] = i >= split.n_left
    if split.threshold_bin != NONE:
        bin_sides[split.threshold_bin] = _COMPARE_VALUE
    bins, order, pointer = rows.bins, rows.order[start:stop], get_column_pointer(rows.pointers, feature)
    n_left = n_right = unsigned(0)
    for i in range(len(order)):
        row = order[i]
        _prefetch_bin(bins, order, i, feature)
        side = unsigned(bin_sides[bins[row, feature]])
        if side == _COMPARE_VALUE:
            side = unsigned(read_value(pointer, row) > max_left_value)
        order[n_left] = scratch_rows[n_right] = row
        n_left += unsigned(1) - side
        n_right += side
    right_rows = order[n_left:]
    for i in range(len(right_rows)):
        right_rows[i] = scratch_rows[i]
    return start + signed(n_left)


@entry_jit
def gather_rows(
    rows: Rows,
    start: int,
    stop: int,
    feature: int,
    first_bin: int,
    last_bin: int,
    gathered_rows: np.ndarray,
    values: np.ndarray,
) -> int:
    """List the rows of `rows.order[start:stop]` in a range of bins, with their values. Return the count."""
    bins, order = rows.bins, rows.order[start:stop]
    n_gathered = unsigned(0)
    for i in range(len(order)):
        _prefetch_bin(bins, order, i, feature)
        gathered_rows[n_gathered] = order[i]
        distance = unsigned(bins[order[i], unsigned(feature)] - first_bin)  # A lower bin wraps around.
        n_gathered += unsigned(distance <= unsigned(last_bin - first_bin))
    pointer = get_column_pointer(rows.pointers, feature)
    for i in range(signed(n_gathered)):
        values[i] = read_value(pointer, gathered_rows[i]) + 0.0
    return signed(n_gathered)
