"""Error and CPU time with and without true monotonic constraints, beside scikit-learn's constrained tree.

    python benchmarks/monotonic.py

Each generated table has a target that is monotonic in its first four features, and two noise features.
scikit-learn's tree has its `min_samples_leaf` tuned by cross-validation.
"""

import time

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mdltree import MDLModelTreeClassifier, MDLModelTreeRegressor, MDLTreeClassifier, MDLTreeRegressor

DIRECTIONS = [1, -1, 1, 1, 0, 0]
SCORES = [
    lambda X: X[:, 0] - X[:, 1] + X[:, 2] / 2 + X[:, 3] / 4,
    lambda X: 2.0 * (X[:, 0] > 0.3) * (X[:, 1] < 0) + (X[:, 2] > -0.5) + (X[:, 3] > 1) - 1.3,
    lambda X: np.maximum(X[:, 0], -X[:, 1]) + np.tanh(2 * X[:, 2]) * (1 + (X[:, 4] > 0)) - 0.6,
]


def build_models(is_classification):
    plain, model_tree, peer = (
        (MDLTreeClassifier, MDLModelTreeClassifier, DecisionTreeClassifier)
        if is_classification
        else (MDLTreeRegressor, MDLModelTreeRegressor, DecisionTreeRegressor)
    )
    grid = {"min_samples_leaf": [2, 5, 10, 20, 50, 100]}
    return {
        "plain": plain(n_jobs=1),
        "plain, constrained": plain(monotonic_cst=DIRECTIONS, n_jobs=1),
        "model tree": model_tree(n_jobs=1),
        "model tree, constrained": model_tree(monotonic_cst=DIRECTIONS, n_jobs=1),
        "scikit-learn, constrained": GridSearchCV(peer(monotonic_cst=DIRECTIONS, random_state=0), grid),
    }


def run_benchmark(is_classification):
    records = []
    for seed in range(18):
        rng, n_rows = np.random.default_rng(seed), (300, 1000, 5000)[seed // 3 % 3]
        X = rng.normal(size=(n_rows + 20_000, len(DIRECTIONS)))
        y = SCORES[seed % 3](X) + rng.normal(size=len(X))
        y = y > 0 if is_classification else y
        for name, model in build_models(is_classification).items():
            start = time.process_time()
            model.fit(X[:n_rows], y[:n_rows])
            seconds = time.process_time() - start
            squared_error = np.mean((model.predict(X[n_rows:]).astype(float) - y[n_rows:]) ** 2)
            records.append((name, 100 * squared_error if is_classification else squared_error**0.5, seconds))
    frame = pd.DataFrame(records, columns=["model", "error", "seconds"])
    return frame.groupby("model", sort=False).agg({"error": "mean", "seconds": "median"})


if __name__ == "__main__":
    print("Classification, error %", run_benchmark(True).round(4), sep="\n")
    print("Regression, RMSE", run_benchmark(False).round(4), sep="\n")
