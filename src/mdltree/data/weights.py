"""Row weights, stored as integers so that their sums do not depend on the order of the rows.

Under MDL the scale of the weights matters: ten copies of noise look like structure. Frequency weights
("counts") therefore mean repeated rows, and relative weights are rescaled to their effective sample size.
"""

from collections.abc import Callable, Iterable
from functools import partial
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from mdltree.errors import DataError, MDLTreeError

WEIGHT_MODES = ("auto", "counts", "relative")
RESOLUTION = 2**18  # Quantization steps between zero and the maximum weight.
MAX_TOTAL_COUNT = 2**44
_MAX_ROWS_WITHOUT_OVERFLOW = 2**26  # For an int64 sum of squares of up to RESOLUTION ** 2 each.

# Applies a function to the float weights of each partition, and returns the results in order.
type WeightMapper = Callable[[Callable[[np.ndarray], Any]], Iterable[Any]]


class Weights(NamedTuple):
    integers: np.ndarray  # int64, one per row.
    scale: float = 1.0  # The number of rows that an integer weight of 1 represents.

    @classmethod
    def make_uniform(cls, n_rows: int) -> Weights:
        return cls(np.ones(n_rows, np.int64))


class WeightQuantizer(NamedTuple):
    """Converts float weights to `Weights`. It is fitted on all partitions, and then applied to each."""

    max_weight: float | None = None  # None for integer frequency weights, which are used unchanged.
    divisor: int = 1
    scale: float = 1.0

    def quantize_weights(self, values: np.ndarray) -> Weights:
        if self.max_weight is None:
            return Weights(values.astype(np.int64))
        steps = np.rint(values / self.max_weight * RESOLUTION)
        steps = np.maximum(steps, values > 0)  # A positive weight never rounds to zero.
        return Weights(steps.astype(np.int64) // self.divisor, self.scale)


class _WeightSummary(NamedTuple):
    n_rows: int
    first_invalid: tuple[int, float] | None  # The row index and the value.
    total: float = 0.0
    max_weight: float = 0.0
    are_integers: bool = True


def convert_to_weights(weights: Any, n_rows: int, mode: str = "auto") -> Weights:
    """Quantize the weights of a table in memory. `None` gives every row a weight of 1."""
    check_weight_mode(mode)
    if weights is None:
        return Weights.make_uniform(n_rows)
    values = convert_weights_to_floats(weights, n_rows)
    return fit_weight_quantizer(lambda function: [function(values)], mode).quantize_weights(values)


def check_weight_mode(mode: str) -> None:
    if mode not in WEIGHT_MODES:
        raise MDLTreeError(f"weights must be one of {', '.join(WEIGHT_MODES)}, not {mode!r}.")


def convert_weights_to_floats(weights: Any, n_rows: int) -> np.ndarray:
    """Return one float64 per row. A scalar applies to every row."""
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError("Weights must be numbers.") from error
    if values.ndim == 0:
        return np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise DataError(
            f"Weights have shape {values.shape}, but there must be one for each of {n_rows:,} rows."
        )
    return values


def fit_weight_quantizer(map_weights: WeightMapper, mode: str) -> WeightQuantizer:
    """Validate the weights of all partitions. Mode "auto" treats integers as frequency weights."""
    summary = _merge_summaries(map_weights(_summarize_weights))
    max_weight = summary.max_weight
    if not max_weight:
        raise DataError(
            "Every weight is zero, so there are no rows to fit. Give some rows a positive weight."
        )
    are_counts = mode == "counts" or (mode == "auto" and summary.are_integers)
    if are_counts and summary.total > MAX_TOTAL_COUNT:
        raise DataError(
            f"The frequency weights sum to more than {MAX_TOTAL_COUNT:,} rows. Pass them as relative weights."
        )
    if are_counts and summary.are_integers:
        return WeightQuantizer()
    divisors, sums, squared_sums = zip(*map_weights(partial(_sum_steps, max_weight)), strict=True)
    divisor = gcd(*divisors)
    if are_counts:
        return WeightQuantizer(max_weight, divisor, max_weight * divisor / RESOLUTION)
    # Kish's effective sample size, (sum w)^2 / sum w^2, divided by the sum of the integer weights.
    return WeightQuantizer(max_weight, divisor, sum(sums) * divisor / sum(squared_sums))


def _summarize_weights(values: np.ndarray) -> _WeightSummary:
    invalid_rows = np.flatnonzero(~np.isfinite(values) | (values < 0))
    if len(invalid_rows):
        return _WeightSummary(len(values), (int(invalid_rows[0]), float(values[invalid_rows[0]])))
    are_integers = bool((values == np.rint(values)).all())
    return _WeightSummary(len(values), None, float(values.sum()), float(values.max(initial=0)), are_integers)


def _merge_summaries(summaries: Iterable[_WeightSummary]) -> _WeightSummary:
    merged = _WeightSummary(0, None)
    for summary in summaries:
        if summary.first_invalid:
            row, value = summary.first_invalid
            raise DataError(
                f"Weights must be finite and not negative, but row {merged.n_rows + row + 1:,} has {value}. "
                "Correct it, or use 0 to exclude the row."
            )
        merged = _WeightSummary(
            merged.n_rows + summary.n_rows,
            None,
            merged.total + summary.total,
            max(merged.max_weight, summary.max_weight),
            merged.are_integers and summary.are_integers,
        )
    return merged


def _sum_steps(max_weight: float, values: np.ndarray) -> tuple[int, int, int]:
    """Return the greatest common divisor, the sum and the sum of squares of the quantized weights."""
    steps = WeightQuantizer(max_weight).quantize_weights(values).integers
    squared_sum = np.square(steps).sum(dtype=None if len(steps) < _MAX_ROWS_WITHOUT_OVERFLOW else object)
    return int(np.gcd.reduce(steps)), int(steps.sum()), int(squared_sum)
