"""Measure the regressor on generated targets: rare claims, and smooth sums of features.

python benchmarks/regression_synthetic.py
"""

from itertools import product

import numpy as np

from mdltree import MDLTreeRegressor

CLAIM_RATE = 0.003
N_TEST_ROWS = 5000


def fit_claims(seed, segment_rate_factor):
    """Return a model of lognormal claims on 50,000 to 150,000 rows. The segment is a tenth of the rows."""
    rng = np.random.default_rng(seed)
    X = rng.random((rng.integers(50_000, 150_001), 5))
    rates = CLAIM_RATE * np.where(X[:, 0] < 0.1, segment_rate_factor, 1)
    y = (rng.random(len(X)) < rates) * rng.lognormal(8, rng.uniform(1, 2), len(X))
    return MDLTreeRegressor().fit(X, y)


def measure_coverage(seed, n_rows, n_features, noise_deviation):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows + N_TEST_ROWS, n_features))
    y = rng.normal(X.sum(axis=1), noise_deviation)
    lower, upper = MDLTreeRegressor().fit(X[:n_rows], y[:n_rows]).predict_interval(X[n_rows:]).T
    return np.mean((lower <= y[n_rows:]) & (y[n_rows:] <= upper))


def main():
    leaf_counts = [fit_claims(seed, 1).tree_.n_leaves for seed in range(100, 160)]
    print(f"claims without signal: one leaf in {leaf_counts.count(1)} of {len(leaf_counts)} tables")
    columns = [fit_claims(seed, 10).tree_.tested_columns for seed in range(100, 120)]
    n_found = sum([column.name for column in tested] == ["x0"] for tested in columns)
    print(f"a segment with ten times the claim rate: found in {n_found} of {len(columns)} tables")
    coverages = [
        np.mean([measure_coverage(seed, *case) for seed in range(100, 104)])
        for case in product((300, 2000, 10_000), (3, 5, 10), (0, 0.1, 0.5))
    ]
    print(
        f"coverage on sums of features: mean {np.mean(coverages):.1%}, "
        f"from {min(coverages):.1%} to {max(coverages):.1%} in {len(coverages)} settings"
    )


if __name__ == "__main__":
    main()
