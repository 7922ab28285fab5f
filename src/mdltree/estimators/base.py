"""Base classes of the estimators: input validation, and the methods of a single fitted tree."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from mdltree.data.conversion import convert_to_array, convert_to_table, has_column_names, is_pandas
from mdltree.data.dataset import Dataset
from mdltree.data.roles import RawPartition, resolve_roles
from mdltree.data.table import ColumnData, Table
from mdltree.data.values import convert_to_category
from mdltree.data.weights import check_weight_mode, convert_weights_to_floats
from mdltree.errors import DataError, MDLTreeError
from mdltree.estimators.dask import is_dask_collection, support_dask_input
from mdltree.model.diagnostics import compute_importances
from mdltree.model.tree import Task, Tree
from mdltree.runtime.executors.base import MemoryExecutor
from mdltree.training import (
    CONSTRAINTS,
    METHODS,
    PUBLISHED_METHODS,
    TrainingConfiguration,
    fit_tree,
    prepare_dataset,
)


class TableEstimator(BaseEstimator):
    """An estimator that accepts any data frame or array without preprocessing."""

    categorical_features: Any = None
    n_jobs: int | None = None
    _column_labels: Any = None  # The labels of a pandas frame, if they are integers or tuples.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _convert_features(self, X: Any) -> Table:
        """Convert the training features, and record their count and names."""
        if is_dask_collection(X):
            raise DataError(
                f"{type(self).__name__} requires the whole table in memory. Pass X.compute(), or a sample."
            )
        table = convert_to_table(X if has_column_names(X) else self._validate_array(X), n_jobs=self.n_jobs)
        if not table.n_rows:
            raise DataError("The table has no rows to fit.")
        self._record_features(X, table)
        return self._apply_categorical_features(table)

    def _record_features(self, X: Any, table: Table) -> None:
        self.n_features_in_ = len(table.columns)
        self._column_labels = X.columns if is_pandas(X) and not has_column_names(X) else None
        if has_column_names(X):
            self.feature_names_in_ = np.array(table.column_names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _apply_categorical_features(self, table: Table) -> Table:
        names = self._resolve_categorical_features(table)
        if not names:
            return table
        columns = (
            convert_to_category(column, array) if column.name in names else (column, array)
            for column, array in table.iter_columns()
        )
        return Table.from_columns(columns, table.n_rows)

    def _resolve_categorical_features(self, table: Table) -> set[str]:
        selection = self.categorical_features
        if selection is None or (isinstance(selection, str) and selection == "from_dtype"):
            return set()
        selection = [selection] if np.isscalar(selection) else list(selection)
        if all(isinstance(item, str) for item in selection):
            return set(table.select_columns(selection).column_names)
        try:
            return set(np.array(table.column_names, object)[np.array(selection)])
        except IndexError as error:
            raise MDLTreeError(
                f"categorical_features must be column names, indices below {len(table.columns)}, "
                "or a boolean mask of that length."
            ) from error

    def _validate_array(self, X: Any, min_rows: int = 1) -> Any:
        if is_pandas(X):
            return X
        rows = X if hasattr(X, "toarray") or hasattr(X, "iloc") else convert_to_array(X)
        return check_array(
            rows, dtype=None, ensure_all_finite=False, ensure_min_samples=min_rows, estimator=self
        )

    def _validate_rows(self, X: Any) -> Any:
        """Validate the input of a prediction. Columns without names are checked as in scikit-learn."""
        self._check_fitted()
        if has_column_names(X):
            return X
        rows = self._restore_column_order(X) if is_pandas(X) else self._validate_array(X, min_rows=0)
        if rows.shape[1] != self.n_features_in_:
            raise DataError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return rows

    def _validate_rows_to_impute(self, X: Any) -> Any:
        """Like `_validate_rows`, but keep the container type of `X`, which the result must have."""
        rows = self._validate_rows(X)
        return rows if is_pandas(X) else X

    def _restore_column_order(self, frame: Any) -> Any:
        labels = self._column_labels
        if labels is None or labels.equals(frame.columns) or set(labels) != set(frame.columns):
            return frame
        return frame[labels]


class TreeEstimator(TableEstimator):
    """An estimator of one tree. A subclass sets `_task` and `_method`, and declares the parameters."""

    tree_: Tree
    weights: str = "auto"
    _task: ClassVar[Task]
    _method: ClassVar[str] = "mdl"
    _copy_effect: float | None = None  # Cross-validation sets it to the design effect of the whole table.

    @support_dask_input
    def apply(self, X: Any) -> np.ndarray:
        """Return the id of each row's leaf, as shown in the printed tree."""
        rows = self._validate_rows(X)
        return self.tree_.predictor.apply(rows, self.n_jobs)

    def decision_path(self, X: Any) -> csr_matrix:
        """Return a sparse matrix with a column for each node id, which is 1 if the row passes that node."""
        terminal_ids, path_indices = np.unique(np.atleast_1d(self.apply(X)), return_inverse=True)
        paths = [sorted([node_id, *self.tree_.iter_ancestors(node_id)]) for node_id in terminal_ids.tolist()]
        node_ids = [node_id for path in paths for node_id in path]
        offsets = np.cumsum([0, *map(len, paths)])
        shape = len(paths), max(self.tree_.nodes) + 1
        return csr_matrix((np.ones(len(node_ids), np.intp), node_ids, offsets), shape)[path_indices]

    def get_depth(self) -> int:
        """Return the largest number of splits between the root and a leaf."""
        self._check_fitted()
        return self.tree_.depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._check_fitted()
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the reduction in description length."""
        self._check_fitted()
        importances = compute_importances(self.tree_)
        return np.array([importances.get(column.name, 0.0) for column in self.tree_.columns])

    def _get_task(self) -> Task:
        return self._task

    def _get_method_parameters(self) -> dict[str, Any]:
        names = (*METHODS[self._method], *(name for name in CONSTRAINTS if hasattr(self, name)))
        return {name: getattr(self, name) for name in names}

    def _build_configuration(self) -> TrainingConfiguration:
        check_weight_mode(self.weights)
        copy_effect = self._copy_effect or (1.0 if self.weights == "counts" else None)
        parameters = self._get_method_parameters()
        return TrainingConfiguration(self._get_task(), self._method, parameters, self.n_jobs, copy_effect)

    def _fit_in_memory(
        self, features: Table, target: ColumnData | None, sample_weight: Any, groups: Any = None, **roles: Any
    ) -> Tree:
        dataset = self._prepare_dataset(features, target, sample_weight, groups, **roles)
        return fit_tree(dataset, self._configure_fit(dataset))

    def _configure_fit(self, dataset: Dataset) -> TrainingConfiguration:
        """A classifier adds the parameters that refer to the classes of `dataset`."""
        return self._build_configuration()

    def _prepare_dataset(
        self, features: Table, target: ColumnData | None, sample_weight: Any, groups: Any, **roles: Any
    ) -> Dataset:
        if groups is not None and self._method in PUBLISHED_METHODS:
            raise MDLTreeError(f"{type(self).__name__} does not support groups. Use MDLTreeClassifier.")
        configuration = self._build_configuration()
        raw = build_raw_partition(features, target, sample_weight, groups, **roles)
        weight_mode = None if sample_weight is None else self.weights
        dataset = prepare_dataset(MemoryExecutor(self.n_jobs), [raw], configuration, weight_mode)
        return replace(dataset, is_resample=self._copy_effect is not None)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**kwargs)
        return {"text/plain": repr(self), "image/svg+xml": self.tree_._repr_svg_()}

    @property
    def _repr_html_(self) -> Any:
        if self.__sklearn_is_fitted__():  # A notebook would prefer scikit-learn's HTML to the SVG.
            raise AttributeError("A fitted tree is displayed as SVG.")
        return super()._repr_html_


def build_raw_partition(
    features: Table, target: ColumnData | None, sample_weight: Any, groups: Any = None, **roles: Any
) -> RawPartition:
    """In scikit-learn's protocol, `sample_weight` and `groups` hold values and are never column names."""
    if isinstance(groups, str):
        raise DataError(f"groups is one label per row, not a column name: pass groups=X.pop({groups!r}).")
    weights = None if sample_weight is None else convert_weights_to_floats(sample_weight, features.n_rows)
    return resolve_roles(features, target, weights, group=groups, **roles)
