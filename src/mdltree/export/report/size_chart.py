"""The coordinates of the report's chart of cross-validated error against the number of leaves."""

from math import log
from typing import NamedTuple

from mdltree.evaluation.results import Evaluation, SizeMetrics

_LEFT, _RIGHT, _TOP, _BOTTOM = 90, 610, 14, 214  # The plot area, in the units of `size_chart.html`.
_N_TICKS = 4


class SizePoint(NamedTuple):
    metrics: SizeMetrics
    x: float
    y: float
    low_y: float
    high_y: float


class SizeChart(NamedTuple):
    points: list[SizePoint]
    ticks: list[tuple[float, str]]  # The y coordinate and the label.


def build_size_chart(evaluation: Evaluation) -> SizeChart:
    """The leaves have a logarithmic scale."""
    sizes = evaluation.sizes
    low, high = min(size.interval.low for size in sizes), max(size.interval.high for size in sizes)
    log_range = log(sizes[-1].n_leaves / sizes[0].n_leaves) or 1

    def compute_y(error: float) -> float:
        return round(_BOTTOM - (error - low) / (high - low or 1) * (_BOTTOM - _TOP), 1)

    points = [
        SizePoint(
            size,
            round(_LEFT + log(size.n_leaves / sizes[0].n_leaves) / log_range * (_RIGHT - _LEFT), 1),
            *map(compute_y, (size.error, *size.interval)),
        )
        for size in sizes
    ]
    errors = [low + (high - low) * index / _N_TICKS for index in range(_N_TICKS + 1)]
    return SizeChart(points, [(compute_y(error), evaluation.format_error(error)) for error in errors])
