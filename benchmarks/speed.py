"""Compare speed with LightGBM, XGBoost, scikit-learn and YDF, from a pandas data frame to a fitted model.

    python benchmarks/speed.py DATA_DIRECTORY [fit|small|predict|memory|processes ...]

DATA_DIRECTORY holds the ARFF tables of `accuracy.py`. Every learner may use every core, and the boosting
libraries grow one tree with as many leaves as mdltree's. Runs are interleaved, and each time is the median of
five runs, or of fewer for slow ones.
"""

import os
import subprocess
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import lightgbm
import numpy as np
import pandas as pd
import psutil
import xgboost
import ydf
from accuracy import read_tables
from sklearn.tree import DecisionTreeClassifier
from speed_datasets import GENERATORS, read_flights

from mdltree import MDLTreeClassifier

N_TEST_ROWS = 200_000
TIME_BUDGET_SECONDS = 8  # A job is not repeated once its runs total this.
# The dataset name, and the number of training rows if it is synthetic.
DATASETS = [
    *(("numeric", 10**power) for power in range(3, 8)),
    *((name, n_rows) for name in ("mixed", "many-categories") for n_rows in (100_000, 1_000_000)),
    ("many-classes", 100_000),
    ("wide", 100_000),
    ("flights", None),
    ("letter", None),
]
BINARY_ONLY_LEARNERS = ("lightgbm", "xgboost")  # With more classes they grow one tree per class.
MAX_CELLS = {"sklearn": 3e7, "ydf": 3e7, "xgboost": 5e7}  # Above these, one fit takes many minutes.


def convert_text_to_categories(X):
    return X.astype(dict.fromkeys(X.select_dtypes("str"), "category"))


def align_categories(X, dtypes):
    """Give the columns in `dtypes` the categories that they had in training."""
    columns = {
        name: X[name].astype("category").cat.set_categories(dtype.categories)
        for name, dtype in dtypes.items()
    }
    return X.assign(**columns)


# Each of these takes (X, y, n_leaves) and returns a prediction function.
def fit_mdltree(X, y, _n_leaves):
    return MDLTreeClassifier().fit(X, y).predict


def fit_lightgbm(X, y, n_leaves):
    parameters = {"objective": "binary", "num_leaves": max(n_leaves, 2), "learning_rate": 1, "verbose": -1}
    model = lightgbm.train(parameters, lightgbm.Dataset(convert_text_to_categories(X), y), 1)
    return lambda rows: model.predict(convert_text_to_categories(rows)) > 0.5


def fit_xgboost(X, y, n_leaves):
    parameters = {"objective": "binary:logistic", "eta": 1, "grow_policy": "lossguide", "max_depth": 0}
    X = convert_text_to_categories(X)
    matrix = xgboost.QuantileDMatrix(X, y, enable_categorical=True)
    model = xgboost.train(parameters | {"max_leaves": n_leaves}, matrix, 1)
    dtypes = X.select_dtypes("category").dtypes.to_dict()
    return lambda rows: model.inplace_predict(align_categories(rows, dtypes)) > 0.5


def fit_sklearn(X, y, _n_leaves):
    """Text is ordinal-encoded, which is much faster for scikit-learn than one-hot encoding."""
    X = convert_text_to_categories(X)
    dtypes = X.select_dtypes("category").dtypes.to_dict()

    def encode_categories(rows):
        return rows.assign(**{name: rows[name].cat.codes for name in dtypes})

    model = DecisionTreeClassifier(random_state=0).fit(encode_categories(X), y)
    return lambda rows: model.predict(encode_categories(align_categories(rows, dtypes)))


def fit_ydf(X, y, _n_leaves):
    model = ydf.CartLearner(label="label").train(X.assign(label=y), verbose=0)
    return lambda rows: model.predict_class(rows).astype(int)


LEARNERS = {
    "mdltree": fit_mdltree,
    "lightgbm": fit_lightgbm,
    "xgboost": fit_xgboost,
    "sklearn": fit_sklearn,
    "ydf": fit_ydf,
}


def time_jobs(jobs, n_runs=5):
    """Return the median seconds and the last result of each job."""
    durations, results = {name: [] for name in jobs}, {}
    for _ in range(n_runs):
        for name, job in jobs.items():
            if sum(durations[name]) < TIME_BUDGET_SECONDS:
                sleep(0.02)  # The boosting libraries' threads busy-wait briefly after their work.
                start = perf_counter()
                results[name] = job()
                durations[name].append(perf_counter() - start)
    return {name: median(seconds) for name, seconds in durations.items()}, results


def load_dataset(data_directory, name, n_rows):
    """Return X_train, y_train, X_test and y_test."""
    if n_rows:
        X, y = GENERATORS[name](n_rows + N_TEST_ROWS, np.random.default_rng(0))
        return X[:n_rows].copy(), y[:n_rows], X[n_rows:].copy(), y[n_rows:]
    X, y = read_flights() if name == "flights" else read_tables(data_directory)[name]
    y = pd.Series(pd.factorize(y, sort=True)[0], X.index)
    is_test = np.random.default_rng(0).random(len(y)) < 0.2
    return X[~is_test], y[~is_test], X[is_test], y[is_test]


def print_timings(title, timings, remarks=None):
    print(title)
    for name, seconds in timings.items():
        remark = remarks[name] if remarks else ""
        print(f"  {name:18} {seconds:10.4g} s {seconds / timings['mdltree']:7.1f}x  {remark}", flush=True)


def measure_fit(data_directory):
    for dataset_name, n_rows in DATASETS:
        X, y, X_test, y_test = load_dataset(data_directory, dataset_name, n_rows)
        n_leaves = MDLTreeClassifier().fit(X, y).tree_.n_leaves
        jobs = {
            name: partial(fit_model, X, y, n_leaves)
            for name, fit_model in LEARNERS.items()
            if X.size <= MAX_CELLS.get(name, np.inf)
            and (y.nunique() == 2 or name not in BINARY_ONLY_LEARNERS)
        }
        timings, predictors = time_jobs(jobs)
        errors = {
            name: f"error {np.mean(predict(X_test) != y_test):.2%}" for name, predict in predictors.items()
        }
        print_timings(f"{dataset_name}, {len(X):,} x {X.shape[1]}, {n_leaves:,} leaves", timings, errors)


def measure_small_tables(data_directory):
    tables = read_tables(data_directory).values()
    jobs = {
        "mdltree": lambda: [MDLTreeClassifier().fit(X, y) for X, y in tables],
        "mdltree, effort 0": lambda: [MDLTreeClassifier(effort=0).fit(X, y) for X, y in tables],
        "sklearn": lambda: [DecisionTreeClassifier().fit(pd.get_dummies(X), y) for X, y in tables],
    }
    time_jobs(jobs, 1)  # Warm-up: exclude compilation.
    print_timings(f"All {len(tables)} tables", time_jobs(jobs, 7)[0])


def measure_prediction(data_directory):
    for dataset_name in ("numeric", "mixed"):
        X, y, *_ = load_dataset(data_directory, dataset_name, 100_000)
        n_leaves = MDLTreeClassifier().fit(X, y).tree_.n_leaves
        X_new, _ = GENERATORS[dataset_name](1_000_000, np.random.default_rng(1))
        jobs = {name: partial(fit_model(X, y, n_leaves), X_new) for name, fit_model in LEARNERS.items()}
        print_timings(f"Predict 1,000,000 {dataset_name} rows", time_jobs(jobs)[0])
    X, y, *_ = load_dataset(data_directory, "numeric", 100_000)
    model, baseline = MDLTreeClassifier().fit(X, y), DecisionTreeClassifier().fit(X.to_numpy(), y)
    records, arrays = X[:1000].to_dict("records"), X[:1000].to_numpy()[:, None]
    jobs = {
        "mdltree": lambda: list(map(model.predict, records)),
        "sklearn": lambda: list(map(baseline.predict, arrays)),
    }
    print_timings("Predict 1,000 rows, one at a time", time_jobs(jobs)[0])


def measure_peak_megabytes(learner_name, frame_path, n_leaves):
    """Return a fit's peak resident memory above that of the data frame. Call this in a new process."""
    X = pd.read_pickle(frame_path)
    y = X.pop("label")
    LEARNERS[learner_name](X[:2000], y[:2000], 10)  # Warm-up: exclude the learner's code.
    process, finished = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample_memory():
        while not finished.wait(0.001):
            samples.append(process.memory_info().rss)

    threading.Thread(target=sample_memory).start()
    LEARNERS[learner_name](X, y, n_leaves)
    finished.set()
    return (max(samples) - samples[0]) / 1e6


def measure_memory(data_directory):
    X, y, *_ = load_dataset(data_directory, "numeric", 1_000_000)
    n_leaves = MDLTreeClassifier().fit(X, y).tree_.n_leaves
    print(f"Peak memory above a data frame of {X.memory_usage().sum() / 1e6:.0f} MB")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        frame_path = Path(directory, "frame")
        X.assign(label=y).to_pickle(frame_path)
        for name in LEARNERS:
            megabytes = pool.submit(measure_peak_megabytes, name, frame_path, n_leaves).result()
            print(f"  {name:18} {megabytes:6.0f} MB", flush=True)


def measure_processes(data_directory):
    executable = Path(sys.executable).with_name("mdltree")
    fit_command = [executable, "fit", Path(data_directory, "credit-g.arff"), "--target", "class"]

    def run_command(command, **environment):
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)

    def fit_with_empty_cache():
        with tempfile.TemporaryDirectory() as cache_directory:
            run_command(fit_command, NUMBA_CACHE_DIR=cache_directory)

    jobs = {
        "mdltree": partial(run_command, fit_command),
        "import sklearn.tree": partial(run_command, [sys.executable, "-c", "import sklearn.tree"]),
        "mdltree --help": partial(run_command, [executable, "--help"]),
        "fit, empty cache": fit_with_empty_cache,
    }
    print_timings("Complete processes; mdltree fits credit-g", time_jobs(jobs, 9)[0])


BENCHMARKS = {
    "fit": measure_fit,
    "small": measure_small_tables,
    "predict": measure_prediction,
    "memory": measure_memory,
    "processes": measure_processes,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for benchmark_name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[benchmark_name](sys.argv[1])
