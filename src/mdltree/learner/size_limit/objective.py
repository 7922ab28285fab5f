"""The objective under a size limit: the sum of the costs of a tree's leaves and splits, in bits.

A tree that is too small for its data is judged by its predictions. So a class leaf costs its entropy plus a
fixed amount for each misclassified row, and a numeric leaf costs its squared error under one common variance.
"""

import math
from typing import NamedTuple

import numpy as np

from mdltree.runtime.jit import inline_jit, jit_struct, signed, unsigned

ERROR_BITS = 5.0  # Per bit of a class label, so accuracy counts for more with many classes.
SPLIT_SLOPE = 0.15  # A split's cost grows by this fraction per error bit, since errors also fall by chance.
MAX_THRESHOLD_BITS = 4.0  # Neighboring thresholds give nearly the same split, so finer ones cost no more.
SMOOTHING_ROWS = 0.5

# The loss of a set of rows. ROUTING_LOSS is the sum of a given value of each row.
CLASS_LOSS, SQUARED_LOSS, ROUTING_LOSS = range(3)
# The statistics of a set of rows: its weight, and then the weighted sum of the target or each class's weight.
WEIGHT, SUM = range(2)

OBJECTIVE = np.dtype(
    [
        ("loss", np.int64),
        ("weight_scale", np.float64),  # The number of rows that an integer weight of 1 represents.
        ("error_bits", np.float64),  # For a misclassified row, or for a squared error of 1.
        ("routing_bits", np.float64),  # For a routing value of 1.
        ("split_factor", np.float64),
        ("set_factor", np.float64),
        ("min_leaf_weight", np.int64),
        ("max_depth", np.int64),
        ("max_subset_categories", np.int64),  # With more categories, only ordered subsets are tried.
    ],
    align=True,
)
# `split_bits` excludes the code length of a category set, which depends on the node.
SEARCH_FEATURE = np.dtype(
    [("n_bins", np.int64), ("is_categorical", np.int64), ("direction", np.int64), ("split_bits", np.float64)],
    align=True,
)


@jit_struct
class Problem(NamedTuple):
    """Row r adds `weights[r]` to the statistic WEIGHT, and `values[r]` to `statistic_indices[r]`."""

    objective: np.ndarray  # One OBJECTIVE.
    features: np.ndarray  # SEARCH_FEATURE
    bins: np.ndarray  # By feature and row.
    weights: np.ndarray
    statistic_indices: np.ndarray
    values: np.ndarray
    n_log_n: np.ndarray
    log_factorials: np.ndarray  # In bits.


def compute_error_bits(n_classes: int) -> float:
    return ERROR_BITS * math.log2(n_classes)


@inline_jit
def _compute_n_log_n(table: np.ndarray, weight: int) -> float:
    return table[unsigned(weight)] if weight < len(table) else weight * math.log2(weight)


@inline_jit
def compute_leaf_cost(problem: Problem, statistics: np.ndarray, n_statistics: int) -> float:
    """The cost of a numeric leaf omits the sum of squares, whose total is the same for every tree."""
    objective, weight = problem.objective[0], statistics[WEIGHT]
    if objective.loss == SQUARED_LOSS:
        return -(np.float64(statistics[SUM]) ** 2) / weight * objective.error_bits * objective.weight_scale
    entropy, majority = _compute_n_log_n(problem.n_log_n, weight), signed(0)
    for statistic in range(unsigned(SUM), unsigned(n_statistics)):
        entropy -= _compute_n_log_n(problem.n_log_n, statistics[statistic])
        majority = max(majority, statistics[statistic])
    return (entropy + objective.error_bits * (weight - majority)) * objective.weight_scale


@inline_jit
def compute_row_cost(problem: Problem, statistics: np.ndarray, row: int) -> float:
    """Return the cost of a row of weight 1 under the prediction of a leaf with `statistics`."""
    objective, weight = problem.objective[0], statistics[WEIGHT]
    if objective.loss == SQUARED_LOSS:
        error = problem.values[row] / problem.weights[row] - statistics[SUM] / weight
        return objective.error_bits * error * error
    count, majority = statistics[problem.statistic_indices[row]], signed(0)
    for statistic in range(SUM, len(statistics)):
        majority = max(majority, statistics[statistic])
    smoothing = SMOOTHING_ROWS / objective.weight_scale
    probability = (count + smoothing / (len(statistics) - 1)) / (weight + smoothing)
    return objective.error_bits * (count < majority) - math.log2(probability)


@inline_jit
def compute_split_cost(problem: Problem, feature: int, n_bins: int, n_right: int) -> float:
    """Return the cost of sending `n_right` of a node's `n_bins` non-empty bins to the right child."""
    objective, table, set_bits = problem.objective[0], problem.log_factorials, 0.0
    if problem.features[feature].is_categorical and n_bins > 2:
        set_bits = table[n_bins // 2] - table[n_bins // 2 - 1] - (2 * n_right == n_bins)
        set_bits += table[n_bins] - table[n_right] - table[n_bins - n_right]
    return problem.features[feature].split_bits * objective.split_factor + set_bits * objective.set_factor
