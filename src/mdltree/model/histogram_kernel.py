"""Counting the rows of a table in the bins of its columns' histograms."""

from collections.abc import Sequence

import numpy as np

from mdltree.data.table import UNSEEN, ColumnData
from mdltree.model.histograms import FIRST_VALUE_BIN, MISSING_BIN
from mdltree.runtime.column_pointers import build_column_pointers, get_column_pointer, read_value
from mdltree.runtime.jit import entry_jit, signed, unsigned

_BLOCK_ROWS = 512  # All columns of a block stay in the cache, whatever the table's memory layout.


def count_bins(
    columns: Sequence[ColumnData], edges: Sequence[tuple[float, ...]], weights: np.ndarray | None
) -> list[np.ndarray]:
    """Return the `counts` of each aligned column's histogram."""
    numeric = [index for index, (column, _) in enumerate(columns) if not column.is_categorical]
    n_edges = np.array([len(edges[index]) for index in numeric], np.int64)
    edge_matrix = np.zeros((len(numeric), n_edges.max(initial=0)))
    for row, index in zip(edge_matrix, numeric, strict=True):
        row[: len(edges[index])] = edges[index]
    counts = np.zeros((len(numeric), FIRST_VALUE_BIN + edge_matrix.shape[1] + 1))
    if numeric:
        arrays = [columns[index][1] for index in numeric]
        row_weights = np.empty(0) if weights is None else weights
        pointers, buffer = build_column_pointers(arrays), np.empty(_BLOCK_ROWS)
        _count_intervals(pointers, len(arrays[0]), edge_matrix, n_edges, row_weights, buffer, counts)
    numeric_counts = (row[: FIRST_VALUE_BIN + size + 1] for row, size in zip(counts, n_edges, strict=True))
    return [
        np.bincount(array - UNSEEN, weights, len(column.levels) - UNSEEN).astype(np.float64)
        if column.is_categorical
        else next(numeric_counts)
        for column, array in columns
    ]


@entry_jit
def _count_intervals(
    pointers: np.ndarray,
    n_rows: int,
    edges: np.ndarray,
    n_edges: np.ndarray,
    weights: np.ndarray,
    buffer: np.ndarray,
    counts: np.ndarray,
) -> None:
    """`weights` is empty if every row has weight 1. The rows are then counted by vectorized comparisons."""
    for start in range(0, n_rows, len(buffer)):
        size = min(len(buffer), n_rows - start)
        for column in range(len(pointers)):
            pointer, column_counts = get_column_pointer(pointers, signed(column)), counts[column]
            for row in range(size):
                buffer[unsigned(row)] = read_value(pointer, start + row)
            if len(weights):
                for row in range(size):
                    index = signed(MISSING_BIN) + signed(buffer[row] == buffer[row])
                    for edge in range(n_edges[column]):
                        index += buffer[row] > edges[column, edge]
                    column_counts[index] += weights[start + row]
                continue
            n_remaining = signed(0)
            for row in range(unsigned(size)):
                n_remaining += buffer[row] == buffer[row]
            column_counts[MISSING_BIN] += size - n_remaining
            for edge in range(n_edges[column]):
                n_above, bound = signed(0), edges[column, edge]
                for row in range(unsigned(size)):
                    n_above += buffer[row] > bound
                column_counts[FIRST_VALUE_BIN + edge] += n_remaining - n_above
                n_remaining = n_above
            column_counts[FIRST_VALUE_BIN + n_edges[column]] += n_remaining
