import pytest
from scipy.stats import binomtest, norm, sem

from mdltree.model.intervals import compute_mean_interval, compute_rate_interval


@pytest.mark.parametrize(
    ("n_successes", "n_rows"), [(0, 1), (1, 1), (0, 40), (3, 10), (40, 40), (17, 1_000_000)]
)
def test_rate_interval_equals_the_wilson_interval(n_successes, n_rows):
    assert compute_rate_interval(n_successes, n_rows) == pytest.approx(
        binomtest(n_successes, n_rows).proportion_ci(method="wilson")
    )


def test_rate_interval_of_no_rows_is_zero_to_one():
    assert compute_rate_interval(0, 0) == (0, 1)


def test_mean_interval_uses_the_standard_error():
    assert compute_mean_interval(3, 2, 5) == pytest.approx(norm.interval(0.95, 3, sem([1, 2, 3, 4, 5])))
