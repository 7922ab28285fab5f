"""A weighted sample of each numeric feature's distinct values, from which `binning` takes the bin edges.

The sample holds the values whose hash has `level` leading zero bits, for the lowest level that leaves at
most SAMPLE_SIZE of them. It is therefore independent of the row order, and samples of partitions merge.
"""

from typing import Self

import numpy as np

from mdltree.runtime.column_pointers import (
    ColumnPointer,
    build_column_pointers,
    get_column_pointer,
    prefetch_value,
    read_value,
)
from mdltree.runtime.jit import entry_jit, inline_jit, signed, unsigned

SAMPLE_SIZE = 1024
PREFETCH_ROWS = 512

# The columns of `ValueSample.states`.
SIZE, LEVEL, MISSING_COUNT = range(3)


class ValueSample:
    def __init__(self, n_features: int, max_rows: int = SAMPLE_SIZE) -> None:
        """Create an empty sample. `max_rows` bounds the rows that are ever added or merged."""
        capacity = min(max_rows, SAMPLE_SIZE) + 1
        self.values = np.empty((n_features, capacity))
        self.weights = np.empty((n_features, capacity), np.int64)
        self.states = np.zeros((n_features, 3), np.int64)

    def add_rows(self, pointers: np.ndarray, weights: np.ndarray, features: slice = slice(None)) -> None:
        """Add rows to a slice of the features. `pointers` has one column pointer per feature in the slice."""
        hash_table = np.empty(4 << (self.values.shape[1] - 1).bit_length(), np.uint16)
        _sample_values(
            pointers,
            weights,
            self.values[features],
            self.weights[features],
            self.states[features],
            hash_table,
        )

    def merge(self, other: Self) -> Self:
        """Update this sample to that of both sets of rows, and return it."""
        self.states[:, LEVEL] = np.maximum(self.states[:, LEVEL], other.states[:, LEVEL])
        self.states[:, MISSING_COUNT] += other.states[:, MISSING_COUNT]
        for feature, size in enumerate(other.states[:, SIZE].tolist()):
            pointers = build_column_pointers([other.values[feature]])
            self.add_rows(pointers, other.weights[feature, :size], slice(feature, feature + 1))
        return self


@inline_jit
def _hash_value(value: float) -> int:
    bits = unsigned(np.float64(value).view(np.uint64))
    return (bits ^ (bits >> unsigned(32))) * unsigned(0x9E3779B97F4A7C15)


@inline_jit
def _find_slot(hash_table: np.ndarray, values: np.ndarray, value: float) -> int:
    """Return the slot of `value`, or the empty slot for it. A slot holds 1 + an index into `values`."""
    mask = unsigned(len(hash_table) - 1)
    slot = ((_hash_value(value) * unsigned(0xBF58476D1CE4E5B9)) >> unsigned(48)) & mask
    while hash_table[slot] != 0 and values[unsigned(hash_table[slot] - 1)] != value:
        slot = (slot + unsigned(1)) & mask
    return slot


@inline_jit
def _find_next_row(pointer: ColumnPointer, start: int, stop: int, max_hash: int) -> int:
    """Return the first row whose value is in the sample or is missing, or else `stop`."""
    for row in range(start, stop):
        prefetch_value(pointer, row + PREFETCH_ROWS)
        value = read_value(pointer, row) + 0.0
        if _hash_value(value) <= max_hash or value != value:
            return row
    return stop


@entry_jit
def _sample_values(
    pointers: np.ndarray,
    row_weights: np.ndarray,
    sample_values: np.ndarray,
    sample_weights: np.ndarray,
    states: np.ndarray,
    hash_table: np.ndarray,
) -> None:
    for feature in range(len(pointers)):
        pointer, state = get_column_pointer(pointers, feature), states[feature]
        values, weights = sample_values[feature], sample_weights[feature]
        size, level, missing_count = state[SIZE], state[LEVEL], state[MISSING_COUNT]
        row, stop = signed(0), len(row_weights)
        while True:
            # Drop the values that the current level excludes, and rebuild the hash table.
            max_hash = ~unsigned(0) >> unsigned(level)
            for slot in range(len(hash_table)):
                hash_table[slot] = 0
            previous_size, size = size, 0
            for i in range(previous_size):
                if _hash_value(values[i]) <= max_hash:
                    values[size], weights[size] = values[i], weights[i]
                    size += 1
                    hash_table[_find_slot(hash_table, values, values[i])] = size
            while size <= SAMPLE_SIZE:
                row = _find_next_row(pointer, row, stop, max_hash)
                if row == stop:
                    break
                value = read_value(pointer, row) + 0.0  # Converts -0 to 0.
                missing_count += value != value
                if value == value:
                    value_slot = _find_slot(hash_table, values, value)
                    if hash_table[value_slot] == 0:
                        values[size], weights[size] = value, 0
                        size += 1
                        hash_table[value_slot] = size
                    weights[unsigned(hash_table[value_slot] - 1)] += row_weights[unsigned(row)]
                row += 1
            if size <= SAMPLE_SIZE:
                break
            level += 1
        state[SIZE], state[LEVEL], state[MISSING_COUNT] = size, level, missing_count
