"""Compare Poisson and survival trees with rpart, pruned by cross-validation, on public tables.

Usage: python benchmarks/events.py DIRECTORY

It needs Rscript with rpart, survival, MASS, AER and pscl, whose tables it uses, and statsmodels for one
more table. DIRECTORY caches the tables and rpart's results. Times are CPU times on one thread.
"""

import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

from mdltree import MDLSurvivalTree, MDLTreeRegressor
from mdltree.evaluation.events import compute_deviances, count_concordant_pairs

N_FOLDS, MAX_ROWS_FOR_REPEATS = 5, 1000


def run_r(command: str, directory: Path) -> None:
    subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), command, directory], check=True)


def write_tables(directory: Path) -> None:
    from statsmodels.datasets import randhie

    run_r("tables", directory)
    visits = randhie.load_pandas().data.rename(columns={"mdvis": "events"})
    visits.assign(exposure=1).to_csv(directory / "poisson-randhie.csv", index=False)


def fit_tree(rows: pd.DataFrame, is_survival: bool) -> MDLSurvivalTree | MDLTreeRegressor:
    X = rows.drop(columns=["events", "exposure"])
    if is_survival:
        return MDLSurvivalTree(n_jobs=1).fit(X, rows[["events", "exposure"]])
    return MDLTreeRegressor(criterion="poisson", n_jobs=1).fit(X, rows.events, exposure=rows.exposure)


def compute_score(test: pd.DataFrame, rates: np.ndarray, is_survival: bool) -> float:
    """Return the concordance, or the mean deviance."""
    events, exposure = test.events.to_numpy(float), test.exposure.to_numpy(float)
    if is_survival:
        return np.divide(*count_concordant_pairs(events, exposure, rates, np.ones(len(test))))
    return compute_deviances(events, rates * exposure).mean()


def compare_learners(path: Path) -> dict[str, float]:
    table, is_survival = pd.read_csv(path), path.stem.startswith("survival")
    n_repeats = 4 if len(table) <= MAX_ROWS_FOR_REPEATS else 1
    splitter = RepeatedStratifiedKFold(n_splits=N_FOLDS, n_repeats=n_repeats, random_state=0)
    folds = list(splitter.split(table, table.events > 0))
    if not path.with_suffix(".rpart").exists():
        path.with_suffix(".folds").write_text(
            "".join(" ".join(map(str, test + 1)) + "\n" for _, test in folds)
        )
        run_r(path.stem, path.parent)
    peer, results = pd.read_csv(path.with_suffix(".rpart")), []
    fit_tree(table.head(500), is_survival)  # Loads the kernels.
    for train_rows, test_rows in folds:
        train, test, rpart = table.iloc[train_rows], table.iloc[test_rows], peer[: len(test_rows)]
        peer, start = peer[len(test_rows) :], time.process_time()
        model = fit_tree(train, is_survival)
        seconds = time.process_time() - start
        rates = {"mdltree": model.predict(test), "rpart": rpart.rate, "rpart 1-SE": rpart.rate_1se}
        results.append(
            {name: compute_score(test, np.asarray(values), is_survival) for name, values in rates.items()}
            | {"leaves": model.tree_.n_leaves, "rpart leaves": rpart.leaves.mean()}
            | {
                "1-SE leaves": rpart.leaves_1se.mean(),
                "ms": 1e3 * seconds,
                "rpart ms": 1e3 * rpart.seconds.mean(),
            }
        )
    return {"rows": len(table), **pd.DataFrame(results).mean()}


def main() -> None:
    directory = Path(sys.argv[1])
    directory.mkdir(exist_ok=True)
    if not any(directory.glob("*.csv")):
        write_tables(directory)
    warnings.simplefilter("ignore")
    for task, metric in (("poisson", "mean deviance"), ("survival", "concordance")):
        paths = sorted(directory.glob(f"{task}-*.csv"))
        results = pd.DataFrame({path.stem.partition("-")[2]: compare_learners(path) for path in paths}).T
        results.loc["geometric mean"] = np.exp(np.log(results).mean())
        print(f"{task}: {metric}\n{results.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
