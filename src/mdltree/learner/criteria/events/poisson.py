"""The Poisson criterion: sums of events and exposure, and the rate and dispersion that they give."""

import math
from dataclasses import replace
from statistics import fmean
from typing import ClassVar, override

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.learner.criteria.base import Criterion, CriterionKind, NodeStatistics, RowStatistics
from mdltree.learner.criteria.events.poisson_code import (
    DEVIANCE,
    DISPERSION,
    EVENT_SQUARES,
    EVENTS,
    EXPOSURE,
    EXPOSURE_SQUARES,
    PRODUCTS,
    WEIGHT,
)
from mdltree.learner.structs import NONE, STATISTIC
from mdltree.model.event_outcomes import RateOutcome
from mdltree.model.outcomes import Outcome
from mdltree.model.tree import Tree

SHAPES = (1.0, 3.0, 10.0, 0.3)  # Of the gamma prior. The larger, the more alike the rates of the leaves.
PSEUDO_EVENTS = 0.5  # For a node without events, which may not predict that they are impossible.
INITIAL_NOISE_FRACTION = 0.5  # Of the root's dispersion, until the first pruning gives an estimate.
MIN_BURST_DISPERSION, MIN_ROWS_FOR_DISPERSION = 2.0, 3
_SUM_BITS = 56  # A row's value is below 2 ** 6, so no sum overflows.


class PoissonCriterion(Criterion):
    """The targets are the events and the exposure. Dividing each by a power of two keeps integers exact."""

    kind = CriterionKind.POISSON
    ordering_statistic, ordering_denominator = EVENTS, EXPOSURE
    n_statistics: ClassVar[int] = EXPOSURE_SQUARES + 1

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self.statistics = np.array([(0, NONE, i == WEIGHT) for i in range(self.n_statistics)], STATISTIC)
        weights, *ranges = zip(*dataset.executor.map(self._summarize_rows, dataset.partitions), strict=True)
        self.resolution = 2.0 ** (_SUM_BITS - sum(weights).bit_length())
        self.event_unit, self.exposure_unit = (2.0 ** math.frexp(max(values))[1] for values in ranges[:2])
        self.min_dispersion = min(ranges[2])  # It is 1 for integers. Amounts have no natural unit.

    def compute_exposure(self, partition: Partition) -> np.ndarray:
        return partition.targets.arrays[1]

    def _summarize_rows(self, partition: Partition) -> tuple[int, float, float, float]:
        events, exposure = partition.targets.arrays[0], self.compute_exposure(partition)
        min_events = float(events.min(where=events > 0, initial=1.0))
        return int(partition.weights.integers.sum()), events.max(), exposure.max(), min_events

    @override
    def compute_row_statistics(self, partition: Partition) -> RowStatistics:
        events, weights = partition.targets.arrays[0] / self.event_unit, partition.weights.integers
        exposure = self.compute_exposure(partition) / self.exposure_unit
        has_events, factors = events > 0, weights * self.resolution
        exposure = np.maximum(exposure, has_events / factors)  # It may not round to zero.
        ratios = np.divide(events, exposure, out=np.ones(len(events)), where=has_events)
        deviances = events * np.log(ratios) - events + exposure
        columns = [exposure, events, 0, deviances, events * events, events * exposure, exposure * exposure]
        increments = np.empty((len(events), self.n_statistics), np.int64)
        for index, values in enumerate(columns[: self.n_statistics]):
            increments[:, index] = weights if index == WEIGHT else np.rint(values * factors)
        return RowStatistics(
            np.tile(np.arange(self.n_statistics, dtype=np.uint32), (len(events), 1)), increments
        )

    @override
    def build_priors(self, root_statistics: np.ndarray) -> np.ndarray:
        events, exposure = root_statistics[[EVENTS, EXPOSURE]].tolist()
        rate, scale = events / exposure if events else 1e-100, self.event_unit / self.resolution
        dispersion = self._estimate_dispersion(root_statistics[None])
        dispersion = max(INITIAL_NOISE_FRACTION * dispersion, self.min_dispersion)
        fields = rate, dispersion, self.min_dispersion, scale * self.weight_scale, self.event_unit
        return np.array([(shape, *fields) for shape in SHAPES])

    @override
    def refine_priors(self, priors: np.ndarray, leaf_statistics: np.ndarray) -> np.ndarray | None:
        """Use the dispersion within the leaves, because the differences between them are not noise."""
        dispersion = self._estimate_dispersion(leaf_statistics)
        if dispersion > MIN_BURST_DISPERSION * self.min_dispersion:
            dispersion = max(dispersion, fmean(map(self._estimate_leaf_dispersion, leaf_statistics)))
        if dispersion == priors[0, DISPERSION]:
            return None
        priors = priors.copy()
        priors[:, DISPERSION] = dispersion
        return priors

    def _estimate_leaf_dispersion(self, statistics: np.ndarray) -> float:
        """A leaf that isolates an outlier hardly affects the pooled estimate, but its own is large."""
        if statistics[WEIGHT] * self.row_scale < MIN_ROWS_FOR_DISPERSION and statistics[EVENTS]:
            return self.event_unit * float(statistics[EVENT_SQUARES] / statistics[EVENTS])  # A burst per row.
        return self._estimate_dispersion(statistics[None])

    def _estimate_dispersion(self, leaf_statistics: np.ndarray) -> float:
        """Pool `poisson_code.compute_dispersion` over the leaves, each of which has one fitted rate."""
        sums = leaf_statistics[leaf_statistics[:, EVENTS] > 0].T.astype(np.float64)
        n_rows, n_leaves = sums[WEIGHT].sum() * self.row_scale, sums.shape[1]
        if self.n_statistics <= EVENT_SQUARES or not 0 < n_leaves < n_rows:
            return self.min_dispersion
        rates = sums[EVENTS] / sums[EXPOSURE]
        scatter = (sums[EVENT_SQUARES] - rates * (2 * sums[PRODUCTS] - rates * sums[EXPOSURE_SQUARES])).sum()
        dispersion = self.event_unit * scatter / sums[EVENTS].sum() * n_rows / (n_rows - n_leaves)
        return max(self.min_dispersion, round_sum(dispersion))

    @override
    def build_outcomes(self, nodes: NodeStatistics) -> list[tuple[Outcome, ...]]:
        dispersion = self._estimate_dispersion(np.delete(nodes.statistics, nodes.parents[1:], axis=0))
        dispersion *= self.row_scale / self.weight_scale
        sums = nodes.statistics * (self.row_scale / self.resolution)
        outcomes: list[RateOutcome] = []
        for values, parent in zip(sums.tolist(), nodes.parents.tolist(), strict=True):
            events, exposure = values[EVENTS], values[EXPOSURE]
            explained = (events * math.log(events / exposure) if events else 0.0) - events + exposure
            deviance = 2 * self.event_unit * (values[DEVIANCE] - explained)
            deviance = round_sum(deviance) if values[DEVIANCE] > explained * (1 + 1e-9) else 0.0
            events, exposure = round_sum(events * self.event_unit), round_sum(exposure * self.exposure_unit)
            rate = estimate_rate(events, exposure, 0.0 if parent == NONE else outcomes[parent].rate)
            outcomes.append(RateOutcome(rate, events, exposure, deviance, dispersion))
        return [(outcome,) for outcome in outcomes]

    @override
    def refine_outcomes(self, tree: Tree, dataset: Dataset) -> Tree:
        events, exposure = dataset.targets
        parameters = {**tree.parameters, "exposure": exposure.name or None}
        return replace(tree, targets=(events,), parameters=parameters)


def estimate_rate(events: float, exposure: float, parent_rate: float) -> float:
    if events:
        return events / exposure
    return PSEUDO_EVENTS * parent_rate / (PSEUDO_EVENTS + parent_rate * exposure)


def round_sum(value: float) -> float:
    """Remove the digits that only reflect the quantization of the rows."""
    return float(f"{value:.10g}")
