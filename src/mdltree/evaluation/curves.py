"""Aggregates of scored rows: the ROC and gains curves, the lift table and calibration bins."""

from typing import NamedTuple

import numpy as np

from mdltree.model.intervals import Interval, compute_mean_interval, compute_rate_interval

N_BINS = 10
TOP_FRACTION = 0.1  # The headline's lift is that of the highest-scoring rows.
_MAX_CURVE_POINTS = 200


class CurvePoint(NamedTuple):
    """The rule that accepts every row above some score."""

    row_fraction: float
    true_positive_rate: float
    false_positive_rate: float


class LiftRow(NamedTuple):
    leaf: int | None  # None for a bin of scores.
    n_rows: float
    fraction: float
    rate: float  # The observed rate of the positive class.
    lift: float
    cumulative_capture: float  # The fraction of all positive rows, in this and the preceding entries.


class CalibrationBin(NamedTuple):
    predicted: float
    observed: float
    interval: Interval  # The 95% confidence interval of `observed`.


class Ranking(NamedTuple):
    auc: float
    ks: float
    top_lift: float
    curve: tuple[CurvePoint, ...]


def compute_ranking(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Ranking | None:
    """Return None unless there are both positive and negative rows. Tied scores are interpolated."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    positives = np.append(0, np.bincount(ranks, weights * is_positive).cumsum())
    negatives = np.append(0, np.bincount(ranks, weights * ~is_positive).cumsum())
    if not (positives[-1] and negatives[-1]):
        return None
    fractions = (positives + negatives) / (positives[-1] + negatives[-1])
    recalls, false_rates = positives / positives[-1], negatives / negatives[-1]
    lengths = recalls + false_rates
    kept = np.unique(lengths.searchsorted(np.linspace(0, 2, _MAX_CURVE_POINTS)))
    return Ranking(
        auc=float(np.trapezoid(recalls, false_rates)),
        ks=float(np.abs(recalls - false_rates).max()),
        top_lift=float(np.interp(TOP_FRACTION, fractions, recalls)) / TOP_FRACTION,
        curve=tuple(
            map(CurvePoint, *(values[kept].tolist() for values in (fractions, recalls, false_rates)))
        ),
    )


def assign_bins(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's quantile bin. Equal scores share one."""
    ranks = np.unique(scores, return_inverse=True)[1]
    sizes = np.bincount(ranks, weights)
    bins = ((sizes.cumsum() - sizes / 2) / sizes.sum() * N_BINS).astype(np.int64)
    return np.unique(bins, return_inverse=True)[1][ranks]


def build_lift_table(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray, leaves: np.ndarray | None
) -> tuple[LiftRow, ...]:
    """Return one entry for each leaf, or without `leaves` each decile, by descending score."""
    ids, groups = np.unique(assign_bins(scores, weights) if leaves is None else leaves, return_inverse=True)
    sizes, positives, score_sums = (np.bincount(groups, weights * item) for item in (1, is_positive, scores))
    total, total_positives = float(sizes.sum()), float(positives.sum())
    rows, captured = [], 0.0
    for group in sorted(np.flatnonzero(sizes), key=lambda index: -score_sums[index] / sizes[index]):
        size, rate = float(sizes[group]), float(positives[group] / sizes[group])
        captured += float(positives[group])
        leaf = None if leaves is None else int(ids[group])
        rows.append(
            LiftRow(
                leaf, size, size / total, rate, rate * total / total_positives, captured / total_positives
            )
        )
    return tuple(rows)


def compute_calibration(
    actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> tuple[CalibrationBin, ...]:
    """`actual` is boolean for rates. `weights` count independent observations."""
    bins, result = assign_bins(predicted, weights), []
    for index in np.flatnonzero(np.bincount(bins, weights)):
        rows = bins == index
        values, bin_weights = actual[rows], weights[rows]
        n_rows, mean = float(bin_weights.sum()), float(np.average(values, weights=bin_weights))
        if actual.dtype == bool:
            interval = compute_rate_interval(mean * n_rows, n_rows)
        else:
            variance = float(np.average((values - mean) ** 2, weights=bin_weights))
            interval = compute_mean_interval(mean, variance, n_rows)
        result.append(CalibrationBin(float(np.average(predicted[rows], weights=bin_weights)), mean, interval))
    return tuple(result)
