"""`evaluate`, and the cross-validation loop that it shares with the command line."""

import warnings
from collections.abc import Callable, Collection, Iterable
from copy import copy, deepcopy
from functools import partial
from math import inf
from typing import Any

import numpy as np

from mdltree.data.dataset import Partition, convert_to_numeric_target
from mdltree.data.preparation import prepare_rows
from mdltree.data.roles import resolve_roles
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import Table
from mdltree.errors import IdentifierWarning, MDLTreeError, SentinelWarning, UnseenLevelWarning
from mdltree.evaluation.design_effect import compute_loss_effect, find_copies
from mdltree.evaluation.events import (
    EventPredictions,
    collect_event_predictions,
    compute_event_metrics,
    set_horizon,
)
from mdltree.evaluation.folds import DEFAULT_N_FOLDS, Fold, FoldSplitter, TooFewRowsError
from mdltree.evaluation.holdout import (
    check_supervised,
    collect_predictions,
    evaluate_test_set,
)
from mdltree.evaluation.metrics import Predictions, compute_classification_metrics, compute_regression_metrics
from mdltree.evaluation.pipelines import Preprocessing, extract_columns
from mdltree.evaluation.results import Evaluation
from mdltree.evaluation.sizes import add_size_metrics, list_sizes
from mdltree.evaluation.stability import add_stability
from mdltree.model.binary import set_pos_label
from mdltree.model.costs import apply_costs
from mdltree.model.design_effect import get_design_effect
from mdltree.model.tree import Task, Tree
from mdltree.training import PUBLISHED_METHODS

type FitFunction = Callable[[Partition], Tree]

_METRIC_FUNCTIONS: dict[Task, Callable[..., Evaluation]] = {
    Task.CLASSIFICATION: compute_classification_metrics,
    Task.REGRESSION: compute_regression_metrics,
}


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    event: Any = None,
    horizon: float | None = None,
    group: Any = None,
    time: Any = None,
    pos_label: Any = None,
    n_folds: int | None = None,
    sizes: bool | Iterable[int] = False,
    n_resamples: int = 0,
) -> Evaluation:
    """Evaluate a tree or a fitted estimator on a test set, or cross-validate an unfitted estimator.

    `y`, `sample_weight`, `group` and `time` are each the name of a column of `X`, or one value per row.
    For a fitted model, `y` defaults to the name of its target. `group` selects grouped cross-validation,
    and `time` selects out-of-time validation. `sizes` also cross-validates smaller trees: it is True, or
    a list of values of `max_leaf_nodes`. `n_resamples` bootstrap fits measure the stability of its splits.
    `pos_label` defaults to the model's, or else to the rarer class.
    `model` may also be a Pipeline or a fitted search.

    Counts may have an `exposure`. Survival times have an `event` indicator, unless `y` includes it. For a
    fitted model, both default to the training column's name. `horizon` is the time of the Brier score.
    """
    model, preprocessing = getattr(model, "best_estimator_", model), None
    if hasattr(model, "steps"):
        transformers, model = model[:-1], model[-1]
        is_fitted = hasattr(model, "tree_")
        if len(transformers):
            time = X[time] if isinstance(time, str) and time in getattr(X, "columns", ()) else time
            y = model.tree_.target.name if is_fitted and y is None else y
            X, y, sample_weight, group = extract_columns(X, y, sample_weight, group)
            preprocessing = Preprocessing(transformers, X, y)
            X = transformers.transform(X) if is_fitted else deepcopy(transformers).fit_transform(X, y)
    weight_mode = getattr(model, "weights", "auto")
    tree = getattr(model, "tree_", model)
    if isinstance(tree, Tree):
        if group is not None or time is not None or n_folds is not None or sizes is not False or n_resamples:
            raise MDLTreeError(
                "group, time, n_folds, n_resamples and sizes apply only to cross-validation. "
                "Pass an unfitted estimator."
            )
        check_supervised(tree)
        y, exposure, event = tree.get_event_roles(y, exposure, event)
        raw = resolve_roles(X, y, sample_weight, task=tree.task, exposure=exposure, event=event)
        return evaluate_test_set(set_horizon(set_pos_label(tree, pos_label), horizon), X, raw, weight_mode)

    if y is None or not hasattr(model, "score") or not hasattr(model, "apply"):
        raise MDLTreeError("model must be a fitted tree, or an mdltree classifier or regressor with y.")
    task = model._get_task()
    raw = resolve_roles(
        X, y, sample_weight, group=group, time=time, task=task, exposure=exposure, event=event
    )
    assert raw.target is not None
    is_classification = hasattr(model, "predict_proba")
    target = raw.target if is_classification else convert_to_numeric_target(*raw.target)
    raw = raw._replace(target=target)
    rows = prepare_rows(raw, is_classification=is_classification, weight_mode=weight_mode)
    splitter = FoldSplitter(
        DEFAULT_N_FOLDS if n_folds is None else n_folds, rows.group, rows.time, weight_mode == "counts"
    )
    groups = () if raw.group is None or model._method in PUBLISHED_METHODS else (raw.group,)
    tree = set_horizon(copy(model).fit(raw.features, raw.targets, raw.weights, *groups).tree_, horizon)
    tree, limits = set_pos_label(tree, pos_label), list_sizes(tree, sizes)
    transform_fold = partial(preprocessing.transform_features, rows.row_indices) if preprocessing else None

    def cross_validate_size(max_leaf_nodes: int | None) -> Evaluation:
        estimator = copy(model).set_params(max_leaf_nodes=max_leaf_nodes) if max_leaf_nodes else model
        fit_fold = partial(_fit_estimator_copy, estimator, get_design_effect(tree))
        return cross_validate(
            tree,
            rows.partition,
            fit_fold,
            splitter,
            inf,
            0 if max_leaf_nodes else n_resamples,
            transform_fold,
        )

    return add_size_metrics(cross_validate_size(None), tree, limits, cross_validate_size)


def cross_validate(
    tree: Tree,
    partition: Partition,
    fit_fold: FitFunction,
    splitter: FoldSplitter,
    max_test_rows: float = inf,
    n_resamples: int = 0,
    transform_fold: Callable[[np.ndarray], Table] | None = None,
) -> Evaluation:
    """Estimate the out-of-sample performance of `tree`, which was fitted on all of `partition`.

    `fit_fold` fits a tree on the training rows of a fold; the costs of `tree` are applied afterwards.
    `transform_fold` maps a mask of those rows to the features of all rows.
    The remaining folds are skipped once `max_test_rows` rows have been evaluated.
    """
    # A small fold has too few rows to detect an identifier.
    excluded_names = {column.name for column in tree.columns if column.left_out}
    partition = partition._replace(features=_replace_with_constants(partition.features, excluded_names))
    copy_effect, copy_keys = (1.0, None) if splitter.are_counts else find_copies(tree, partition)
    test_rows = []
    fold_predictions: list[Predictions | EventPredictions] = []
    n_test_rows = 0
    with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):
        for category in (IdentifierWarning, SentinelWarning):  # The fit on all rows has reported them.
            warnings.simplefilter("ignore", category)
        leaves = tree.apply(partition.features)
        for fold in splitter.iter_folds(partition, copy_keys):
            features = transform_fold(fold.train_weights > 0) if transform_fold else partition.features
            predictions = _predict_fold(tree, partition._replace(features=features), fit_fold, fold)
            fold_predictions.append(predictions._replace(leaves=leaves[fold.test_weights > 0]))
            test_rows.append(np.flatnonzero(fold.test_weights))
            n_test_rows += len(predictions.actual)
            if n_test_rows >= max_test_rows:
                break
    if not fold_predictions:
        raise TooFewRowsError(
            "There are too few rows, groups or time values for cross-validation. Use a larger table."
        )
    predictions = type(predictions)(*map(np.concatenate, zip(*fold_predictions, strict=True)))
    compute_metrics: Callable[..., Evaluation] = _METRIC_FUNCTIONS.get(tree.task, compute_event_metrics)
    method = splitter.describe_method(len(fold_predictions), has_copies=copy_keys is not None)
    design_effect = max(copy_effect, get_design_effect(tree))
    if splitter.group is not None:
        groups = splitter.group[1][np.concatenate(test_rows)]
        loss_effect = compute_loss_effect(tree, predictions, groups)
        design_effect = max(design_effect, loss_effect)
    evaluation = compute_metrics(
        tree, predictions, method=method, cross_validated=True, design_effect=design_effect
    )
    resampled_groups = None if splitter.group is None else splitter.group[1]
    return add_stability(evaluation, tree, partition, fit_fold, n_resamples, resampled_groups)


def _fit_estimator_copy(estimator: Any, design_effect: float, partition: Partition) -> Tree:
    estimator = copy(estimator)
    estimator.weights = "counts"  # The weights of `partition` are already scaled.
    estimator._copy_effect = design_effect
    estimator.costs = estimator.class_weight = None
    if len(partition.targets.columns[0].levels) == 1:  # A fold may lack a rare class.
        estimator.pos_label = estimator.min_recall = None
    sample_weight = partition.weights.integers * partition.weights.scale
    return estimator.fit(partition.features, partition.targets, sample_weight).tree_


def _replace_with_constants(table: Table, names: Collection[str]) -> Table:
    """Make columns unusable for splits. Dropping them would shift an estimator's column indices."""
    zeros = np.zeros(table.n_rows)
    columns = (
        (Column(name, ColumnType.NUMBER), zeros) if name in names else table[name]
        for name in table.column_names
    )
    return Table.from_columns(columns, table.n_rows)


def _predict_fold(
    tree: Tree, partition: Partition, fit_fold: FitFunction, fold: Fold
) -> Predictions | EventPredictions:
    """Fit a tree on the training rows of `fold`, and return its predictions for the test rows."""
    reweighted = partition._replace(weights=partition.weights._replace(integers=fold.train_weights))
    fold_tree = fit_fold(reweighted.take_rows(fold.train_weights > 0))
    if tree.costs is not None and "min_recall" not in tree.parameters:  # Each fold has its own threshold.
        # The training rows of a fold may lack a rare class.
        class_indices = [tree.target.category_indices[level] for level in fold_tree.classes]
        fold_tree = apply_costs(fold_tree, np.array(tree.costs)[np.ix_(class_indices, class_indices)])
    test_rows = np.flatnonzero(fold.test_weights)
    features = partition.features.select_columns(column.name for column in fold_tree.tested_columns)
    outputs = fold_tree.predictor.predict_all(features.take_rows(test_rows))
    targets = partition.targets.take_rows(test_rows, drop_unused=False)
    weights = fold.test_weights[test_rows] * partition.weights.scale
    if tree.task.has_events:
        return collect_event_predictions(tree, fold_tree, outputs, targets, weights)
    return collect_predictions(fold_tree, tree.target, outputs, targets.arrays[0], weights)
