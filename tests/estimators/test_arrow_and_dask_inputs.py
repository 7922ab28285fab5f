import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mdltree import MDLTreeClassifier, MDLTreeRegressor
from mdltree.data.conversion import convert_to_table


@pytest.mark.parametrize("is_ordered", [False, True])
def test_arrow_dictionary_equals_the_pandas_categorical(is_ordered):
    chunks = [
        pa.DictionaryArray.from_arrays(indices, values, ordered=is_ordered)
        for indices, values in [([3, 1, None, 0], ["low", None, "unused", "high"]), ([1, 0], ["high", "max"])]
    ]
    values = ["high", None, None, "low", "max", "high"]
    frame = pd.DataFrame({"x": pd.Categorical(values, ["low", "unused", "high", "max"], is_ordered)})
    column, codes = convert_to_table(pa.table({"x": pa.chunked_array(chunks)}))["x"]
    expected_column, expected_codes = convert_to_table(frame)["x"]
    assert (column, codes.tolist()) == (expected_column, expected_codes.tolist())


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_dask_predictions_can_be_assigned_and_scored_on_a_parquet_frame(tmp_path, estimator):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(400, 4)), columns=["x", "weight", "a", "b"])
    data["y"] = (data["x"] + rng.normal(0, 0.2, 400) > 0.5).astype(int)
    model = estimator().fit(data[["x"]], data["y"])
    with dask.config.set(scheduler="synchronous"):
        dd.from_pandas(data, npartitions=8).to_parquet(tmp_path, write_index=False)
        frame = dd.read_parquet(tmp_path)
        for weight in (None, "weight"):
            expected = model.score(data[["x"]], data["y"], weight and data[weight])
            assert model.score(frame[["x"]], frame["y"], weight and frame[weight]) == expected
        frame["p"] = model.predict(frame.drop(columns=["y", "weight", "a", "b"]))
        assert frame[["p", "y"]].compute()["p"].tolist() == model.predict(data[["x"]]).tolist()
