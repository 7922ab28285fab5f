"""Flatten the trees of an imputer for the inference kernel, and convert its posteriors to values."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from mdltree.data.discretization import round_to_resolution
from mdltree.data.schema import Column
from mdltree.data.table import Table, is_missing
from mdltree.imputation.dataset import discretize_table
from mdltree.imputation.histograms import LeafHistograms, compute_midranks
from mdltree.imputation.imputed_values import (
    TAIL_PROBABILITY,
    ImputedValues,
    find_incomplete_rows,
    merge_batches,
    split_into_batches,
)
from mdltree.imputation.inference_kernel import NO_INDEX, NODE_DTYPE, Ensemble, Workspace, compute_posteriors
from mdltree.model.conditions import AtMost, IsPresent
from mdltree.model.nodes import Split
from mdltree.model.paths import compute_edges
from mdltree.model.thresholds import convert_threshold_to_float
from mdltree.model.tree import ROOT, Tree
from mdltree.runtime.threads import ThreadPool

MAX_SOFT_MARGIN_FRACTION = 0.15  # Of a column's values, on each side of a threshold.
# A bin at least this probable determines the value alone, so that an exact relation gives exact values.
DOMINANT_BIN_PROBABILITY = 0.9
MIN_CLASS_PROBABILITY = 1e-12
MAX_BATCH_ELEMENTS = 1 << 20  # Rows times classes.


class InferenceEngine:
    def __init__(
        self,
        targets: Sequence[Column],
        trees: Mapping[str, Tree],
        leaf_histograms: Mapping[str, LeafHistograms],
    ) -> None:
        self._targets = targets
        self._trees = trees
        self._leaf_histograms = leaf_histograms
        # Sorted, so that the input order of the columns does not affect floating-point sums or ties.
        self._column_names = sorted(trees)
        self._column_indices = {name: index for index, name in enumerate(self._column_names)}
        self._node_probabilities = {
            name: _compute_node_probabilities(trees[name], leaf_histograms.get(name))
            for name in self._column_names
        }

    def estimate_missing_values(self, table: Table, n_jobs: int | None = None) -> list[ImputedValues]:
        """Return a result for each target that has a missing value in `table`."""
        table = table.select_columns(self._column_names)
        rows = find_incomplete_rows(table)
        if not len(rows):
            return []
        class_count = len(self._ensemble.priors)
        batches = split_into_batches(rows, class_count, MAX_BATCH_ELEMENTS)
        with ThreadPool(n_jobs) as pool:
            results = pool.map(
                lambda batch: self._impute_batch(table, batch), batches, len(rows) * class_count
            )
        return merge_batches(results, self._targets)

    def _impute_batch(self, table: Table, rows: np.ndarray) -> list[ImputedValues]:
        batch = table.take_rows(rows, drop_unused=False)
        posteriors, supporting_indices = self._run_kernel(batch)
        offsets = self._ensemble.class_offsets
        feature_names = np.array([*self._column_names, None], object)  # NO_INDEX selects the None.
        results = []
        for index, (column, values) in enumerate(batch.iter_columns()):
            missing_mask = is_missing(values)
            if not missing_mask.any():
                continue
            column_posteriors = posteriors[missing_mask, offsets[index] : offsets[index + 1]]
            features = feature_names[supporting_indices[missing_mask, index]].tolist()
            if column.is_categorical:
                imputed = ImputedValues.from_category_posteriors(
                    column, rows[missing_mask], column_posteriors, features
                )
            else:
                imputed = self._estimate_numbers(column, rows[missing_mask], column_posteriors, features)
            results.append(imputed)
        return results

    def _run_kernel(self, batch: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return the posteriors, by row and class, and the supporting feature indices, by row and column."""
        ensemble = self._ensemble
        bins = {name: histograms.bins for name, histograms in self._leaf_histograms.items()}
        codes, _ = discretize_table(batch, bins)
        values = np.stack(batch.arrays, axis=1, out=np.empty(codes.shape))
        posteriors = np.empty((batch.n_rows, len(ensemble.priors)))
        supporting_indices = np.empty(codes.shape, np.int64)
        workspace = Workspace.from_ensemble(ensemble)
        compute_posteriors(ensemble, values, codes, workspace, posteriors, supporting_indices)
        return posteriors, supporting_indices

    def _estimate_numbers(
        self, column: Column, rows: np.ndarray, posteriors: np.ndarray, supporting_features: list[str | None]
    ) -> ImputedValues:
        """Convert `posteriors`, by row and bin, to posterior means and prediction intervals."""
        resolution, bins, _ = self._leaf_histograms[column.name]
        values = np.where(
            posteriors.max(axis=1) >= DOMINANT_BIN_PROBABILITY,
            bins.means[posteriors.argmax(axis=1)],
            (posteriors * bins.means).sum(axis=1),
        )
        values = round_to_resolution(values, resolution).clip(bins.lower_bounds[0], bins.upper_bounds[-1])
        cumulative = posteriors.cumsum(axis=1)
        in_interval = (cumulative > TAIL_PROBABILITY) & (cumulative - posteriors < 1 - TAIL_PROBABILITY)
        first_bins = in_interval.argmax(axis=1)
        last_bins = -1 - in_interval[:, ::-1].argmax(axis=1)
        return ImputedValues(
            column,
            rows,
            values,
            confidences=(posteriors * in_interval).sum(axis=1).clip(0, 1),
            lower_bounds=np.minimum(bins.lower_bounds[first_bins], values),
            upper_bounds=np.maximum(bins.upper_bounds[last_bins], values),
            supporting_features=supporting_features,
        )

    @cached_property
    def _ensemble(self) -> Ensemble:
        roots = []
        nodes: list[tuple] = []
        branch_masks = [np.zeros(0, bool)]
        mask_offset = probability_offset = 0
        for name in self._column_names:
            root = len(nodes)
            roots.append(root)
            for *split_fields, branch_mask in self._flatten_tree(name, root):
                nodes.append((*split_fields, mask_offset, probability_offset))
                branch_masks.append(branch_mask)
                mask_offset += len(branch_mask)
                probability_offset += self._node_probabilities[name].shape[1]
        priors = [probabilities[0] for probabilities in self._node_probabilities.values()]
        return Ensemble(
            class_offsets=np.cumsum([0, *map(len, priors)]),
            priors=np.concatenate(priors),
            roots=np.array(roots),
            nodes=np.array(nodes, NODE_DTYPE),
            branch_masks=np.concatenate(branch_masks),
            node_probabilities=np.concatenate(list(self._node_probabilities.values()), axis=None),
        )

    def _flatten_tree(self, target_name: str, root: int) -> list[tuple[int, int, float, float, np.ndarray]]:
        """Return the column, right child, threshold, soft margin and branch mask of each node.

        Node indices start at `root`.
        """
        tree, probabilities = self._trees[target_name], self._node_probabilities[target_name]
        node_indices = {node_id: index for index, node_id in enumerate(tree.nodes)}
        edges = compute_edges(tree)
        branch_masks = {ROOT: np.zeros(0, bool)}
        records = []
        for node_id, node in tree.nodes.items():
            if node.split is None:
                records.append((NO_INDEX, NO_INDEX, np.nan, 0.0, branch_masks[node_id]))
                continue
            column = tree.schema[node.split.column]
            class_values = self._get_class_values(column)
            for edge in edges[node_id]:
                branch_masks[edge.node] = edge.path[column.name].evaluate_array(class_values)
            left, right = (node_indices[child] for child in node.split.children)
            overlap = np.minimum(probabilities[left], probabilities[right]).sum()
            threshold, soft_margin = self._compute_soft_threshold(node.split, column, overlap)
            column_index = self._column_indices[column.name]
            records.append((column_index, root + right, threshold, soft_margin, branch_masks[node_id]))
        return records

    def _get_class_values(self, column: Column) -> np.ndarray:
        """Return a representative value for each class of `column`, encoded as in a `Table`."""
        if column.is_categorical:
            return np.arange(len(column.levels))
        return self._leaf_histograms[column.name].bins.means

    def _compute_soft_threshold(self, split: Split, column: Column, overlap: float) -> tuple[float, float]:
        """Return the threshold and soft margin of `split`.

        The margin shrinks with `overlap`, the probability mass that the children's distributions share.
        """
        if column.is_categorical:
            return np.nan, 0.0
        condition = split.conditions[0]
        if not isinstance(condition, AtMost):  # A split on missingness sends every observed value one way.
            return (np.inf if isinstance(condition, IsPresent) else -np.inf), 0.0
        threshold = float(convert_threshold_to_float(condition.threshold))
        bin_means = self._get_class_values(column)
        bin_ranks = compute_midranks(self._node_probabilities[column.name][0])
        rank = np.interp(threshold, bin_means, bin_ranks)
        rank_margin = MAX_SOFT_MARGIN_FRACTION * overlap**0.5
        lower, upper = np.interp([rank - rank_margin, rank + rank_margin], bin_ranks, bin_means).tolist()
        soft_margin = min(threshold - lower, upper - threshold)
        return threshold, (soft_margin if 0 < soft_margin < np.inf else 0.0)


def _compute_node_probabilities(tree: Tree, histograms: LeafHistograms | None) -> np.ndarray:
    """Return strictly positive probabilities, by node and by class of the tree's target."""
    if histograms is not None:
        return histograms.compute_node_probabilities(tree) + MIN_CLASS_PROBABILITY
    return np.array([node.outcome.probabilities for node in tree.nodes.values()]) + MIN_CLASS_PROBABILITY
