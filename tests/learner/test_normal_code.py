from itertools import product

import numpy as np
import pytest
from numba import njit
from scipy.stats import invgamma, norm

from mdltree.learner.criteria.regression.normal_code import (
    N_STATISTICS,
    POINT_MASS_WEIGHT,
    TAIL,
    compute_leaf_bits,
)


@njit
def compute_bits(prior, statistics):
    return compute_leaf_bits(prior, statistics, 1.0)


def compute_statistics(rows, point_mass=0):
    """A positive row is a central code, and a negative row is minus a tail code."""
    statistics = np.zeros(N_STATISTICS, np.int64)
    for row in rows:
        component = TAIL if row < 0 else 0
        statistics[component : component + 3] += (1, abs(row), row**2 * (row != point_mass))
        statistics[POINT_MASS_WEIGHT] += row == point_mass
    return statistics


@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize(("strength", "variance"), [(0.5, 0.1), (1e4, 1e-6), (1e4, 0.2), (1e4, 3.0)])
@pytest.mark.parametrize(("flags_point_mass", "tail_variance"), [(0, 0), (1, 0), (1, 0.5)])
def test_leaf_lengths_obey_krafts_inequality(n_rows, strength, variance, flags_point_mass, tail_variance):
    prior = np.array([strength, variance, 7, 3, 5, flags_point_mass, 3, tail_variance], float)
    values = [*range(1, 15), *range(-6, 0)] if tail_variance else range(1, 15)
    lengths = np.array(
        [compute_bits(prior, compute_statistics(rows, 5)) for rows in product(values, repeat=n_rows)]
    )
    assert (2**-lengths).sum() <= 1


def test_a_leaf_costs_little_more_than_its_marginal_likelihood():
    rows = np.rint(np.random.default_rng(0).normal(500, 20, 30)).astype(int)
    means, variances = np.arange(450.0, 550)[:, None], np.arange(50.0, 2000, 5)
    likelihoods = norm.pdf(rows[:, None, None], means, np.sqrt(variances)).prod(axis=0)
    marginal = 5 * (likelihoods * norm.pdf(means, 480, 50) * invgamma.pdf(variances, 1, scale=300)).sum()
    bits = compute_bits(np.array([2, 300, 480, 50**2, 0, 0, 0, 0], float), compute_statistics(rows))
    assert 0 <= bits + np.log2(marginal) < 0.1
