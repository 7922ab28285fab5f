"""Measure how many bits the fitted tree is above the optimal tree, on tables small enough to solve exactly.

    python benchmarks/optimality_gap.py DATA_DIRECTORY

Each ARFF table is reduced to its 8 most informative features, each binarized. A node is then a tuple with 0,
1 or ANY for each feature, so there are 3^8 nodes, and dynamic programming finds the optimal tree. The gap is
reported for the search objective, and for the description length that `tree.bits` reports.
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from accuracy import read_tables
from scipy.special import xlogy
from sklearn.metrics import mutual_info_score

from mdltree import MDLTreeClassifier, codes
from mdltree.learner.criteria.classification import CONCENTRATIONS

N_FEATURES = 8
ANY = 2  # The path to the node does not split on the feature.
CHILD_STRUCTURE_BITS = 2


def binarize_column(column):
    if column.dtype.kind in "if":
        return column > column.median()
    return column.cat.codes == column.cat.codes.mode()[0]


def select_binary_features(X, y):
    binary = pd.DataFrame({name: binarize_column(column) for name, column in X.items()})
    return binary[binary.apply(mutual_info_score, args=(y,)).nlargest(N_FEATURES).index]


def compute_entropy_bits(counts):
    return (xlogy(counts.sum(), counts.sum()) - xlogy(counts, counts).sum()) / np.log(2)


@cache
def compute_label_bits(counts):
    """Return the code length of the labels, for each concentration."""
    return codes.dirichlet_multinomial_bits(counts, CONCENTRATIONS)


def get_children(node, feature):
    return [(*node[:feature], value, *node[feature + 1 :]) for value in (0, 1)]


class TreeSpace:
    """All trees over binary features. Bit counts are arrays with one entry per concentration."""

    def __init__(self, X, y, use_search_objective):
        labels = pd.factorize(y)[0]
        self.use_search_objective = use_search_objective
        self.feature_names = list(X)
        self.root = (ANY,) * X.shape[1]
        self.counts = np.zeros((2,) * X.shape[1] + (labels.max() + 1,))  # Indexed by node, then by class.
        np.add.at(self.counts, (*X.to_numpy(int).T, labels), 1)
        for axis in range(X.shape[1]):
            self.counts = np.concatenate([self.counts, self.counts.sum(axis, keepdims=True)], axis)
        self.compute_gains = cache(self.compute_gains)
        self.compute_optimal_saving = cache(self.compute_optimal_saving)

    def compute_gains(self, node):
        """Return the entropy reduction, in bits, of each feature that is not constant at `node`."""
        parent_bits = compute_entropy_bits(self.counts[node])
        gains = {}
        for feature, value in enumerate(node):
            if value == ANY:
                child_counts = [self.counts[child] for child in get_children(node, feature)]
                if all(counts.any() for counts in child_counts):
                    gains[feature] = parent_bits - sum(map(compute_entropy_bits, child_counts))
        return gains

    def compute_leaf_bits(self, node, split_node):
        """The search objective encodes only the classes at `split_node`, and adds the margin penalty."""
        counts = self.counts[node]
        if not self.use_search_objective:
            return compute_label_bits(tuple(counts))
        top_two = np.sort(counts)[-2:]
        margin_bits = top_two.sum() - compute_entropy_bits(top_two)
        margin_penalty = max(0, np.log2(self.counts[self.root].sum()) / 2 - margin_bits)
        return compute_label_bits(tuple(counts[self.counts[split_node] > 0])) + margin_penalty

    def compute_split_saving(self, node, feature):
        gains = self.compute_gains(node)
        child_bits = sum(self.compute_leaf_bits(child, node) for child in get_children(node, feature))
        saving = self.compute_leaf_bits(node, node) - child_bits - CHILD_STRUCTURE_BITS - np.log2(len(gains))
        if self.use_search_objective:  # Features with a similar gain share the cost of the feature index.
            saving += np.log2(sum(2 ** -abs(gain - gains[feature]) for gain in gains.values()))
        return saving

    def compute_optimal_saving(self, node):
        best = np.zeros(len(CONCENTRATIONS))
        if np.count_nonzero(self.counts[node]) > 1:
            for feature in self.compute_gains(node):
                child_saving = sum(map(self.compute_optimal_saving, get_children(node, feature)))
                best = np.maximum(best, self.compute_split_saving(node, feature) + child_saving)
        return best

    def compute_fitted_saving(self, tree, node, node_id):
        split = tree.nodes[node_id].split
        if split is None:
            return 0
        feature = self.feature_names.index(split.column)
        saving = self.compute_split_saving(node, feature)
        for value, child in zip((False, True), get_children(node, feature), strict=True):
            child_id = split.children[split.conditions[1].contains(value)]
            saving += self.compute_fitted_saving(tree, child, child_id)
        return saving

    def compute_total_bits(self, tree=None):
        """Return the bits of a fitted `tree`, or else of the optimal tree, at its best concentration."""
        if tree is None:
            saving = self.compute_optimal_saving(self.root)
        else:
            saving = self.compute_fitted_saving(tree, self.root, 0)
        return (compute_label_bits(tuple(self.counts[self.root])) - saving).min()


def main(data_directory):
    records = {}
    for name, (X, y) in read_tables(data_directory).items():
        X = select_binary_features(X, y)
        trees = {effort: MDLTreeClassifier(effort=effort).fit(X, y).tree_ for effort in (0, 1)}
        records[name] = record = {}
        for metric, use_search_objective in (("search objective", True), ("description length", False)):
            space = TreeSpace(X, y, use_search_objective)
            record[metric, "optimum"] = optimum = space.compute_total_bits()
            for effort, tree in trees.items():
                record[metric, f"gap, effort {effort}"] = space.compute_total_bits(tree) - optimum
    gaps = pd.DataFrame(records).T
    print(pd.concat([gaps, gaps.agg(["mean", "median", "max"])]).round(1).to_string())
    print("\nTables within 0.01 bit:\n" + (gaps.drop(columns="optimum", level=1) < 0.01).sum().to_string())


if __name__ == "__main__":
    main(sys.argv[1])
