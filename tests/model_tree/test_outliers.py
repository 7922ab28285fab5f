"""Every row counts in the total of a model tree's predictions, but outliers do not choose its terms."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from mdltree import MDLModelTreeRegressor
from mdltree.errors import SentinelWarning
from mdltree.model_tree import sample

ROW_COUNT = 3000


@pytest.fixture
def table():
    """Return features, a linear target, and a uniform random number for each row."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=["a", "b", "c"])
    return X, 500 + 60 * X["a"] + rng.normal(0, 50, ROW_COUNT), rng.random(ROW_COUNT)


def test_random_large_claims_raise_every_prediction_equally(table):
    X, central, uniform = table
    y = central.where(uniform > 0.02, 50_000 + central)
    model = MDLModelTreeRegressor().fit(X, y)
    assert model.tree_.n_terms == 1
    assert model.predict(X) == pytest.approx(y.mean() + 60 * X["a"], abs=20)
    assert model.tree_.null_prediction == pytest.approx(y.mean())


def test_large_values_that_a_feature_determines_are_predicted(table):
    X, central, _ = table
    y = central + 50_000 * (X["b"] > 1.7)
    assert MDLModelTreeRegressor().fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("max_sample_rows", [2000, 40_000])
def test_one_sentinel_counts_in_the_total_and_gives_one_warning(table, monkeypatch, max_sample_rows):
    monkeypatch.setattr(sample, "MAX_SAMPLE_ROWS", max_sample_rows)
    X, y, _ = table
    y[7] = 1e12
    with pytest.warns(SentinelWarning, match="1e12") as records:
        model = MDLModelTreeRegressor().fit(X, y)
    assert len(records) == 1
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-4)


def test_pareto_claims_keep_their_total_on_any_partitioning(table):
    X, _, uniform = table
    y = 100 * np.exp(X["a"] / 2) * uniform ** (-1 / 1.1)
    y[7] = 43 * y.max()
    predictions = MDLModelTreeRegressor().fit(X, y).predict(X)
    assert predictions.sum() == pytest.approx(y.sum(), rel=1e-4)
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    streamed = MDLModelTreeRegressor().fit(frame[list(X)], frame["y"])
    assert streamed.predict(X).tolist() == predictions.tolist()
