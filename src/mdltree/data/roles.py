"""Role resolution: which columns of the input are features, target, weights, group and time."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.conversion import convert_to_column, convert_to_table
from mdltree.data.events import convert_counts, convert_survival_times, split_survival_target
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import ColumnData, Table, is_missing
from mdltree.data.weights import convert_weights_to_floats
from mdltree.errors import DataError


class RawPartition(NamedTuple):
    """Input rows by role, before any row is dropped. Each column has only this partition's categories."""

    features: Table
    target: ColumnData | None = None
    weights: np.ndarray | None = None  # float64, not yet validated or quantized.
    group: ColumnData | None = None
    time: ColumnData | None = None
    rounded_columns: frozenset[str] = frozenset()  # See `precision.find_rounded_columns`.
    exposure: ColumnData | None = None  # The exposure or survival time, if `target` has the events.

    @property
    def targets(self) -> Table:
        return Table.from_columns(filter(None, (self.target, self.exposure)), self.features.n_rows)

    def find_missing_targets(self) -> np.ndarray:
        """Return a mask of the rows that lack a value in a target column."""
        return reduce(
            np.logical_or, map(is_missing, self.targets.arrays), np.zeros(self.features.n_rows, bool)
        )


def resolve_roles(
    data: Any,
    target: Any = None,
    weights: Any = None,
    *,
    group: Any = None,
    time: Any = None,
    task: str | None = None,
    exposure: Any = None,
    event: Any = None,
    ignored: Iterable[str] = (),
    rounded_columns: frozenset[str] = frozenset(),
) -> RawPartition:
    """Split `data`, a `Table` or any data frame, by role.

    Each role is None, the name of a column, or one value per row. `target`, `group` and `time` may also be
    a `(Column, array)` pair. A column that is named as the target, weights or group is not a feature. The
    time column is one, unless it is in `ignored`.

    The `task` "poisson" allows an `exposure`. "survival" needs an `event`, unless `target` has both columns.
    """
    if exposure is not None and task != "poisson":
        raise DataError('exposure applies only to counts. Pass criterion="poisson", or --task poisson.')
    if event is not None and task != "survival":
        raise DataError("event applies only to survival times. Use MDLSurvivalTree, or --task survival.")
    if task == "survival" and event is None:
        event, target = split_survival_target(target)
    table = convert_to_table(data)
    non_features = [
        *ignored,
        *(role for role in (target, weights, group, exposure, event) if isinstance(role, str)),
    ]
    features = table.drop_columns(non_features) if non_features else table
    target_column = _resolve_column(table, target, "the target", _get_name(target, "y"))
    exposure = _resolve_column(table, exposure, "exposure", _get_name(exposure, "exposure"))
    event = _resolve_column(table, event, "event", _get_name(event, "event"))
    if target_column and event:
        target_column, exposure = convert_survival_times(event, target_column)
    elif target_column and task == "poisson":
        target_column, exposure = convert_counts(target_column, exposure)
    target_name = target_column[0].name if target_column else None
    return RawPartition(
        features,
        target_column,
        _resolve_weights(table, weights),
        _resolve_column(table, group, "group", "group"),
        _resolve_column(table, time, "time", "time"),
        frozenset(name for name in rounded_columns if name in features or name == target_name),
        exposure,
    )


def _get_name(values: Any, default: str) -> str:
    return str(getattr(values, "name", None) or default)


def _resolve_column(table: Table, value: Any, role: str, default_name: str) -> ColumnData | None:
    if value is None:
        return None
    if isinstance(value, str):
        return table[value]
    if np.isscalar(value):
        raise DataError(f"{role} must have one value per row; got {value!r}.")
    is_converted = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], Column)
    column, array = value if is_converted else convert_to_column(default_name, value)
    if len(array) != table.n_rows:
        raise DataError(f"The table has {table.n_rows:,} rows, but {role} has {len(array):,}.")
    return column, array


def _resolve_weights(table: Table, weights: Any) -> np.ndarray | None:
    if weights is None:
        return None
    if isinstance(weights, str):
        column, weights = table[weights]
        if column.kind is not ColumnType.NUMBER:
            raise DataError(f"Weights must be numbers, but {column.name!r} is a {column.kind} column.")
    return convert_weights_to_floats(weights, table.n_rows)
