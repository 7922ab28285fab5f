"""Compare mdltree under a size limit with scikit-learn's CART and with STreeD's optimal trees.

    python benchmarks/size_limits.py DATA_DIRECTORY [--regression] [--leaves 4,8] [--depths 3]
        [--streed-python PATH] [--csv FILE]

DATA_DIRECTORY holds ARFF files, as for accuracy.py. Each learner gets the same five folds, the same limit and
one thread. CART and STreeD get one-hot columns, and STreeD also the median for a missing number. PATH is a
Python that has pystreed, which then runs at each depth with its default parameters.

Classification errors are averaged over tables. Regression reports the geometric mean of the RMSE over CART's.
Seconds are the CPU time of one fit, summed over tables.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from accuracy import read_tables
from scipy.stats import gmean
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mdltree import MDLTreeClassifier, MDLTreeRegressor


def cross_validate(model, X, y, folds):
    """Return the mean error rate or RMSE, and the mean seconds."""
    results = []
    for train_rows, test_rows in folds:
        X_train, y_train, y_test = X.iloc[train_rows], y.iloc[train_rows], y.iloc[test_rows].to_numpy()
        start = process_time()
        model.fit(X_train, y_train)
        seconds, predictions = process_time() - start, model.predict(X.iloc[test_rows])
        is_regression = y.dtype == float
        error = (
            np.mean((predictions - y_test) ** 2) ** 0.5 if is_regression else np.mean(predictions != y_test)
        )
        results.append((error, seconds))
    return np.mean(results, axis=0)


def cross_validate_streed(python_path, max_depth, X, y, folds):
    fold_indices = np.empty(len(y), int)
    for fold_index, (_, test_rows) in enumerate(folds):
        fold_indices[test_rows] = fold_index
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.npz"), Path(directory, "output.npz")
        np.savez(
            input_path, X=X.fillna(X.median()).fillna(0), y=pd.factorize(y)[0], fold_indices=fold_indices
        )
        script = Path(__file__).with_name("streed.py")
        subprocess.run([python_path, script, input_path, output_path, str(max_depth)], check=True)
        output = np.load(output_path)
        return output["errors"].mean(), output["seconds"].mean()


def run_benchmark(tables, limits, is_regression, streed_python):
    estimator = MDLTreeRegressor if is_regression else MDLTreeClassifier
    cart = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
    splitter = (KFold if is_regression else StratifiedKFold)(5, shuffle=True, random_state=0)
    records = []
    for table_index, (table_name, (X, y)) in enumerate(tables.items()):
        y = y.astype(float) if is_regression else y
        folds, one_hot = list(splitter.split(y, y)), pd.get_dummies(X).astype(float)
        if table_index == 0:
            estimator(max_leaf_nodes=4).fit(X, y)  # Warm-up: exclude imports and compilation.
        for name, value in limits:
            results = {
                "mdl": cross_validate(estimator(n_jobs=1, **{name: value}), X, y, folds),
                "cart": cross_validate(cart(random_state=0, **{name: value}), one_hot, y, folds),
            }
            if streed_python and name == "max_depth" and not is_regression:
                results["streed"] = cross_validate_streed(streed_python, value, one_hot, y, folds)
            unit = results["cart"][0] if is_regression else 0.01
            for learner_name, (error, seconds) in results.items():
                records.append((f"{name}={value}", learner_name, table_name, error / unit, seconds))
    return pd.DataFrame(records, columns=["limit", "learner", "table", "error", "seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_directory")
    parser.add_argument("--regression", action="store_true")
    parser.add_argument("--leaves", default="4,8,16,32", help="default: %(default)s")
    parser.add_argument("--depths", default="3", help="default: %(default)s")
    parser.add_argument("--streed-python")
    parser.add_argument("--csv", help="output file for the metrics of each table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # Rare classes in folds, and unseen categories.
    options = {"max_leaf_nodes": arguments.leaves, "max_depth": arguments.depths}
    limits = [(name, int(value)) for name, values in options.items() for value in values.split(",") if value]
    tables = read_tables(arguments.data_directory)
    results = run_benchmark(tables, limits, arguments.regression, arguments.streed_python)
    summary = results.groupby(["limit", "learner"], sort=False).agg(
        error=("error", gmean if arguments.regression else "mean"),
        seconds=("seconds", "sum"),
        median_seconds=("seconds", "median"),
    )
    print(summary.round(3).to_string())
    if arguments.csv:
        results.to_csv(arguments.csv, index=False)


if __name__ == "__main__":
    main()
