"""The constraint parameters, and their validation against a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from mdltree.data.dataset import Dataset
from mdltree.data.schema import ColumnType
from mdltree.errors import MDLTreeError, make_unknown_column_error
from mdltree.model.binary import find_positive_class

MAX_SIGNIFICANT_DIGITS = 15


@dataclass(frozen=True)
class Constraints:
    monotonic_cst: Any = None  # -1, 0 or 1 for each column: a mapping by name, or a sequence in input order.
    significant_digits: int | None = None
    forced_splits: Any = None  # In the notation of `forced`, or the FixedNode of an edit.

    def __post_init__(self) -> None:
        digits = self.significant_digits
        if digits is not None and not (
            isinstance(digits, Integral) and 1 <= digits <= MAX_SIGNIFICANT_DIGITS
        ):
            raise MDLTreeError(
                f"significant_digits must be an integer from 1 to {MAX_SIGNIFICANT_DIGITS}; got {digits!r}."
            )


def set_directions(dataset: Dataset, monotonic_cst: Any, pos_label: Any) -> Dataset:
    """Set `Column.direction`. `monotonic_cst` refers to the positive class, if there are classes."""
    directions = _resolve_directions(dataset, monotonic_cst)
    classes = dataset.targets[0].levels
    if directions and len(classes) > 2:
        raise MDLTreeError(
            f"monotonic_cst needs a numeric target or two classes, but {dataset.targets[0].name!r} has "
            f"{len(classes):,} classes. Merge them into two."
        )
    sign = -1 if len(classes) == 2 and find_positive_class(dataset.targets[0], pos_label) == 0 else 1
    features, columns = (
        tuple(replace(column, direction=sign * directions.get(column.name, 0)) for column in schema)
        for schema in (dataset.features, dataset.columns)
    )
    return replace(dataset, features=features, columns=columns)


def _resolve_directions(dataset: Dataset, monotonic_cst: Any) -> dict[str, int]:
    """Return the non-zero directions by column name."""
    columns = {column.name: column for column in dataset.columns}
    if not isinstance(monotonic_cst, Mapping):
        if np.shape(monotonic_cst) != (len(columns),):
            raise MDLTreeError(
                f"monotonic_cst must be a dict by column name, or have one entry for each of the "
                f"{len(columns):,} columns; got {monotonic_cst!r}."
            )
        monotonic_cst = dict(zip(columns, monotonic_cst, strict=True))
    for name, direction in monotonic_cst.items():
        if name not in columns:
            raise MDLTreeError(f"monotonic_cst: {make_unknown_column_error(str(name), columns)}")
        if direction not in (-1, 0, 1):
            raise MDLTreeError(f"monotonic_cst of {name!r} must be -1, 0 or 1; got {direction!r}.")
        column = columns[name]
        is_boolean = set(map(type, column.levels)) == {bool}
        if direction and column.kind is ColumnType.CATEGORY and not is_boolean:
            raise MDLTreeError(
                f"monotonic_cst needs an order, but the categories of {name!r} have none. "
                "Make it an ordered categorical column (--kind), or remove its constraint."
            )
    return {name: int(direction) for name, direction in monotonic_cst.items() if direction}
