"""Precision loss: columns with an integer that float64 cannot represent.

In memory, such a column is rejected only if two different integers round to the same float. A partition
cannot test that against the other partitions, so there any rounded integer is an error.
"""

from collections.abc import Set
from numbers import Integral
from typing import Any

import numpy as np

from mdltree.data.schema import ColumnType
from mdltree.data.table import Table
from mdltree.data.values import MAX_EXACT_INTEGER, convert_to_list
from mdltree.errors import DataError


def find_rounded_columns(data: Any, table: Table) -> frozenset[str]:
    """Return the columns that lost precision when `data`, a pandas frame or an array, became `table`."""
    names = set()
    for index, (column, floats) in enumerate(zip(table.columns, table.arrays, strict=True)):
        source = data.iloc[:, index].array if hasattr(data, "iloc") else data[:, index]
        if column.kind is ColumnType.NUMBER and source.dtype.kind != "f":
            large_values = convert_to_list(source[np.abs(floats) >= MAX_EXACT_INTEGER])
            if any(isinstance(value, Integral) and int(value) != float(value) for value in large_values):
                names.add(column.name)
    return frozenset(names)


def reject_precision_loss(rounded_columns: Set[str]) -> None:
    if rounded_columns:
        raise DataError(
            f"Column {min(rounded_columns)!r} has integers above 2^53, which may round to the same float in "
            "a partitioned table. Subtract an offset, pass the column as text, or exclude it."
        )
