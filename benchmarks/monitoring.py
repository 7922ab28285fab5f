"""Time SHAP values beside shap.TreeExplainer, and drift beside predict. Needs `pip install shap`.

OMP_NUM_THREADS=1 python benchmarks/monitoring.py
"""

import time
from functools import partial

import numpy as np
import shap
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mdltree import (
    MDLModelTreeClassifier,
    MDLTreeClassifier,
    MDLTreeRegressor,
    compute_drift,
    compute_shap_values,
)


def measure_seconds(function, *arguments):
    """Return the least CPU time of three calls."""
    durations = []
    for _ in range(3):
        start = time.process_time()
        function(*arguments)
        durations.append(time.process_time() - start)
    return min(durations)


def make_table(n_rows, n_classes):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, 20))
    y = X[:, :10] @ np.linspace(1, 0.2, 10) + X[:, 0] * X[:, 1] + generator.normal(0, 0.3, n_rows)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y


def explain_with_shap(model, X):
    return shap.TreeExplainer(model).shap_values(X, check_additivity=False)


def main():
    print("classes  leaves    rows  mdltree ms  shap ms  ratio")
    for n_classes, n_training_rows in ((0, 300), (2, 2_000), (0, 10_000), (2, 30_000), (10, 30_000)):
        X, y = make_table(30_000, n_classes)
        training = X[:n_training_rows], y[:n_training_rows]
        model = (MDLTreeClassifier if n_classes else MDLTreeRegressor)(n_jobs=1).fit(*training)
        n_leaves = model.tree_.n_leaves
        peer_class = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
        peer = peer_class(max_leaf_nodes=n_leaves, random_state=0).fit(*training)
        for n_rows in (100, 1_000, 10_000):
            ours = measure_seconds(compute_shap_values, model, X[:n_rows])
            theirs = measure_seconds(explain_with_shap, peer, X[:n_rows])
            times = f"{1e3 * ours:11.1f} {1e3 * theirs:8.1f} {theirs / ours:6.1f}"
            print(f"{n_classes:7} {n_leaves:7} {n_rows:7}", times)

    print("\nmodel                   predict ms  drift ms  with labels ms (1,000,000 rows)")
    X, y = make_table(1_000_000, 2)
    for model_class in (MDLTreeClassifier, MDLModelTreeClassifier):
        model = model_class(n_jobs=1).fit(X[:3_000], y[:3_000])
        functions = (model.predict, partial(compute_drift, model), partial(compute_drift, model, y=y))
        print(
            f"{model_class.__name__:24}",
            *(f"{1e3 * measure_seconds(function, X):9.0f}" for function in functions),
        )


if __name__ == "__main__":
    main()
