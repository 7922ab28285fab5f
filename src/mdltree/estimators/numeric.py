"""The estimators that predict a number: a mean, a rate, or a relative hazard."""

from typing import Any, Self, override

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from mdltree.data.dataset import convert_to_numeric_target
from mdltree.data.table import ColumnData, Table
from mdltree.errors import MDLTreeError
from mdltree.estimators import dask
from mdltree.estimators.base import build_raw_partition
from mdltree.estimators.supervised import SupervisedEstimator
from mdltree.evaluation.events import compute_deviances, count_concordant_pairs
from mdltree.model.tree import Task

_CRITERION_TASKS = {"squared_error": Task.REGRESSION, "poisson": Task.POISSON}
_compute_r2 = dask.support_dask_score(RegressorMixin.score, r2_score)


class NumericEstimator(SupervisedEstimator):
    @dask.support_dask_input
    def predict(self, X: Any) -> Any:
        """Return the prediction for each row. A dict of scalars is one row, and returns one number."""
        rows = self._validate_rows(X)
        return self.tree_.predictor.predict(rows, self.n_jobs)

    @dask.support_dask_input
    def predict_interval(self, X: Any) -> np.ndarray:
        """Return each row's 90% prediction interval, or the 95% confidence interval of a rate or hazard."""
        rows = self._validate_rows(X)
        return self.tree_.predictor.predict_interval(rows, self.n_jobs)

    @override
    def _convert_target(self, y: Any) -> ColumnData:
        return convert_to_numeric_target(*super()._convert_target(y))

    def _fit_numbers(self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any) -> Self:
        if dask.is_dask_collection(X):
            self.tree_ = self._fit_dask_collections(X, y, sample_weight, groups, exposure)
        else:
            features, targets = self._convert_features(X), self._convert_targets(y, exposure)
            self.tree_ = self._fit_in_memory(features, sample_weight=sample_weight, groups=groups, **targets)
        return self

    def _collect_events(self, X: Any, *arguments: Any) -> list[np.ndarray]:
        """Return the events, exposures, predictions and weights. `arguments` are y, weights and exposure."""
        predictions, y, sample_weight, exposure = (
            item.compute() if dask.is_dask_collection(item) else item
            for item in (self.predict(X), *arguments)
        )
        features = Table((), (), len(predictions))
        raw = build_raw_partition(features, sample_weight=sample_weight, **self._convert_targets(y, exposure))
        weights = np.ones(len(predictions)) if raw.weights is None else raw.weights
        return [array[~raw.find_missing_targets()] for array in (*raw.targets.arrays, predictions, weights)]


class MDLTreeRegressor(RegressorMixin, NumericEstimator):
    """A regression tree that minimizes the description length of the target. It needs no tuning.

    Parameters
    ----------
    criterion : "squared_error", or "poisson" to predict the rate of a count per unit of exposure.
    tree_weight : The multiplier of the tree's bits in the description length. More gives a smaller tree.
    effort : The lookahead budget, measured in work and not in time. 0 is greedy search.
    max_depth, min_samples_leaf : Limits, as in scikit-learn.
    max_leaf_nodes : Search for the best tree with at most this many leaves.
    monotonic_cst : 1 or -1 by column name, or for each column: the direction of the prediction.
    significant_digits : The maximum number of significant digits of a threshold.
    forced_splits : The top of the tree, as {column: {branch: subtree}}. Growth continues at each None.
    categorical_features : Names, indices or a boolean mask of numeric columns to treat as categorical.
    use_identifiers : Allow splits on identifier columns.
    weights : The meaning of `sample_weight`: "counts" (frequency weights), "relative", or "auto", which
        counts integer weights and duplicate rows in full unless they are evidently copies.
    n_jobs : The number of threads; None uses every core. It does not affect the tree.

    Attributes
    ----------
    tree_ : The fitted `Tree`.
    n_features_in_, feature_names_in_, feature_importances_ : As in scikit-learn.
    """

    criterion = "squared_error"

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        tree_weight: float = 1.0,
        effort: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        monotonic_cst: Any = None,
        significant_digits: int | None = None,
        forced_splits: Any = None,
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
        self.monotonic_cst = monotonic_cst
        self.significant_digits = significant_digits
        self.forced_splits = forced_splits
        self.categorical_features = categorical_features
        self.use_identifiers = use_identifiers
        self.weights = weights
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Fit the tree. Rows with a missing target or exposure are dropped.

        `groups` has one label per row, such as a patient id. Rows of one group are not independent evidence.
        `exposure` is the time or size over which each count was observed. The default is 1.
        """
        return self._fit_numbers(X, y, sample_weight, groups, exposure)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """Return R², or for counts D²: the fraction of the Poisson deviance that is explained."""
        if self._get_task() is Task.REGRESSION and exposure is None:
            return _compute_r2(self, X, y, sample_weight)
        events, exposure, rates, weights = self._collect_events(X, y, sample_weight, exposure)
        null_rate = weights @ events / (weights @ exposure)
        deviance, null = (weights @ compute_deviances(events, rate * exposure) for rate in (rates, null_rate))
        return float(1 - deviance / null) if null else 0.0

    @override
    def _get_task(self) -> Task:
        if not isinstance(self.criterion, str) or self.criterion not in _CRITERION_TASKS:
            raise MDLTreeError(f'criterion must be "squared_error" or "poisson"; got {self.criterion!r}.')
        return _CRITERION_TASKS[self.criterion]


class MDLSurvivalTree(NumericEstimator):
    """A survival tree that minimizes the description length of the events. It needs no tuning.

    The parameters and attributes are those of `MDLTreeRegressor`. `monotonic_cst` applies to the hazard.
    """

    _task = Task.SURVIVAL

    def __init__(
        self,
        *,
        tree_weight: float = 1.0,
        effort: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        monotonic_cst: Any = None,
        significant_digits: int | None = None,
        forced_splits: Any = None,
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
        self.monotonic_cst = monotonic_cst
        self.significant_digits = significant_digits
        self.forced_splits = forced_splits
        self.categorical_features = categorical_features
        self.use_identifiers = use_identifiers
        self.weights = weights
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the tree. `y` is a structured array or a data frame: the event indicator, then the time."""
        return self._fit_numbers(X, y, sample_weight, groups, None)

    @dask.support_dask_input
    def predict_survival(self, X: Any, times: Any) -> Any:
        """Return each row's probability of no event up to `times`: one number, or a column for each."""
        rows = self._validate_rows(X)
        return self.tree_.predictor.predict_survival(rows, times, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance index. It is 0.5 if no two rows are comparable."""
        concordant, comparable = count_concordant_pairs(*self._collect_events(X, y, sample_weight, None))
        return float(concordant / comparable) if comparable else 0.5
