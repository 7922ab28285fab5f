"""Surprisal: -log2 of the probability of a value at least as unusual, given the other values of its node."""

from math import log, log2, sqrt
from typing import NamedTuple

import numpy as np

from mdltree.data.discretization import infer_resolution
from mdltree.data.schema import ColumnType

UNSEEN_PSEUDOCOUNT = 0.05  # For a category that no other row has.
MIN_ROWS_PER_ANOMALY = 50  # A category that is more frequent than 1 in this many rows is never anomalous.
MIN_TAIL_SHAPE = 0.1  # Of the generalized Pareto distribution; a shape of 0 is an exponential tail.
MIN_SCALE_DIVISOR = 32  # A difference below the column's range over this is small, even in a narrow node.


class Surprisals(NamedTuple):
    """Each array has an element for each value of a node."""

    bits: np.ndarray
    tail_counts: np.ndarray  # The number of values that are at least as unusual, the value itself included.
    is_anomalous: np.ndarray  # After correcting for the number of values in the table.


class CategoricalScorer:
    def __init__(self, column_codes: np.ndarray, table_value_count: int) -> None:
        self._column_frequencies = np.bincount(column_codes) / len(column_codes)
        self._table_value_count = table_value_count

    def compute_surprisals(self, codes: np.ndarray) -> Surprisals:
        """Score each of the `codes` of one node against the others."""
        counts = np.bincount(codes)
        sorted_counts = np.sort(counts)
        # Rare categories are pooled: among many that each occur once, none is surprising.
        tail_counts = sorted_counts.cumsum()[np.searchsorted(sorted_counts, counts, "right") - 1][codes]
        bits = np.log2((len(codes) - 1 + UNSEEN_PSEUDOCOUNT) / (tail_counts - 1 + UNSEEN_PSEUDOCOUNT))
        is_rare = len(codes) >= tail_counts * max(MIN_ROWS_PER_ANOMALY, sqrt(self._table_value_count))
        # Several errors mask each other, but their category is still far rarer here than in the whole column.
        # The deficit is the Poisson log likelihood ratio of the observed count to the expected count.
        expected_counts = np.maximum(len(codes) * self._column_frequencies[codes], tail_counts)
        deficit_nats = expected_counts - tail_counts - tail_counts * np.log(expected_counts / tail_counts)
        is_significant = np.maximum(bits, deficit_nats / log(2)) > log2(self._table_value_count)
        return Surprisals(bits, tail_counts, is_rare & is_significant)


class NumericScorer:
    def __init__(self, column_type: ColumnType, column_values: np.ndarray, table_value_count: int) -> None:
        scaled_values = column_values[np.isfinite(column_values)].astype(np.float64) / MIN_SCALE_DIVISOR
        lower, upper = np.quantile(scaled_values, [0.01, 0.99], method="nearest")
        is_different = scaled_values != lower
        if lower == upper and is_different.any():  # Nearly constant: the remaining values set the scale.
            upper = lower + np.median(np.abs(scaled_values - lower)[is_different]) * 8
        self._min_scale = max(float(upper - lower), infer_resolution(column_type, column_values) / 2) or 1.0
        self._table_value_count = table_value_count

    def compute_surprisals(self, values: np.ndarray) -> Surprisals:
        """Score each of the `values` of one node against the others."""
        values = np.nan_to_num(values.astype(np.float64))
        upper_bits, upper_counts = self._score_upper_tail(values)
        lower_bits, lower_counts = self._score_upper_tail(-values)
        bits = np.maximum(np.maximum(upper_bits, lower_bits) - 1, 0)  # A two-sided test costs one bit.
        return Surprisals(bits, np.minimum(upper_counts, lower_counts), bits > log2(self._table_value_count))

    def _score_upper_tail(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the one-sided surprisal of each value, and the number of values that are at least as large.

        Ranks give the probabilities below the top 1%. The top 1% may be errors, so they are scored by a
        generalized Pareto tail that is fitted to lower quantiles.
        """
        values = values / 4  # Prevents overflow in differences.
        min_scale = self._min_scale / 4
        sorted_values, count = np.sort(values), len(values)
        tail_counts = count - np.searchsorted(sorted_values, values)
        top_count = min(max(3, count // 100), (count + 1) // 2)

        # Three quantiles whose tail probabilities are `step_nats` apart.
        quantile_indices = [-top_count, -round(sqrt(top_count * count / 2)), count // 2]
        threshold, intermediate, median = sorted_values[quantile_indices].tolist()
        step_nats = max(log(count / 2 / top_count) / 2, 0.5)
        outer_scale = max((threshold - intermediate) / step_nats, min_scale)
        inner_scale = max((intermediate - median) / step_nats, min_scale)
        shape = min(MIN_TAIL_SHAPE + max(log(outer_scale) - log(inner_scale), 0) / step_nats, 1)
        with np.errstate(over="ignore"):
            excesses = ((values - threshold) / max(outer_scale, inner_scale)).clip(0, 1e300)
        rank_bits = np.log2(count / np.maximum(tail_counts, top_count))
        return rank_bits + np.log2(1 + shape * excesses) / shape, tail_counts
