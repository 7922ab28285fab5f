"""A table whose tree has several levels of large nodes, and helpers to fit it in partitions."""

from functools import cache
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from mdltree import MDLTreeClassifier
from mdltree.learner.lookahead import MAX_LOOKAHEAD_ROWS

N_ROWS = 5 * MAX_LOOKAHEAD_ROWS
UNEVEN_BOUNDARIES = (0, 5, 1_000, 1_000, 300_000, N_ROWS - 300)  # Two partitions are empty.


@cache
def make_mixed_frame():
    """Text, missing values, a heavy tail, ties, dates, an identifier, and a category in the last rows."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=N_ROWS),
            "tail": rng.pareto(1.0, N_ROWS).astype(np.float32),
            "ties": np.where(rng.random(N_ROWS) < 0.7, 0, rng.normal(size=N_ROWS)),
            "town": rng.choice(["Ely", "Rye", "Wells", "Ayr", None], N_ROWS),
            "day": np.datetime64("2020-01-01", "us") + rng.integers(0, 900, N_ROWS).astype("timedelta64[D]"),
            "flag": rng.random(N_ROWS) < 0.3,
            "serial": rng.permutation(N_ROWS) + 1,
        }
    )
    frame.loc[rng.random(N_ROWS) < 0.1, "x"] = np.nan
    frame.loc[N_ROWS - 300 :, "town"] = "Zennor"
    score = (
        2.0 * (frame.x > 0.123456)
        + 1.5 * frame.x.isna()
        + 1.4 * (frame.ties > 0)
        - 1.2 * frame.town.isin(["Ely", "Ayr"])
        + (frame.day > "2021-02-03")
        + 0.5 * frame.flag
        + rng.normal(size=N_ROWS)
    )
    is_rare = (frame["tail"] > 15_000) | (frame.town == "Zennor")
    return frame.assign(
        amount=score + 9 * is_rare, label=np.where(is_rare, "rare", np.where(score > 1.3, "yes", "no"))
    )


@cache
def fit_reference_classifier():
    frame = make_mixed_frame()
    return MDLTreeClassifier(n_jobs=1).fit(drop_targets(frame), frame.label)


def drop_targets(frame):
    return frame.drop(columns=["amount", "label"])


def partition_frame(frame, boundaries):
    """Return a Dask frame that is split at the given row indices, with unchanged dtypes."""
    partitions = [frame.iloc[start:stop] for start, stop in pairwise([0, *boundaries, len(frame)])]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(pd.DataFrame, partitions, meta=frame.iloc[:0], enforce_metadata=False)


def assert_same_tree(tree, expected):
    assert tree.columns == expected.columns
    assert tree.targets == expected.targets
    assert tree.nodes == expected.nodes
    assert tree.bits == expected.bits
