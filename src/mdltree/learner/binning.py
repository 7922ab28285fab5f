"""Map feature values to bins. Bin indices never leave the learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import UNSEEN
from mdltree.learner.structs import CATEGORICAL, EXACT, FEATURE, MISSING_BIN, ORDERED, QUANTIZED
from mdltree.learner.value_sample import SIZE, ValueSample
from mdltree.runtime.column_pointers import get_column_pointer, prefetch_value, read_value
from mdltree.runtime.jit import entry_jit, inline_jit, signed, unsigned

MAX_EXACT_BINS = 255
QUANTILE_BINS = 64
BLOCK_ROWS = 512
N_BUCKETS = 512

# Equal-width buckets over a feature's range, each with the first bin that its values can be in.
# `n_steps` steps of binary search from that bin reach any other bin of the bucket.
LOOKUP_TABLE = np.dtype(
    [("low", np.float64), ("scale", np.float64), ("n_steps", np.int64), ("first_bins", np.uint8, N_BUCKETS)],
    align=True,
)


@dataclass(frozen=True)
class BinMapper:
    features: np.ndarray  # FEATURE
    bin_edges: np.ndarray  # The lowest value of each bin. It is NaN for missing bins, and after the last bin.

    @classmethod
    def from_sample(cls, columns: Sequence[Column], sample: ValueSample) -> Self:
        """Choose the bins of `columns`. `sample` covers those that are not categorical, in order."""
        sampled = enumerate(sample.states[:, SIZE].tolist())
        features, all_edges, offset, missing_edge = [], [], 0, np.full(1, np.nan)
        for column in columns:
            if column.is_categorical:
                kind = ORDERED if column.kind is ColumnType.ORDERED else CATEGORICAL
                edges = np.zeros(len(column.levels) + bool(column.pooled_count))  # The pool's bin is last.
            else:
                index, size = next(sampled)
                kind, edges = _choose_edges(sample.values[index, :size], sample.weights[index])
            features.append((offset, len(edges) + 1, kind, 0 if kind == CATEGORICAL else column.direction))
            all_edges += [missing_edge, edges]
            offset += len(edges) + 1
        return cls(np.array(features, FEATURE), np.concatenate([*all_edges, missing_edge]))

    @property
    def n_bins(self) -> int:
        return len(self.bin_edges) - 1

    def assign_bins(self, pointers: np.ndarray, bins: np.ndarray, start: int, stop: int) -> None:
        """Fill rows `start` to `stop` of `bins`, a uint16 array of rows by features."""
        lookup_tables = np.empty(len(self.features), LOOKUP_TABLE)
        _build_lookup_tables(self.features, self.bin_edges, lookup_tables)
        buffers = np.empty(BLOCK_ROWS), np.empty(BLOCK_ROWS, np.uint64)
        _assign_bins(pointers, self.features, self.bin_edges, lookup_tables, start, stop, *buffers, bins)


def _choose_edges(values: np.ndarray, weights: np.ndarray) -> tuple[int, np.ndarray]:
    """Return a numeric feature's kind and bin edges, given its sampled distinct values."""
    if len(values) <= MAX_EXACT_BINS:
        return EXACT, np.sort(values)
    edges = np.empty(MAX_EXACT_BINS)
    n_edges = _choose_quantile_edges(values, weights, values.argsort(), QUANTILE_BINS, edges)
    return QUANTIZED, edges[:n_edges]


@entry_jit
def _choose_quantile_edges(
    values: np.ndarray, weights: np.ndarray, order: np.ndarray, n_bins: int, edges: np.ndarray
) -> int:
    """Write the lower edges of a quantized feature's bins, and return their number.

    A bin's mass is the mean of its fraction of the rows and its fraction of the distinct values, so that
    neither a few frequent values nor a long tail falls into one bin. Bins narrow towards both ends.
    """
    n_values, total_weight = len(values), 0.0
    for i in range(n_values):
        total_weight += weights[i]
    edges[0] = -np.inf
    n_edges, cumulative_mass, bin_mass = 1, 0.0, 0.0
    for i in range(n_values - 1):
        mass = (weights[order[i]] / total_weight + 1 / n_values) / 2
        cumulative_mass += mass
        bin_mass += mass
        max_mass = min(1 / n_bins, min(cumulative_mass, 1 - cumulative_mass) / 2)
        if bin_mass >= max_mass and n_edges < MAX_EXACT_BINS:
            edges[n_edges] = values[order[i + 1]]
            n_edges += 1
            bin_mass = 0.0
    return n_edges


@inline_jit
def _get_bucket(value: float, low: float, scale: float) -> int:
    """Return a bucket index that is monotone in `value`. NaN maps to bucket 0."""
    position = (value - low) * scale
    return unsigned(signed(min(position, N_BUCKETS - 1.0) if position > 0 else 0.0))


@entry_jit
def _build_lookup_tables(features: np.ndarray, bin_edges: np.ndarray, lookup_tables: np.ndarray) -> None:
    for feature in range(len(features)):
        table, n_bins = lookup_tables[feature], signed(features[feature].n_bins)
        edges = bin_edges[features[feature].offset :]
        low = edges[min(2, n_bins - 1)]
        scale = (N_BUCKETS - 1) / (edges[n_bins - 1] - low)
        table.low, table.scale, table.n_steps = low, scale, 1
        last_bin = 1
        for bucket in range(N_BUCKETS if features[feature].kind <= QUANTIZED else 0):
            table.first_bins[bucket] = first_bin = last_bin
            while last_bin + 1 < n_bins and signed(_get_bucket(edges[last_bin + 1], low, scale)) == bucket:
                last_bin += 1
            while (last_bin - first_bin) >> table.n_steps:
                table.n_steps += 1


@entry_jit
def _assign_bins(
    pointers: np.ndarray,
    features: np.ndarray,
    bin_edges: np.ndarray,
    lookup_tables: np.ndarray,
    start: int,
    stop: int,
    values: np.ndarray,
    block_bins: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Run a branchless binary search on a block of rows at a time, starting from the lookup table.

    The search cannot pass a feature's last bin, because the next edge is NaN.
    """
    for first_row in range(start, stop, BLOCK_ROWS):
        block = bins[first_row : min(first_row + BLOCK_ROWS, stop)]
        for feature in range(len(features)):
            pointer, layout = get_column_pointer(pointers, feature), features[feature]
            if layout.kind > QUANTIZED:
                for i in range(len(block)):
                    code = signed(read_value(pointer, first_row + i))
                    block[i, feature] = layout.n_bins - 1 if code == UNSEEN else code + 1
                continue
            if layout.n_bins == 1:  # Every value is missing, so there are no edges to search.
                for i in range(len(block)):
                    block[i, feature] = MISSING_BIN
                continue
            edges, n_bins, table = bin_edges[layout.offset :], unsigned(layout.n_bins), lookup_tables[feature]
            low, scale, first_bins = table.low, table.scale, table.first_bins
            for i in range(len(block)):
                prefetch_value(pointer, first_row + BLOCK_ROWS + i)
                values[i] = read_value(pointer, first_row + i)
                block_bins[i] = first_bins[_get_bucket(values[i], low, scale)]
            for step in range(table.n_steps - 1, 0, -1):
                shift = unsigned(step)
                for i in range(len(block)):
                    edge = edges[min(block_bins[i] + (unsigned(1) << shift), n_bins)]
                    block_bins[i] += unsigned(edge <= values[i]) << shift
            for i in range(len(block)):
                bin_index = block_bins[i] + unsigned(edges[block_bins[i] + unsigned(1)] <= values[i])
                block[i, feature] = bin_index * unsigned(values[i] == values[i])
