"""Compare the model tree with the plain tree and with 100 rounds of LightGBM.

    python benchmarks/model_trees.py classification DATA_DIRECTORY [--folds N] [--only model-tree,plain]
    python benchmarks/model_trees.py classification DATA_DIRECTORY --plot FILE [--peers FILE]
    python benchmarks/model_trees.py regression DATA_DIRECTORY
    python benchmarks/model_trees.py large

The tables and the classification folds are those of accuracy.py; --folds keeps the first N. Regression uses
five folds, and reports RMSE relative to that of CART with pruning tuned by cross-validation. Sizes and RMSE
ratios are geometric means. Seconds are the time of one fit, summed over tables. `large` fits 1,000,000 rows
of 28 generated columns, with at most 100 terms. --peers adds the learners of a file from `accuracy.py --csv`
to the plot of error against size.
"""

import argparse
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from accuracy import compute_metrics, make_folds, read_tables
from learners import FoldResult
from scipy.stats import gmean
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor
from speed_datasets import generate_numeric

import mdltree

LEARNERS = ("model-tree", "plain", "lightgbm")
PLOT_LABELS = {
    "model-tree": "mdltree, model tree",
    "plain": "mdltree, plain tree",
    "cart": "scikit-learn, defaults",
    "cart-cv": "scikit-learn, tuned",
    "c50": "C5.0",
    "rpart-cv": "rpart, tuned",
}


def make_estimator(name, is_regression, n_jobs, max_terms=None):
    suffix = "Regressor" if is_regression else "Classifier"
    if name == "lightgbm":
        import lightgbm

        return getattr(lightgbm, "LGBM" + suffix)(verbose=-1, n_jobs=n_jobs)
    if name == "plain":
        return getattr(mdltree, "MDLTree" + suffix)(n_jobs=n_jobs)
    return getattr(mdltree, "MDLModelTree" + suffix)(n_jobs=n_jobs, max_terms=max_terms)


def compute_cart_rmse(X, y, train_rows, test_rows):
    X, tree = pd.get_dummies(X), DecisionTreeRegressor(random_state=0)
    X_train, y_train = X.iloc[train_rows], y.iloc[train_rows]
    alphas = np.unique(tree.cost_complexity_pruning_path(X_train, y_train).ccp_alphas.clip(0))
    grid = {"ccp_alpha": np.unique(np.quantile(alphas, 1 - np.geomspace(1, 1 / len(alphas), 10)))}
    search = GridSearchCV(tree, grid, cv=KFold(5, shuffle=True, random_state=0), n_jobs=-1)
    return np.sqrt(
        np.mean((search.fit(X_train, y_train).predict(X.iloc[test_rows]) - y.iloc[test_rows]) ** 2)
    )


def evaluate_fold(model, X, y, train_rows, test_rows):
    X_train, y_train, X_test, y_test = (
        X.iloc[train_rows],
        y.iloc[train_rows],
        X.iloc[test_rows],
        y.iloc[test_rows],
    )
    start = perf_counter()
    model.fit(X_train, y_train)
    metrics = {"seconds": perf_counter() - start}
    if hasattr(model, "tree_"):
        metrics |= {"terms": model.tree_.n_terms, "coefficients": model.tree_.n_coefficients}
    else:
        metrics["terms"] = sum(tree["num_leaves"] - 1 for tree in model.booster_.dump_model()["tree_info"])
    if hasattr(model, "predict_proba"):
        probabilities = pd.DataFrame(model.predict_proba(X_test), columns=model.classes_)
        scores = compute_metrics(FoldResult(model.predict(X_test), probabilities, 0, 0, 0), y_test)
        return metrics | {"error": 100 * scores["error"], "brier": scores["brier"]}
    if hasattr(model, "predict_interval"):
        metrics["coverage"] = 100 * y_test.between(*model.predict_interval(X_test).T).mean()
    return metrics | {"rmse": np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))}


def load_tables(arguments):
    """Yield the name, features, target and folds of each table."""
    if arguments.task == "large":
        n_rows = arguments.large_rows
        X, y = generate_numeric(n_rows + n_rows // 10, np.random.default_rng(0))
        yield "large", pd.DataFrame(X), pd.Series(y), [(slice(n_rows), slice(n_rows, None))]
    elif arguments.task == "classification":
        for name, (X, y) in read_tables(arguments.data_directory).items():
            yield name, X, y, make_folds(y, 0)
    else:
        for path in sorted(Path(arguments.data_directory).glob("*.arff")):
            frame = mdltree.read_table(path)
            folds = list(KFold(5, shuffle=True, random_state=0).split(frame))
            yield path.stem, frame.iloc[:, :-1], frame.iloc[:, -1].astype(float), folds


def run_benchmark(arguments):
    records, is_regression = [], arguments.task == "regression"
    for index, (table_name, X, y, all_folds) in enumerate(load_tables(arguments)):
        # LightGBM rejects some characters in column names.
        X_numbered, folds = X.set_axis(range(X.shape[1]), axis=1), all_folds[: arguments.folds]
        for name in arguments.only.split(","):
            if name == "cart":
                rmse = np.mean([compute_cart_rmse(X, y, *fold) for fold in folds])
                records.append({"learner": name, "table": table_name, "rmse": rmse})
                continue
            model = make_estimator(
                name, is_regression, arguments.jobs, 100 if arguments.task == "large" else None
            )
            features = X_numbered if name == "lightgbm" else X
            if index == 0:  # Warm-up: exclude imports and compilation.
                model.fit(features.iloc[:200_000], y.iloc[:200_000])
            for fold in folds:
                records.append(
                    {"learner": name, "table": table_name, **evaluate_fold(model, features, y, *fold)}
                )
    return pd.DataFrame(records).groupby(["learner", "table"], sort=False).mean()


def plot_errors(summary, peers_path, output_path):
    from matplotlib.figure import Figure

    if peers_path:
        peers = pd.read_csv(peers_path).groupby("learner")
        splits = peers.leaves.agg(lambda counts: gmean((counts - 1).clip(lower=1)))
        summary = summary.combine_first(pd.DataFrame({"error": 100 * peers.error.mean(), "terms": splits}))
    axes = Figure(figsize=(7, 4), layout="constrained").subplots()
    if "lightgbm" in summary.index:  # A line, because its size is off the scale.
        axes.axhline(summary.error["lightgbm"], color="dimgray", linestyle=":")
        axes.text(1, summary.error["lightgbm"] + 0.08, "LightGBM, 100 rounds", color="dimgray")
    for name, row in summary[summary.index.isin(PLOT_LABELS)].iterrows():
        color = "tab:blue" if PLOT_LABELS[name].startswith("mdltree") else "dimgray"
        axes.scatter(row.terms, row.error, s=50, color=color)
        label_offset = (-25, 8) if name == "rpart-cv" else (7, -3)  # C5.0 has nearly the same error.
        axes.annotate(
            PLOT_LABELS[name], (row.terms, row.error), label_offset, textcoords="offset points", color=color
        )
    axes.set(xlim=(0, 75), xlabel="splits and terms (geometric mean)", ylabel="mean test error, %")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(output_path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=("classification", "regression", "large"))
    parser.add_argument("data_directory", nargs="?")
    parser.add_argument("--only", help=f"default: {','.join(LEARNERS)}, and cart in regression")
    parser.add_argument("--folds", type=int)
    parser.add_argument("--large-rows", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--csv", help="output file for the metrics of each table")
    parser.add_argument("--plot", help="output file for a plot of error against size")
    parser.add_argument("--peers", help="input file from accuracy.py --csv")
    arguments = parser.parse_args()
    arguments.only = arguments.only or ",".join(LEARNERS + ("cart",) * (arguments.task == "regression"))
    warnings.simplefilter("ignore", UserWarning)  # Rare classes in folds, and unseen categories.
    results = run_benchmark(arguments)
    if arguments.csv:
        results.to_csv(arguments.csv)
    learners = set(results.index.get_level_values("learner"))
    if "cart" in learners:
        results["rmse"] = results.rmse.div(results.rmse["cart"], level="table")
    sizes = dict.fromkeys(("terms", "coefficients"), lambda counts: gmean(counts.clip(lower=1)))
    aggregations = {
        "error": "mean",
        "brier": "mean",
        "rmse": gmean,
        "coverage": "mean",
        **sizes,
        "seconds": "sum",
    }
    present = {name: function for name, function in aggregations.items() if name in results}
    summary = results.groupby("learner", sort=False).agg(present)
    print(summary.round(4).to_string())
    if {"model-tree", "lightgbm"} <= learners:
        speedup = summary.seconds["lightgbm"] / summary.seconds["model-tree"]
        print(f"\nThe model tree fits {speedup:.2f} times as fast as LightGBM")
    if arguments.plot:
        plot_errors(summary, arguments.peers, arguments.plot)
    if "error" in results and {"model-tree", "plain"} <= learners:
        losses = results.error["model-tree"] - results.error["plain"]
        print(f"\nLargest loss against the plain tree: {losses.max():.1f} points on {losses.idxmax()}")


if __name__ == "__main__":
    main()
