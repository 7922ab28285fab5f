"""Mask cells at random, impute them, and compare the imputed values with the true ones.

    python benchmarks/imputation.py DATA_DIRECTORY

A method's score is the fraction that it closes of the error gap between mean-or-mode imputation and a
missForest-style random forest, with errors averaged over the tables. Times are CPU seconds to fit and impute.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import KNNImputer

import mdltree

TABLE_NAMES = [
    *("abalone", "autompg", "breast-cancer", "breast-w", "car", "cmc", "credit-a", "diabetes", "ecoli"),
    *("glass", "heart-c", "iris", "lymph", "stock", "tic-tac-toe", "vehicle", "vote", "wine"),
]
MASKED_FRACTIONS = (0.1, 0.3)
MAX_FOREST_ITERATIONS = 4
METRICS = ["category error", "numeric RMSE"]


def read_frame(data_directory, table_name):
    """Read a table with numeric columns as floats, and all others as categories."""
    frame = mdltree.read_table(next(Path(data_directory).rglob(f"{table_name}.arff")))
    numeric_columns = frame.select_dtypes("number").columns
    return frame.astype({name: float if name in numeric_columns else "category" for name in frame})


def mask_cells(frame, fraction):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < fraction)


def impute_mean_or_mode(frame):
    return frame.fillna(
        {name: column.mean() if column.dtype == float else column.mode()[0] for name, column in frame.items()}
    )


def encode_column(column):
    """Standardize numbers and one-hot encode categories. Missing values stay NaN."""
    if column.dtype == float:
        return ((column - column.mean()) / (column.std() or 1)).to_numpy()[:, None]
    return np.where(column.isna().to_numpy()[:, None], np.nan, pd.get_dummies(column))


def impute_with_knn(frame):
    blocks = [encode_column(column) for _, column in frame.items()]
    matrix = KNNImputer(keep_empty_features=True).fit_transform(np.hstack(blocks))
    imputed_blocks = np.split(matrix, np.cumsum([block.shape[1] for block in blocks[:-1]]), axis=1)
    columns = {}
    for (name, column), block in zip(frame.items(), imputed_blocks, strict=True):
        if column.dtype == float:
            columns[name] = block[:, 0] * column.std() + column.mean()
        else:
            columns[name] = column.cat.categories[block.argmax(axis=1)]
    return pd.DataFrame(columns)


def impute_with_forest(frame):
    """Run Stekhoven and Bühlmann's missForest with 100 trees, until the imputed values stop converging."""
    imputed, missing_mask, previous_change = impute_mean_or_mode(frame), frame.isna(), np.inf
    blocks = {name: encode_column(column) for name, column in imputed.items()}
    missing_counts = missing_mask.sum()
    incomplete_columns = missing_counts[missing_counts > 0].sort_values(kind="stable").index
    for _ in range(MAX_FOREST_ITERATIONS):
        previous = imputed.copy()
        for name in incomplete_columns:
            features = np.hstack([blocks[other] for other in frame if other != name])
            is_missing = missing_mask[name]
            forest_class = RandomForestRegressor if frame[name].dtype == float else RandomForestClassifier
            model = forest_class(100, max_features="sqrt", random_state=0)
            model.fit(features[~is_missing], frame[name][~is_missing])
            imputed.loc[is_missing, name] = model.predict(features[is_missing])
            blocks[name] = encode_column(imputed[name])
        change = np.nansum(compute_errors(previous, imputed, missing_mask))
        if change >= previous_change:
            return previous
        previous_change = change
    return imputed


METHODS = {
    "mean or mode": impute_mean_or_mode,
    "forest": impute_with_forest,
    "KNNImputer": impute_with_knn,
    "TreeImputer": lambda frame: mdltree.TreeImputer(n_jobs=1).fit(frame).transform(frame),
    "UnsupervisedTree": lambda frame: mdltree.UnsupervisedTree(n_jobs=1).fit(frame).impute(frame),
}


def compute_errors(expected_frame, imputed_frame, mask):
    """Return the error rate of categories, and the RMSE of numbers in standard deviations."""
    mismatches, squared_errors = [], []
    for name, column in expected_frame.items():
        expected, actual = column[mask[name]].to_numpy(), imputed_frame[name][mask[name]].to_numpy()
        if column.dtype == float:
            squared_errors.extend(((expected - actual) / (column.std() or 1)) ** 2)
        else:
            mismatches.extend(expected != actual)
    error_rate = np.mean(mismatches) if mismatches else np.nan
    rmse = np.sqrt(np.mean(squared_errors)) if squared_errors else np.nan
    return error_rate, rmse


def run_trial(trial):
    data_directory, table_name, fraction, method = trial
    warnings.simplefilter("ignore")
    original = read_frame(data_directory, table_name)
    frame = mask_cells(original, fraction)
    if method != "forest":
        METHODS[method](frame.head(100))  # Warm-up: exclude loading the kernels.
    start = time.process_time()
    imputed = METHODS[method](frame)
    seconds = time.process_time() - start
    errors = compute_errors(original, imputed, frame.isna() & original.notna())
    return table_name, fraction, method, *errors, seconds


def print_summary(results):
    for fraction, group in results.groupby("masked"):
        means = group.groupby("method", sort=False)[[*METRICS, "seconds"]].mean()
        for metric in METRICS:
            improvements = means[metric]["mean or mode"] - means[metric]
            means[f"% of gap, {metric}"] = 100 * improvements / improvements["forest"]
        means["speedup"] = means["seconds"]["forest"] / means["seconds"]
        print(f"\n{fraction:.0%} of cells masked in {group['table'].nunique()} tables")
        print(means.round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", help="searched recursively for the ARFF files")
    parser.add_argument("--tables", nargs="+", default=TABLE_NAMES)
    arguments = parser.parse_args()
    trials = product([arguments.data_directory], arguments.tables, MASKED_FRACTIONS, METHODS)
    with ProcessPoolExecutor() as pool:
        records = list(pool.map(run_trial, trials))
    results = pd.DataFrame(records, columns=["table", "masked", "method", *METRICS, "seconds"])
    print(results.pivot(index=["masked", "table"], columns="method", values=METRICS).round(3).to_string())
    print_summary(results)


if __name__ == "__main__":
    main()
