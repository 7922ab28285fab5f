"""Fit tables with very many columns, classes or categories from the command line, under a memory limit.

    python benchmarks/extreme_shapes.py

A process whose resident memory exceeds the limit is killed, and reported as failed.
"""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import pandas as pd
import psutil

import mdltree

MEMORY_LIMIT_BYTES = 10**9


def generate_many_columns(rng):
    X = pd.DataFrame(rng.normal(size=(200, 20_000)).round(3)).add_prefix("x")
    return X, np.where(X.x7 + X.x12345 > 0, "yes", "no")


def generate_many_classes(rng):
    y = rng.integers(1000, size=50_000)
    X = pd.DataFrame((rng.normal(size=(1000, 10))[y] + rng.normal(size=(len(y), 10)) / 4).round(4))
    return X.add_prefix("x"), np.char.add("class ", y.astype(str))


def generate_many_categories(rng):
    codes = rng.permutation(50_000) % 5000
    y = np.where(rng.random(len(codes)) < 0.9, codes % 20, rng.integers(20, size=len(codes)))
    X = pd.DataFrame({"shop": np.char.add("shop ", codes.astype(str)), "x": rng.normal(size=len(y))})
    return X, np.char.add("class ", y.astype(str))


def fit_with_memory_limit(data_path, model_path):
    """Return the seconds, peak resident bytes and exit status of `mdltree fit`."""
    executable = Path(sys.executable).with_name("mdltree")
    command = [executable, "fit", data_path, "--target", "label", "-o", model_path]
    start, peak_bytes = perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak_bytes = max(peak_bytes, process.memory_info().rss)
        if peak_bytes > MEMORY_LIMIT_BYTES:
            process.kill()
        sleep(0.005)
    return perf_counter() - start, peak_bytes, process.returncode


def main():
    with tempfile.TemporaryDirectory() as directory:
        data_path, model_path = Path(directory, "table.csv"), Path(directory, "model.json")
        for generate_table in (generate_many_columns, generate_many_classes, generate_many_categories):
            X, y = generate_table(np.random.default_rng(0))
            X.assign(label=y).to_csv(data_path, index=False)
            fit_with_memory_limit(data_path, model_path)  # Warm-up: exclude compilation.
            seconds, peak_bytes, status = fit_with_memory_limit(data_path, model_path)
            if status:
                outcome = "FAILED"
            else:
                tree = mdltree.load(model_path)
                n_categories = sum(len(column.levels) for column in tree.columns)
                outcome = f"{tree.n_leaves:,} leaves, {n_categories:,} categories kept"
            shape = f"{len(X):,} x {X.shape[1]:,}, {len(set(y)):,} classes"
            print(f"{shape}: {seconds:.1f} s, {peak_bytes / 1e6:.0f} MB, {outcome}")


if __name__ == "__main__":
    main()
