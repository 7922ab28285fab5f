"""`assume_units` applies to lazy predictions, wherever and whenever they are computed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, assume_units
from mdltree.errors import UnconfirmedUnitError


def test_assume_units_reaches_dask_workers():
    naive = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=100)})
    y = np.arange(100) >= 50
    model = MDLTreeClassifier().fit(naive, y)
    zoned = dd.from_pandas(naive.assign(time=naive["time"].dt.tz_localize("UTC")), npartitions=2)
    with pytest.raises(UnconfirmedUnitError):
        model.predict(zoned).compute()
    with assume_units():
        predictions = model.predict(zoned)
    assert predictions.compute().tolist() == y.tolist()
