"""Measure tables larger than memory: peak memory, the overhead of streaming, and a local Dask cluster.

    python benchmarks/large_tables.py DATA_DIRECTORY {memory,streaming,cluster} [--million-rows N]

The tables are written to DATA_DIRECTORY once and then reused. 50 million rows take 7.5 GB, and fitting them
takes twice that in temporary files. `memory` and `streaming` time complete `mdltree fit` processes.

The cluster listens only on loopback. The Dask interfaces of XGBoost and LightGBM listen on every interface,
and no setting changes that. `cluster` therefore runs only where loopback is the sole interface:

    unshare --net --map-root-user sh -c 'ip link set lo up; python benchmarks/large_tables.py DATA cluster'
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import mdltree

MILLION = 1_000_000
N_WORKERS = 2
N_REPEATS = 3
TEXT_COLUMNS = ["town", "plan"]


def generate_million_rows(seed):
    """Generate 18 numeric features, 2 text features, and a noisy class that depends on 7 of them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(18, MILLION))
    town, plan = rng.integers(0, [[50], [4]], (2, MILLION))
    score = x[0] + x[1] * x[2] + np.abs(x[3]) - 0.8 + (x[4] > 1) + 0.8 * (town % 3 == 0) - 0.7 * (plan == 1)
    x[4, rng.random(MILLION) < 0.05] = np.nan
    columns = {f"x{index:02}": pa.array(values, from_pandas=True) for index, values in enumerate(x)}
    columns["town"] = pa.array([f"town {number}" for number in range(50)]).take(town)
    columns["plan"] = pa.array(["basic", "plus", "pro", "team"]).take(plan)
    return pa.table(columns | {"label": score + rng.normal(size=MILLION) > 0})


def ensure_parquet_file(data_directory, n_millions):
    path = Path(data_directory, f"{n_millions}m.parquet")
    if not path.exists():
        temporary_path = path.with_suffix(".part")
        with pq.ParquetWriter(temporary_path, generate_million_rows(0).schema) as writer:
            for seed in range(n_millions):
                writer.write_table(generate_million_rows(seed))
        temporary_path.rename(path)
    return path


def compile_kernels():
    table = generate_million_rows(0)
    mdltree.MDLTreeClassifier(n_jobs=2).fit(table.select(range(3)), table["label"])


def run_fit(path, memory_limit):
    """Run `mdltree fit`, print its resource usage, and return its seconds and the model file's text."""
    executable = Path(sys.executable).with_name("mdltree")
    with TemporaryDirectory() as directory:
        model_path = Path(directory, "model.json")
        command = [executable, "fit", path, "--target", "label", "-o", model_path, "--memory", memory_limit]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit("The fit failed.")
        print(
            f"{path.name} --memory {memory_limit}: {seconds:.1f} s, "
            f"CPU {usage.ru_utime + usage.ru_stime:.1f} s, peak {usage.ru_maxrss / 2**20:.2f} GiB, "
            f"{mdltree.load(model_path).n_leaves:,} leaves"
        )
        return seconds, model_path.read_text()


def measure_memory(path):
    run_fit(path, "2G")


def measure_streaming(path):
    in_memory_seconds, in_memory_model = run_fit(path, "1T")
    streamed_seconds, streamed_model = run_fit(path, "2G")
    print(
        f"Streaming takes {streamed_seconds / in_memory_seconds:.2f} times as long. "
        f"Same model: {in_memory_model == streamed_model}"
    )


def time_fit(label, estimator, X, y):
    durations = []
    for _ in range(N_REPEATS):
        start = time.perf_counter()
        estimator.fit(X, y)
        durations.append(time.perf_counter() - start)
    print(f"{label}: {median(durations):.1f} s (of {', '.join(f'{seconds:.1f}' for seconds in durations)})")
    return estimator


def read_row_group(path, index):
    return pq.ParquetFile(path, read_dictionary=TEXT_COLUMNS).read_row_group(index).to_pandas()


def measure_cluster(path):
    """Every learner starts with the rows in memory, and with text as categories."""
    import dask.dataframe as dd
    import lightgbm.dask
    import psutil
    import xgboost.dask
    from distributed import Client, LocalCluster, wait

    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        sys.exit("The baselines would listen beyond loopback. Run this in a network namespace; see --help.")

    with (
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster),
    ):
        n_row_groups = pq.ParquetFile(path).num_row_groups
        frame = dd.from_map(partial(read_row_group, path), range(n_row_groups)).persist()
        wait(frame)
        X, y = frame.drop(columns="label"), frame.label
        cluster_tree = time_fit("mdltree on the cluster", mdltree.MDLTreeClassifier(), X, y).tree_
        texts = pq.read_table(path, columns=TEXT_COLUMNS).to_pydict()
        X = X.assign(
            **{name: X[name].cat.set_categories(sorted(set(values))) for name, values in texts.items()}
        ).persist()
        y = y.astype(int).persist()
        wait([X, y])
        tracker_config = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
        baselines = {
            "XGBoost on the cluster, to its default depth of 6": xgboost.dask.DaskXGBClassifier(
                n_estimators=1, enable_categorical=True, coll_cfg=tracker_config
            ),
            "LightGBM on the cluster, to its default of 31 leaves": lightgbm.dask.DaskLGBMClassifier(
                n_estimators=1, verbose=-1
            ),
        }
        for label, baseline in baselines.items():
            time_fit(label, baseline, X, y)
    frame = pq.read_table(path, read_dictionary=TEXT_COLUMNS).to_pandas()
    X, y = frame.drop(columns="label"), frame.label
    local_tree = time_fit("mdltree in one process", mdltree.MDLTreeClassifier(n_jobs=N_WORKERS), X, y).tree_
    print(f"{cluster_tree.n_leaves:,} leaves. Same tree: {cluster_tree.nodes == local_tree.nodes}")


# The function, and its default size in millions of rows.
BENCHMARKS = {
    "memory": (measure_memory, 50),
    "streaming": (measure_streaming, 10),
    "cluster": (measure_cluster, 10),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_directory")
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("--million-rows", type=int)
    arguments = parser.parse_args()
    run_benchmark, default_millions = BENCHMARKS[arguments.benchmark]
    n_millions = arguments.million_rows or default_millions
    # Prepare in a worker process, because a child inherits its parent's peak memory statistic.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(compile_kernels).result()
        path = pool.submit(ensure_parquet_file, arguments.data_directory, n_millions).result()
    run_benchmark(path)


if __name__ == "__main__":
    main()
