import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mdltree import adequacy
from mdltree.inspection import conflicts
from tests.textbook import WEATHER, make_random_table


def find_conflicts_with_groupby(frame):
    groups = [
        group.y for _, group in frame.groupby(list(frame.columns[:-1]), dropna=False) if group.y.nunique() > 1
    ]
    return sorted(list(y.index) for y in groups), sum(len(y) - y.value_counts().max() for y in groups)


def find_conflicts_with_adequacy(frame):
    consistency = adequacy(frame, "y")
    return [
        consistency.rows[consistency.conflicts == n + 1].tolist() for n in range(consistency.n_conflicts)
    ], consistency.n_errors


def test_weather_has_conflicts_only_without_outlook():
    assert adequacy(WEATHER, "play").is_adequate
    consistency = adequacy(WEATHER, "play", ignore=["outlook"])
    assert (consistency.n_conflicts, consistency.n_conflicting, consistency.error_floor) == (
        4,
        8,
        approx(4 / 14),
    )
    assert consistency.records()[:2] == [
        {"conflict": 1, "row": 0, "class": "no"},
        {"conflict": 1, "row": 2, "class": "yes"},
    ]
    assert "misclassifies at least 4 of the 14 training rows (29%)" in str(consistency)
    assert adequacy(WEATHER[["play"]], "play").n_errors == 5


@pytest.mark.parametrize("seed", range(20))
def test_conflicts_match_groupby(seed):
    frame = make_random_table(seed)
    assert find_conflicts_with_adequacy(frame) == find_conflicts_with_groupby(frame)


def test_duplicates_are_found_among_many_distinct_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((50_000, 9), np.float32)).add_prefix("x").assign(y=0)
    frame.iloc[[10, 20, 30], :-1] = frame.iloc[[40_000, 40_001, 40_002], :-1].to_numpy()
    frame.loc[[10, 20], "y"], frame.loc[20, "x8"] = 1, 2
    assert find_conflicts_with_adequacy(frame) == ([[10, 40_000]], 1)


def test_conflicts_are_exact_when_every_hash_collides(monkeypatch):
    monkeypatch.setattr(conflicts, "hash_values", lambda column, array: np.zeros(len(array), np.uint64))
    for frame in map(make_random_table, range(5)):
        assert find_conflicts_with_adequacy(frame) == find_conflicts_with_groupby(frame)


def test_signed_zeros_and_signed_nans_are_equal():
    frame = pd.DataFrame({"x": [0.0, -0.0, np.nan, -np.nan], "y": list("abab")})
    assert find_conflicts_with_adequacy(frame) == ([[0, 1], [2, 3]], 2)


def test_row_indices_refer_to_the_input_and_errors_are_weighted():
    frame = pd.DataFrame({"x": [1, 1, 1, 1, 2], "y": [None, "a", "b", "b", "a"], "n": [9, 5, 0, 2, 3]})
    consistency = adequacy(frame, "y", sample_weight="n")
    assert (consistency.rows.tolist(), consistency.n_errors, consistency.error_floor) == ([1, 3], 2, 0.2)
