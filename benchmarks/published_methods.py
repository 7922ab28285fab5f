"""Compare the three methods' size and error on Quinlan and Rivest's problems, and their fit time on letter.

    python benchmarks/published_methods.py DATA_DIRECTORY [accuracy|speed]

DATA_DIRECTORY holds hypothyroid.arff, credit-a.arff and letter.arff, whose last column is the class.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

from mdltree import ID3Classifier, MDLTreeClassifier, QuinlanRivestClassifier, read_table
from mdltree.errors import UnseenLevelWarning

METHODS = {"id3": ID3Classifier, "quinlan-rivest": QuinlanRivestClassifier, "mdl": MDLTreeClassifier}
N_TRIALS = 10
N_TRAINING_ROWS = 1_000
N_TEST_ROWS = 10_000
NOISE_RATE = 0.1
N_TIMINGS = 40
# Top, upper left, upper right, middle, lower left, lower right and bottom, for the digits 0 to 9.
LED_SEGMENTS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"


def generate_digits(rng, n_rows):
    """Generate seven-segment digits with 10% of the segments flipped. The Bayes error is 26%."""
    segments = np.array([[segment == "1" for segment in digit] for digit in LED_SEGMENTS.split()])
    y = rng.integers(0, 10, n_rows)
    return pd.DataFrame(segments[y] ^ (rng.random((n_rows, 7)) < NOISE_RATE)).add_prefix("s"), y


def generate_disjunction(rng, n_rows):
    """Generate (a0 a1 a2) or (a3 a4 a5) or (a6 a7 a8) with 10% of the labels flipped: the Bayes error."""
    bits = rng.random((n_rows, 10)) < 0.5
    y = bits[:, :9].reshape(-1, 3, 3).all(axis=2).any(axis=1) ^ (rng.random(n_rows) < NOISE_RATE)
    return pd.DataFrame(bits).add_prefix("a"), y


def iter_synthetic_trials(generate_rows):
    for seed in range(N_TRIALS):
        rng = np.random.default_rng(seed)
        yield generate_rows(rng, N_TRAINING_ROWS), generate_rows(rng, N_TEST_ROWS)


def read_features_and_target(path):
    frame = read_table(path)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def iter_folds(path):
    X, y = read_features_and_target(path)
    for train_rows, test_rows in KFold(N_TRIALS, shuffle=True, random_state=0).split(X):
        yield (X.iloc[train_rows], y.iloc[train_rows]), (X.iloc[test_rows], y.iloc[test_rows])


def compute_size_and_error(model, training_set, test_set):
    return model.fit(*training_set).tree_.n_leaves, 1 - model.score(*test_set)


def measure_accuracy(data_directory):
    warnings.simplefilter("ignore", UnseenLevelWarning)
    problems = {
        "hypothyroid": iter_folds(data_directory / "hypothyroid.arff"),
        "credit-a": iter_folds(data_directory / "credit-a.arff"),
        "digits": iter_synthetic_trials(generate_digits),
        "disjunction": iter_synthetic_trials(generate_disjunction),
    }
    print(f"{'':12}" + "".join(f"{name:>26}" for name in METHODS))
    for name, trials in problems.items():
        scores = [
            [compute_size_and_error(method(), *trial) for method in METHODS.values()] for trial in trials
        ]
        cells = [f"{n_leaves:11.1f} leaves {error:7.2%}" for n_leaves, error in np.mean(scores, axis=0)]
        print(f"{name:12}" + "".join(cells))


def time_fit(model, X, y):
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    model.fit(X, y)
    return time.process_time() - cpu_start, time.perf_counter() - wall_start


def measure_speed(data_directory):
    """Fits are interleaved, so that background load affects all equally. Means include garbage collection."""
    X, y = read_features_and_target(data_directory / "letter.arff")
    models = [ID3Classifier(), QuinlanRivestClassifier(), DecisionTreeClassifier(random_state=0)]
    for model in models:
        model.fit(X, y)  # Warm-up.
    seconds = np.array([[time_fit(model, X, y) for model in models] for _ in range(N_TIMINGS)])
    print(f"{'letter, ms per fit':26}{'CPU median':>12}{'CPU mean':>12}{'wall median':>12}{'leaves':>8}")
    for model, (cpu_ms, wall_ms) in zip(models, 1000 * seconds.transpose(1, 2, 0), strict=True):
        cells = "".join(f"{ms:12.0f}" for ms in (np.median(cpu_ms), cpu_ms.mean(), np.median(wall_ms)))
        print(f"{type(model).__name__:26}{cells}{model.tree_.n_leaves:8}")


BENCHMARKS = {"accuracy": measure_accuracy, "speed": measure_speed}

if __name__ == "__main__":
    for benchmark_name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[benchmark_name](Path(sys.argv[1]))
