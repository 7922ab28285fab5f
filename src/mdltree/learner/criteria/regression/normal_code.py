"""Kernels for a numeric target: the gain of a split, and the code length of a leaf.

Values are positive integers (see `target_encoder`) in two *components*: the central one, and the tail of
values that are too extreme to share its scale.
"""

import math

import numpy as np

from mdltree.learner.structs import ScanBuffers
from mdltree.runtime.jit import inline_jit, internal_jit

# A component has the sums of w, w y and w y^2. Since y is at least 1, no sum is zero by chance.
WEIGHT, SUM, SQUARES = range(3)
CENTRAL, TAIL = 0, 3
# The weight of the rows at the point mass, a value that many rows share. They do not add to SQUARES.
POINT_MASS_WEIGHT = 6
N_STATISTICS = 7

# The fields of a prior. Leaf means are normal with MEAN and MEAN_VARIANCE. Leaf variances are inverse-gamma
# around VARIANCE, with the STRENGTH of that many rows. If FLAGS_POINT_MASS, one flag per row encodes
# whether it is at the POINT_MASS, and the normal code covers only the other rows.
STRENGTH, VARIANCE, MEAN, MEAN_VARIANCE, POINT_MASS, FLAGS_POINT_MASS, TAIL_MEAN, TAIL_VARIANCE = range(8)
TAIL_STRENGTH = 8.0
# Tail rows are rare a priori, so a leaf of one or two of them does not pay for its split.
TAIL_PSEUDOCOUNT, CENTRAL_PSEUDOCOUNT, POINT_MASS_PSEUDOCOUNT = 0.2, 8.0, 0.5
# What isolating tail rows must save beyond the code length of the split, since every feature is tried.
TAIL_SPLIT_PENALTY_BITS = 12.0
SPARSE_FRACTION = 0.75  # A target is sparse if more than this fraction of its rows are at the point mass.
ROUNDING_VARIANCE = 1 / 12
LN_2 = math.log(2)


@inline_jit
def is_impure(prior: np.ndarray, statistics: np.ndarray) -> bool:
    if statistics[TAIL] == 0:
        squares = _get_central_squares(prior, statistics)
        return _compute_scatter(statistics[WEIGHT], statistics[SUM], squares) > 0
    if statistics[CENTRAL] > 0:
        return True
    return _compute_scatter(statistics[TAIL], statistics[TAIL + SUM], statistics[TAIL + SQUARES]) > 0


@inline_jit
def _get_central_squares(prior: np.ndarray, statistics: np.ndarray) -> int:
    return statistics[SQUARES] + statistics[POINT_MASS_WEIGHT] * np.int64(prior[POINT_MASS]) ** 2


@inline_jit
def _compute_scatter(weight: int, total: int, squares: int) -> float:
    """Return the sum of squared deviations. The mean's integer part is subtracted exactly."""
    quotient = total // weight
    remainder = total - quotient * weight
    return max(0.0, squares - quotient * (total + remainder) - np.float64(remainder) * remainder / weight)


@internal_jit
def add_gains(
    prior: np.ndarray,
    statistics: np.ndarray,
    weight_scale: float,
    histogram: np.ndarray,
    offset: int,
    n_positions: int,
    scan: ScanBuffers,
) -> None:
    """Add the decrease in entropy at each split position: within each component, and of the flags."""
    order, gains = scan.bin_order, scan.gains
    # A normal code of mostly equal values measures neither the rate of the others nor their mean.
    mass, masses = statistics[POINT_MASS_WEIGHT], histogram[POINT_MASS_WEIGHT, offset:]
    is_sparse = prior[FLAGS_POINT_MASS] > 0 and mass > SPARSE_FRACTION * statistics[CENTRAL]
    for component in range(CENTRAL, POINT_MASS_WEIGHT, TAIL):
        weight, total = statistics[component], statistics[component + SUM]
        squares, prior_scatter = statistics[component + SQUARES], prior[STRENGTH] * prior[VARIANCE]
        excludes_mass, point_mass = is_sparse and component == CENTRAL, np.int64(prior[POINT_MASS])
        if component == TAIL:
            prior_scatter = TAIL_STRENGTH * prior[TAIL_VARIANCE]
        elif excludes_mass:
            weight, total = weight - mass, total - mass * point_mass
        else:
            squares = _get_central_squares(prior, statistics)
        if weight == 0:
            continue
        min_scatter = prior_scatter / weight_scale + weight * ROUNDING_VARIANCE
        scatter = min_scatter + _compute_scatter(weight, total, squares)
        weights, sums = histogram[component, offset:], histogram[component + SUM, offset:]
        mean, factor, left, left_sum = total / weight, weight * weight_scale / 2 / LN_2, 0, 0
        for position in range(n_positions):
            left += weights[order[position]]
            left_sum += sums[order[position]]
            if excludes_mass:
                left -= masses[order[position]]
                left_sum -= masses[order[position]] * point_mass
            if 0 < left < weight:  # Both children are normal, with a common variance.
                r2 = (left_sum - mean * left) ** 2 * weight / (scatter * left * (weight - left))
                if r2 < 1 / 16:  # The series of the logarithm is accurate here, and much faster.
                    gains[position] += factor * r2 * (1 + r2 * (1 / 2 + r2 * (1 / 3 + r2 / 4)))
                else:
                    gains[position] -= factor * math.log(max(1 - r2, min_scatter / scatter))
    if is_sparse:
        weight, left, left_mass = statistics[CENTRAL], 0, 0
        parent_bits = _compute_entropy(mass, weight)
        for position in range(n_positions):
            left += histogram[CENTRAL, offset + order[position]]
            left_mass += masses[order[position]]
            child_bits = _compute_entropy(left_mass, left) + _compute_entropy(mass - left_mass, weight - left)
            gains[position] += (parent_bits - child_bits) * weight_scale
    if statistics[CENTRAL] > 0 and statistics[TAIL] > 0:
        _add_tail_flag_gains(statistics, weight_scale, histogram[TAIL, offset:], n_positions, scan)


@inline_jit
def _add_tail_flag_gains(
    statistics: np.ndarray, weight_scale: float, tail_weights: np.ndarray, n_positions: int, scan: ScanBuffers
) -> None:
    """A split that isolates a group of tail rows gets priority, or other splits would disperse the group."""
    order, tail, weight = scan.bin_order, statistics[TAIL], statistics[CENTRAL] + statistics[TAIL]
    parent_bits, bits_per_run = _compute_entropy(tail, weight), math.log2(n_positions + 1)
    left_tail, penalty_bits = 0, TAIL_SPLIT_PENALTY_BITS
    for position in range(n_positions):
        left = scan.left_weights[position]
        left_tail += tail_weights[order[position]]
        right, right_tail = weight - left, tail - left_tail
        gain = parent_bits - _compute_entropy(left_tail, left) - _compute_entropy(right_tail, right)
        gain *= weight_scale
        # Each run of adjacent bins is one more choice that could fit by chance.
        penalty_bits += bits_per_run * (position == 0 or order[position] != order[position - 1] + 1)
        if gain > penalty_bits and (2 * left_tail > left or 2 * right_tail > right):
            gain += weight * weight_scale * (gain - penalty_bits)
        scan.gains[position] += gain


@inline_jit
def _compute_entropy(count: int, total: int) -> float:
    if count == 0 or count == total:
        return 0.0
    return count * math.log2(total / count) + (total - count) * math.log2(total / (total - count))


@internal_jit
def compute_leaf_bits(prior: np.ndarray, statistics: np.ndarray, weight_scale: float) -> float:
    """Return the code length of the tail and point mass flags, if any, and of each component's values."""
    weight, total, squares = statistics[WEIGHT], statistics[SUM], _get_central_squares(prior, statistics)
    nats = 0.0
    if prior[TAIL_VARIANCE] > 0:
        n_tail, variance = statistics[TAIL] * weight_scale, prior[TAIL_VARIANCE]
        nats += _compute_flag_nats(n_tail, TAIL_PSEUDOCOUNT, weight * weight_scale, CENTRAL_PSEUDOCOUNT)
        tail = statistics[TAIL], statistics[TAIL + SUM], statistics[TAIL + SQUARES]
        nats += _compute_normal_nats(tail, weight_scale, prior[TAIL_MEAN], variance, variance, TAIL_STRENGTH)
    if prior[FLAGS_POINT_MASS]:
        mass, pseudocount = statistics[POINT_MASS_WEIGHT], POINT_MASS_PSEUDOCOUNT
        weight, total, squares = (
            weight - mass,
            total - mass * np.int64(prior[POINT_MASS]),
            statistics[SQUARES],
        )
        nats += _compute_flag_nats(mass * weight_scale, pseudocount, weight * weight_scale, pseudocount)
    nats += _compute_normal_nats(
        (weight, total, squares),
        weight_scale,
        prior[MEAN],
        prior[MEAN_VARIANCE],
        prior[VARIANCE],
        prior[STRENGTH],
    )
    return nats / LN_2


@internal_jit
def _compute_flag_nats(n_true: float, prior_true: float, n_false: float, prior_false: float) -> float:
    """Return the beta-binomial code length of a sequence of flags."""
    prior_nats = math.lgamma(prior_true) + math.lgamma(prior_false) - math.lgamma(prior_true + prior_false)
    alpha, beta = n_true + prior_true, n_false + prior_false
    return prior_nats - math.lgamma(alpha) - math.lgamma(beta) + math.lgamma(alpha + beta)


@internal_jit
def _compute_normal_nats(
    sums: tuple[int, int, int],
    weight_scale: float,
    prior_mean: float,
    mean_variance: float,
    variance: float,
    strength: float,
) -> float:
    """Return the code length of the mean, at its optimal precision, and of the values given the mean.

    The uncertainty of the mean and the rounding error are both averaged inside a logarithm. By Jensen's
    inequality that only increases the length, so a code with these lengths exists.
    """
    weight, total, squares = sums
    if weight == 0:
        return 0.0
    n_rows, prior_scatter, shift = weight * weight_scale, strength * variance, total / weight - prior_mean
    scatter = prior_scatter + _compute_scatter(weight, total, squares) * weight_scale
    scatter += n_rows * ROUNDING_VARIANCE
    # The posterior variance of the mean, divided by its prior variance.
    ratio = 1 / (1 + mean_variance * n_rows * (strength + n_rows) / scatter)
    mean_nats = ((shift * (1 - ratio)) ** 2 / mean_variance + ratio - 1 - math.log(ratio)) / 2
    scatter += n_rows * ratio * (mean_variance + ratio * shift**2)
    return (
        mean_nats
        + math.lgamma(strength / 2)
        - math.lgamma((strength + n_rows) / 2)
        + n_rows / 2 * math.log(math.pi * scatter)
        + strength / 2 * math.log(scatter / prior_scatter)
    )
