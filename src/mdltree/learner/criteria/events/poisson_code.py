"""Kernels for counts with an exposure: a Poisson code with a gamma prior on each leaf's rate.

Counts whose variance is `dispersion` times their mean are coded as that many times fewer events, in as much
less exposure. That is the quasi-Poisson likelihood.
"""

import math

import numpy as np

from mdltree.learner.structs import ScanBuffers
from mdltree.runtime.jit import inline_jit, internal_jit

# Weighted sums over the rows. Events and exposure are at most 1 per row, and DEVIANCE is half the deviance
# from a rate of 1 in those units. Only a criterion that estimates the dispersion has the last three.
EXPOSURE, EVENTS, WEIGHT, DEVIANCE, EVENT_SQUARES, PRODUCTS, EXPOSURE_SQUARES = range(7)

# The fields of a prior. Leaf rates are gamma with SHAPE and the mean RATE. A unit of the EVENTS statistic is
# EVENT_SCALE independent events, and a row with the value 1 has EVENT_UNIT events.
SHAPE, RATE, DISPERSION, MIN_DISPERSION, EVENT_SCALE, EVENT_UNIT = range(6)
GAIN_PSEUDO_EVENTS = 0.3
LN_2 = math.log(2)


@internal_jit
def compute_dispersion(prior: np.ndarray, statistics: np.ndarray) -> float:
    """Return the squared residuals of one node per event. Unlike Pearson's, it tolerates tiny exposures."""
    if len(statistics) <= EVENT_SQUARES or statistics[EVENTS] == 0:
        return prior[MIN_DISPERSION]
    rate = statistics[EVENTS] / statistics[EXPOSURE]
    scatter = statistics[EVENT_SQUARES] - rate * statistics[PRODUCTS]
    scatter += rate * (rate * statistics[EXPOSURE_SQUARES] - statistics[PRODUCTS])
    return max(prior[MIN_DISPERSION], prior[EVENT_UNIT] * scatter / statistics[EVENTS])


@inline_jit
def compute_split_dispersion(prior: np.ndarray, statistics: np.ndarray, node: int, left: int) -> float:
    """Return the geometric mean of the dispersion before and after a split.

    The first includes the split's own effect. In the second, as in Welch's test, the child with fewer events
    can have the larger weight, because it may owe its rate to one outlier.
    """
    scatter = pooled = 0.0
    for child in range(left, left + 2):
        dispersion, events = compute_dispersion(prior, statistics[child]), statistics[child, EVENTS]
        pooled += dispersion * events
        scatter += dispersion * (statistics[node, EVENTS] - events)
    after = max(max(scatter, pooled) / max(statistics[node, EVENTS], 1), prior[MIN_DISPERSION])
    return math.sqrt(compute_dispersion(prior, statistics[node]) * after)


@internal_jit
def add_gains(
    prior: np.ndarray,
    statistics: np.ndarray,
    histogram: np.ndarray,
    offset: int,
    n_positions: int,
    scan: ScanBuffers,
) -> None:
    """Add the log likelihood ratio at each split position, with pseudo-events on each side."""
    if statistics[EVENTS] == 0:
        return
    scale = prior[EVENT_SCALE] / compute_dispersion(prior, statistics)
    total, expected_scale = statistics[EVENTS] * scale, scale * statistics[EVENTS] / statistics[EXPOSURE]
    order, events, exposures = scan.bin_order, histogram[EVENTS, offset:], histogram[EXPOSURE, offset:]
    total, left_events, left_exposure = total + 2 * GAIN_PSEUDO_EVENTS, 0, 0
    for position in range(n_positions):
        left_events += events[order[position]]
        left_exposure += exposures[order[position]]
        left, expected = (
            left_events * scale + GAIN_PSEUDO_EVENTS,
            left_exposure * expected_scale + GAIN_PSEUDO_EVENTS,
        )
        right = total - left
        gain = left * math.log2(left / expected) + right * math.log2(right / (total - expected))
        scan.gains[position] += gain


@internal_jit
def compute_leaf_bits(prior: np.ndarray, statistics: np.ndarray, dispersion: float) -> float:
    """Return the code length of a leaf's counts, beyond that of a model which knows each row's own rate."""
    scale, shape, rate = prior[EVENT_SCALE] / dispersion, prior[SHAPE], prior[RATE]
    events, exposure = statistics[EVENTS] * scale, statistics[EXPOSURE] * scale
    nats = statistics[DEVIANCE] * scale + events - exposure - events * math.log(rate)
    nats += math.lgamma(shape) - shape * math.log(shape)
    nats += (shape + events) * math.log(shape + exposure * rate) - math.lgamma(shape + events)
    return max(nats, 0.0) / LN_2


@inline_jit
def is_impure(statistics: np.ndarray) -> bool:
    return statistics[EVENTS] > 0
