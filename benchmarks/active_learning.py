"""Compare query strategies for pool-based active learning.

    python benchmarks/active_learning.py DATA_DIRECTORY

From each table of 900 to 25,000 rows, up to 5,000 are sampled, and a third of those form the test set. A tree
starts with 100 labels and queries 50 more in each of four rounds. The result is its mean test error over
those rounds and four seeds.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from mdltree import MDLTreeClassifier, rank_for_labelling, read_table

N_INITIAL_LABELS = 100
BATCH_SIZE = 50
N_ROUNDS = 4
N_SEEDS = 4

# Each returns the row indices of the shuffled pool, highest priority first.
STRATEGIES = {
    "rank_for_labelling": lambda model, pool: rank_for_labelling(model, pool).rows,
    "random": lambda model, pool: np.arange(len(pool)),
    "uncertainty": lambda model, pool: (model.predict_proba(pool) ** 2).sum(axis=1).argsort(kind="stable"),
}


def compute_mean_error(frame, rank_rows, seed):
    sample = frame.sample(min(len(frame), 5_000), random_state=seed)
    X, y, n_test = sample.iloc[:, :-1], sample.iloc[:, -1], len(sample) // 3
    labeled, pool = np.split(np.arange(n_test, len(sample)), [N_INITIAL_LABELS])
    model = MDLTreeClassifier().fit(X.iloc[labeled], y.iloc[labeled])
    errors = []
    for _ in range(N_ROUNDS):
        queried = rank_rows(model, X.iloc[pool])[:BATCH_SIZE]
        labeled, pool = np.append(labeled, pool[queried]), np.delete(pool, queried)
        model.fit(X.iloc[labeled], y.iloc[labeled])
        errors.append(1 - model.score(X[:n_test], y[:n_test]))
    return np.mean(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="holds ARFF files whose last column is the class")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    errors = {}
    for path in sorted(arguments.data_directory.glob("*.arff")):
        frame = read_table(path)
        if 900 <= len(frame) <= 25_000:
            errors[path.stem] = {
                name: 100 * np.mean([compute_mean_error(frame, rank_rows, seed) for seed in range(N_SEEDS)])
                for name, rank_rows in STRATEGIES.items()
            }
    results = pd.DataFrame(errors).T
    print(results.round(1))
    print(f"\nMean over {len(results)} tables:\n{results.mean().round(1).to_string()}")


if __name__ == "__main__":
    main()
