"""An in-memory table of typed columns, each stored as one array.

Numbers are float64 or float32, and dates are float64 microseconds since 1970; NaN is a missing value.
Categories are int32 codes that index the column's `levels`; MISSING is a missing value.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any
from zlib import crc32

import numpy as np

from mdltree.data.clock import ClockSeconds
from mdltree.data.schema import Category, Column, ColumnType, from_microseconds
from mdltree.errors import make_unknown_column_error

ColumnData = tuple[Column, np.ndarray]

MISSING = -1
UNSEEN = -2  # A category that the model's column lacks. Occurs only at prediction time.

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so the multiplication is invertible.


@dataclass(frozen=True, eq=False)
class Table:
    columns: tuple[Column, ...]
    arrays: tuple[np.ndarray, ...]
    n_rows: int

    @classmethod
    def from_columns(cls, pairs: Iterable[ColumnData], n_rows: int) -> Table:
        pairs = list(pairs)
        return cls(tuple(column for column, _ in pairs), tuple(array for _, array in pairs), n_rows)

    @classmethod
    def concatenate_rows(cls, tables: Sequence[Table]) -> Table:
        """Stack one or more tables that have the same columns and the same category codes."""
        if len(tables) == 1:
            return tables[0]
        arrays_by_column = zip(*(table.arrays for table in tables), strict=True)
        arrays = tuple(np.concatenate(column_arrays) for column_arrays in arrays_by_column)
        return cls(tables[0].columns, arrays, sum(table.n_rows for table in tables))

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.columns)}

    @property
    def column_names(self) -> list[str]:
        return list(self._column_indices)

    def __contains__(self, name: str) -> bool:
        return name in self._column_indices

    def __getitem__(self, name: str) -> ColumnData:
        if name not in self._column_indices:
            raise make_unknown_column_error(name, self._column_indices)
        index = self._column_indices[name]
        return self.columns[index], self.arrays[index]

    def iter_columns(self) -> Iterator[ColumnData]:
        return zip(self.columns, self.arrays, strict=True)

    def select_columns(self, names: Iterable[str]) -> Table:
        return Table.from_columns((self[name] for name in names), self.n_rows)

    def drop_columns(self, names: Iterable[str]) -> Table:
        dropped = set(self.select_columns(names).column_names)  # Raises for an unknown name.
        return self.select_columns(name for name in self.column_names if name not in dropped)

    def take_rows(self, rows: np.ndarray | slice, drop_unused: bool = True) -> Table:
        """Select rows by indices, boolean mask or slice.

        With `drop_unused`, unordered columns keep only the categories that occur in the selected rows,
        which changes their codes.
        """
        if isinstance(rows, slice):
            n_rows = len(range(self.n_rows)[rows])
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            n_rows = len(rows)
        pairs = ((column, array[rows]) for column, array in self.iter_columns())
        if drop_unused:
            pairs = (drop_unused_categories(column, array) for column, array in pairs)
        return Table.from_columns(pairs, n_rows)

    def hash_rows(self) -> np.ndarray:
        """Return a uint64 hash of each row: the wrapping sum of `hash_values` over the columns."""
        hashes = np.zeros(self.n_rows, np.uint64)
        for column, array in self.iter_columns():
            hashes += hash_values(column, array)
        return hashes


def hash_values(column: Column, array: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each value, salted with the column name. Equal values have equal hashes.

    Cross-validation folds are derived from these hashes, so a change here changes reported metrics.
    """
    floats = np.add(array, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
    if array.dtype.kind == "f" and not np.isfinite(floats).all():
        np.nan_to_num(floats, copy=False, nan=np.pi)  # NaN has many bit patterns.
    hashes = floats.view(np.uint64)
    hashes += np.uint64(crc32(ascii(column.name).encode()))
    for _ in range(2):
        hashes ^= hashes >> np.uint64(32)
        hashes *= _HASH_MULTIPLIER
    return hashes


def is_missing(array: np.ndarray) -> np.ndarray:
    return np.isnan(array) if array.dtype.kind == "f" else array == MISSING


def decode_values(column: Column, array: np.ndarray) -> list[Any]:
    """Convert an array without missing values to categories, floats or naive datetimes."""
    if column.is_categorical:
        return [column.levels[code] for code in array.tolist()]
    if column.kind is ColumnType.DATE:
        return [from_microseconds(value) for value in array.tolist()]
    return list(map(ClockSeconds, array.tolist())) if column.is_clock else array.tolist()


def remap_codes(codes: np.ndarray, new_codes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Replace each code i by `new_codes[i]`. MISSING and UNSEEN are unchanged."""
    # The two negative codes index the two appended entries.
    return np.array([*new_codes, UNSEEN, MISSING], np.int32).take(codes)


def build_category_column(name: str, codes: np.ndarray, levels: Sequence[Category]) -> ColumnData:
    """Build an unordered column from `codes` into `levels`, which may be unsorted and contain duplicates."""
    column = Column(name, ColumnType.CATEGORY, tuple(sorted(set(levels))))
    indices = column.category_indices
    return column, remap_codes(codes, [indices[category] for category in levels])


def drop_unused_categories(column: Column, array: np.ndarray) -> ColumnData:
    """Remove the categories that no row has from an unordered column. Other columns are unchanged."""
    if column.kind is not ColumnType.CATEGORY:
        return column, array
    offset = -UNSEEN  # np.bincount rejects negative codes.
    is_used = np.bincount(array + offset, minlength=len(column.levels) + offset)[offset:] > 0
    if is_used.all():
        return column, array
    categories = tuple(compress(column.levels, is_used.tolist()))
    aliases = tuple(
        (alias, category)
        for alias, category in column.spellings
        if is_used[column.category_indices[category]]
    )
    return replace(column, levels=categories, spellings=aliases), remap_codes(array, np.cumsum(is_used) - 1)
