"""Estimators without a target: one tree for all columns, and an imputer with one tree per column."""

from typing import Any, Self, override

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from mdltree.data.conversion import has_column_names
from mdltree.data.weights import convert_to_weights
from mdltree.estimators.base import TableEstimator, TreeEstimator
from mdltree.imputation.api import fills, impute
from mdltree.imputation.fitting import IMPUTER_PARAMETERS, fit_imputer
from mdltree.imputation.imputer import Imputer
from mdltree.learner.parameters import Parameters
from mdltree.model.prediction import is_single_row
from mdltree.model.tree import Task
from mdltree.training import METHODS, discount_copies


class UnsupervisedTree(TreeEstimator):
    """A tree that minimizes the description length of all columns. Its leaves are clusters of similar rows.

    Parameters
    ----------
    criterion : "mdl", or "average-gain", which has no split penalty and so stops only at a limit.
    tree_weight, effort, max_depth, max_leaf_nodes, min_samples_leaf : As in `MDLTreeClassifier`.
    categorical_features, use_identifiers, weights, n_jobs : As in `MDLTreeClassifier`.

    Attributes
    ----------
    tree_ : The fitted `Tree`.
    n_features_in_, feature_names_in_, feature_importances_ : As in scikit-learn.
    """

    _task = Task.UNSUPERVISED

    def __init__(
        self,
        *,
        criterion: str = "mdl",
        tree_weight: float = 1.0,
        effort: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        categorical_features: Any = None,
        use_identifiers: bool = False,
        weights: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.tree_weight = tree_weight
        self.effort = effort
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.categorical_features = categorical_features
        self.use_identifiers = use_identifiers
        self.weights = weights
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the tree. `y` is ignored."""
        self.tree_ = self._fit_in_memory(self._convert_features(X), None, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        """Return the id of each row's leaf, like `apply`."""
        return self.apply(X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def impute(self, X: Any) -> Any:
        """Return a copy of X, with the same types, in which missing values and absent columns are imputed."""
        rows = self._validate_rows_to_impute(X)
        return impute(self.tree_, rows)

    def fills(self, X: Any) -> Any:
        """Return a pandas frame with one row per imputed value, with its confidence and its rule."""
        rows = self._validate_rows(X)
        return fills(self.tree_, rows)

    @override
    def _get_method_parameters(self) -> dict[str, Any]:
        return super()._get_method_parameters() | {"criterion": self.criterion}


class TreeImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Imputes a missing value from its column's tree, and from the other trees that split on that column.

    Identifiers, and columns that had no value in training, are not imputed.

    Parameters
    ----------
    tree_weight, effort, max_depth, max_leaf_nodes, min_samples_leaf : Per tree, as in `MDLTreeClassifier`.
    categorical_features, use_identifiers, n_jobs : As in `MDLTreeClassifier`.
    weights : "counts" counts duplicate rows in full; "auto" does so unless they are evidently copies.

    Attributes
    ----------
    imputer_ : The fitted `Imputer`, which can be saved and printed. Its `trees` are keyed by column name.
    n_features_in_, feature_names_in_ : As in scikit-learn.
    """

    imputer_: Imputer

    def __init__(
        self,
        *,
        tree_weight: float = IMPUTER_PARAMETERS.tree_weight,
        effort: float = IMPUTER_PARAMETERS.effort,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        categorical_features: Any = None,
        use_identifiers: bool = False,
        weights: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.tree_weight = tree_weight
        self.effort = effort
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.categorical_features = categorical_features
        self.use_identifiers = use_identifiers
        self.weights = weights
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "imputer_")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit one tree per column. `y` is ignored."""
        table = self._convert_features(X)
        parameters = Parameters(**{name: getattr(self, name) for name in METHODS["mdl"]})
        weights = discount_copies(table, convert_to_weights(None, table.n_rows, self.weights), self.weights)
        self.imputer_ = fit_imputer(table, parameters, self.n_jobs, weights)
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of X, with the same types, in which missing values are imputed.

        A dict of scalars is one row.
        """
        rows = self._validate_rows_to_impute(X)
        imputed = impute(self.imputer_, rows, self.n_jobs)
        output_config = getattr(self, "_sklearn_output_config", {})
        output_format = output_config.get("transform", get_config()["transform_output"])
        if output_format != "default" and has_column_names(X) and hasattr(self, "feature_names_in_"):
            return self._select_training_columns(imputed)
        return imputed

    def fills(self, X: Any) -> Any:
        """Return a pandas frame with one row per imputed value, with its confidence and its rule."""
        rows = self._validate_rows(X)
        return fills(self.imputer_, rows, self.n_jobs)

    def save(self, path: Any) -> None:
        """Write the model file. `mdltree.load` returns it as an `Imputer`."""
        self._check_fitted()
        self.imputer_.save(path)

    def _select_training_columns(self, data: Any) -> Any:
        """`set_output` assigns column names by position, so the columns must be in training order."""
        import narwhals.stable.v2 as nw

        if isinstance(data, dict | list | np.ndarray):
            import pandas as pd

            data = pd.DataFrame([data] if is_single_row(data) else data)
        return nw.from_native(data).select(*self.feature_names_in_).to_native()
