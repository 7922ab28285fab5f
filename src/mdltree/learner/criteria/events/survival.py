"""The survival criterion. A row's exposure is the cumulative hazard of all rows at its time.

That is the method of LeBlanc and Crowley (1992). Only the order of the times affects the splits.
"""

from dataclasses import replace
from functools import partial
from operator import add
from typing import NamedTuple, override

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import Column
from mdltree.data.table import Table
from mdltree.learner.criteria.events.poisson import PoissonCriterion, estimate_rate, round_sum
from mdltree.learner.criteria.events.poisson_code import DEVIANCE
from mdltree.learner.criteria.regression.quantiles import sum_by_group
from mdltree.model.event_outcomes import RateOutcome, SurvivalOutcome, compute_kaplan_meier
from mdltree.model.tree import ROOT, Tree

# A large table has fewer distinct times, because each of its many nodes stores a curve.
MAX_SMALL_TABLE_ROWS, MAX_TIMES, MAX_LARGE_TABLE_TIMES = 20_000, 8192, 1024
MAX_ITERATIONS, TOLERANCE = 200, 1e-10


class _TimeGrid(NamedTuple):
    """Distinct times, rounded up to as many bits as leave at most `max_size`. Merge order has no effect."""

    times: np.ndarray
    n_bits: int
    max_size: int

    def reduce_size(self) -> _TimeGrid:
        times, n_bits = self.times, self.n_bits + 1
        while n_bits > self.n_bits or len(times) > self.max_size:
            n_bits -= 1
            mantissas, exponents = np.frexp(times)
            times = np.ldexp(np.ceil(np.ldexp(mantissas, n_bits)), exponents - n_bits)
            times = times[np.r_[True, times[1:] > times[:-1]]]
            if n_bits == 1:
                break
        return _TimeGrid(times, n_bits, self.max_size)

    def merge_with(self, other: _TimeGrid) -> _TimeGrid:
        times = np.union1d(self.times, other.times)
        return _TimeGrid(times, min(self.n_bits, other.n_bits), self.max_size).reduce_size()


class SurvivalCriterion(PoissonCriterion):
    """The targets are the event indicator and the time. A row has at most one event, so no dispersion."""

    n_statistics = DEVIANCE + 1

    def __init__(self, dataset: Dataset) -> None:
        max_size = MAX_TIMES if dataset.n_rows <= MAX_SMALL_TABLE_ROWS else MAX_LARGE_TABLE_TIMES
        self.times = dataset.map_reduce(partial(_build_grid, max_size), _TimeGrid.merge_with).times
        events, totals = dataset.map_reduce(partial(_tabulate_rows, self.times, None, ()), add)[:, 0]
        self.cumulative_hazard = np.cumsum(events / totals[::-1].cumsum()[::-1])
        super().__init__(dataset)

    @override
    def compute_exposure(self, partition: Partition) -> np.ndarray:
        return self.cumulative_hazard[self.times.searchsorted(partition.targets.arrays[1])]

    @override
    def refine_outcomes(self, tree: Tree, dataset: Dataset) -> Tree:
        tables = dataset.map_reduce(partial(_tabulate_rows, self.times, tree, dataset.features), add)
        for node_id, parent in reversed(tree.parents.items()):
            tables[:, parent] += tables[:, node_id]
        exposures = tables[1] @ _fit_baseline_hazard(*tables[:, list(tree.leaves)]) * self.row_scale
        nodes, rates = {}, {ROOT: 1.0}
        for node_id, node in tree.nodes.items():
            outcome, (events, totals) = node.outcome, tables[:, node_id]
            assert isinstance(outcome, RateOutcome)
            exposure, parent_rate = round_sum(exposures[node_id]), rates[tree.parents.get(node_id, ROOT)]
            rates[node_id] = rate = estimate_rate(outcome.events, exposure, parent_rate)
            steps = events > 0
            steps[np.flatnonzero(totals)[-1:]] = True  # The end of the follow-up.
            survival = compute_kaplan_meier(events, totals)[steps].round(12)
            curve = tuple(self.times[steps].tolist()), tuple(survival.tolist())
            fields = rate, outcome.events, exposure, outcome.deviance, outcome.dispersion
            nodes[node_id] = node._replace(outcomes=(SurvivalOutcome(*fields, *curve),))
        event, time = dataset.targets
        return replace(
            tree, nodes=nodes, targets=(time,), parameters={**tree.parameters, "event": event.name}
        )


def _build_grid(max_size: int, partition: Partition) -> _TimeGrid:
    return _TimeGrid(np.unique(partition.targets.arrays[1]), 53, max_size).reduce_size()


def _tabulate_rows(
    times: np.ndarray, tree: Tree | None, features: tuple[Column, ...], partition: Partition
) -> np.ndarray:
    """Return the weight of the events and of all rows, by leaf and time. Without `tree` there is one leaf."""
    (events, row_times), weights = partition.targets.arrays, partition.weights.integers
    cells, n_nodes = times.searchsorted(row_times), len(tree.nodes) if tree else 1
    if tree:
        table = Table(features, partition.features.arrays, len(weights))
        cells += tree.predictor.apply_training_rows(table).astype(np.int64) * len(times)
    sums = [sum_by_group(cells, values, n_nodes * len(times)) for values in (weights * (events > 0), weights)]
    return np.reshape(sums, (2, n_nodes, len(times)))


def _fit_baseline_hazard(events: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return Breslow's cumulative hazard in Cox's model with one coefficient per leaf.

    The pooled hazard that the search uses would bias the leaves' ratios towards 1. The result is scaled so
    that all rows together have a relative hazard of 1.
    """
    at_risk = totals[:, ::-1].cumsum(axis=1)[:, ::-1].astype(np.float64)
    leaf_events, time_events, ratios = events.sum(axis=1), events.sum(axis=0), np.ones(len(events))
    hazards = np.zeros(len(time_events))
    for _ in range(MAX_ITERATIONS if leaf_events.any() else 0):
        np.divide(time_events, (ratios[:, None] * at_risk).sum(axis=0), out=hazards, where=time_events > 0)
        hazards *= leaf_events.sum() / (at_risk * hazards).sum()
        previous, exposures = ratios, (at_risk * hazards).sum(axis=1)
        ratios = np.divide(leaf_events, exposures, out=np.zeros(len(events)), where=leaf_events > 0)
        if (np.abs(ratios - previous) <= TOLERANCE * ratios).all():
            break
    return hazards.cumsum()
