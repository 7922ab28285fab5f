"""Thresholds are exact for any binning, and are printed as they are applied."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdltree import MDLTreeClassifier, MDLTreeError
from mdltree.data.schema import ColumnType, to_microseconds
from mdltree.model.thresholds import choose_threshold


def fit_without_error(x, y):
    X = pd.DataFrame({"x": x})
    model = MDLTreeClassifier().fit(X, y)
    assert (model.predict(X) == y).all()
    return model.tree_


@pytest.mark.parametrize(
    ("rule", "n_leaves"),
    [
        (lambda x: x >= np.sort(x)[-40], 2),
        (lambda x: x > 0.123456, 2),
        (lambda x: (x > 0.5) & (x < 0.5005), 3),
    ],
)
def test_a_million_rows_are_split_exactly(rule, n_leaves):
    x, noise = np.random.default_rng(0).random((2, 1_000_000))
    X = pd.DataFrame({"x": x, "noise": noise})
    model = MDLTreeClassifier().fit(X, rule(x))
    assert (model.predict(X) == rule(x)).all()
    assert model.tree_.n_leaves == n_leaves


def test_stripes_inside_one_bin_are_found():
    x = np.random.default_rng(0).random(200_000)
    assert fit_without_error(x, (x > 0.4) & (x < 0.405) & (x * 1000 % 2 < 1)).n_leaves == 7


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (0.0, 1e-7),
        (20_000_000, 20_000_001),
        (1.0, np.nextafter(1.0, 2)),
        (0.0, 1e-310),
        (-5e-324, 0.0),
        (1e308, 1.7e308),
        (-1.7e308, 1.7e308),
        (1e308, np.inf),
        (-np.inf, -1e308),
        (-np.inf, np.inf),
        (2**53 + 2, 2**53 + 4),
        (pd.Timestamp("2024-05-01 12:00:00"), pd.Timestamp("2024-05-01 12:00:01")),
    ],
)
def test_close_and_extreme_values_are_separated(low, high):
    assert fit_without_error([low, high] * 20, [False, True] * 20).n_leaves == 2


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("type_", [np.float64, np.float32])
def test_many_values_of_every_magnitude_are_split_exactly(seed, type_):
    rng = np.random.default_rng(seed)
    max_exponent = np.log10(np.finfo(type_).max)
    x = np.append(
        rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-max_exponent - 3, max_exponent, 5000),
        [np.inf, -np.inf, 0, -0.0],
    )
    x = x.astype(type_)
    assert fit_without_error(x, x > np.sort(x)[rng.integers(50, 4950)]).n_leaves == 2


def test_integers_that_would_merge_are_rejected_with_the_column_name():
    with pytest.raises(MDLTreeError, match="'x'"):
        fit_without_error([2**53, 2**53 + 1] * 20, [False, True] * 20)


def test_thresholds_are_printed_short_and_as_dates():
    y = [False, True] * 20
    assert "x <= 0.00002" in str(fit_without_error([0.00001, 0.00003] * 20, y))
    assert "2024-01-16" in str(fit_without_error(pd.to_datetime(["2024-01-01", "2024-01-31"] * 20), y))


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True))
def test_a_threshold_lies_in_its_gap(pair):
    low, high = sorted(pair)
    assert low <= choose_threshold(ColumnType.NUMBER, low, high) < high


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=2, max_size=2, unique=True)
)
def test_a_time_lies_in_its_gap(pair):
    low, high = sorted(pair)
    assert low <= choose_threshold(ColumnType.DATE, to_microseconds(low), to_microseconds(high)) < high
