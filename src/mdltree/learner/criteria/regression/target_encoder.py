"""Quantize a numeric target to positive integer codes that do not depend on its units.

In the central component, the step between codes is the target's own resolution. Steps are equal, unless
skew or long tails would make single rows look like structure. Values farther from the median than the
outlier threshold form the tail component, whose steps are equal on a logarithmic scale.
"""

from functools import cache
from math import isqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Dataset
from mdltree.learner.criteria.regression.normal_code import SPARSE_FRACTION
from mdltree.learner.criteria.regression.quantiles import N_QUANTILES, TargetSummary, summarize_target

MAX_STEPS = 1 << 24
NORMAL_KURTOSIS = 3.0
MIN_TAIL_RATIO, MAX_TAIL_RATIO = 2.5, 16.0
MIN_QUANTILES_FOR_TAIL_RATIO = 16
MAX_GAP_RATIO = 100.0  # A quantile this many times farther from the median than the last one is an outlier.
MIN_POINT_MASS_FRACTION = 0.25
# A change of units causes rounding errors, so no comparison may be an exact tie for round inputs.
ROUNDING_OFFSET, TOLERANCE = 0.4903, 1 + 1e-6


class Quantizer(NamedTuple):
    """Maps `start` to code 1, and each further `step` to the next code."""

    start: float
    step: float

    def encode_values(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.start) / self.step + (1 + ROUNDING_OFFSET)).astype(np.int64)


class MonotoneTransform:
    """An increasing piecewise linear function through knots, which is logarithmic beyond them.

    It is the identity, blended with the knots' normal scores until their kurtosis is at most normal.
    """

    def __init__(self, knots: np.ndarray) -> None:
        self.knots, self.outputs = knots[[0, -1]], knots[[0, -1]]
        self.min_slope, self.linear_width = 1.0, float(np.ptp(knots)) / 8 or 1.0
        if len(knots) < 2:
            return
        standardized = (knots - knots.mean()) / knots.std()
        if _compute_kurtosis(standardized) <= NORMAL_KURTOSIS * TOLERANCE:
            return
        self.knots = knots
        for blend in (0.25, 0.5, 0.75, 1.0):
            self.outputs = blend * _get_normal_scores(len(knots)) + (1 - blend) * standardized
            if _compute_kurtosis(self.outputs) <= NORMAL_KURTOSIS * TOLERANCE:
                break
        self.min_slope = float((np.diff(self.outputs) / np.diff(knots)).min())

    def __call__(self, values: np.ndarray) -> np.ndarray:
        clipped = values.clip(self.knots[0], self.knots[-1])
        outside = np.flatnonzero(values != clipped)
        excess = np.arcsinh((values[outside] - clipped[outside]) / self.linear_width)
        outputs = np.interp(clipped, self.knots, self.outputs) if len(self.knots) > 2 else clipped
        outputs[outside] += self.min_slope * self.linear_width * excess
        return outputs


class TargetEncoder:
    def __init__(self, dataset: Dataset, summary: TargetSummary) -> None:
        self.median = summary.median
        offsets = _compute_scale_quantiles(dataset, summary) - self.median
        extremes = np.array([summary.smallest_values[0], summary.maximum]) - self.median
        self.outlier_threshold = (
            compute_outlier_threshold(np.abs(offsets)) or float(np.abs(extremes).max()) or 1.0
        )
        n_steps = compute_max_steps(summary.weight)

        knots = self._normalize_offsets(offsets[np.abs(offsets) <= self.outlier_threshold])
        min_gap = np.ptp(knots) / MAX_STEPS
        self.transform = MonotoneTransform(knots[np.diff(knots, prepend=-np.inf) > min_gap])
        low, center, high = self.transform(self._normalize_offsets(np.insert(extremes, 1, 0))).tolist()
        observed = np.union1d(summary.smallest_values - self.median, offsets)
        gaps = np.diff(observed[np.abs(observed) <= self.outlier_threshold] / self.outlier_threshold)
        gaps = gaps[gaps > min_gap] * self.transform.min_slope
        step = max((high - low) / n_steps, float(gaps.min()) if len(gaps) else 0.0) or 1.0
        # The median falls exactly on a code.
        self.central = Quantizer(center - step * int((center - low) / step + ROUNDING_OFFSET), step)

        tail_extremes = np.copysign(np.maximum(np.abs(extremes), self.outlier_threshold), [-1, 1])
        low, high = self._compute_log_offsets(tail_extremes).tolist()
        self.tail = Quantizer(low, (high - low) / n_steps or 1.0)
        self.point_mass = self._find_point_mass(summary.quantiles)

    def encode_values(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each value's code, and whether it belongs to the tail component."""
        offsets = np.subtract(values, self.median, dtype=np.float64)
        in_tail = np.abs(offsets) > self.outlier_threshold
        codes = self.central.encode_values(self.transform(self._normalize_offsets(offsets)))
        codes[in_tail] = self.tail.encode_values(self._compute_log_offsets(offsets[in_tail]))
        return codes, in_tail

    def _find_point_mass(self, quantiles: np.ndarray) -> int:
        """Return the central code that many rows share, such as that of zero in claim amounts, or else 0."""
        values, counts = np.unique(quantiles, return_counts=True)
        codes, in_tail = self.encode_values(values[[counts.argmax()]])
        return (
            int(codes[0]) if counts.max() >= MIN_POINT_MASS_FRACTION * N_QUANTILES and not in_tail[0] else 0
        )

    def _normalize_offsets(self, offsets: np.ndarray) -> np.ndarray:
        return offsets.clip(-self.outlier_threshold, self.outlier_threshold) / self.outlier_threshold

    def _compute_log_offsets(self, offsets: np.ndarray) -> np.ndarray:
        return np.copysign(np.log(np.abs(offsets)) - np.log(self.outlier_threshold), offsets)


def compute_max_steps(weight: int) -> int:
    """Return the most steps for which a weighted sum of squared codes fits in 64 bits, with a margin."""
    return min(MAX_STEPS, isqrt((2**63 - 1) // weight) - 3)


def _compute_scale_quantiles(dataset: Dataset, summary: TargetSummary) -> np.ndarray:
    """Return the quantiles that determine the transform and the outlier threshold.

    If most rows equal the median, too few of the quantiles describe the others: none for 0.3% of claims.
    """
    is_constant = summary.smallest_values[0] == summary.maximum
    if is_constant or np.mean(summary.quantiles == summary.median) <= SPARSE_FRACTION:
        return summary.quantiles
    return np.sort(np.append(summarize_target(dataset, summary.median).quantiles, summary.median))


@cache
def _get_normal_scores(n_ranks: int) -> np.ndarray:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / n_ranks) for rank in range(n_ranks)])


def _compute_kurtosis(centered: np.ndarray) -> float:
    squares = centered * centered
    return float(len(centered) * (squares @ squares) / squares.sum() ** 2)


def compute_outlier_threshold(distances: np.ndarray) -> float:
    """Extrapolate the quantiles' distances from the median, so that a long tail gets a large threshold."""
    distances = np.sort(distances[distances > 0])
    if not len(distances):
        return 0.0
    half = len(distances) // 2
    gaps = np.flatnonzero(distances[half + 1 :] / (MAX_GAP_RATIO * TOLERANCE) > distances[half:-1])
    if len(gaps):
        distances = distances[: half + 1 + gaps[0]]
    inner, outer = distances[[len(distances) * 6 // 10, len(distances) * 9 // 10]].tolist()
    has_estimate = len(distances) >= MIN_QUANTILES_FOR_TAIL_RATIO
    tail_ratio = min(outer / inner, MAX_TAIL_RATIO) if has_estimate else MAX_TAIL_RATIO
    return outer * max(tail_ratio, MIN_TAIL_RATIO) ** 2 * TOLERANCE
