"""64-bit keys of rows, and a sample of distinct keys that depends on neither row order nor partitioning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.runtime.column_pointers import build_column_pointers, get_column_pointer, read_value
from mdltree.runtime.jit import entry_jit, unsigned

SAMPLE_SIZE = 8192
# The low bits of a row key hash the targets, so rows with equal features are adjacent in key order.
TARGET_BITS = np.uint64(28)
_MAX_KEY = 2**64 - 1
_BLOCK_ROWS = 512  # A block of a row-major array stays in the cache while each column is read.


class KeySample(NamedTuple):
    """The smallest distinct keys, in order, and the total weight of each."""

    keys: np.ndarray
    weights: np.ndarray
    total_weight: int  # Of all rows, sampled or not.

    @classmethod
    def from_keys(cls, keys: np.ndarray, weights: np.ndarray | None = None) -> KeySample:
        """`weights` of None gives each row a weight of 1."""
        total_weight = len(keys) if weights is None else int(weights.sum())
        if total_weight == len(keys):  # Weights are positive integers.
            weights = None
        fraction = 2 * SAMPLE_SIZE / len(keys)
        while True:  # Keys are uniform, so without repeats only the smallest need sorting.
            rows = slice(None) if fraction >= 1 else np.flatnonzero(keys <= np.uint64(fraction * _MAX_KEY))
            distinct_keys, sums = _sum_by_key(keys[rows], None if weights is None else weights[rows])
            if fraction >= 1 or len(distinct_keys) >= SAMPLE_SIZE:
                return cls(distinct_keys[:SAMPLE_SIZE], sums[:SAMPLE_SIZE], total_weight)
            fraction *= 2 * SAMPLE_SIZE / (len(distinct_keys) + 1)

    def merge_with(self, other: KeySample) -> KeySample:
        keys, weights = _sum_by_key(np.r_[self.keys, other.keys], np.r_[self.weights, other.weights])
        return KeySample(keys[:SAMPLE_SIZE], weights[:SAMPLE_SIZE], self.total_weight + other.total_weight)


def _sum_by_key(keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if weights is None:
        keys = np.sort(keys)
    else:
        order = keys.argsort()
        keys, weights = keys[order], weights[order]
    is_boundary = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_boundary[1:-1])
    boundaries = is_boundary.nonzero()[0]
    starts = boundaries[:-1]
    return keys[starts], boundaries[1:] - starts if weights is None else np.add.reduceat(weights, starts)


def compute_row_keys(partition: Partition) -> np.ndarray:
    """Return keys that are equal for rows with equal features and targets."""
    n_rows = partition.features.n_rows
    keys = hash_arrays(partition.features.arrays, n_rows)
    keys >>= TARGET_BITS
    keys <<= TARGET_BITS
    keys |= hash_arrays(partition.targets.arrays, n_rows) >> (np.uint64(64) - TARGET_BITS)
    return keys


def hash_arrays(arrays: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Return a uint64 hash of each row. Unlike `Table.hash_rows`, it is compiled and ignores the names."""
    hashes = np.ones(n_rows, np.uint64)
    _update_hashes(build_column_pointers(arrays), hashes)
    return hashes


@entry_jit
def _update_hashes(pointers: np.ndarray, hashes: np.ndarray) -> None:
    for start in range(0, len(hashes), _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, len(hashes))
        for column in range(len(pointers)):
            pointer = get_column_pointer(pointers, column)
            for row in range(start, stop):
                value = read_value(pointer, row) + 0.0  # Converts -0 to 0.
                bits = np.float64(value if value == value else np.pi).view(
                    np.uint64
                )  # NaN has many patterns.
                bits += hashes[unsigned(row)]
                hashes[unsigned(row)] = (bits ^ (bits >> unsigned(29))) * unsigned(0x9E3779B97F4A7C15)
        for row in range(start, stop):
            bits = hashes[unsigned(row)]
            hashes[unsigned(row)] = (bits ^ (bits >> unsigned(32))) * unsigned(0xBF58476D1CE4E5B9)
