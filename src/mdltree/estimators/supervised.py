"""The MDL classifier, and the handling of `y` that all supervised estimators share."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, override

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import column_or_1d

from mdltree.data.conversion import convert_to_array, convert_to_column, convert_to_table, has_column_names
from mdltree.data.dataset import Dataset, convert_to_classes
from mdltree.data.precision import find_rounded_columns
from mdltree.data.roles import RawPartition
from mdltree.data.schema import TIME_OF_DAY, Category, Column, ColumnType
from mdltree.data.table import ColumnData, Table
from mdltree.data.values import MAX_EXACT_INTEGER, convert_categorical, convert_to_categories
from mdltree.errors import DataError, MDLTreeError
from mdltree.estimators import dask
from mdltree.estimators.base import TreeEstimator, build_raw_partition
from mdltree.model.binary import find_positive_class
from mdltree.model.costs import apply_costs, build_cost_matrix
from mdltree.model.prediction import is_single_row
from mdltree.model.tree import Task, Tree
from mdltree.runtime.executors.base import Executor, Handle
from mdltree.training import PUBLISHED_METHODS, TrainingConfiguration, fit_tree, prepare_dataset


class SupervisedEstimator(TreeEstimator):
    def _convert_target(self, y: Any) -> ColumnData:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, str):
            raise DataError(f"y is the target's values, not its name: fit(X.drop(columns={y!r}), X[{y!r}]).")
        name = getattr(y, "name", None)
        is_frame = hasattr(y, "columns")
        if is_frame and len(y.columns) == 1 and has_column_names(y):
            table = convert_to_table(y)
            return table.columns[0], table.arrays[0]
        if is_frame or not type(y).__module__.startswith(("pandas", "polars", "pyarrow")):
            y = column_or_1d(convert_to_array(y), warn=True)
        return convert_to_column(name if isinstance(name, str) and name else "y", y)

    def _convert_targets(self, y: Any, exposure: Any) -> dict[str, Any]:
        """Return the target arguments of `resolve_roles`."""
        task = self._get_task()
        if isinstance(exposure, str):
            raise DataError(f"exposure is one value per row, not a column name: pass X.pop({exposure!r}).")
        if task is Task.POISSON and isinstance(y, Table) and len(y.columns) == 2:  # From cross-validation.
            y, exposure = y.iter_columns()
        elif task is not Task.SURVIVAL:
            y = self._convert_target(y)
        return {"target": y, "task": task, "exposure": exposure}

    def _fit_dask_collections(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any = None
    ) -> Tree:
        configuration = self._build_configuration()
        delayed_partitions = dask.list_partitions(X, y, sample_weight, groups, exposure)
        empty = dask.make_empty_partition(X)
        self._record_features(empty, convert_to_table(empty))
        with dask.create_executor(self.n_jobs) as executor:
            raw_partitions = executor.persist_delayed(self._convert_partition, *delayed_partitions)
            weight_mode = None if sample_weight is None else self.weights
            dataset = prepare_dataset(executor, raw_partitions, configuration, weight_mode)
            self._record_classes(executor, raw_partitions, y)
            del raw_partitions  # The executor releases them before the fit.
            return fit_tree(dataset, self._configure_fit(dataset))

    def _record_classes(self, executor: Executor, raw_partitions: Sequence[Handle], y: Any) -> None:
        """A classifier records the classes of all rows, including those of weight 0."""

    def _convert_partition(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any
    ) -> RawPartition:
        """Convert one partition of the Dask collections. This runs on a worker."""
        dask.check_equal_lengths("rows in one partition", [X, y, sample_weight, groups, exposure])
        table = convert_to_table(X, n_jobs=1)
        features = self._apply_categorical_features(table)
        targets = self._convert_targets(y, exposure)
        raw = build_raw_partition(features, sample_weight=sample_weight, groups=groups, **targets)
        return raw._replace(rounded_columns=find_rounded_columns(X, table))


class TreeClassifier(ClassifierMixin, SupervisedEstimator):
    """The base class of the classifiers of all methods."""

    class_weight: Any = None
    costs: Any = None
    pos_label: Any = None
    min_recall: float | None = None
    score = dask.support_dask_score(ClassifierMixin.score, accuracy_score)
    _task = Task.CLASSIFICATION
    # The tree's name for each of `classes_`. The tree stores dates, intervals and bytes as text, and lacks
    # a class whose rows all have weight 0.
    _categories: Sequence[Category]
    _has_object_labels = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the tree. Rows with a missing label are dropped.

        `groups` has one label per row, such as a patient id. Rows of one group are not independent evidence.
        """
        if self._method not in PUBLISHED_METHODS and dask.is_dask_collection(X):
            self.tree_ = self._apply_costs(self._fit_dask_collections(X, y, sample_weight, groups))
            return self
        if hasattr(y, "collect"):
            y = y.collect()
        features = self._convert_features(X)
        column, labels = target = self._convert_target(y)
        dataset = self._prepare_dataset(features, target, sample_weight, groups)
        # NumPy would convert integer labels to floats if any of them were missing.
        use_numpy_dtype = column.kind is ColumnType.NUMBER and not np.isnan(labels).any()
        self._categories = (dataset.targets if sample_weight is None else convert_to_classes(*target))[
            0
        ].levels
        self._store_classes(getattr(np.asarray(y) if use_numpy_dtype else y, "dtype", None))
        if self.classes_.dtype.kind in "OM" and not isinstance(y, Table):
            self._restore_object_labels(y, *convert_to_classes(*target))
        self.tree_ = self._apply_costs(fit_tree(dataset, self._configure_fit(dataset)))
        return self

    @dask.support_dask_input
    def predict(self, X: Any) -> Any:
        """Return the class of each row. A dict of scalars is one row, and returns one class."""
        rows = self._validate_rows(X)
        if not self._has_object_labels:
            return self.tree_.predictor.predict(rows, self.n_jobs, self.classes_)
        categories = self.tree_.predictor.predict(rows, self.n_jobs)
        if is_single_row(rows):
            return self.classes_[self._get_class_indices([categories])[0]]
        return self.classes_[self._get_class_indices(categories)]

    @dask.support_dask_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of each row, in the order of `classes_`."""
        rows = self._validate_rows(X)
        probabilities = self.tree_.predictor.predict_proba(rows, self.n_jobs)
        if tuple(self._categories) == self.tree_.classes:
            return probabilities
        expanded = np.zeros((*probabilities.shape[:-1], len(self.classes_)))
        expanded[..., self._get_class_indices(self.tree_.classes)] = probabilities
        return expanded

    @dask.support_dask_input
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the natural logarithm of `predict_proba`. A probability of 0 gives -inf."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @override
    def _convert_target(self, y: Any) -> ColumnData:
        column, array = super()._convert_target(y)
        if column.kind is not ColumnType.NUMBER or column.unit == TIME_OF_DAY:
            return column, array
        if np.isinf(array).any() or (np.abs(array - np.rint(array)) > 0).any():
            raise DataError(
                f"Unknown label type: the target {column.name!r} is continuous, not a class label. To "
                "predict a number, use regression: MDLTreeRegressor. If these are classes, pass them as text."
            )
        if (np.abs(array) >= MAX_EXACT_INTEGER).any():  # The floats may be rounded, so read `y` again.
            import pandas as pd

            codes, labels = pd.factorize(np.asarray(y, object).ravel())
            return convert_categorical(column.name, codes, labels.tolist(), ordered=False)
        return column, array

    @override
    def _record_classes(self, executor: Executor, raw_partitions: Sequence[Handle], y: Any) -> None:
        categories = [category for item in executor.map(_list_classes, raw_partitions) for category in item]
        self._categories = sorted(set(convert_to_categories(categories)))
        self._store_classes(getattr(y, "dtype", None))

    def _store_classes(self, label_dtype: Any) -> None:
        if not (isinstance(label_dtype, np.dtype) and label_dtype.kind in "iufbUM"):
            label_dtype = object if isinstance(self._categories[0], str) else None
        self.classes_ = np.array(self._categories, label_dtype)
        self._has_object_labels = False

    def _restore_object_labels(self, y: Any, column: Column, codes: np.ndarray) -> None:
        """Put the original objects in `classes_`, sorted by value as scikit-learn's scorers assume."""
        row_by_code = np.empty(len(column.levels) + 1, np.intp)  # The last entry receives missing labels.
        row_by_code[codes] = np.arange(len(codes))
        rows = row_by_code[[column.category_indices[category] for category in self._categories]]
        if hasattr(y, "iloc") and y.ndim == 1:
            y = y.array  # Taking rows of a Series would also take its index.
        elif not (hasattr(y, "take") or hasattr(y, "gather")):
            y = convert_to_array(y)
        labels = np.asarray(y.take(rows) if hasattr(y, "take") else y[rows]).ravel()
        if all(isinstance(label, str) for label in labels):
            return
        order = np.arange(len(labels))
        with suppress(TypeError):  # Labels of mixed types keep the order of their text.
            order = labels.argsort()
        self.classes_, self._categories = labels[order], [self._categories[index] for index in order.tolist()]
        self._has_object_labels = True

    def _get_class_indices(self, categories: Sequence[Category]) -> list[int]:
        """Return the index in `classes_` of each of the tree's `categories`."""
        indices = {category: index for index, category in enumerate(self._categories)}
        return [indices[category] for category in categories]

    def _index_labels(self, target: Column) -> dict[Any, int]:
        """Return the index in `classes_` of each label, category and alias."""
        class_indices = {
            label: index for labels in (self.classes_, self._categories) for index, label in enumerate(labels)
        }
        return {alias: class_indices[category] for alias, category in target.spellings} | class_indices

    @override
    def _configure_fit(self, dataset: Dataset) -> TrainingConfiguration:
        target, pos_label = dataset.targets[0], self.pos_label
        if pos_label is not None:
            index = self._index_labels(target).get(pos_label) if isinstance(pos_label, Hashable) else None
            pos_label = str(pos_label) if index is None else self._categories[index]
            pos_label = target.levels[find_positive_class(target, pos_label)]
        elif tuple(self._categories) == target.levels[::-1] and len(target.levels) == 2:
            pos_label = self._categories[1]  # Objects can sort differently from their text.
        if self.min_recall is not None and (self.costs is not None or self.class_weight is not None):
            raise MDLTreeError("min_recall sets the costs itself. Remove it, or costs and class_weight.")
        return replace(self._build_configuration(), pos_label=pos_label, min_recall=self.min_recall)

    def _apply_costs(self, tree: Tree) -> Tree:
        """Apply `costs` and `class_weight`, which refer to `classes_`."""
        if self.costs is None and self.class_weight is None:
            return tree
        indices = self._get_class_indices(tree.classes)
        counts = np.zeros(len(self.classes_))
        counts[indices] = tree.root.outcome.counts
        matrix = build_cost_matrix(self._index_labels(tree.target), counts, self.costs, self.class_weight)
        return apply_costs(tree, matrix[np.ix_(indices, indices)])


def _list_classes(raw: RawPartition) -> tuple[Category, ...]:
    assert raw.target is not None
    return convert_to_classes(*raw.target)[0].levels


class MDLTreeClassifier(TreeClassifier):
    """A classification tree that minimizes the description length of the labels. It needs no tuning.

    Parameters
    ----------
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
    class_weight, costs : Misclassification costs. They change the predictions, not the probabilities.
    pos_label : The positive one of two classes. The default is `classes_[1]`.
    min_recall : Fit the most specific rule that reaches this recall of `pos_label` in cross-validation.
    n_jobs : The number of threads; None uses every core. It does not affect the tree.

    Attributes
    ----------
    tree_ : The fitted `Tree`.
    classes_, n_features_in_, feature_names_in_, feature_importances_ : As in scikit-learn.
    """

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
        class_weight: Any = None,
        costs: Any = None,
        pos_label: Any = None,
        min_recall: float | None = None,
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
        self.class_weight = class_weight
        self.costs = costs
        self.pos_label = pos_label
        self.min_recall = min_recall
        self.n_jobs = n_jobs
