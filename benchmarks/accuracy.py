"""Compare the test error, size and Brier score of mdltree's three methods and of other single trees.

    python benchmarks/accuracy.py DATA_DIRECTORY [--only mdl,c50] [--first-seed 3] [--plot FILE] [--csv FILE]

DATA_DIRECTORY holds ARFF files whose last column is the class (in wine, the first). Stratified 5-fold
cross-validation is repeated with three seeds for tables of up to 2,000 rows, and run once for larger ones.
Metrics are averaged over folds and then over tables, with the geometric mean for leaf counts. Seconds are
the time of one fit, summed over tables.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from learners import LEARNERS
from scipy.stats import gmean, wilcoxon
from sklearn.model_selection import StratifiedKFold

from mdltree import read_table


def read_tables(data_directory):
    """Return (X, y) by table name."""
    tables = {}
    for path in sorted(Path(data_directory).glob("*.arff")):
        frame = read_table(path)
        target = frame.columns[0 if path.stem == "wine" else -1]
        tables[path.stem] = frame.drop(columns=target), frame[target].astype(str)
    return tables


def make_folds(y, first_seed):
    n_repeats = 3 if len(y) <= 2000 else 1
    folds = []
    for seed in range(first_seed, first_seed + n_repeats):
        folds.extend(StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y))
    return folds


def compute_metrics(result, y_test):
    actual = y_test.to_numpy(object)
    one_hot = actual[:, None] == result.probabilities.columns.to_numpy(object)
    squared_errors = ((result.probabilities.to_numpy() - one_hot) ** 2).sum(axis=1)
    squared_errors[~one_hot.any(axis=1)] += 1  # A class that training did not contain has probability 0.
    return {
        "error": np.mean(result.predictions != actual),
        "brier": squared_errors.mean(),
        "leaves": result.n_decision_leaves,
        "all leaves": result.n_leaves,
        "seconds": result.seconds,
    }


def run_benchmark(tables, learner_names, first_seed=0):
    """Return the mean metrics of each learner on each table."""
    records = []
    for table_index, (table_name, (X, y)) in enumerate(tables.items()):
        folds = make_folds(y, first_seed)
        for learner_name in learner_names:
            cross_validate = LEARNERS[learner_name]
            if table_index == 0:
                list(cross_validate(X, y, folds[:1]))  # Warm-up: exclude imports and compilation.
            for result, (_, test_rows) in zip(cross_validate(X, y, folds), folds, strict=True):
                metrics = compute_metrics(result, y.iloc[test_rows])
                records.append({"learner": learner_name, "table": table_name, **metrics})
    return pd.DataFrame(records).groupby(["learner", "table"], sort=False).mean()


def summarize_results(results):
    aggregations = {"error": "mean", "leaves": gmean, "all leaves": gmean, "brier": "mean", "seconds": "sum"}
    summary = results.groupby("learner", sort=False).agg(aggregations)
    return summary.assign(error=100 * summary.error).round({**dict.fromkeys(aggregations, 2), "brier": 4})


def compare_errors(errors):
    """Compare the MDL tree with each other learner, paired by table."""
    comparisons = {}
    for learner_name in errors.columns.drop("mdl"):
        differences = (errors.mdl - errors[learner_name]).round(9)
        comparisons[learner_name] = {
            "wins": (differences < 0).sum(),
            "losses": (differences > 0).sum(),
            "signed-rank p": f"{wilcoxon(differences).pvalue:.2g}",
            "worst loss": f"{100 * differences.max():.1f} on {differences.idxmax()}",
        }
    return pd.DataFrame(comparisons).T


def plot_summary(summary, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 4), layout="constrained").subplots()
    for (name, row), marker in zip(summary.sort_values("error").iterrows(), "osD^vPX<>", strict=False):
        axes.scatter(row.leaves, row.error, s=60, marker=marker, label=name)
    axes.figure.legend(loc="outside right center", frameon=False, reverse=True)
    axes.set(xscale="log", xlabel="leaves in the decision view (geometric mean)", ylabel="mean test error, %")
    ticks = [5, 10, 20, 50, 100, 200]
    axes.set_xticks(ticks, ticks)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_directory")
    parser.add_argument("--only", default=",".join(LEARNERS), help="default: %(default)s")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--plot", help="output file for a plot of error against size")
    parser.add_argument("--csv", help="output file for the metrics of each table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # Rare classes in folds, and unseen categories.
    tables = read_tables(arguments.data_directory)
    results = run_benchmark(tables, arguments.only.split(","), arguments.first_seed)
    print(summarize_results(results).to_string())
    is_held_out = results.index.get_level_values("table").isin(list(tables)[1::2])
    print("\nOn every second table, which was held out during development:")
    print(summarize_results(results[is_held_out]).to_string())
    errors = results.error.unstack("learner")
    if "mdl" in errors and errors.shape[1] > 1:
        print("\n" + compare_errors(errors).to_string())
    if arguments.plot:
        plot_summary(summarize_results(results), arguments.plot)
    if arguments.csv:
        results.to_csv(arguments.csv)


if __name__ == "__main__":
    main()
