"""The distribution of a numeric or date column at each node of the tree that predicts it."""

from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.data.discretization import Bins, infer_resolution
from mdltree.model.tree import Tree

EQUAL_WEIGHT_BIN_COUNT = 24
EQUAL_WIDTH_BIN_COUNT = 16
PARENT_PRIOR_WEIGHT = 3.0  # In rows: how strongly a node's histogram is shrunk toward its parent's.


class LeafHistograms(NamedTuple):
    resolution: float  # Imputed values are multiples of this, unless it is 0.
    bins: Bins
    counts: np.ndarray  # Weighted training rows, by leaf and bin.

    @classmethod
    def from_partition(cls, tree: Tree, partition: Partition) -> LeafHistograms:
        """Count the target values of `partition` in each leaf of `tree`."""
        (values,) = partition.targets.arrays
        weights = partition.weights
        bins = Bins.from_values(values, weights.integers, EQUAL_WEIGHT_BIN_COUNT, EQUAL_WIDTH_BIN_COUNT)
        leaf_indices = np.searchsorted(tree.leaves, tree.predictor.apply(partition.features, 1))
        counts = np.zeros((tree.n_leaves, len(bins.upper_bounds)), np.int64)
        np.add.at(counts, (leaf_indices, bins.assign_bins(values)), weights.integers)
        resolution = infer_resolution(tree.target.kind, values, tree.target.is_clock)
        return cls(resolution, bins, counts * weights.scale)

    def compute_node_probabilities(self, tree: Tree) -> np.ndarray:
        """Return the smoothed probability of each bin, by node (in the order of `tree.nodes`) and bin."""
        node_indices = {node_id: index for index, node_id in enumerate(tree.nodes)}
        edges = sorted((node_indices[child], node_indices[parent]) for child, parent in tree.parents.items())
        counts = np.zeros((len(node_indices), self.counts.shape[1]))
        counts[[node_indices[leaf] for leaf in tree.leaves]] = self.counts + 1e-9
        for child, parent in reversed(edges):
            counts[parent] += counts[child]

        probabilities = _smooth_counts(counts)
        probabilities[0] = counts[0] / counts[0].sum()
        for child, parent in edges:
            probabilities[child] += PARENT_PRIOR_WEIGHT * probabilities[parent]
            probabilities[child] /= probabilities[child].sum()
        return probabilities


def compute_midranks(bin_probabilities: np.ndarray) -> np.ndarray:
    """Return the cumulative probability at the middle of each bin."""
    return bin_probabilities.cumsum() - bin_probabilities / 2


def _smooth_counts(counts: np.ndarray) -> np.ndarray:
    """Apply a Gaussian kernel, in rank space, to the bin counts of each node. `counts[0]` is the root's."""
    root_probabilities = counts[0] / counts[0].sum()
    ranks = compute_midranks(root_probabilities)
    totals = counts.sum(axis=1)
    variances = np.maximum(counts @ ranks**2 / totals - (counts @ ranks / totals) ** 2, 0) + 1e-3
    # Silverman's rule, rounded to a power of sqrt(2) so that a few kernel matrices cover all the nodes.
    bandwidths = 2 ** (np.rint(2 * np.log2(np.sqrt(variances) * totals**-0.2)) / 2)
    smoothed_counts = np.empty_like(counts)
    for bandwidth in np.unique(bandwidths):
        kernel = np.exp(-(((ranks[:, None] - ranks) / bandwidth) ** 2) / 2) * root_probabilities
        kernel /= kernel.sum(axis=1, keepdims=True)
        node_mask = bandwidths == bandwidth
        smoothed_counts[node_mask] = counts[node_mask] @ kernel
    return smoothed_counts
