"""A gain table: the class entropy of some rows, and the gain and cost of each feature's best split.

A split's cost is the model bits of a one-split tree on those rows, minus those of a single leaf, under
Quinlan and Rivest's code.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdltree import codes
from mdltree.data.conversion import convert_to_table
from mdltree.data.dataset import Partition
from mdltree.data.schema import Column
from mdltree.data.table import MISSING, Table
from mdltree.data.values import convert_to_category
from mdltree.data.weights import Weights, convert_to_weights
from mdltree.errors import DataError, MDLTreeError
from mdltree.inspection.training_rows import prepare_classification_rows
from mdltree.model.conditions import Condition, IsMissing, OneOf
from mdltree.model.formatting import (
    align_columns,
    format_alternatives,
    format_condition,
    format_count,
    format_name,
    format_quantity,
)
from mdltree.model.specification import is_comparison, parse_condition
from mdltree.multiway.leaf_code import build_leaf_code, compute_data_bits
from mdltree.multiway.parameters import TreeCode, validate_choice
from mdltree.multiway.splitter import SPLIT_FIELD_NAMES, Splitter, record_missing_counts
from mdltree.runtime.threads import ThreadPool
from mdltree.unsupervised.average_gain import AverageGains, rank_by_average_gain

# Pairs of a feature name and a branch in the notation of `model.specification`.
type RowFilter = Mapping[str, Any] | Iterable[tuple[str, Any]]

_METRIC_NAMES = ("gain", "gain_ratio", "saved_bits", "cost_bits", "net_bits")
# More class counts or branches than these do not fit on a line.
_MAX_LISTED_CLASSES = 4
_MAX_LISTED_BRANCHES = 4


class SplitGain(NamedTuple):
    """The best split of one feature."""

    column: Column
    conditions: tuple[Condition, ...]
    counts: tuple[tuple[float, ...], ...]  # By branch and class.
    gain: float  # In bits per row.
    gain_ratio: float
    saved_bits: float  # The reduction in data bits.
    cost_bits: float  # The increase in model bits.

    @property
    def net_bits(self) -> float:
        return self.saved_bits - self.cost_bits


@dataclass(frozen=True)
class GainTable:
    """Print it, index it by feature name, or call `records()`."""

    rule: str  # The conditions that select the rows, as text; empty for all rows.
    target: Column
    counts: tuple[float, ...]
    splits: tuple[SplitGain, ...]  # Best first. A feature that is constant in these rows has none.
    code: TreeCode

    @property
    def entropy(self) -> float:
        return codes.entropy(self.counts)

    def __getitem__(self, name: str) -> SplitGain:
        return {split.column.name: split for split in self.splits}[name]

    def records(self) -> list[dict[str, Any]]:
        return [
            {"column": split.column.name, "threshold": getattr(split.conditions[0], "threshold", None)}
            | {metric: getattr(split, metric) for metric in _METRIC_NAMES}
            for split in self.splits
        ]

    def __repr__(self) -> str:
        text = format_gain_table(self, self.rule or "all rows")
        return f"{text}\n\n{format_legend(self.code)}" if self.splits else text


def gains(
    data: Any,
    target: Any = None,
    where: RowFilter = (),
    *,
    method: str = "id3",
    structure: str = "string",
    sample_weight: Any = None,
    weights: str = "auto",
) -> GainTable | AverageGains:
    """Return the gain table of the rows of `data` that match `where`: {"outlook": "sunny", "age": "<= 30"}.

    With method "id3", every threshold is a candidate, and features are ranked by gain. With "quinlan-rivest",
    only thresholds on the paper's grid are, and features are ranked by net bits. With no `target`, the table
    holds each column's average information gain about the other columns.
    """
    if target is not None:
        partition, _ = prepare_classification_rows(data, target, sample_weight, weights)
        return compute_gain_table(partition, where, method, structure)
    table = convert_to_table(data)
    if isinstance(sample_weight, str):
        table, sample_weight = table.drop_columns([sample_weight]), table[sample_weight][1]
    return compute_average_gain_table(table, convert_to_weights(sample_weight, table.n_rows, weights), where)


def compute_average_gain_table(table: Table, weights: Weights, where: RowFilter = ()) -> AverageGains:
    integer_weights = weights.integers
    for name, branch in _list_filter_terms(where):
        column, array = table[name] if is_comparison(branch) else convert_to_category(*table[name])
        is_selected = parse_condition(column, branch).evaluate_array(column, array)
        integer_weights = np.where(is_selected, integer_weights, 0)
    if table.n_rows and not integer_weights.any():
        raise DataError("No row matches every condition. Remove or change a condition.")
    return rank_by_average_gain(table, weights._replace(integers=integer_weights))


def compute_gain_table(
    partition: Partition, where: RowFilter = (), method: str = "id3", structure: str = "string"
) -> GainTable:
    validate_choice("method", method, ("id3", "quinlan-rivest"))
    terms = _list_filter_terms(where)
    target_name = partition.targets.column_names[0]
    if any(name == target_name for name, _ in terms):
        raise MDLTreeError(f"{target_name!r} is the target. Select rows by their features.")
    # A numeric feature that is compared for equality is treated as categorical.
    categorical_names = {name for name, branch in terms if not is_comparison(branch)}
    columns = (
        convert_to_category(column, array) if column.name in categorical_names else (column, array)
        for column, array in partition.features.iter_columns()
    )
    partition = partition._replace(features=Table.from_columns(columns, partition.features.n_rows))
    calculator = GainCalculator(partition, method, {"structure": structure})

    features = calculator.partition.features
    is_selected = np.ones(features.n_rows, bool)
    condition_texts, used_features = [], set()
    for name, branch in terms:
        column, array = features[name]
        condition = parse_condition(column, branch)
        is_selected &= condition.evaluate_array(column, array)
        condition_texts.append(format_condition(condition, column))
        if column.is_categorical and _selects_single_value(condition):
            used_features.add(name)
    rule = " and ".join(condition_texts)
    if not is_selected.any():
        raise DataError(f"No row matches: {rule}. Remove or change a condition.")
    n_available_features = len(features.columns) - len(used_features)
    return calculator.compute_table(np.flatnonzero(is_selected), n_available_features, rule)


def _list_filter_terms(where: RowFilter) -> list[tuple[str, Any]]:
    return list(where.items() if isinstance(where, Mapping) else where)


def _selects_single_value(condition: Condition) -> bool:
    if isinstance(condition, OneOf):
        return len(condition.levels) == 1 and not condition.or_missing
    return isinstance(condition, IsMissing)


class GainCalculator:
    """Computes gain tables on subsets of one partition, with the candidates and the ranking of `method`."""

    def __init__(self, partition: Partition, method: str, parameters: Mapping[str, Any]) -> None:
        self.partition = record_missing_counts(partition)
        self._parameters = parameters
        self._is_quinlan_rivest = method == "quinlan-rivest"
        self._target = partition.targets.columns[0]
        self._tree_code = TreeCode(len(self._target.levels), str(parameters.get("structure", "string")))
        self._leaf_code = build_leaf_code(partition)
        self._search_code = build_leaf_code(partition, use_entropy=not self._is_quinlan_rivest)

    def compute_table(self, rows: np.ndarray, n_available_features: int, rule: str) -> GainTable:
        """Return the table of the row indices `rows`. A split's feature is one of `n_available_features`."""
        class_counts = self._count_classes(rows, np.zeros(len(rows), np.int64), 1)[0]
        splits = self._find_splits(rows, n_available_features) if np.count_nonzero(class_counts) > 1 else []
        splits.sort(key=lambda split: -round(self._compute_score(split), 10))
        counts = tuple(self._scale_weights(class_counts))
        return GainTable(rule, self._target, counts, tuple(splits), self._tree_code)

    def _find_splits(self, rows: np.ndarray, n_available_features: int) -> list[SplitGain]:
        with ThreadPool() as thread_pool:
            splitter = Splitter(self.partition, thread_pool, rows)
        on_grid = self._is_quinlan_rivest
        candidates = splitter.find_root_candidates(self._search_code, on_grid)[SPLIT_FIELD_NAMES].tolist()
        splits = []
        for feature_index, (n_branches, n_values, lower_row, upper_row) in enumerate(candidates):
            if n_branches:
                conditions = splitter.build_conditions(
                    feature_index, n_branches, n_values, lower_row, upper_row
                )
                threshold_bits = codes.threshold_bits(n_values, on_grid) if n_values > 1 else 0.0
                split_bits = codes.choice_bits(n_available_features) + threshold_bits
                splits.append(self._evaluate_split(rows, conditions, split_bits))
        return splits

    def _evaluate_split(
        self, rows: np.ndarray, conditions: tuple[Condition, ...], split_bits: float
    ) -> SplitGain:
        column, array = self.partition.features[conditions[0].column]
        values = array[rows]
        if column.is_categorical:  # The category code is the branch index, which avoids a pass per branch.
            branch_indices = np.where(values == MISSING, len(conditions) - 1, values)
        else:
            masks = [condition.evaluate_array(column, values) for condition in conditions]
            branch_indices = np.argmax(masks, axis=0)
        class_counts = self._count_classes(rows, branch_indices, len(conditions))
        parent_and_branches = np.vstack([class_counts.sum(axis=0), class_counts])
        parent_bits, *branch_bits = compute_data_bits(self._leaf_code, parent_and_branches).tolist()
        counts = tuple(map(tuple, self._scale_weights(class_counts)))
        return SplitGain(
            column,
            conditions,
            counts,
            gain=codes.information_gain(counts),
            gain_ratio=codes.gain_ratio(counts),
            saved_bits=parent_bits - sum(branch_bits),
            cost_bits=split_bits + self._tree_code.compute_branching_bits(len(conditions)),
        )

    def _count_classes(self, rows: np.ndarray, branch_indices: np.ndarray, n_branches: int) -> np.ndarray:
        """Return the integer weights by branch and class."""
        n_classes = self._tree_code.n_classes
        labels, weights = self.partition.targets.arrays[0][rows], self.partition.weights.integers[rows]
        sums = np.bincount(branch_indices * n_classes + labels, weights, n_branches * n_classes)
        return sums.astype(np.int64).reshape(n_branches, n_classes)

    def _scale_weights(self, integer_weights: np.ndarray) -> list[Any]:
        scale = self.partition.weights.scale
        return (integer_weights if scale == 1 else integer_weights * scale).tolist()

    def _compute_score(self, split: SplitGain) -> float:
        if self._is_quinlan_rivest:
            return split.saved_bits - float(self._parameters.get("tree_weight", 1.0) or 0.0) * split.cost_bits
        return split.gain_ratio if self._parameters.get("criterion") == "gain-ratio" else split.gain


def format_gain_table(table: GainTable, heading: str) -> str:
    n_rows, classes = sum(table.counts), table.target.levels
    if not n_rows:
        return f"{heading}: no rows"
    show_class_counts = len(classes) <= _MAX_LISTED_CLASSES
    summary = [format_quantity(n_rows, "row")]
    if show_class_counts:
        summary.append(f"{'/'.join(map(format_name, classes))} = {_format_counts(table.counts)}")
    summary.append(f"entropy {table.entropy:.3f}")
    lines = [f"{heading}: {', '.join(summary)}"]
    if table.splits:
        rows = [["feature", "gain", "ratio", "saves", "cost", "net", "branches"]]
        for split in table.splits:
            metrics = [f"{getattr(split, metric):z,.3f}" for metric in _METRIC_NAMES]
            rows.append(
                [format_name(split.column.name), *metrics, _format_branches(split, show_class_counts)]
            )
        lines += align_columns(rows, "<>>>>><", indent="  ")
    elif table.entropy > 0:
        lines.append("  No feature splits these rows.")
    return "\n".join(lines)


def format_legend(code: TreeCode) -> str:
    structure = "one string" if code.structure == "string" else "one bit per node"
    return (
        "Entropy and gain are in bits per row. A split saves data bits and costs model bits.\n"
        f"Both are under Quinlan and Rivest's code, with the structure as {structure}."
    )


def _format_counts(counts: Sequence[float]) -> str:
    return "/".join(map(format_count, counts))


def _format_branches(split: SplitGain, show_class_counts: bool) -> str:
    if len(split.conditions) > _MAX_LISTED_BRANCHES:
        return format_quantity(len(split.conditions), "value")
    branches = []
    for condition, counts in zip(split.conditions, split.counts, strict=True):
        label = format_alternatives(condition, split.column)[0]
        branches.append(f"{label}: {_format_counts(counts if show_class_counts else [sum(counts)])}")
    return "; ".join(branches)
