"""The fitted unsupervised tree. To impute, it acts as a mixture model with one component for each leaf."""

from collections.abc import Sequence
from typing import Any, cast, override

import numpy as np

from mdltree.data.alignment import align_table
from mdltree.data.conversion import convert_to_table, has_column_names
from mdltree.data.discretization import round_to_resolution
from mdltree.data.schema import Column
from mdltree.data.table import MISSING, Table, is_missing
from mdltree.imputation import api
from mdltree.imputation.base import ImputationModel
from mdltree.imputation.imputed_values import (
    TAIL_PROBABILITY,
    ImputedValues,
    find_incomplete_rows,
    merge_batches,
    split_into_batches,
)
from mdltree.model.outcomes import NumericOutcome
from mdltree.model.paths import find_unknown, iter_node_rows
from mdltree.model.tree import Tree
from mdltree.model.validation import get_resolution_key

# Columns are not fully independent within a leaf, so each counts for less than an independent observation.
TEMPERING_EXPONENT = 0.7
DEGREES_OF_FREEDOM = 4  # Of Student's t, whose heavy tails keep one outlier from excluding a leaf.
MAX_BATCH_ELEMENTS = 1 << 22  # Rows times leaves.


class MixtureTree(Tree, ImputationModel):
    """A `Tree` of the unsupervised task. It implements `impute`, and adds no fields."""

    @override
    def impute(self, rows: Any) -> Any:
        """Return a copy of `rows`, of the same type and dtypes, with its missing values imputed.

        Any target that is absent from `rows` is added.
        """
        return api.impute(self, rows)

    @override
    def align_rows(self, rows: Any, n_jobs: int | None = None) -> Table:
        """Convert `rows` to a table of the targets. A column that is absent from `rows` is all missing."""
        named_table = None
        if has_column_names(rows):
            named_table = convert_to_table(rows, {column.name for column in self.targets})
        if named_table is None or not named_table.columns:
            return align_table(rows, self.targets, self.columns)

        present_columns = [column for column in self.targets if column.name in named_table]
        table = align_table(named_table, present_columns, self.columns)
        columns = [
            table[column.name] if column.name in table else _make_missing_column(column, table.n_rows)
            for column in self.targets
        ]
        return Table.from_columns(columns, table.n_rows)

    @override
    def estimate_missing_values(self, table: Table, n_jobs: int | None = None) -> list[ImputedValues]:
        rows = find_incomplete_rows(table)
        if not len(rows):
            return []
        components = [
            _CategoricalComponents(self, index) if column.is_categorical else _NumericComponents(self, index)
            for index, column in enumerate(self.targets)
        ]
        batches = split_into_batches(rows, self.n_leaves, MAX_BATCH_ELEMENTS)
        results = [_impute_batch(self, components, table, batch) for batch in batches]
        return merge_batches(results, self.targets)

    @override
    def get_column_tree(self, column_name: str) -> Tree:
        return self


class _CategoricalComponents:
    """The distribution of one categorical target in each leaf."""

    def __init__(self, tree: Tree, target_index: int) -> None:
        self.column = tree.targets[target_index]
        outcomes = [tree.nodes[leaf].outcomes[target_index] for leaf in tree.leaves]
        self.probabilities = np.array([outcome.probabilities for outcome in outcomes])

    def compute_log_likelihoods(self, leaf_indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return np.log(self.probabilities + 1e-12)[leaf_indices, codes.clip(0)]

    def estimate_values(self, rows: np.ndarray, leaf_posteriors: np.ndarray) -> ImputedValues:
        posteriors = leaf_posteriors @ self.probabilities
        return ImputedValues.from_category_posteriors(self.column, rows, posteriors, [None] * len(rows))


class _NumericComponents:
    """The distribution of one numeric or date target in each leaf."""

    def __init__(self, tree: Tree, target_index: int) -> None:
        self.column = tree.targets[target_index]
        self.resolution = float(tree.parameters.get(get_resolution_key(self.column)) or 0)
        outcomes = [cast(NumericOutcome, tree.nodes[leaf].outcomes[target_index]) for leaf in tree.leaves]
        statistics = np.array([(item.value, item.low, item.high, item.deviation) for item in outcomes])
        self.means, self.lower_bounds, self.upper_bounds, deviations = statistics.T
        root_deviation = cast(NumericOutcome, tree.root.outcomes[target_index]).deviation
        self.scales = np.maximum(deviations, root_deviation / 100 or 1.0)

    def compute_log_likelihoods(self, leaf_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the log density of Student's t, up to a constant."""
        with np.errstate(over="ignore"):
            distances = np.abs((values - self.means[leaf_indices]) / self.scales[leaf_indices]).clip(0, 1e9)
        penalties = (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(distances**2 / DEGREES_OF_FREEDOM)
        return -np.log(self.scales)[leaf_indices] - penalties

    def estimate_values(self, rows: np.ndarray, leaf_posteriors: np.ndarray) -> ImputedValues:
        values = round_to_resolution(leaf_posteriors @ self.means, self.resolution)
        values = values.clip(self.lower_bounds.min(), self.upper_bounds.max())
        return ImputedValues(
            self.column,
            rows,
            values,
            confidences=np.full(len(rows), 1 - 2 * TAIL_PROBABILITY),
            lower_bounds=np.minimum(_compute_tail_quantiles(self.lower_bounds, leaf_posteriors), values),
            upper_bounds=np.maximum(-_compute_tail_quantiles(-self.upper_bounds, leaf_posteriors), values),
            supporting_features=[None] * len(rows),
        )


type _Components = _CategoricalComponents | _NumericComponents


def _impute_batch(
    tree: Tree, components: Sequence[_Components], table: Table, rows: np.ndarray
) -> list[ImputedValues]:
    batch = table.take_rows(rows, drop_unused=False)
    leaf_posteriors = _compute_leaf_posteriors(tree, components, batch)
    results = []
    for column_components, values in zip(components, batch.arrays, strict=True):
        missing_mask = is_missing(values)
        if missing_mask.any():
            results.append(
                column_components.estimate_values(rows[missing_mask], leaf_posteriors[missing_mask])
            )
    return results


def _compute_leaf_posteriors(tree: Tree, components: Sequence[_Components], table: Table) -> np.ndarray:
    """Return probabilities by row and leaf. A leaf whose rule contradicts an observed value gets 0."""
    # `rows` and `leaf_indices` list the pairs of a row and a leaf that it can reach.
    index_by_leaf = {leaf: index for index, leaf in enumerate(tree.leaves)}
    rows_by_leaf_index = {
        index_by_leaf[node_id]: node_rows
        for node_id, _, node_rows in iter_node_rows(tree, table, broadcast_unknown=True)
        if node_id in index_by_leaf
    }
    rows = np.concatenate(list(rows_by_leaf_index.values()))
    leaf_indices = np.repeat(list(rows_by_leaf_index), [len(item) for item in rows_by_leaf_index.values()])

    log_weights = np.log([tree.nodes[leaf].n_rows + 1e-9 for leaf in tree.leaves])[leaf_indices]
    for column_components, column_values in zip(components, table.arrays, strict=True):
        values = column_values[rows]
        log_likelihoods = column_components.compute_log_likelihoods(leaf_indices, values)
        log_weights += TEMPERING_EXPONENT * np.where(find_unknown(values), 0, log_likelihoods)

    max_log_weights = np.full(table.n_rows, -np.inf)
    np.maximum.at(max_log_weights, rows, log_weights)
    weights = np.zeros((table.n_rows, tree.n_leaves))
    weights[rows, leaf_indices] = np.exp(log_weights - max_log_weights[rows])
    return weights / weights.sum(axis=1, keepdims=True)


def _compute_tail_quantiles(leaf_values: np.ndarray, leaf_posteriors: np.ndarray) -> np.ndarray:
    """Return, for each row, the `TAIL_PROBABILITY` quantile of `leaf_values` under its leaf posterior."""
    order = leaf_values.argsort()
    cumulative = leaf_posteriors[:, order].cumsum(axis=1)
    return leaf_values[order][(cumulative > TAIL_PROBABILITY).argmax(axis=1)]


def _make_missing_column(column: Column, row_count: int) -> tuple[Column, np.ndarray]:
    return column, np.full(row_count, np.int32(MISSING) if column.is_categorical else np.nan)
