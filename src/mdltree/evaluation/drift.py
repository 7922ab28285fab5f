"""`compute_drift`: the distributions of leaves, predictions and columns in new rows, against a baseline.

The baseline is a reference table, or else what the tree records of its training rows. Both tables are read in
batches, and only counts are kept.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from math import log2
from typing import Any

import numpy as np

from mdltree.data.alignment import align_table, convert_to_named_table
from mdltree.data.conversion import convert_to_column
from mdltree.data.rare_categories import MIN_CATEGORY_ROWS
from mdltree.data.schema import Category, Column
from mdltree.data.table import UNSEEN, ColumnData, Table, decode_values, is_missing
from mdltree.data.units import assume_units, check_units
from mdltree.errors import DataError, MDLTreeError, UnconfirmedUnitError
from mdltree.evaluation.backtest import BacktestAccumulator, predicts_labels
from mdltree.evaluation.drift_result import ColumnDrift, Drift, LeafDrift
from mdltree.evaluation.psi import compare_counts, compare_histograms
from mdltree.model.baseline import select_prediction_values
from mdltree.model.design_effect import get_design_effect
from mdltree.model.formatting import format_rule
from mdltree.model.histogram_kernel import count_bins
from mdltree.model.histograms import (
    FIRST_VALUE_BIN,
    MISSING_BIN,
    UNSEEN_BIN,
    compute_bin_edges,
    get_prediction_column,
    merge_samples,
    sample_rows,
)
from mdltree.model.paths import compute_rules
from mdltree.model.tree import Tree, get_fitted_tree

_BATCH_ROWS = 1 << 18  # Bounds the temporary arrays for a table in memory.
_MAX_TRACKED_CATEGORIES = 10_000  # Bounds the memory for a column of free text.
_MAX_LISTED_CATEGORIES = 5

# By column name. The key None is for the predictions.
type Edges = Mapping[str | None, tuple[float, ...]]


def compute_drift(
    model: Any, data: Any, reference: Any = None, *, y: Any = None, sample_weight: str | None = None
) -> Drift:
    """Compare the rows of `data`, a table or an iterator of tables, with `reference` or the training rows.

    `y` is a column name or one label per row. It defaults to the target's column, if `data` has it.
    `sample_weight` names a column of frequency weights, which `reference` must have too.
    """
    tree = get_fitted_tree(model)
    if isinstance(reference, Iterator):
        raise MDLTreeError("reference is read twice, so it must be a table and not an iterator.")
    if not isinstance(sample_weight, str | None):
        raise MDLTreeError("sample_weight must be the name of a column of data.")
    has_labels = not isinstance(y, str | None)
    if has_labels and isinstance(data, Iterator):
        raise MDLTreeError("With an iterator of tables, y must be the name of a column.")
    target_name = y if isinstance(y, str) else tree.target.name if predicts_labels(tree) else None
    names = [column.name for column in list_monitored_columns(tree, reference is not None)]
    names += filter(None, (target_name, sample_weight))

    def iter_tables(source: Any, labels: Any = None) -> Iterator[Table]:
        for item in source if isinstance(source, Iterator) else [source]:
            table = convert_to_named_table(item, tree.tested_columns, tree.columns, optional_names=names)
            if isinstance(labels, str):
                table[labels]  # Raises for an unknown name.
            elif labels is not None and target_name:
                column, array = convert_to_column(target_name, labels)
                if len(array) != table.n_rows:
                    raise DataError(f"The table has {table.n_rows:,} rows, but y has {len(array):,}.")
                others = (pair for pair in table.iter_columns() if pair[0].name != target_name)
                table = Table.from_columns([*others, (column, array)], table.n_rows)
            for start in range(0, table.n_rows, _BATCH_ROWS):
                yield table.take_rows(slice(start, start + _BATCH_ROWS), drop_unused=False)

    read_reference = None if reference is None else partial(iter_tables, reference)
    return measure_drift(tree, iter_tables(data, y), read_reference, target_name, sample_weight)


def list_monitored_columns(tree: Tree, has_reference: bool) -> list[Column]:
    """Return `tested_columns`, and with a reference table the other features after them."""
    used_names = {column.name for column in tree.tested_columns}
    unused = (column for column in tree.columns if column.name not in used_names and not column.left_out)
    return [*tree.tested_columns, *(unused if has_reference else ())]


def measure_drift(
    tree: Tree,
    tables: Iterator[Table],
    read_reference: Callable[[], Iterator[Table]] | None,
    target_name: str | None,
    weights_name: str | None,
) -> Drift:
    """The tables have the model's column names. The labels are optional, and so are the unused features."""
    columns = list_monitored_columns(tree, read_reference is not None)
    if read_reference:
        edges = _compute_edges(tree, columns, read_reference())
        columns = [column for column in columns if column.name in edges]
        baseline = _Counts(tree, columns, edges)
        baseline.add_tables(read_reference(), None, weights_name, "reference table")
    else:
        edges = {histogram.column: histogram.edges for histogram in tree.histograms}
        baseline = _Counts.from_training(tree, edges)
    current = _Counts(tree, columns, edges)
    current.add_tables(tables, target_name if predicts_labels(tree) else None, weights_name, "table")

    design_effect = 1.0 if read_reference else get_design_effect(tree)
    rules = compute_rules(tree)
    expected, observed = baseline.leaves[list(rules)], current.leaves[list(rules)]
    shift = compare_counts([format_rule(path) for path in rules.values()], expected, observed, design_effect)
    prediction_shift = None
    if None in edges:
        counts = baseline.bins[None], current.bins[None]
        prediction_shift = compare_histograms(
            get_prediction_column(tree.target), edges[None], *counts, design_effect
        )
    return Drift(
        tree=tree,
        has_reference=read_reference is not None,
        n_rows=float(observed.sum()),
        baseline_rows=float(expected.sum()),
        leaves=tuple(LeafDrift(node_id, *item) for node_id, item in zip(rules, shift.bins, strict=True)),
        leaf_psi=shift.psi,
        leaf_noise=shift.noise,
        predictions=prediction_shift,
        columns={
            column.name: _compare_column(column, baseline, current, design_effect)
            for column in columns
            if column.name in current.bins
        },
        backtest=current.backtest.build_result(),
    )


def _iter_aligned(
    tree: Tree, columns: Sequence[Column], tables: Iterator[Table]
) -> Iterator[tuple[Table, Table]]:
    """Yield each table and its aligned `columns`. Values off the training scale are drift, not an error."""
    while True:
        with assume_units():
            if (table := next(tables, None)) is None:
                return
            aligned = align_table(table, [column for column in columns if column.name in table], tree.columns)
        yield table, aligned


def _select_tested_columns(tree: Tree, table: Table) -> Table:
    return table.select_columns(column.name for column in tree.tested_columns)


def _compute_edges(tree: Tree, columns: Sequence[Column], tables: Iterator[Table]) -> Edges:
    samples = (sample_rows(aligned) for _, aligned in _iter_aligned(tree, columns, tables))
    if (first := next(samples, None)) is None:
        raise DataError("The reference table has no rows.")
    sample = reduce(merge_samples, samples, first)
    edges: dict[str | None, tuple[float, ...]] = {
        column.name: compute_bin_edges(column, array) for column, array in sample.iter_columns()
    }
    if tree.is_model_tree:
        outputs = tree.predictor.predict_aligned(_select_tested_columns(tree, sample))
        edges[None] = compute_bin_edges(
            get_prediction_column(tree.target), select_prediction_values(tree, outputs)
        )
    return edges


class _Counts:
    """The weighted row counts of one table."""

    def __init__(self, tree: Tree, columns: Sequence[Column], edges: Edges) -> None:
        self.tree, self.columns, self.edges = tree, columns, edges
        self.leaves = np.zeros(max(tree.nodes) + 1)  # By node id.
        self.bins: dict[str | None, np.ndarray] = {}
        self.unseen: dict[str, Counter[Category]] = {column.name: Counter() for column in columns}
        self.unit_warnings: dict[str, str | None] = {}  # None once any batch is on the training scale.
        self.backtest = BacktestAccumulator(tree)

    @classmethod
    def from_training(cls, tree: Tree, edges: Edges) -> _Counts:
        counts = cls(tree, tree.tested_columns, edges)
        counts.leaves[list(tree.leaves)] = [tree.nodes[leaf].n_rows for leaf in tree.leaves]
        for column in tree.tested_columns:
            n_missing = min(column.missing_count, tree.root.n_rows)
            counts.bins[column.name] = np.array([0, n_missing, tree.root.n_rows - n_missing], float)
        counts.bins |= {histogram.column: np.array(histogram.counts) for histogram in tree.histograms}
        return counts

    def add_tables(
        self, tables: Iterator[Table], target_name: str | None, weights_name: str | None, label: str
    ) -> None:
        tree = self.tree
        for table, aligned in _iter_aligned(tree, self.columns, tables):
            weights = None if weights_name is None else _read_weights(table, weights_name)
            features, has_labels = _select_tested_columns(tree, aligned), target_name in table.column_names
            columns: dict[str | None, ColumnData] = {name: aligned[name] for name in aligned.column_names}
            if has_labels or None in self.edges:
                outputs = tree.predictor.predict_aligned(features)
                leaves = outputs.leaves
                if None in self.edges:
                    columns[None] = (
                        get_prediction_column(tree.target),
                        select_prediction_values(tree, outputs),
                    )
                if has_labels and target_name:
                    with assume_units():
                        self.backtest.add_rows(outputs, table[target_name], weights)
            else:
                leaves = tree.predictor.apply_aligned(features)
            self.leaves += np.bincount(leaves, weights, len(self.leaves))
            edges = [self.edges.get(name, ()) for name in columns]
            for name, counts in zip(columns, count_bins([*columns.values()], edges, weights), strict=True):
                self.bins[name] = self.bins.get(name, 0) + counts
                if name is not None and counts[UNSEEN_BIN]:
                    self._add_unseen_categories(table, name, aligned[name][1] == UNSEEN, weights)
            for column in aligned.columns:
                self._check_scale(column, table)
        if not self.leaves.any():
            raise DataError(f"The {label} has no rows, so there is no distribution to compare.")

    def _add_unseen_categories(
        self, table: Table, name: str, mask: np.ndarray, weights: np.ndarray | None
    ) -> None:
        column, array = table[name]
        values, indices = np.unique(array[mask], return_inverse=True)
        counts = np.bincount(indices, None if weights is None else weights[mask])
        self.unseen[name].update(dict(zip(decode_values(column, values), counts.tolist(), strict=True)))
        if len(self.unseen[name]) > _MAX_TRACKED_CATEGORIES:
            self.unseen[name] = Counter(dict(self.unseen[name].most_common(_MAX_TRACKED_CATEGORIES)))

    def _check_scale(self, column: Column, table: Table) -> None:
        source_column, array = table[column.name]
        if column.is_categorical or source_column.kind is not column.kind:
            return
        try:
            if self.unit_warnings.get(column.name, True):
                check_units(column, source_column, array)
                if not is_missing(array[:1]).all() or not is_missing(array).all():
                    self.unit_warnings[column.name] = None
        except UnconfirmedUnitError as error:
            self.unit_warnings[column.name] = str(error)


def _read_weights(table: Table, name: str) -> np.ndarray:
    column, array = table[name]
    if column.is_categorical or not (np.isfinite(array) & (array >= 0)).all():
        raise DataError(f"The weights in {name!r} must be finite, non-negative numbers.")
    return array.astype(np.float64)


def _compare_column(column: Column, baseline: _Counts, current: _Counts, design_effect: float) -> ColumnDrift:
    name = column.name
    counts = baseline.bins[name], current.bins[name]
    expected, observed = (np.append(item[:FIRST_VALUE_BIN], item[FIRST_VALUE_BIN:].sum()) for item in counts)
    has_histogram = name in baseline.edges
    if column.pooled_count and not has_histogram:
        # The tree records only the number of its rare categories. Any rate that they can explain is expected.
        rows_per_category = MIN_CATEGORY_ROWS
        if column.pooled_count > len(column.levels):  # Then up to half of them may have log2(count) rows.
            rows_per_category += log2(len(column.levels) + column.pooled_count) / 2 - 1
        max_pooled_rows = min(column.pooled_count * rows_per_category * design_effect, expected[-1])
        expected[UNSEEN_BIN] = min(observed[UNSEEN_BIN] / observed.sum() * expected.sum(), max_pooled_rows)
        expected[-1] -= expected[UNSEEN_BIN]
    coverage = compare_counts(["unseen", "missing", "known"], expected, observed, design_effect)
    unseen = sorted(current.unseen[name].items(), key=lambda item: (-item[1], str(item[0])))
    return ColumnDrift(
        is_used=any(used.name == name for used in baseline.tree.tested_columns),
        shift=compare_histograms(column, baseline.edges[name], *counts, design_effect)
        if has_histogram
        else None,
        coverage_psi=coverage.psi,
        coverage_noise=coverage.noise,
        baseline_missing_rate=coverage.bins[MISSING_BIN].expected,
        missing_rate=coverage.bins[MISSING_BIN].observed,
        baseline_unseen_rate=None
        if column.pooled_count and not has_histogram
        else coverage.bins[UNSEEN_BIN].expected,
        unseen_rate=coverage.bins[UNSEEN_BIN].observed,
        unseen_categories=tuple(category for category, _ in unseen[:_MAX_LISTED_CATEGORIES]),
        unit_warning=current.unit_warnings.get(name),
    )
