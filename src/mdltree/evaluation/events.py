"""Metrics of event data: the Poisson deviance of counts; the Brier score and concordance of survival."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, override

import numpy as np

from mdltree.data.table import Table
from mdltree.errors import DataError, MDLTreeError
from mdltree.evaluation.metrics import group_rows_by_leaf
from mdltree.evaluation.results import Evaluation, LeafMetrics
from mdltree.evaluation.text import ResultTable, Score, format_metric
from mdltree.model.event_outcomes import SurvivalOutcome, compute_kaplan_meier
from mdltree.model.formatting import format_percent, format_rounded
from mdltree.model.intervals import (
    Interval,
    compute_count_interval,
    compute_mean_interval,
    compute_rate_interval,
)
from mdltree.model.prediction import RowPredictions
from mdltree.model.tree import Task, Tree


class EventPredictions(NamedTuple):
    """Arrays with one entry for each evaluated row."""

    leaves: np.ndarray  # The row's terminal node in the reported tree.
    actual: np.ndarray  # The events.
    exposure: np.ndarray  # Or the survival time.
    rates: np.ndarray  # Or the relative hazards.
    predicted: np.ndarray  # The expected events, or the probability of survival beyond the horizon.
    baseline: np.ndarray  # The same for the null model.
    weights: np.ndarray
    starts_fold: np.ndarray


@dataclass(frozen=True)
class PoissonEvaluation(Evaluation):
    """`error` is the mean Poisson deviance."""

    d2: float | None  # The fraction of the null model's deviance that the tree explains.
    observed_events: float
    predicted_events: float

    @override
    def format_scores(self) -> list[Score]:
        return [
            *self._format_error_scores("Mean deviance", format_rounded, "the training rate"),
            Score("D²", format_metric(self.d2), "1 is perfect, 0 is the null model"),
            Score("Events", format_rounded(self.observed_events), f"{self.predicted_events:,.1f} predicted"),
        ]

    @override
    def format_tables(self) -> list[ResultTable]:
        return [self._format_leaf_table("deviance", format_rounded, "rate")]


@dataclass(frozen=True)
class SurvivalEvaluation(Evaluation):
    """`error` is the Brier score at `horizon`, weighted by the inverse probability of censoring."""

    horizon: float
    concordance: float | None  # Harrell's, over the pairs of rows in the same fold.

    @property
    def brier(self) -> float:
        return self.error

    @override
    def format_scores(self) -> list[Score]:
        name = f"Brier score at {format_rounded(self.horizon)}"
        return [
            *self._format_error_scores(name, format_rounded, "the survival of all training rows"),
            Score("Concordance", format_metric(self.concordance), "1 is perfect, 0.5 is chance"),
        ]

    @override
    def format_tables(self) -> list[ResultTable]:
        statistic = f"survival at {format_rounded(self.horizon)}"
        return [self._format_leaf_table("Brier score", lambda value: format_percent(value, 1), statistic)]


def set_horizon(tree: Tree, horizon: Any) -> Tree:
    """Return a tree whose Brier score is computed at `horizon`, if that is not None."""
    if horizon is None:
        return tree
    if tree.task is not Task.SURVIVAL:
        raise MDLTreeError(f"horizon needs a survival tree; the task is {tree.task}. Remove it.")
    if not isinstance(horizon, Real) or not 0 <= float(horizon) < math.inf:
        raise MDLTreeError(f"horizon must be a finite time of at least 0; got {horizon!r}.")
    return replace(tree, parameters={**tree.parameters, "horizon": float(horizon)})


def _get_horizon(tree: Tree) -> float:
    """The default is the time by which the training rows' survival curve has completed half of its fall."""
    root, horizon = tree.root.outcome, tree.parameters.get("horizon")
    assert isinstance(root, SurvivalOutcome)
    if isinstance(horizon, float):
        return horizon
    return root.times[int(np.argmax(np.array(root.survival) <= (1 + root.survival[-1]) / 2))]


def collect_event_predictions(
    tree: Tree, fitted: Tree, outputs: RowPredictions, targets: Table, weights: np.ndarray
) -> EventPredictions:
    """`outputs` come from `fitted`, which is the reported `tree` or that of a fold."""
    (events, exposure), (leaves, rates, _), root = targets.arrays, outputs, fitted.root.outcome
    if isinstance(root, SurvivalOutcome):
        predicted = fitted.predictor.compute_survival(leaves, _get_horizon(tree))
        baseline = np.full(len(leaves), root.compute_survival(_get_horizon(tree)))
    else:
        predicted, baseline = rates * exposure, root.get_score() * exposure
    starts_fold = np.arange(len(leaves)) == 0
    return EventPredictions(leaves, events, exposure, rates, predicted, baseline, weights, starts_fold)


def compute_event_losses(tree: Tree, rows: EventPredictions, predicted: np.ndarray) -> np.ndarray:
    """Return each row's deviance, or its weighted squared error at the horizon."""
    if tree.task is Task.POISSON:
        return compute_deviances(rows.actual, predicted)
    horizon = _get_horizon(tree)
    times, events, totals = _tabulate_times(rows.actual, rows.exposure, rows.weights)
    if horizon >= times[-1] and totals[-1] > events[-1]:
        if "horizon" in tree.parameters:
            raise DataError(
                f"horizon must be below {times[-1]:g}, where the follow-up ends; got {horizon:g}."
            )
        horizon = math.nextafter(horizon, 0) if horizon == times[-1] else horizon
    # An event precedes a censoring at the same time, so it is not at risk of that censoring.
    remaining = totals[::-1].cumsum()[::-1] - events
    uncensored = np.r_[1, np.cumprod(1 - (totals - events) / np.where(remaining > 0, remaining, 1))]
    has_event, has_survived = (
        (rows.actual > 0) & (rows.exposure <= _get_horizon(tree)),
        rows.exposure > horizon,
    )
    indices = np.minimum(times.searchsorted(rows.exposure), times.searchsorted(horizon, "right"))
    return np.where(has_event, predicted**2, has_survived * (1 - predicted) ** 2) / uncensored[indices]


def compute_deviances(events: np.ndarray, expected: np.ndarray) -> np.ndarray:
    ratios = np.divide(events, np.maximum(expected, 1e-100), out=np.ones(len(events)), where=events > 0)
    return np.maximum(2 * (events * np.log(ratios) - events + expected), 0)


def count_concordant_pairs(
    events: np.ndarray, times: np.ndarray, risks: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the weight of the pairs whose earlier event has the higher risk, and of all comparable pairs.

    Equal risks count half. A row that is censored at the time of an event has outlived it.
    """
    ranks = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    later_lower, concordant = np.zeros(ranks.max() + 1), 0.0
    for _, rows in group_rows_by_leaf(risks, weights):
        later = weights[rows].sum() - np.bincount(ranks[rows], weights[rows], len(later_lower)).cumsum()
        concordant += (weights[rows] * events[rows]) @ (later_lower[ranks[rows]] + later[ranks[rows]] / 2)
        later_lower += later
    return np.array([concordant, (weights * events) @ later_lower[ranks]])


def compute_event_metrics(
    tree: Tree,
    rows: EventPredictions,
    *,
    method: str,
    cross_validated: bool = False,
    design_effect: float = 1.0,
) -> Evaluation:
    losses, weights = compute_event_losses(tree, rows, rows.predicted), rows.weights
    n_rows, error = float(weights.sum()), float(np.average(losses, weights=weights))
    variance = float(np.average((losses - error) ** 2, weights=weights))
    low, high = compute_mean_interval(error, variance, n_rows / design_effect)
    null_error = float(np.average(compute_event_losses(tree, rows, rows.baseline), weights=weights))
    compare = _compare_rates if tree.task is Task.POISSON else _compare_survival
    leaves = []
    for leaf, indices in group_rows_by_leaf(rows.leaves, weights):
        subset = EventPredictions(*(array[indices] for array in rows))
        comparison, leaf_error = (
            compare(tree, subset, design_effect),
            np.average(losses[indices], None, subset.weights),
        )
        leaves.append(LeafMetrics(leaf, float(subset.weights.sum()), None, *comparison, float(leaf_error)))
    fields = method, cross_validated, n_rows, error, Interval(max(low, 0.0), high), null_error, tuple(leaves)
    if tree.task is Task.POISSON:
        d2 = 1 - error / null_error if null_error else None
        return PoissonEvaluation(*fields, d2, float(weights @ rows.actual), float(weights @ rows.predicted))
    # The relative hazards of different folds are not comparable.
    arrays, starts = (rows.actual, rows.exposure, rows.rates, weights), np.flatnonzero(rows.starts_fold)[1:]
    pairs = np.sum(list(map(count_concordant_pairs, *(np.split(array, starts) for array in arrays))), axis=0)
    return SurvivalEvaluation(*fields, _get_horizon(tree), float(pairs[0] / pairs[1]) if pairs[1] else None)


def _compare_rates(tree: Tree, rows: EventPredictions, design_effect: float) -> tuple[float, float, Interval]:
    events, exposure = float(rows.weights @ rows.actual), float(rows.weights @ rows.exposure) or math.inf
    low, high = compute_count_interval(
        events, max(getattr(tree.root.outcome, "dispersion", 1), design_effect)
    )
    expected = float(rows.weights @ rows.predicted) / exposure
    return expected, events / exposure, Interval(low / exposure, high / exposure)


def _compare_survival(
    tree: Tree, rows: EventPredictions, design_effect: float
) -> tuple[float, float, Interval]:
    """The interval is Wilson's, for the number of uncensored rows that would give Greenwood's variance."""
    times, events, totals = _tabulate_times(rows.actual, rows.exposure, rows.weights)
    stop, at_risk = times.searchsorted(_get_horizon(tree), "right"), totals[::-1].cumsum()[::-1]
    survival = float(np.r_[1, compute_kaplan_meier(events, totals)][stop])
    n_rows = float(events[:stop].sum() + totals[stop:].sum())
    if 1e-9 < survival < 1:
        relative_variance = (events / at_risk)[:stop] @ (1 / (at_risk - events)[:stop])
        n_rows = float((1 - survival) / survival / relative_variance)
    expected = float(np.average(rows.predicted, weights=rows.weights))
    return expected, survival, compute_rate_interval(survival * n_rows, n_rows, design_effect)


def _tabulate_times(events: np.ndarray, times: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the distinct times, and the weight of the events and of all rows at each."""
    distinct, indices = np.unique(times, return_inverse=True)
    return distinct, np.bincount(indices, weights * events), np.bincount(indices, weights)
