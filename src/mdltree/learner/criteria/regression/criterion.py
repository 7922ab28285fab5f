"""The regression criterion: sums of the quantized target, and the priors of its normal code."""

from typing import override

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import DataError
from mdltree.learner.criteria.base import Criterion, CriterionKind, NodeStatistics, RowStatistics
from mdltree.learner.criteria.regression.leaves import fit_leaf_values
from mdltree.learner.criteria.regression.normal_code import (
    CENTRAL,
    N_STATISTICS,
    POINT_MASS_WEIGHT,
    ROUNDING_VARIANCE,
    SQUARES,
    SUM,
    TAIL,
)
from mdltree.learner.criteria.regression.quantiles import summarize_target
from mdltree.learner.criteria.regression.sentinels import find_sentinels, warn_of_sentinels
from mdltree.learner.criteria.regression.target_encoder import TargetEncoder
from mdltree.learner.structs import NONE, STATISTIC
from mdltree.model.outcomes import NumericOutcome, Outcome
from mdltree.model.tree import Tree

MAX_TARGET_MAGNITUDE = 1e300

# Each leaf code is (prior strength in rows, leaf variance as a fraction of the root's, width of the mean's
# prior). Growth cannot know the fraction yet, so in its code each leaf estimates its own variance. The other
# codes fix one variance for all leaves, as squared error does, and are wide only if most variance is noise.
_VARIANCE_FRACTIONS = [2 ** (-(k**2) / 16) for k in range(19)]
LEAF_CODES = ((0.5, 0.03, 0.1), *((1e4, fraction, fraction**3) for fraction in _VARIANCE_FRACTIONS))
# At a width of 1, the mean's prior spans one standard deviation per this many rows. That lengthens the code
# of each leaf of a large, noisy table, which would otherwise get many leaves that barely lower the error.
ROWS_PER_DEVIATION = 30

# The statistics that a row adds to if it is central, at the point mass, or in the tail.
_STATISTIC_INDICES = np.array(
    [(CENTRAL, SUM, SQUARES), (CENTRAL, SUM, POINT_MASS_WEIGHT), (TAIL, TAIL + SUM, TAIL + SQUARES)],
    np.uint32,
)


class RegressionCriterion(Criterion):
    kind = CriterionKind.NORMAL
    ordering_statistic = SUM
    statistics = np.array([(0, NONE, index in (CENTRAL, TAIL)) for index in range(N_STATISTICS)], STATISTIC)

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        (target,) = dataset.targets
        _validate_target_type(target)
        dataset = dataset.split_for_threads()
        summary = summarize_target(dataset)
        if max(-summary.smallest_values[0], summary.maximum) > MAX_TARGET_MAGNITUDE:
            raise DataError(
                f"The target {target.name!r} contains infinity, or a number beyond {MAX_TARGET_MAGNITUDE:g}. "
                "Correct it, or make it a missing value to exclude the row."
            )
        self.encoder, self.n_rows = TargetEncoder(dataset, summary), summary.weight * self.weight_scale
        extremes = np.union1d(summary.smallest_values[:2], summary.maximum)
        self.sentinels = find_sentinels(extremes, summary.median, self.encoder.outlier_threshold)
        warn_of_sentinels(target.name, self.sentinels)

    @override
    def compute_row_statistics(self, partition: Partition) -> RowStatistics:
        codes, in_tail = self.encoder.encode_values(partition.targets.arrays[0])
        at_point_mass, weights = (codes == self.encoder.point_mass) & ~in_tail, partition.weights.integers
        sums = weights * codes
        increments = np.stack([weights, sums, np.where(at_point_mass, weights, sums * codes)], axis=1)
        return RowStatistics(_STATISTIC_INDICES.take(at_point_mass + 2 * in_tail, axis=0), increments)

    @override
    def build_priors(self, root_statistics: np.ndarray) -> np.ndarray:
        weight, total, squares, *tail, mass = root_statistics.tolist()
        point_mass, tail_moments = self.encoder.point_mass, _compute_moments(*tail)
        central_models = [(False, *_compute_moments(weight, total, squares + mass * point_mass**2))]
        if 0 < mass < weight:
            central_models.insert(
                0, (True, *_compute_moments(weight - mass, total - mass * point_mass, squares))
            )
        max_width = (self.n_rows / ROWS_PER_DEVIATION) ** 2
        priors = []
        for has_flags, mean, variance in central_models:
            for strength, fraction, width in LEAF_CODES:
                mean_variance = variance * max(1, width * max_width)
                priors.append(
                    (strength, fraction * variance, mean, mean_variance, point_mass, has_flags, *tail_moments)
                )
        return np.array(priors)

    @override
    def build_outcomes(self, nodes: NodeStatistics) -> list[tuple[Outcome, ...]]:
        """Return preliminary outcomes, whose value is 1 if most of a node's rows are in the tail, else 0."""
        is_mostly_tail = nodes.statistics[:, TAIL] > nodes.statistics[:, CENTRAL]
        return [(NumericOutcome(float(flag), 0, 1, 0),) for flag in is_mostly_tail.tolist()]

    @override
    def refine_outcomes(self, tree: Tree, dataset: Dataset) -> Tree:
        return fit_leaf_values(tree, dataset.split_for_threads(), self.encoder)


def _validate_target_type(target: Column) -> None:
    if target.kind is ColumnType.DATE:
        raise DataError(
            f"The target {target.name!r} contains dates, but regression predicts numbers. "
            "Subtract a start date, and predict the number of days."
        )
    if target.is_categorical:
        raise DataError(
            f"The target {target.name!r} contains categories or text, but regression predicts numbers. "
            "To predict a class, use MDLTreeClassifier, or --task classification."
        )


def _compute_moments(weight: int, total: int, squares: int) -> tuple[float, float]:
    """Return a component's mean and variance, which are zero if it has no rows."""
    if not weight:
        return 0.0, 0.0
    return total / weight, (squares * weight - total**2) / weight**2 + ROUNDING_VARIANCE
