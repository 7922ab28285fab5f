"""The only place that lists the criteria. A new target type adds one entry and one branch per kernel."""

import numpy as np

from mdltree.learner.criteria import classification
from mdltree.learner.criteria.base import Criterion, CriterionKind
from mdltree.learner.criteria.events import poisson_code
from mdltree.learner.criteria.events.poisson import PoissonCriterion
from mdltree.learner.criteria.events.survival import SurvivalCriterion
from mdltree.learner.criteria.multi_output import MultiOutputCriterion
from mdltree.learner.criteria.regression import normal_code
from mdltree.learner.criteria.regression.criterion import RegressionCriterion
from mdltree.learner.structs import MISSING_BIN, ScanBuffers, TrainingContext
from mdltree.model.tree import Task
from mdltree.runtime.jit import inline_jit, internal_jit, signed

CRITERIA: dict[Task, type[Criterion]] = {
    Task.CLASSIFICATION: classification.ClassificationCriterion,
    Task.REGRESSION: RegressionCriterion,
    Task.UNSUPERVISED: MultiOutputCriterion,
    Task.POISSON: PoissonCriterion,
    Task.SURVIVAL: SurvivalCriterion,
}

_NORMAL, _POISSON = int(CriterionKind.NORMAL), int(CriterionKind.POISSON)


@internal_jit
def compute_gains(
    context: TrainingContext,
    nonzero: np.ndarray,
    statistics: np.ndarray,
    weight: int,
    histogram: np.ndarray,
    offset: int,
    feature: int,
    n_positions: int,
    scan: ScanBuffers,
) -> None:
    """Write to `scan.gains` the gain of sending the first 1, 2, ... `n_positions` bins of the order left.

    Gains only rank splits; `compute_saved_bits` gives the real saving. The gain is minus infinity where
    a child would be too small.
    """
    parameters, order, bin_weights = context.parameters[0], scan.bin_order, scan.bin_weights
    gains, left_weights = scan.gains, scan.left_weights
    min_weight, left_weight = parameters.min_leaf_weight, signed(0)
    for position in range(n_positions):
        left_weight += bin_weights[order[position]]
        left_weights[position] = left_weight
        gains[position] = 0.0 if min_weight <= left_weight <= weight - min_weight else -np.inf
    if parameters.criterion == _NORMAL:
        scale = parameters.weight_scale
        normal_code.add_gains(context.prior, statistics, scale, histogram, offset, n_positions, scan)
    elif parameters.criterion == _POISSON:
        poisson_code.add_gains(context.prior, statistics, histogram, offset, n_positions, scan)
    else:
        classification.add_gains(
            context, nonzero, statistics, weight, histogram, offset, feature, n_positions, scan
        )
    if context.features[feature].direction != 0:
        _forbid_opposite_splits(context, statistics, histogram, offset, feature, n_positions, scan)


@inline_jit
def _forbid_opposite_splits(
    context: TrainingContext,
    statistics: np.ndarray,
    histogram: np.ndarray,
    offset: int,
    feature: int,
    n_positions: int,
    scan: ScanBuffers,
) -> None:
    """Forbid the thresholds at which the mean target moves against the feature's direction.

    Statistic 1 is the weight of the second class, the sum of a numeric target, or the events. Its ratio to
    statistic 0, the weight of the first class or of all rows, or the exposure, rises with the mean.
    """
    if statistics[0] == 0 or statistics[1] == 0:
        return
    order, direction, left_base, left_sum = scan.bin_order, context.features[feature].direction, 0.0, 0.0
    for position in range(n_positions):
        left_base += histogram[0, offset + order[position]]
        left_sum += histogram[1, offset + order[position]]
        increase = statistics[1] * left_base - statistics[0] * left_sum
        if direction * increase < 0 and (position > 0 or order[0] != MISSING_BIN):
            scan.gains[position] = -np.inf


@internal_jit
def compute_leaf_bits(
    context: TrainingContext,
    prior: np.ndarray,
    statistics: np.ndarray,
    weight: int,
    support: np.ndarray,
    skipped_feature: int,
) -> float:
    """Return the code length of the target of a leaf's rows. `support` is an ancestor's statistics."""
    parameters = context.parameters[0]
    if parameters.criterion == _NORMAL:
        return normal_code.compute_leaf_bits(prior, statistics, parameters.weight_scale)
    if parameters.criterion == _POISSON:
        return poisson_code.compute_leaf_bits(prior, statistics, prior[poisson_code.DISPERSION])
    return classification.compute_leaf_bits(context, prior, statistics, weight, support, skipped_feature)


@inline_jit
def is_impure(context: TrainingContext, statistics: np.ndarray, weight: int) -> bool:
    """Return whether the rows of a node differ in their target."""
    if context.parameters[0].criterion == _NORMAL:
        return normal_code.is_impure(context.prior, statistics)
    if context.parameters[0].criterion == _POISSON:
        return poisson_code.is_impure(statistics)
    return classification.is_impure(statistics, weight)


@internal_jit
def compute_saved_bits(
    context: TrainingContext,
    prior: np.ndarray,
    nodes: np.ndarray,
    statistics: np.ndarray,
    index: int,
    for_objective: bool,
) -> float:
    """Return the data bits that the split of node `index` saves if both children are leaves.

    The search objective differs from the description length in two ways: it restricts the leaf code to the
    classes at the node, or to the node's own dispersion, and it adds the margin penalty.
    """
    saved_bits, support = 0.0, statistics[index if for_objective else 0]
    for member in range(3):  # The two children, and then the node.
        node = index if member == 2 else nodes[index].left + member
        weight, feature = nodes[node].weight, nodes[index].feature
        if for_objective and context.parameters[0].criterion == _POISSON:
            dispersion = poisson_code.compute_split_dispersion(prior, statistics, index, nodes[index].left)
            bits = poisson_code.compute_leaf_bits(prior, statistics[node], dispersion)
        else:
            bits = compute_leaf_bits(context, prior, statistics[node], weight, support, feature)
        if for_objective:
            bits += classification.compute_margin_penalty(context, statistics[node])
        saved_bits += bits if member == 2 else -bits
    return saved_bits
