"""Find the best step and the best slope of each node and feature, from histograms of the derivatives.

A term with gradient d and information I saves about (d² / (I + λ) - ln(1 + I / λ)) / 2 nats in a score whose
prior has precision λ. Here d and I assume that only the node's intercept is refitted.
"""

from math import inf, lgamma, log, log1p
from typing import NamedTuple

import numpy as np

from mdltree.learner.structs import CATEGORICAL, MISSING_BIN, Record
from mdltree.model_tree.design import Design, add_multiple
from mdltree.runtime.jit import entry_jit, inline_jit, internal_jit, jit_struct, unsigned

STEP_SLOT, SLOPE_SLOT = range(2)
# The shapes of a step, by the side of the missing values, and those of a slope, by its flat side.
MISSING_LOW, MISSING_HIGH, FLAT_ABOVE, FLAT_BELOW = range(4)
# The code lengths of the three kinds of term. A hinge also names its flat side.
LINEAR_NATS, STEP_NATS, HINGE_NATS = log(2), log(4), log(8)
MIN_CURVATURE = 0.02  # A score with less curvature and gradient in a node is skipped.

SCREENED = np.dtype(
    [
        ("gain", np.float64),  # In nats, net of the coefficients and of the weighted `condition_nats`.
        ("condition_nats", np.float64),
        ("shape", np.int64),
        ("bin", np.int64),  # The last bin below the threshold or knot. NONE for a slope without a knot.
    ],
    align=True,
)

COSTS = np.dtype(
    [
        ("structure_weight", np.float64),
        ("coefficient_nats", np.float64),  # Weighted already.
        ("step_precision", np.float64),
        ("slope_precision", np.float64),
        ("min_leaf_weight", np.float64),
        ("precision_weight", np.float64),
        ("is_linear_only", np.int64),  # Allow no knots, and steps only on features without a slope.
    ],
    align=True,
)


@jit_struct
class Screening(NamedTuple):
    costs: np.ndarray  # One COSTS.
    features: np.ndarray  # FEATURE
    bins: np.ndarray  # Features by rows.
    bin_values: np.ndarray
    bin_groups: np.ndarray
    allows_slope: np.ndarray  # By feature.
    has_slope: np.ndarray  # Nodes by features.
    statistics: np.ndarray  # For each row of the design: its weight, its gradients and its Hessians.
    histograms: np.ndarray  # One flat histogram for each depth.
    used_bins: np.ndarray  # The bins that have rows in the current node, without the missing bin.
    gains: np.ndarray  # Shapes by used bins.
    moments: np.ndarray  # For each slope shape, the mean and the variance at each knot.
    positions: np.ndarray  # The centered value of each used bin, or the sort key of a category.
    results: np.ndarray  # SCREENED, by node, feature and slot.
    is_low: np.ndarray  # Nodes by bins: the categories on the first side of the best step.


@inline_jit
def compute_gain(gradient: float, information: float, precision: float, costs: Record) -> float:
    """Return the nats that a coefficient saves, net of its cost."""
    information = max(information, 0.0)
    precision_nats = costs.precision_weight * log1p(information / precision)
    return (gradient * gradient / (information + precision) - precision_nats) / 2 - costs.coefficient_nats


@inline_jit
def _compute_net_gain(gradient: float, information: float, precision: float, costs: Record) -> float:
    """Return the gain if it is positive, or 0. Most calls return before the logarithm."""
    if gradient * gradient < (1.5 * costs.precision_weight + 2 * costs.coefficient_nats) * (
        information + precision
    ):
        return 0.0
    return max(compute_gain(gradient, information, precision, costs), 0.0)


@entry_jit
def screen_candidates(design: Design, screening: Screening) -> None:
    """Visit the nodes in reverse, so that a histogram is complete when its parent needs it."""
    statistics, nodes, order = screening.statistics, design.nodes, design.order
    width = statistics.shape[1]
    for feature in range(len(screening.features)):
        bins, size = screening.bins[feature], screening.features[feature].n_bins * width
        for node_id in range(len(nodes) - 1, -1, -1):
            node = nodes[node_id]
            histogram = screening.histograms[node.depth][:size]
            if node.end == node_id + 1:
                for i in range(size):
                    histogram[i] = 0.0
                _fill_histogram(histogram, bins, order[node.start : node.stop], statistics[node.start :])
            _screen_feature(screening, histogram, node_id, feature, node.end == node_id + 1)
            if node_id > 0:
                parent = screening.histograms[node.depth - 1]
                is_left = node_id == node.parent + 1
                for i in range(size):
                    parent[i] = histogram[i] + (parent[i] if is_left else 0.0)


@internal_jit
def _fill_histogram(
    histogram: np.ndarray, bins: np.ndarray, rows: np.ndarray, statistics: np.ndarray
) -> None:
    width = statistics.shape[1]
    if width == 3:  # A constant trip count unrolls.
        for i in range(len(rows)):
            for column in range(3):
                histogram[unsigned(bins[rows[i]] * 3 + column)] += statistics[i, column]
    else:
        for i in range(len(rows)):
            add_multiple(histogram[bins[rows[i]] * width :], 1.0, statistics[i])


@internal_jit
def _screen_feature(
    screening: Screening, histogram: np.ndarray, node_id: int, feature: int, is_leaf: bool
) -> None:
    layout, width, used_bins = screening.features[feature], screening.statistics.shape[1], screening.used_bins
    n_used, has_missing = 0, histogram[MISSING_BIN] > 0
    is_categorical = layout.kind == CATEGORICAL
    for bin_index in range(0 if is_categorical else 1, layout.n_bins):  # Missing is just another category.
        used_bins[n_used] = bin_index
        n_used += histogram[bin_index * width] > 0
    used_bins, has_missing = used_bins[:n_used], has_missing and not is_categorical
    if n_used + has_missing < 2:
        return
    if is_categorical:
        _sort_categories(screening, histogram, used_bins)
    has_slopes = screening.allows_slope[feature] and n_used > 2
    if has_slopes:
        has_slopes = _compute_moments(screening, histogram, used_bins, screening.bin_values[layout.offset :])
    for shape in range(4):
        for i in range(n_used):
            screening.gains[shape, i] = 0.0
    for score in range(width // 2):
        is_refitted = has_slopes and screening.has_slope[node_id, feature]
        _add_score_gains(
            screening, histogram, used_bins, score, layout.direction, has_missing, has_slopes, is_refitted
        )
    step = screening.results[node_id, feature, STEP_SLOT]
    if not (has_slopes and screening.costs[0].is_linear_only):
        _select_step(
            screening,
            histogram,
            used_bins,
            screening.bin_groups[layout.offset :],
            is_categorical,
            has_missing,
            step,
        )
    if is_categorical:
        for i in range(n_used):
            screening.is_low[node_id, layout.offset + used_bins[i]] = True
            if used_bins[i] == step.bin:
                break
    if has_slopes:
        _select_slope(screening, used_bins, screening.results[node_id, feature, SLOPE_SLOT])


@internal_jit
def _sort_categories(screening: Screening, histogram: np.ndarray, used_bins: np.ndarray) -> None:
    """Sort the categories by their Newton step in the score that differs most between them."""
    width, precision, keys = (
        screening.statistics.shape[1],
        screening.costs[0].step_precision,
        screening.positions,
    )
    n_scores, best_score, best_total = width // 2, 0, 0.0
    for score in range(n_scores if n_scores > 1 and len(used_bins) > 2 else 0):
        total = 0.0
        for bin_index in used_bins:
            offset = bin_index * width + 1 + score
            total += histogram[offset] ** 2 / (histogram[offset + n_scores] + precision)
        if total > best_total:
            best_score, best_total = score, total
    for bin_index in used_bins:
        offset = bin_index * width + 1 + best_score
        keys[bin_index] = histogram[offset] / (histogram[offset + n_scores] + precision)
    gap = len(used_bins)
    while gap > 1:  # Shell sort.
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, len(used_bins)):
            bin_index, j = used_bins[i], i
            while j >= gap and keys[used_bins[j - gap]] > keys[bin_index]:
                used_bins[j] = used_bins[j - gap]
                j -= gap
            used_bins[j] = bin_index


@internal_jit
def _compute_moments(
    screening: Screening, histogram: np.ndarray, used_bins: np.ndarray, bin_values: np.ndarray
) -> bool:
    """Fill `positions` and `moments`. Return whether the feature varies in the node."""
    width, positions, moments = screening.statistics.shape[1], screening.positions, screening.moments
    center, weight, total, squares = bin_values[used_bins[len(used_bins) // 2]], 0.0, 0.0, 0.0
    span = bin_values[used_bins[len(used_bins) - 1]] - bin_values[used_bins[0]]
    for i in range(len(used_bins)):
        x = positions[i] = (bin_values[used_bins[i]] - center) / span  # Fourth powers must not overflow.
        w = histogram[used_bins[i] * width]
        weight, total, squares = weight + w, total + w * x, squares + w * x * x
    low_weight = low_total = low_squares = 0.0
    for i in range(len(used_bins)):
        x, w = positions[i], histogram[used_bins[i] * width]
        low_weight, low_total, low_squares = low_weight + w, low_total + w * x, low_squares + w * x * x
        mean = moments[0, i] = (low_total + x * (weight - low_weight)) / weight
        moments[1, i] = (low_squares + x * x * (weight - low_weight)) / weight - mean * mean
        mean = moments[2, i] = (total - low_total + x * low_weight) / weight
        moments[3, i] = (squares - low_squares + x * x * low_weight) / weight - mean * mean
    return moments[1, len(used_bins) - 1] > 0


@internal_jit
def _add_score_gains(
    screening: Screening,
    histogram: np.ndarray,
    used_bins: np.ndarray,
    score: int,
    direction: int,
    has_missing: bool,
    has_slopes: bool,
    is_refitted: bool,
) -> None:
    """Add one score's gain for each shape and threshold. `is_refitted`: the node has a slope to refit too.

    The names are sums: g of gradients, h of Hessians, and gx, hx and hxx of their products with the value.
    """
    costs, width, positions = screening.costs[0], screening.statistics.shape[1], screening.positions
    gradients, hessians = histogram[1 + score :], histogram[1 + width // 2 + score :]
    gains, moments = screening.gains, screening.moments
    g = h = gx = hx = hxx = 0.0
    for i in range(len(used_bins)):
        offset, x = unsigned(used_bins[i] * width), positions[i] if has_slopes else 0.0
        g, gx = g + gradients[offset], gx + gradients[offset] * x
        h, hx, hxx = h + hessians[offset], hx + hessians[offset] * x, hxx + hessians[offset] * x * x
    missing_g, missing_h = (gradients[0], hessians[0]) if has_missing else (0.0, 0.0)
    if h + missing_h + abs(g + missing_g) < MIN_CURVATURE:
        return
    inverse_h = 1 / (h + missing_h + 1e-9)
    mean_step, mean_x = (g + missing_g) * inverse_h, hx / (h + 1e-9)
    refit_factor = 0.98 / (hxx - hx * mean_x + 1e-300) if is_refitted else 0.0
    low_g = low_h = low_gx = low_hx = low_hxx = 0.0
    for i in range(len(used_bins)):
        offset, x = unsigned(used_bins[i] * width), positions[i] if has_slopes else 0.0
        low_g, low_gx = low_g + gradients[offset], low_gx + gradients[offset] * x
        low_h, low_hx = low_h + hessians[offset], low_hx + hessians[offset] * x
        low_hxx += hessians[offset] * x * x
        explained = (low_hx - low_h * mean_x) ** 2 * refit_factor
        for shape in range(MISSING_LOW if has_missing else MISSING_HIGH, MISSING_HIGH + 1):
            side_g, side_h = (
                (low_g + missing_g, low_h + missing_h) if shape == MISSING_LOW else (low_g, low_h)
            )
            information = side_h * (1 - side_h * inverse_h) - explained
            gradient = side_g - side_h * mean_step
            if direction * gradient <= 0 or i == len(used_bins) - 1:  # The last separates the missing values.
                gains[shape, i] += _compute_net_gain(gradient, information, costs.step_precision, costs)
        for side in range(2 if has_slopes else 0):
            # z is the value, clipped at the knot x. A missing value gets the mean of z.
            flat_g, flat_h = (low_g, low_h) if side else (g - low_g, h - low_h)
            flat_hx = low_hx if side else hx - low_hx
            sloped_hxx = hxx - low_hxx if side else low_hxx
            mean, variance = moments[2 * side, i], moments[2 * side + 1, i]
            gz = (gx - low_gx if side else low_gx) + x * flat_g + mean * missing_g
            present_hz = hx - flat_hx + x * flat_h
            hz = present_hz + mean * missing_h
            if direction * (gz - hz * mean_step) < 0:
                continue
            hzz = sloped_hxx + x * x * flat_h + mean * mean * missing_h
            explained = (sloped_hxx + x * flat_hx - present_hz * mean_x) ** 2 * refit_factor
            gains[FLAT_ABOVE + side, i] += _compute_net_gain(
                gz - hz * mean_step,
                hzz - hz * hz * inverse_h - explained,
                costs.slope_precision * max(variance, 1e-6 * moments[1, len(used_bins) - 1]),
                costs,
            )


@internal_jit
def _select_step(
    screening: Screening,
    histogram: np.ndarray,
    used_bins: np.ndarray,
    bin_groups: np.ndarray,
    is_categorical: bool,
    has_missing: bool,
    result: Record,
) -> None:
    costs, width, n_used = screening.costs[0], screening.statistics.shape[1], len(used_bins)
    missing_weight = histogram[MISSING_BIN] if has_missing else 0.0
    weight, low_weight = missing_weight, 0.0
    for bin_index in used_bins:
        weight += histogram[bin_index * width]
    nats = log(2 * n_used - 1 if has_missing else n_used - 1)
    for i in range(n_used - 1 + has_missing):
        low_weight += histogram[used_bins[i] * width]
        if i < n_used - 1 and bin_groups[used_bins[i]] == bin_groups[used_bins[i + 1]]:
            continue
        for shape in range(MISSING_LOW if has_missing and i < n_used - 1 else MISSING_HIGH, MISSING_HIGH + 1):
            side_weight = low_weight + (missing_weight if shape == MISSING_LOW else 0.0)
            gain = screening.gains[shape, i]
            if (
                gain <= max(result.gain, 0.0)
                or min(side_weight, weight - side_weight) < costs.min_leaf_weight
            ):
                continue
            if is_categorical:  # The size of the smaller set, and then the set.
                n_subsets = lgamma(n_used + 1.0) - lgamma(i + 2.0) - lgamma(n_used - i + 0.0)
                nats = log(n_used // 2) + n_subsets - (log(2) if 2 * (i + 1) == n_used else 0.0)
            _offer_candidate(result, costs, gain, STEP_NATS + nats, shape, used_bins[i])


@internal_jit
def _select_slope(screening: Screening, used_bins: np.ndarray, result: Record) -> None:
    costs, gains, last = screening.costs[0], screening.gains, len(used_bins) - 1
    _offer_candidate(result, costs, gains[FLAT_ABOVE, last], LINEAR_NATS, FLAT_ABOVE, -1)
    nats = HINGE_NATS + log(last - 1)
    for shape in range(FLAT_ABOVE, FLAT_BELOW + 1):
        for i in range(1, 0 if costs.is_linear_only else last):
            _offer_candidate(result, costs, gains[shape, i], nats, shape, used_bins[i])


@inline_jit
def _offer_candidate(
    result: Record, costs: Record, gain: float, nats: float, shape: int, bin_index: int
) -> None:
    net_gain = gain - costs.structure_weight * nats if gain > 0 else -inf
    if net_gain > result.gain:
        result.gain, result.condition_nats, result.shape, result.bin = net_gain, nats, shape, bin_index
