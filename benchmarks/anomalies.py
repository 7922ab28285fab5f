"""Corrupt 0.5% of the cells, rank the rows by anomaly score, and count the corrupted rows in the top k.

    python benchmarks/anomalies.py DATA_DIRECTORY

k is the number of corrupted rows. There are two kinds of corruption. A swap replaces a value with a different
one from the same column, so only the rest of the row can reveal it. A scale error multiplies a number by ten,
and swaps a category.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from imputation import TABLE_NAMES, encode_column, impute_mean_or_mode, read_frame
from sklearn.ensemble import IsolationForest

import mdltree

CORRUPTED_FRACTION = 0.005


def corrupt_cells(frame, scale_numbers):
    """Return a corrupted copy of `frame`, and the indices of its corrupted rows."""
    rng, frame, corrupted_rows = np.random.default_rng(0), frame.copy(), set()
    candidates = np.argwhere(frame.notna().to_numpy() & (frame.nunique() > 1).to_numpy())
    n_cells = max(1, round(CORRUPTED_FRACTION * frame.size))
    for row, column_index in rng.choice(candidates, n_cells, replace=False):
        column, value = frame.iloc[:, column_index].dropna(), frame.iat[row, column_index]
        if scale_numbers and column.dtype == float and value != 0:
            frame.iat[row, column_index] = 10 * value
        else:
            frame.iat[row, column_index] = rng.choice(column[column != value])
        corrupted_rows.add(row)
    return frame, corrupted_rows


def count_detections(clean_frame, scale_numbers):
    frame, corrupted_rows = corrupt_cells(clean_frame, scale_numbers)
    k = len(corrupted_rows)
    mdltree_ranking = mdltree.anomalies(frame, top=3 * k)["row"].unique()
    encoded = np.hstack([encode_column(column) for _, column in impute_mean_or_mode(frame).items()])
    forest_ranking = IsolationForest(random_state=0).fit(encoded).score_samples(encoded).argsort()
    reported_rows = mdltree.anomalies(frame)["row"]
    return {
        "corrupted rows": k,
        "mdltree": len(corrupted_rows & set(mdltree_ranking[:k])),
        "IsolationForest": len(corrupted_rows & set(forest_ranking[:k])),
        "reported": len(reported_rows),
        "reported in corrupted rows": reported_rows.isin(corrupted_rows).sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", help="searched recursively for the ARFF files")
    parser.add_argument("--tables", nargs="+", default=TABLE_NAMES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    frames = {name: read_frame(arguments.data_directory, name) for name in arguments.tables}
    for title, scale_numbers in (("Swaps", False), ("Scale errors", True)):
        detections = {name: count_detections(frame, scale_numbers) for name, frame in frames.items()}
        results = pd.DataFrame(detections).T
        differences = results["mdltree"] - results["IsolationForest"]
        results.loc["all"] = results.sum()
        print(f"\n{title}: better on {(differences > 0).sum()} tables, worse on {(differences < 0).sum()}")
        print(results.to_string())
    clean_counts = {name: len(mdltree.anomalies(frame)) for name, frame in frames.items()}
    n_cells = sum(frame.size for frame in frames.values())
    print(f"\nUncorrupted: {sum(clean_counts.values())} of {n_cells:,} cells reported\n{clean_counts}")


if __name__ == "__main__":
    main()
