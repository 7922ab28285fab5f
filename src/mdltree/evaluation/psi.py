"""The population stability index: the sum over bins of (observed - expected) * ln(observed / expected)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdltree.data.schema import Column
from mdltree.model.formatting import format_estimate, format_name
from mdltree.model.histograms import FIRST_VALUE_BIN

MODERATE_PSI, LARGE_PSI = 0.1, 0.25  # The conventional limits in credit scoring.
_Z_99 = 2.3263478740408408
_MAX_CATEGORY_BINS = 50


class Bin(NamedTuple):
    label: str
    expected: float  # The fraction of the baseline's rows.
    observed: float
    psi: float


class Shift(NamedTuple):
    """The change of one distribution."""

    psi: float
    noise: float  # The PSI that two samples of one population, of these sizes, exceed 1% of the time.
    bins: tuple[Bin, ...]


def compare_counts(
    labels: Sequence[str], expected: np.ndarray, observed: np.ndarray, design_effect: float = 1.0
) -> Shift:
    """A bin that is empty on one side has half a row there, but no more than its fraction on the other."""
    totals = np.array([[expected.sum()], [observed.sum()]])
    fractions = np.array([expected, observed]) / totals
    is_used = fractions.any(axis=0)
    floored = np.where(fractions > 0, fractions, np.minimum(0.5 / totals, fractions[::-1]))
    first, second = np.where(is_used, floored, 1.0)
    terms = (second - first) * np.log(second / first)
    # Without drift, the PSI is a scaled chi-square variable. This is Wilson and Hilferty's quantile.
    quantile = 0.0
    if degrees := int(is_used.sum()) - 1:
        quantile = degrees * (1 - 2 / (9 * degrees) + _Z_99 * (2 / (9 * degrees)) ** 0.5) ** 3
    noise = quantile * float(design_effect / totals[0, 0] + 1 / totals[1, 0])
    return Shift(float(terms.sum()), noise, tuple(map(Bin, labels, *fractions.tolist(), terms.tolist())))


def compare_histograms(
    column: Column, edges: Sequence[float], expected: np.ndarray, observed: np.ndarray, design_effect: float
) -> Shift:
    """Compare the `counts` of two histograms. The result omits the bins that are empty in both."""
    labels = ["(other)" if column.pooled_count else "(unseen)", "(missing)", *_label_bins(column, edges)]
    counts = np.array([expected, observed])
    if len(column.levels) > _MAX_CATEGORY_BINS:
        merged = FIRST_VALUE_BIN + np.argsort(-expected[FIRST_VALUE_BIN:], kind="stable")[_MAX_CATEGORY_BINS:]
        labels.append(f"({len(merged):,} less frequent)")
        counts = np.column_stack([counts, counts[:, merged].sum(axis=1)])
        counts[:, merged] = 0
    order = np.roll(np.arange(len(labels)), -FIRST_VALUE_BIN)
    order = order[counts.any(axis=0)[order]]
    return compare_counts(
        [labels[index] for index in order], counts[0, order], counts[1, order], design_effect
    )


def _label_bins(column: Column, edges: Sequence[float]) -> list[str]:
    if column.is_categorical:
        return [format_name(category) for category in column.levels]
    if not edges:
        return ["(present)"]
    spread = min((high - low for low, high in pairwise(edges)), default=0.0)
    texts = [format_estimate(column, edge, spread) for edge in edges]
    return [f"<= {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"> {texts[-1]}"]
