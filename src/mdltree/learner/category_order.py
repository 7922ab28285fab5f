"""Order the categories of a feature so that each prefix of the order is a candidate category set."""

import math

import numpy as np

from mdltree.learner.structs import NONE, Record, ScanBuffers, TrainingContext
from mdltree.runtime.jit import inline_jit, internal_jit, signed, unsigned

MAX_REFERENCE_CLASSES = 4  # The number of classes whose rate gets its own ordering.
MAX_INSERTION_DISTANCE = 32


@inline_jit
def count_orderings(context: TrainingContext, n_nonzero: int) -> int:
    if n_nonzero <= 2 or context.parameters[0].ordering_statistic != NONE:
        return 1
    return min(n_nonzero, signed(MAX_REFERENCE_CLASSES)) + 1


@internal_jit
def compute_key_coefficients(
    context: TrainingContext,
    nonzero: np.ndarray,
    statistics: np.ndarray,
    weight: int,
    histogram: np.ndarray,
    ordering: int,
    n_orderings: int,
    candidate: Record,
    scan: ScanBuffers,
) -> float:
    """Write each statistic's coefficient in a category's sort key, and return the key of the whole node.

    The key is the mean of a numeric target, or the rate of one of the most frequent classes. In the last of
    several orderings it is the log likelihood ratio between the two sides of the best split so far.
    """
    coefficients, parameters = scan.key_coefficients, context.parameters[0]
    offset, scale = signed(context.features[candidate.feature].offset), parameters.weight_scale
    uses_best_split = ordering > 0 and ordering + 1 == n_orderings
    reference, max_variance, node_key = signed(NONE), -1.0, 0.0
    for i in range(len(nonzero)):
        statistic, left = signed(nonzero[i]), 0
        total, coefficients[statistic] = statistics[statistic], 0.0
        if uses_best_split:
            for j in range(candidate.n_left):
                left += histogram[statistic, offset + scan.split_bins[offset + j]]
            coefficients[statistic] = math.log2((left * scale + 0.5) / ((total - left) * scale + 0.5))
            node_key += coefficients[statistic] * total / weight
            continue
        is_excluded = context.statistics[statistic].feature == candidate.feature
        for earlier in range(ordering):
            is_excluded |= scan.reference_classes[earlier] == statistic
        variance = np.float64(total) * (weight - total)
        if not is_excluded and variance > max_variance:
            reference, max_variance = statistic, variance
    if parameters.ordering_statistic != NONE:
        reference = parameters.ordering_statistic
    scan.reference_classes[ordering] = reference
    if reference == NONE:
        return node_key
    coefficients[reference] = 1.0
    denominator = parameters.ordering_denominator
    return statistics[reference] / (weight if denominator == NONE else max(statistics[denominator], 1))


@internal_jit
def sort_categories(
    nonzero: np.ndarray,
    histogram: np.ndarray,
    offset: int,
    n_bins: int,
    node_key: float,
    weights: np.ndarray,
    row_weight: float,
    scan: ScanBuffers,
) -> None:
    """Sort `scan.bin_order` by each category's key, shrunk by one row towards `node_key`.

    `weights` has each bin's denominator of the key, and `row_weight` that of one row.
    A bucket sort and a bounded insertion sort take linear time. The result is exact for up to
    MAX_INSERTION_DISTANCE categories per bucket.
    """
    order, keys = scan.bin_order, scan.sort_keys
    bucket_starts, bucketed_bins = scan.bucket_starts, scan.bucketed_bins
    for i in range(n_bins):
        keys[order[i]] = -node_key * weights[order[i]]
    for j in range(len(nonzero)):
        sums, coefficient = histogram[nonzero[j], offset:], scan.key_coefficients[nonzero[j]]
        for i in range(n_bins if coefficient != 0 else 0):
            keys[order[i]] += coefficient * sums[order[i]]
    low, high, bucket_starts[0] = np.inf, -np.inf, 0
    for i in range(n_bins):
        key = keys[order[i]] = keys[order[i]] / (weights[order[i]] + row_weight)
        low, high, bucket_starts[i + 1] = min(low, key), max(high, key), 0

    scale = (n_bins - 1) / (high - low) if high - low > 1e-200 else 0.0
    for i in range(n_bins):
        bucket_starts[unsigned(signed((keys[order[i]] - low) * scale) + 1)] += 1
    for i in range(n_bins):
        bucket_starts[i + 1] += bucket_starts[i]
    for i in range(n_bins):
        bucket = unsigned(signed((keys[order[i]] - low) * scale))
        bucketed_bins[bucket_starts[bucket]] = order[i]
        bucket_starts[bucket] += 1

    for i in range(n_bins):
        bin_index, j = bucketed_bins[i], i
        while j > 0 and j > i - MAX_INSERTION_DISTANCE and keys[order[unsigned(j - 1)]] > keys[bin_index]:
            order[unsigned(j)] = order[unsigned(j - 1)]
            j -= 1
        order[unsigned(j)] = bin_index
