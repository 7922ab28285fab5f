"""Fit STreeD's optimal trees for `size_limits.py`, which runs this file in a Python that has pystreed.

python streed.py INPUT.npz OUTPUT.npz MAX_DEPTH
"""

import sys
from time import process_time

import numpy as np
from pystreed import STreeDClassifier

TIME_LIMIT_SECONDS = 10  # Per fit. STreeD then returns its best tree so far.


def main():
    input_path, output_path, max_depth = sys.argv[1:]
    arrays = np.load(input_path)
    X, y, fold_indices = arrays["X"], arrays["y"], arrays["fold_indices"]
    errors, seconds = [], []
    for fold_index in np.unique(fold_indices):
        is_test = fold_indices == fold_index
        classes, y_train = np.unique(y[~is_test], return_inverse=True)
        start = process_time()
        model = STreeDClassifier(max_depth=int(max_depth), time_limit=TIME_LIMIT_SECONDS)
        model.fit(X[~is_test], y_train)
        seconds.append(process_time() - start)
        errors.append(np.mean(classes[model.predict(X[is_test])] != y[is_test]))
    np.savez(output_path, errors=errors, seconds=seconds)


if __name__ == "__main__":
    main()
