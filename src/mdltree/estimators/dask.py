"""Dask collections as input: their partitions, the executor that fits them, and lazy predictions."""

import sys
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, wraps
from typing import Any

import numpy as np

from mdltree.data.table import Table
from mdltree.data.units import bind_unit_context
from mdltree.errors import DataError
from mdltree.runtime.executors.base import Executor
from mdltree.runtime.executors.cluster import DaskExecutor
from mdltree.runtime.executors.disk import DiskExecutor

type PredictionMethod = Callable[..., Any]


def is_dask_collection(data: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)


def create_executor(n_jobs: int | None) -> Executor:
    """Use the current `distributed.Client`. Without one, stream through temporary files."""
    try:
        client = sys.modules["distributed"].get_client()
    except KeyError, ValueError:
        return DiskExecutor(n_jobs=n_jobs)
    return DaskExecutor(client)


def make_empty_partition(X: Any) -> Any:
    """Return a pandas frame or an array with the columns of `X` and no rows."""
    return np.empty((0, X.shape[1])) if _is_dask_array(X) else X._meta


def list_partitions(X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any = None) -> list[list[Any]]:
    """Return the row partitions of each collection, as `dask.delayed` objects, or None for each."""
    collections = [X, y, sample_weight, groups, exposure]
    if y is None or not all(item is None or is_dask_collection(item) for item in collections):
        raise DataError(
            "X is a Dask collection, so y and sample_weight must be Dask collections too, "
            "such as frame['y']. The same applies to groups and exposure."
        )
    partitions = [None if item is None else _convert_to_delayed(item) for item in collections]
    check_equal_lengths("partitions", partitions)
    return [items or [None] * len(partitions[0] or ()) for items in partitions]


def check_equal_lengths(unit: str, arguments: Sequence[Any]) -> None:
    """`arguments` are those of `fit`, each of which may be None. `unit` names what their lengths count."""
    names = ("X", "y", "sample_weight", "groups", "exposure")
    lengths = {name: len(item) for name, item in zip(names, arguments, strict=True) if item is not None}
    if len(set(lengths.values())) > 1:
        details = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The numbers of {unit} differ: {details}. Select them all from one Dask frame.")


def support_dask_input(method: PredictionMethod) -> PredictionMethod:
    """Decorate a prediction method so that it returns a lazy Dask array for a Dask collection."""

    @wraps(method)
    def dispatch_prediction(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if is_dask_collection(X):
            return _predict_lazily(self, method.__name__, X, args, kwargs)
        return method(self, X, *args, **kwargs)

    return dispatch_prediction


def support_dask_score(
    estimator_score: Callable[..., float], metric: Callable[..., float]
) -> Callable[..., float]:
    """Extend a `score` method to Dask collections. Only targets, predictions and weights are collected."""

    @wraps(estimator_score)
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        if not is_dask_collection(X):
            return estimator_score(self, X, y, sample_weight)
        partitions = list_partitions(self.predict(X), y, sample_weight, None)[:3]
        predictions, targets, weights = sys.modules["dask"].compute(*partitions)
        weights = None if sample_weight is None else np.concatenate(weights)
        return metric(np.concatenate(targets), np.concatenate(predictions), sample_weight=weights)

    return score


def _is_dask_array(collection: Any) -> bool:
    return hasattr(collection, "chunks")


def _convert_to_delayed(collection: Any) -> list[Any]:
    # If their graphs were optimized separately, X and y could be read with different partitions.
    if _is_dask_array(collection):
        rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(rows.to_delayed(optimize_graph=False).ravel())
    return collection.to_delayed(optimize_graph=False)


def _predict_lazily(estimator: Any, method_name: str, X: Any, args: Any, kwargs: Any) -> Any:
    estimator._check_fitted()
    # A copy, because the estimator may be fitted again before the result is computed.
    predict = partial(_call_method, getattr(copy(estimator), method_name), args, kwargs)
    empty_columns = (
        (column, np.empty(0, np.int32 if column.is_categorical else float))
        for column in estimator.tree_.tested_columns
    )
    empty_result = predict(Table.from_columns(empty_columns, 0))
    task = partial(_predict_partition, bind_unit_context(predict), empty_result)
    if not _is_dask_array(X):
        import dask.array as da

        # `map_partitions` would let a column selection merge partitions, which then differ from the frame's.
        shape = (np.nan, *empty_result.shape[1:])
        predictions = map(sys.modules["dask"].delayed(task), _convert_to_delayed(X))
        return da.concatenate([da.from_delayed(item, shape, meta=empty_result) for item in predictions])
    rows = X.rechunk({1: -1})
    chunks = (rows.chunks[0], *empty_result.shape[1:])
    drop_axis = [1] if empty_result.ndim == 1 else []
    return rows.map_blocks(task, chunks=chunks, drop_axis=drop_axis, meta=empty_result)


def _call_method(method: PredictionMethod, args: Any, kwargs: Any, rows: Any) -> Any:
    return method(rows, *args, **kwargs)


def _predict_partition(predict: Callable[[Any], np.ndarray], empty_result: np.ndarray, rows: Any) -> Any:
    return predict(rows) if len(rows) else empty_result
