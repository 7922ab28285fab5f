"""Find the values that have the highest surprisal given the rest of their row.

Each column gets a tree that predicts it from the other columns. Each value is then scored against its
reference rows: the *other* rows of its leaf, or of an ancestor of that leaf.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdltree.anomaly_detection.result import RECORD_FIELDS, Anomaly
from mdltree.anomaly_detection.surprisal import CategoricalScorer, NumericScorer
from mdltree.data.conversion import convert_to_table
from mdltree.data.dataset import Partition
from mdltree.data.schema import ColumnType
from mdltree.data.table import Table, decode_values, is_missing
from mdltree.data.values import convert_to_category
from mdltree.errors import MDLTreeError
from mdltree.imputation.dataset import MAX_CATEGORY_COUNT, UnsupervisedDataset
from mdltree.imputation.fitting import fit_column_tree
from mdltree.learner.parameters import Parameters
from mdltree.model.domains import CategoryDomain, Path
from mdltree.model.paths import iter_node_rows
from mdltree.model.tree import Tree
from mdltree.runtime.threads import ThreadPool

if TYPE_CHECKING:
    import pandas as pd

# A smaller leaf has too few reference rows to show that a value is anomalous.
MIN_CATEGORICAL_LEAF_ROWS = 10
MIN_NUMERIC_LEAF_ROWS = 20
MAX_DISCRETE_VALUES = 5  # A numeric column with at most this many distinct values is scored as categorical.
MAX_ISOLATED_VALUES = 2  # This many of the most unusual values of a leaf are also scored at its ancestors.


class _ReferenceGroup(NamedTuple):
    """The rows of one node."""

    path: Path
    rows: np.ndarray  # Indices into `_ColumnScores.partition`.


class _ColumnScores(NamedTuple):
    """The scores of one column. Each array has an element for each row of `partition`."""

    partition: Partition  # The rows in which the column, its target, is not missing.
    table_rows: np.ndarray  # Their indices in the input table.
    bits: np.ndarray
    is_anomalous: np.ndarray
    group_indices: np.ndarray  # Into `groups`: the group that determined the score.
    groups: list[_ReferenceGroup]


def anomalies(data: Any, top: int | None = None, n_jobs: int | None = None) -> pd.DataFrame:
    """Return a pandas frame with a row for each anomalous value of `data`, in descending order of surprisal.

    With `top`, return that many values of highest surprisal, whether or not they are anomalous.
    """
    import pandas as pd

    records = [anomaly.build_record() for anomaly in find_anomalies(convert_to_table(data), top, n_jobs)]
    return pd.DataFrame(records, columns=RECORD_FIELDS)


def find_anomalies(
    table: Table,
    top: int | None = None,
    n_jobs: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> list[Anomaly]:
    """Return the anomalous values, or the `top` values whether anomalous or not, by descending surprisal.

    If two values of a row contradict each other, only the one with the higher surprisal is returned.
    `progress` is called with 1 after each column.
    """
    if top is not None and top < 0:
        raise MDLTreeError(f"top must be at least 0; got {top!r}.")
    results: list[Anomaly] = []
    results_by_row: defaultdict[int, list[Anomaly]] = defaultdict(list)
    column_scores = _score_table(table, n_jobs, progress)
    for scores, row in _iter_by_surprisal(column_scores, anomalous_only=top is None):
        if len(results) == top:
            break
        anomaly = _build_anomaly(scores, row)
        if not any(_are_dependent(anomaly, other) for other in results_by_row[anomaly.row]):
            results_by_row[anomaly.row].append(anomaly)
            results.append(anomaly)
    return results


def _score_table(
    table: Table, n_jobs: int | None, progress: Callable[[int], None] | None
) -> list[_ColumnScores]:
    dataset = UnsupervisedDataset.from_table(table, keep_rare=True)
    # Restore the rare categories that the dataset marked as missing.
    table = table.select_columns(dataset.table.column_names)
    dataset = dataset._replace(table=table)
    names = [column.name for column in table.columns if len(column.levels) <= MAX_CATEGORY_COUNT]
    value_count = sum(int((~is_missing(values)).sum()) for values in table.arrays)

    def score_and_report(name: str) -> _ColumnScores:
        scores = _score_column(dataset, name, value_count)
        if progress:
            progress(1)
        return scores

    with ThreadPool(n_jobs) as pool:
        return pool.map(score_and_report, names, value_count * len(names))


def _score_column(dataset: UnsupervisedDataset, name: str, table_value_count: int) -> _ColumnScores:
    partition = dataset.build_partition(name)
    column, values = partition.targets[name]
    row_count = len(values)
    if column.kind is ColumnType.NUMBER and len(np.unique(values)) <= MAX_DISCRETE_VALUES:
        column, values = convert_to_category(column, values)
    column = replace(column, missing_count=dataset.table.n_rows - row_count)
    partition = partition._replace(targets=Table.from_columns([(column, values)], row_count))
    tree = _fit_reference_tree(partition)

    scorer: CategoricalScorer | NumericScorer
    if column.is_categorical:
        scorer = CategoricalScorer(values, table_value_count)
    else:
        scorer = NumericScorer(column.kind, values, table_value_count)
    bits = np.full(row_count, -1.0)
    is_anomalous = np.zeros(row_count, bool)
    group_indices = np.zeros(row_count, int)
    groups: list[_ReferenceGroup] = []
    for node_id, path, rows in iter_node_rows(tree, partition.features):
        surprisals = scorer.compute_surprisals(values[rows])
        # A value takes its leaf's score. But a split may exist only to isolate one or two values, so the
        # most unusual values of a leaf take the highest score on their path.
        update_mask = surprisals.bits > bits[rows]
        if tree.nodes[node_id].split is None:
            update_mask |= surprisals.tail_counts > MAX_ISOLATED_VALUES
        # A default-routed row may belong to another node, so this node can only lower its score.
        update_mask &= (surprisals.bits < bits[rows]) | ~_find_default_routed(path, partition.features, rows)
        updated_rows = rows[update_mask]
        bits[updated_rows] = surprisals.bits[update_mask]
        is_anomalous[updated_rows] = surprisals.is_anomalous[update_mask]
        group_indices[updated_rows] = len(groups)
        groups.append(_ReferenceGroup(path, rows))
    table_rows = dataset.find_non_missing_rows(name)
    return _ColumnScores(partition, table_rows, bits, is_anomalous, group_indices, groups)


def _fit_reference_tree(partition: Partition) -> Tree:
    """Fit the tree of one column. A numeric target is rank-transformed, for robustness to outliers."""
    ((column, values),) = partition.targets.iter_columns()
    if column.is_categorical:
        return fit_column_tree(partition, Parameters(effort=0, min_samples_leaf=MIN_CATEGORICAL_LEAF_ROWS))
    ranks = np.searchsorted(np.sort(values), values) + 0.5  # A rank of 999 would look like a sentinel.
    partition = partition._replace(targets=Table.from_columns([(column, ranks)], len(ranks)))
    return fit_column_tree(partition, Parameters(effort=0, min_samples_leaf=MIN_NUMERIC_LEAF_ROWS))


def _find_default_routed(path: Path, features: Table, rows: np.ndarray) -> np.ndarray:
    """Return a mask of the `rows` that are missing a feature of `path` that some of the other `rows` have."""
    mask = np.zeros(len(rows), bool)
    for name in path:
        _, values = features[name]
        missing_mask = is_missing(values[rows])
        if not missing_mask.all():
            mask |= missing_mask
    return mask


def _iter_by_surprisal(
    column_scores: Sequence[_ColumnScores], anomalous_only: bool
) -> Iterator[tuple[_ColumnScores, int]]:
    """Yield the column and the partition row of each value, in descending order of surprisal."""
    if not column_scores:
        return
    column_indices = np.repeat(np.arange(len(column_scores)), [len(scores.bits) for scores in column_scores])
    rows = np.concatenate([np.arange(len(scores.bits)) for scores in column_scores])
    bits = np.concatenate([scores.bits for scores in column_scores])
    if anomalous_only:
        mask = np.concatenate([scores.is_anomalous for scores in column_scores])
        column_indices, rows, bits = column_indices[mask], rows[mask], bits[mask]
    for index in np.argsort(-bits, kind="stable"):
        yield column_scores[column_indices[index]], rows[index]


def _are_dependent(first: Anomaly, second: Anomaly) -> bool:
    """Return whether either of two values of a row helped to select the reference rows of the other."""
    return first.column.name in second.path or second.column.name in first.path


def _build_anomaly(scores: _ColumnScores, row: int) -> Anomaly:
    ((column, values),) = scores.partition.targets.iter_columns()
    group = scores.groups[scores.group_indices[row]]
    value = values[row]
    reference_values = values[group.rows[group.rows != row]]
    bounds = _compute_typical_bounds(reference_values, value, column.is_categorical)
    decoded_value, typical_min, typical_max = decode_values(column, np.append(value, bounds))
    return Anomaly(
        row=int(scores.table_rows[row]),
        column=column,
        value=decoded_value,
        bits=float(scores.bits[row]),
        is_anomalous=bool(scores.is_anomalous[row]),
        path=_simplify_path(group, scores.partition.features),
        reference_count=len(reference_values),
        typical_count=int(((reference_values >= bounds[0]) & (reference_values <= bounds[1])).sum()),
        equal_count=int((reference_values == value).sum()),
        typical_min=typical_min,
        typical_max=typical_max,
    )


def _compute_typical_bounds(reference_values: np.ndarray, value: float, is_categorical: bool) -> np.ndarray:
    """Return the mode twice, or the range of the numbers, trimmed of ranks as extreme as `value`."""
    if not len(reference_values):
        return np.full(2, value)
    if is_categorical:
        return np.full(2, np.bincount(reference_values).argmax())
    trim_count = min(
        int((reference_values >= value).sum()),
        int((reference_values <= value).sum()),
        (len(reference_values) - 1) // 2,
    )
    return np.sort(reference_values)[[trim_count, -1 - trim_count]]


def _simplify_path(group: _ReferenceGroup, features: Table) -> Path:
    """Remove from the group's path the missing values and unseen categories that none of its rows has."""
    path = {}
    for name, domain in group.path.items():
        _, values = features[name]
        domain = replace(domain, missing=bool(is_missing(values[group.rows]).any()))
        if isinstance(domain, CategoryDomain):
            domain = replace(domain, unseen=False)
        path[name] = domain
    return path
