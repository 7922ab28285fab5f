"""Prediction: one row by evaluating conditions, and a table by the routing kernel."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, override

import numpy as np

from mdltree.data.alignment import align_table, convert_value, make_missing_column_error
from mdltree.data.table import UNSEEN, Table
from mdltree.errors import MDLTreeError, UnseenLevelWarning
from mdltree.model.base_tree import BaseTree, Task
from mdltree.model.event_outcomes import SurvivalOutcome
from mdltree.model.nodes import ROOT
from mdltree.model.outcomes import get_probability_names
from mdltree.model.outputs import LEAF, PREDICTION, RowPredictor, build_constant_predictor
from mdltree.model.scores import compute_decisions, compute_equations, compute_probabilities, get_node_model

if TYPE_CHECKING:
    from mdltree.model.routing import Router
    from mdltree.model.score_kernel import TermArrays


class RowPredictions(NamedTuple):
    """The predictions of a supervised tree, with an entry for each row."""

    leaves: np.ndarray
    decisions: np.ndarray  # The index of the predicted class, or in regression the predicted value.
    probabilities: np.ndarray  # A column for each class.


def is_single_row(rows: Any) -> bool:
    """Return whether `rows` is a mapping of scalars, as opposed to a table."""
    return isinstance(rows, Mapping) and all(
        isinstance(value, str | float | int) or np.ndim(value) == 0 for value in rows.values()
    )


def convert_row(tree: BaseTree, row: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the row's value in each column that the tree uses, of the type that conditions take."""
    if not set(map(type, row)) <= {str}:
        row = {str(name): value for name, value in row.items()}
    values = {}
    for column in tree.tested_columns:
        if column.name not in row:
            raise make_missing_column_error(column, list(row))
        values[column.name] = convert_value(column, row[column.name])
    return values


def iter_branches(tree: BaseTree, values: Mapping[str, Any]) -> Iterator[tuple[int, int | None]]:
    """Yield the id of each internal node that a converted row visits, and the index of its branch.

    The index is None if the row terminates at that node.
    """
    node_id = ROOT
    while split := tree.nodes[node_id].split:
        branch_index = split.get_branch_index(values[split.column])
        yield node_id, branch_index
        if branch_index is None:
            return
        node_id = split.children[branch_index]


class Predictor:
    """The prediction methods of one tree, with the arrays that they share between calls."""

    def __init__(self, tree: BaseTree) -> None:
        self.tree = tree

    def apply(self, rows: Any, n_jobs: int | None = None) -> Any:
        if is_single_row(rows):
            return self._apply_row(rows)
        return self._gather_outputs(self.router.node_ids, rows, n_jobs)

    def predict(self, rows: Any, n_jobs: int | None = None, labels: np.ndarray | None = None) -> Any:
        """Return the predictions, with the dtype of `labels` if it is given."""
        if is_single_row(rows):
            return self.tree.get_prediction(self._apply_row(rows))
        predictions = self._predictions
        if labels is not None:
            predictions = predictions.astype(labels.dtype, copy=False)
        return self._gather_outputs(predictions, rows, n_jobs)

    def predict_proba(self, rows: Any, n_jobs: int | None = None) -> np.ndarray:
        self._check_task("predict_proba", Task.CLASSIFICATION)
        if is_single_row(rows):
            return np.array(self.tree.get_probabilities(self._apply_row(rows)))
        return self._gather_outputs(self._probabilities, rows, n_jobs)

    def predict_interval(self, rows: Any, n_jobs: int | None = None) -> np.ndarray:
        if not self.tree.predicts_numbers:
            self._check_task("predict_interval", Task.REGRESSION)
        if is_single_row(rows):
            return np.array(self.tree.compute_interval(self._apply_row(rows)))
        intervals = np.array(list(map(self.tree.compute_interval, self.router.node_ids.tolist())))
        return self._gather_outputs(intervals, rows, n_jobs)

    def predict_survival(self, rows: Any, times: Any, n_jobs: int | None = None) -> Any:
        return self.compute_survival(self.apply(rows, n_jobs), times)

    def compute_survival(self, leaves: Any, times: Any) -> Any:
        """Return the survival at each of `times`, for each of the node ids in `leaves`."""
        self._check_task("Predicting survival", Task.SURVIVAL)
        if np.asarray(times).dtype.kind not in "iuf" or not (np.asarray(times) >= 0).all():
            raise MDLTreeError(f"times must be non-negative numbers; got {times!r:.60}.")
        node_ids = sorted(self.tree.terminal_nodes)
        outcomes = (self.tree.nodes[node_id].outcome for node_id in node_ids)
        curves = [item.compute_survival(times) for item in outcomes if isinstance(item, SurvivalOutcome)]
        return np.array(curves)[np.searchsorted(node_ids, leaves)]

    def predict_all(self, rows: Any, n_jobs: int | None = None) -> RowPredictions:
        """Return the leaves, decisions and probabilities for a table. The tree must be supervised."""
        return self.predict_aligned(self._align_rows(rows, n_jobs), n_jobs)

    def apply_aligned(self, table: Table) -> np.ndarray:
        """`apply` for a table of `tested_columns`, without a warning of unseen categories."""
        return self.router.gather_outputs(self.router.node_ids, table, None)

    def predict_aligned(self, table: Table, n_jobs: int | None = None) -> RowPredictions:
        """`predict_all` for a table of `tested_columns`, without a warning of unseen categories."""
        indices = self._locate_rows(table, n_jobs)
        decisions = self._predictions
        if self.tree.classes:
            decisions = np.array([self.tree.target.category_indices[label] for label in decisions.tolist()])
        probabilities = self._probabilities
        return RowPredictions(self.router.node_ids[indices], decisions[indices], probabilities[indices])

    def apply_training_rows(self, table: Table) -> np.ndarray:
        """Return the node ids on one thread, with no warning of the rare categories that training pooled."""
        table = align_table(table, self.tree.tested_columns, self.tree.columns, 1)
        return self.router.gather_outputs(self.router.node_ids, table, 1)

    def compute_output_columns(self, table: Table) -> dict[str, np.ndarray]:
        """Return every output column by name, for a table of `tested_columns`."""
        indices = self._locate_rows(table, None)
        return self._predict_rows(indices, table) | {LEAF: self.router.node_ids[indices]}

    def _check_task(self, method_name: str, task: Task) -> None:
        if self.tree.task is not task:
            raise MDLTreeError(f"{method_name} needs a {task} tree; the task is {self.tree.task}.")

    def _apply_row(self, row: Mapping[str, Any]) -> int:
        return self._route_row(row)[0]

    def _route_row(self, row: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
        """Return the id of the row's terminal node, and its converted values."""
        tree = self.tree
        values = convert_row(tree, row)
        unseen_counts = {}
        for column in tree.tested_columns:
            value = values[column.name]
            if column.levels and value is not None and value not in column.category_indices:
                unseen_counts[column.name] = 1
        _warn_of_unseen_categories(unseen_counts)
        terminal_id = ROOT
        for node_id, branch_index in iter_branches(tree, values):
            if branch_index is not None and (split := tree.nodes[node_id].split):
                terminal_id = split.children[branch_index]
        return terminal_id, values

    def _align_rows(self, rows: Any, n_jobs: int | None) -> Table:
        table = align_table(rows, self.tree.tested_columns, self.tree.columns, n_jobs)
        _warn_of_unseen_categories(_count_unseen_categories(table))
        return table

    def _gather_outputs(self, outputs: np.ndarray, rows: Any, n_jobs: int | None) -> np.ndarray:
        return self.router.gather_outputs(outputs, self._align_rows(rows, n_jobs), n_jobs)

    def _locate_rows(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """Return each row's index into the router's `node_ids`."""
        indices = np.arange(len(self.router.node_ids), dtype=np.int32)
        return self.router.gather_outputs(indices, table, n_jobs)

    @cached_property
    def router(self) -> Router:
        from mdltree.model.routing import Router  # Imports Numba, which one row does not need.

        return Router(self.tree)

    @cached_property
    def _predictions(self) -> np.ndarray:
        predictions = list(map(self.tree.get_prediction, self.router.node_ids.tolist()))
        return np.array(predictions, object if isinstance(predictions[0], str) else None)

    @cached_property
    def _probabilities(self) -> np.ndarray:
        return np.array(list(map(self.tree.get_probabilities, self.router.node_ids.tolist())))

    @cached_property
    def _predict_rows(self) -> RowPredictor:
        tree, node_ids = self.tree, self.router.node_ids.tolist()
        if not tree.is_supervised:
            return build_constant_predictor({PREDICTION: np.array(node_ids, object)})
        outcomes = [tree.nodes[node_id].outcome for node_id in node_ids]
        return tree.root.outcome.build_row_predictor(outcomes, tree.target)


class ModelTreePredictor(Predictor):
    """The prediction methods of a model tree, which compute every output from the row's scores."""

    def __init__(self, tree: BaseTree) -> None:
        super().__init__(tree)
        self.equations = compute_equations(tree)

    @override
    def predict(self, rows: Any, n_jobs: int | None = None, labels: np.ndarray | None = None) -> Any:
        classes = self.tree.classes
        decisions = compute_decisions(self.tree, self._compute_scores(rows, n_jobs)[1])
        if is_single_row(rows):
            return classes[decisions[0]] if classes else decisions.item()
        if not classes:
            return decisions
        categories = np.array(classes, object if isinstance(classes[0], str) else None)
        return (categories if labels is None else categories.astype(labels.dtype))[decisions]

    @override
    def predict_proba(self, rows: Any, n_jobs: int | None = None) -> np.ndarray:
        self._check_task("predict_proba", Task.CLASSIFICATION)
        probabilities = compute_probabilities(self._compute_scores(rows, n_jobs)[1])
        return probabilities[0] if is_single_row(rows) else probabilities

    @override
    def predict_interval(self, rows: Any, n_jobs: int | None = None) -> np.ndarray:
        self._check_task("predict_interval", Task.REGRESSION)
        intervals = self._compute_intervals(*self._compute_scores(rows, n_jobs))
        return intervals[0] if is_single_row(rows) else intervals

    @override
    def predict_aligned(self, table: Table, n_jobs: int | None = None) -> RowPredictions:
        leaves, scores = self._score_table(table, n_jobs)
        probabilities = compute_probabilities(scores) if self.tree.classes else scores[:, :0]
        return RowPredictions(leaves, compute_decisions(self.tree, scores), probabilities)

    @override
    def compute_output_columns(self, table: Table) -> dict[str, np.ndarray]:
        leaves, scores = self._score_table(table, None)
        predictions = compute_decisions(self.tree, scores)
        if classes := self.tree.classes:
            predictions = np.array(classes, object)[predictions]
            names, values = get_probability_names(classes), compute_probabilities(scores)
        else:
            names, values = ["low", "high"], self._compute_intervals(leaves, scores)
        return {PREDICTION: predictions, **dict(zip(names, values.T, strict=True)), LEAF: leaves}

    def _compute_scores(self, rows: Any, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the terminal node ids and the (rows, n_scores) matrix, also for a single row."""
        if is_single_row(rows):
            node_id, values = self._route_row(rows)
            return np.array([node_id]), self.equations[node_id].compute_scores(values)[None]
        return self._score_table(self._align_rows(rows, n_jobs), n_jobs)

    def _score_table(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        indices = self._locate_rows(table, n_jobs)
        return self.router.node_ids[indices], self._term_arrays.compute_scores(table, indices, n_jobs)

    def _compute_intervals(self, leaves: np.ndarray, scores: np.ndarray) -> np.ndarray:
        node_ids = sorted(self.tree.nodes)
        offsets = np.array([get_node_model(self.tree, node_id).residual_interval for node_id in node_ids])
        return scores + offsets[np.searchsorted(node_ids, leaves)]

    @cached_property
    def _term_arrays(self) -> TermArrays:
        from mdltree.model.score_kernel import TermArrays  # Imports Numba, which one row does not need.

        return TermArrays(self.tree, self.equations, self.router.node_ids)


def build_predictor(tree: BaseTree) -> Predictor:
    return ModelTreePredictor(tree) if tree.is_model_tree else Predictor(tree)


class Scorer:
    """Computes all output columns of a tree, for a table that may arrive in batches.

    As a context manager, it issues one warning on exit for the unseen categories of all batches.
    """

    def __init__(self, tree: BaseTree) -> None:
        self.tree = tree
        self._predictor = build_predictor(tree)
        self._unseen_counts: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            _warn_of_unseen_categories(self._unseen_counts)

    def score(self, table: Table) -> dict[str, np.ndarray]:
        """Return the output columns by name."""
        aligned = align_table(table, self.tree.tested_columns, self.tree.columns)
        self._unseen_counts.update(_count_unseen_categories(aligned))
        return self._predictor.compute_output_columns(aligned)


def _count_unseen_categories(table: Table) -> dict[str, int]:
    return {
        column.name: int(np.count_nonzero(array == UNSEEN))
        for column, array in zip(table.columns, table.arrays, strict=True)
        if column.is_categorical and array.min(initial=0) == UNSEEN
    }


def _warn_of_unseen_categories(row_counts: Mapping[str, int]) -> None:
    if row_counts:
        details = ", ".join(f"{count:,} in {name!r}" for name, count in row_counts.items())
        message = (
            f"Rows with a category that was rare or not seen in training take the default branch: {details}."
        )
        warnings.warn(message, UnseenLevelWarning, stacklevel=6)
