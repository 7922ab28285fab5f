"""`compare_models`: the rules, predictions and errors of two trees on the same rows."""

from collections import Counter
from math import sqrt
from typing import Any

import numpy as np

from mdltree.data.alignment import align_array, convert_to_named_table
from mdltree.data.preparation import prepare_rows
from mdltree.data.roles import resolve_roles
from mdltree.data.table import ColumnData, Table, is_missing
from mdltree.errors import DataError, MDLTreeError
from mdltree.evaluation.backtest import predicts_labels
from mdltree.evaluation.comparison_result import Comparison, PairedDifference, RuleChange, Transition
from mdltree.evaluation.holdout import check_supervised, evaluate_test_set
from mdltree.model.formatting import format_domain, format_rule
from mdltree.model.intervals import Interval, compute_mean_interval
from mdltree.model.node_text import format_prediction
from mdltree.model.paths import compute_rules
from mdltree.model.prediction import RowPredictions
from mdltree.model.term_text import format_equation
from mdltree.model.tree import Tree, get_fitted_tree


def compare_models(
    old: Any, new: Any, data: Any, y: Any = None, *, sample_weight: Any = None, tolerance: float = 0.0
) -> Comparison:
    """Compare two fitted models on the rows of `data`.

    `y` and `sample_weight` are each a column name, or one value per row. `y` defaults to the target's
    column, if `data` has it. A numeric prediction counts as changed if it moves by more than `tolerance`.
    """
    old_tree, new_tree = get_fitted_tree(old), get_fitted_tree(new)
    check_comparable(old_tree, new_tree)
    names = [
        new_tree.target.name,
        old_tree.target.name,
        *(x for x in (y, sample_weight) if isinstance(x, str)),
    ]
    old_table, new_table = (
        convert_to_named_table(data, tree.tested_columns, tree.columns, optional_names=names)
        for tree in (old_tree, new_tree)
    )
    if y is None:
        y = next((name for name in names[:2] if name in new_table), None)
    raw = resolve_roles(new_table, y, sample_weight)
    labels = None if raw.target is None else (raw.target, raw.target)
    return compare_trees((old_tree, new_tree), (old_table, new_table), labels, raw.weights, tolerance)


def check_comparable(old: Tree, new: Tree) -> None:
    check_supervised(old)
    check_supervised(new)
    if old.task is not new.task:
        raise MDLTreeError(
            f"The old model is for {old.task} and the new one for {new.task}. Pass two of one task."
        )
    if old.classes and not set(_map_classes(old, new)) & set(range(len(old.classes))):
        raise MDLTreeError(
            f"The models have no class in common: the old one predicts {old.target.name!r}, and the new one "
            f"{new.target.name!r}. Pass two models of one target."
        )


def _map_classes(old: Tree, new: Tree) -> np.ndarray:
    """Return the old index of each new class, or UNSEEN."""
    return align_array(old.target, new.target, np.arange(len(new.classes), dtype=np.int32))


def compare_trees(
    trees: tuple[Tree, Tree],
    tables: tuple[Table, Table],
    labels: tuple[ColumnData, ColumnData] | None,
    weights: np.ndarray | None,
    tolerance: float,
    weight_mode: str = "auto",
) -> Comparison:
    """Each tree has its own table and labels, because a file is parsed with a model's types."""
    (old, new), n_rows = trees, tables[0].n_rows
    if not tolerance >= 0 or (tolerance and old.classes):
        raise MDLTreeError(f"tolerance must be at least 0, and applies only to regression; got {tolerance}.")
    if not n_rows:
        raise DataError("The table has no rows, so there are no predictions to compare.")
    row_weights = np.ones(n_rows)
    if weights is not None:
        rows = prepare_rows(
            resolve_roles(tables[0], np.zeros(n_rows), weights),
            is_classification=False,
            weight_mode=weight_mode,
        )
        row_weights = np.zeros(n_rows)
        row_weights[rows.row_indices] = rows.partition.weights.integers * rows.partition.weights.scale
    before, after = (tree.predictor.predict_all(table) for tree, table in zip(trees, tables, strict=True))
    changes = None
    if old.classes:
        is_changed = before.decisions != _map_classes(old, new)[after.decisions]
    else:
        changes = np.abs(after.decisions - before.decisions)
        is_changed = changes > tolerance

    differences: list[PairedDifference] = []
    trained_on = []
    if labels and predicts_labels(old) and row_weights[~is_missing(labels[1][1])].any():
        label_weights = row_weights * ~is_missing(labels[1][1])
        losses = _compute_losses(old, before, labels[0]), _compute_losses(new, after, labels[1])
        differences = [
            _compare_losses(name, losses[0][name], losses[1][name], label_weights) for name in losses[0]
        ]
        for name, tree, table, target in zip(("old", "new"), trees, tables, labels, strict=True):
            if evaluate_test_set(
                tree, table, resolve_roles(table, target, weights), weight_mode
            ).is_resubstitution:
                trained_on.append(name)
    return Comparison(
        old=old,
        new=new,
        n_rows=float(row_weights.sum()),
        changed_fraction=float(np.average(is_changed, weights=row_weights)),
        changed_rows=np.flatnonzero(is_changed),
        mean_absolute_change=None if changes is None else float(np.average(changes, weights=row_weights)),
        rules=_compare_rules(old, new),
        transitions=_count_transitions(trees, (before, after), is_changed, row_weights),
        differences=tuple(differences),
        trained_on_data=tuple(trained_on),
    )


def _compute_losses(tree: Tree, outputs: RowPredictions, labels: ColumnData) -> dict[str, np.ndarray]:
    """Return each row's loss by metric. It is arbitrary but finite for a missing label."""
    actual = align_array(tree.target, *labels)
    if not tree.classes:
        errors = np.where(np.isnan(actual), 0.0, actual - outputs.decisions)
        return {"RMSE": errors**2, "MAE": np.abs(errors)}
    probabilities = outputs.probabilities
    actual_probabilities = probabilities[np.arange(len(actual)), actual.clip(0)] * (actual >= 0)
    brier = np.square(probabilities).sum(axis=1) - 2 * actual_probabilities + 1
    return {
        "Error": (actual != outputs.decisions) * 1.0,
        "Brier score": brier / (2 if len(tree.classes) == 2 else 1),
    }


def _compare_losses(name: str, old: np.ndarray, new: np.ndarray, weights: np.ndarray) -> PairedDifference:
    old_mean, new_mean, mean = (
        float(np.average(losses, weights=weights)) for losses in (old, new, new - old)
    )
    variance = float(np.average((new - old - mean) ** 2, weights=weights))
    low, high = compute_mean_interval(mean, variance, float(weights.sum()))
    divisor = 1.0
    if name == "RMSE":  # sqrt(a) - sqrt(b) = (a - b) / (sqrt(a) + sqrt(b))
        old_mean, new_mean = sqrt(old_mean), sqrt(new_mean)
        divisor = old_mean + new_mean or 1.0
    return PairedDifference(name, old_mean, new_mean, mean / divisor, Interval(low / divisor, high / divisor))


def _compare_rules(old: Tree, new: Tree) -> tuple[RuleChange, ...]:
    """Match rules by their conditions, whatever the order of the splits."""
    old_rules, new_rules = (
        {
            frozenset(map(format_domain, path.values())): (node_id, path)
            for node_id, path in compute_rules(tree).items()
        }
        for tree in (old, new)
    )
    changes = []
    for key, (_, path) in (old_rules | new_rules).items():
        old_leaf, new_leaf = (rules[key][0] if key in rules else None for rules in (old_rules, new_rules))
        before, after = _list_addends(old, old_leaf), _list_addends(new, new_leaf)
        if old_leaf is None or new_leaf is None:
            status = "added" if old_leaf is None else "removed"
        elif Counter(before) == Counter(after):
            status = "same"
        else:
            status = "changed"
            before, after = [x for x in before if x not in after], [x for x in after if x not in before]
        changes.append(RuleChange(status, format_rule(path), old_leaf, new_leaf, tuple(before), tuple(after)))
    return tuple(changes)


def _list_addends(tree: Tree, node_id: int | None) -> list[str]:
    if node_id is None:
        return []
    return format_equation(tree, node_id) if tree.is_model_tree else [format_prediction(tree, node_id)]


def _count_transitions(
    trees: tuple[Tree, Tree],
    outputs: tuple[RowPredictions, RowPredictions],
    is_changed: np.ndarray,
    weights: np.ndarray,
) -> tuple[Transition, ...]:
    """Group the changed rows by their two leaves, and in classification by their two classes."""
    rows = np.flatnonzero(is_changed & (weights > 0))
    keys = [item.leaves[rows] for item in outputs] + [
        item.decisions[rows] for item in outputs if trees[0].classes
    ]
    packed = np.ravel_multi_index(keys, [key.max(initial=0) + 1 for key in keys])
    _, first_indices, groups = np.unique(packed, return_index=True, return_inverse=True)
    counts = np.bincount(groups, weights[rows])
    fields: list[list[Any]] = [item.leaves[rows[first_indices]].tolist() for item in outputs]
    for tree, item in zip(trees, outputs, strict=True):
        if tree.classes:
            fields.append([tree.classes[index] for index in item.decisions[rows[first_indices]]])
        else:
            fields.append((np.bincount(groups, item.decisions[rows] * weights[rows]) / counts).tolist())
    return tuple(sorted(map(Transition, *fields, counts.tolist()), key=lambda item: -item.n_rows))
