"""95% confidence intervals of a proportion, of a count and of a mean."""

from math import inf, sqrt
from typing import NamedTuple

Z_95 = 1.959963984540054  # The 97.5% quantile of the standard normal distribution.


class Interval(NamedTuple):
    low: float
    high: float


def compute_rate_interval(n_successes: float, n_rows: float, design_effect: float = 1.0) -> Interval:
    """Return Wilson's score interval, which has a positive width at rates of 0 and 1 too.

    It is (0, 1) if `n_rows` is 0. `design_effect` is the number of rows per independent observation.
    """
    if n_rows <= 0:
        return Interval(0.0, 1.0)
    n_successes, n_rows = n_successes / design_effect, n_rows / design_effect
    n_failures = max(n_rows - n_successes, 0.0)
    center = n_successes + Z_95**2 / 2
    margin = Z_95 * sqrt(n_successes * n_failures / n_rows + Z_95**2 / 4)
    denominator = n_rows + Z_95**2
    return Interval(
        max((center - margin) / denominator, 0.0) if n_successes else 0.0,
        min((center + margin) / denominator, 1.0) if n_failures else 1.0,
    )


def compute_count_interval(count: float, dispersion: float = 1.0) -> Interval:
    """Return Byar's interval of a Poisson mean. `dispersion` is the variance divided by the mean."""

    def compute_bound(n: float, z: float) -> float:
        return dispersion * n * max(1 - 1 / (9 * n) + z / (3 * sqrt(n)), 0.0) ** 3 if n else 0.0

    return Interval(compute_bound(count / dispersion, -Z_95), compute_bound(count / dispersion + 1, Z_95))


def compute_mean_interval(mean: float, variance: float, n_rows: float) -> Interval:
    """Return the normal interval of a mean, given the population variance. It is unbounded for one row."""
    margin = Z_95 * sqrt(variance / (n_rows - 1)) if n_rows > 1 else inf
    return Interval(mean - margin, mean + margin)
