"""What a model tree records of its training rows: histograms for drift, and term means for SHAP values.

A plain tree needs neither, because the row counts of its leaves determine its distribution of predictions.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mdltree.data.alignment import align_table
from mdltree.data.dataset import Dataset, Partition
from mdltree.data.schema import Column
from mdltree.data.table import Table
from mdltree.model.histograms import (
    Histogram,
    compute_bin_edges,
    get_prediction_column,
    merge_samples,
    sample_rows,
)
from mdltree.model.paths import iter_node_rows
from mdltree.model.prediction import RowPredictions
from mdltree.model.terms import LinearTerm, Term, compute_factors
from mdltree.model.tree import Tree

_MEAN_DECIMALS = 9  # Of a mean, as a fraction of its term's range. Later ones depend on the row order.


def select_prediction_values(tree: Tree, outputs: RowPredictions) -> np.ndarray:
    """Return the array of `get_prediction_column`."""
    if len(tree.classes) > 2:
        return outputs.probabilities.argmax(axis=1)
    return outputs.probabilities[:, 1] if tree.classes else outputs.decisions


def record_baseline(tree: Tree, dataset: Dataset) -> Tree:
    """Return `tree` with the statistics of `dataset`, if it is a model tree."""
    if not tree.is_model_tree:
        return tree
    sample = dataset.map_reduce(partial(_sample_partition, tree, dataset.features), merge_samples)
    edges = [compute_bin_edges(*data, is_rounded=True) for data in _list_columns(tree, sample)]
    mapper = partial(_sum_partition, tree, dataset.features, edges)
    *counts, term_sums = dataset.map_reduce(mapper, _add_arrays)
    names = [*(column.name for column in tree.tested_columns), None]
    histograms = tuple(
        Histogram(name, bin_edges, tuple((bin_counts * dataset.weight_scale).tolist()))
        for name, bin_edges, bin_counts in zip(names, edges, counts, strict=True)
    )
    sums, nodes = iter(term_sums.tolist()), {}
    for node_id, node in tree.nodes.items():
        assert node.model is not None
        terms = tuple(_record_mean(term, *next(sums)) for term in node.terms)
        nodes[node_id] = node._replace(model=node.model._replace(terms=terms))
    return replace(tree, nodes=nodes, histograms=histograms)


def _align_partition(tree: Tree, features: tuple[Column, ...], partition: Partition) -> Table:
    return align_table(replace(partition.features, columns=features), tree.tested_columns, tree.columns)


def _sample_partition(tree: Tree, features: tuple[Column, ...], partition: Partition) -> Table:
    return sample_rows(_align_partition(tree, features, partition))


def _list_columns(tree: Tree, table: Table) -> list[tuple[Column, np.ndarray]]:
    predictions = select_prediction_values(tree, tree.predictor.predict_aligned(table))
    return [*table.iter_columns(), (get_prediction_column(tree.target), predictions)]


def _sum_partition(
    tree: Tree, features: tuple[Column, ...], edges: list[tuple[float, ...]], partition: Partition
) -> list[np.ndarray]:
    """Return the counts of each histogram, and then each term's weighted sum and total weight."""
    from mdltree.model.histogram_kernel import count_bins  # Imports Numba.

    table, weights = _align_partition(tree, features, partition), partition.weights.integers.astype(float)
    counts = count_bins(_list_columns(tree, table), edges, weights)
    node_rows = {node_id: rows for node_id, _, rows in iter_node_rows(tree, table)}
    term_sums = []
    for node_id, node in tree.nodes.items():
        rows = node_rows.get(node_id, slice(0))
        for term in node.terms:
            column, array = table[term.column]
            term_sums.append(
                (weights[rows] @ compute_factors(term, column, array[rows]), weights[rows].sum())
            )
    return [*counts, np.array(term_sums)]


def _add_arrays(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    return list(map(np.add, first, second))


def _record_mean(term: Term, total: float, weight: float) -> Term:
    width = 1.0
    if isinstance(term, LinearTerm):
        width = (term.constants.high - term.constants.low) / term.constants.divisor or 1.0
    mean = round(total / weight / width, _MEAN_DECIMALS) * width if weight else 0.0
    return replace(term, mean_factor=float(f"{mean:.12g}") + 0.0)
