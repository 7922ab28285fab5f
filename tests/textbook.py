"""The weather table, random tables, and a naive reference implementation of ID3 and Quinlan-Rivest."""

from math import log2
from pathlib import Path

import numpy as np
import pandas as pd

from mdltree import codes

WEATHER = pd.read_csv(Path(__file__).parents[1] / "examples/weather.csv")
FIVE_LEAF_SPECIFICATION = {
    "outlook": {
        "overcast": "yes",
        "rainy": {"windy": {False: "yes", True: "no"}},
        "sunny": {"humidity": {"high": "no", "normal": "yes"}},
    }
}


def fit_frame(model, frame, target="y", **fit_parameters):
    """Fit `model` to predict the column `target` of `frame` from the others, and return its tree."""
    return model.fit(frame.drop(columns=target), frame[target], **fit_parameters).tree_


def make_random_table(seed, n_rows=None):
    """Return categorical and numeric features with missing values, and a noisy y of two to four classes."""
    rng = np.random.default_rng(seed)
    n_rows, n_classes = n_rows or rng.integers(20, 200), rng.choice([2, 2, 3, 4])
    columns, signal = {}, 0
    for name in "abcde"[: rng.integers(2, 6)]:
        n_values = rng.choice([1, 2, 3, 5, 30])
        values = rng.integers(0, n_values, n_rows)
        signal = signal + rng.integers(0, 2) * (2 * values >= n_values)
        series = pd.Series(values / 4) if rng.random() < 0.5 else pd.Series([f"v{v % 6}" for v in values])
        columns[name] = series.mask(rng.random(n_rows) < rng.choice([0, 0, 0.2]))
    labels = np.where(rng.random(n_rows) < 0.15, rng.integers(0, n_classes, n_rows), signal % n_classes)
    return pd.DataFrame(columns).assign(y=[f"c{label}" for label in labels])


def convert_to_specification(tree, node_id=0):
    """Return `tree` in the notation of `price_tree`."""
    split = tree.nodes[node_id].split
    if split is None:
        return tree.get_prediction(node_id)
    branches = zip(split.conditions, split.children, strict=True)
    return {split.column: {condition: convert_to_specification(tree, child) for condition, child in branches}}


def get_structure(tree, node_id=0):
    """Return a leaf's class counts, or {feature: [subtree, ...]} for a split."""
    node = tree.nodes[node_id]
    if node.split is None:
        return list(node.outcome.counts)
    return {node.split.column: [get_structure(tree, child) for child in node.split.children]}


class ReferenceTree:
    """Quinlan and Rivest's method with `structure_code`, or ID3 without it. Nodes are dicts."""

    def __init__(self, frame, structure_code=None, tree_weight=1.0, use_gain_ratio=False):
        self.rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
        self.numeric_features = set(frame.select_dtypes("number"))
        self.classes = sorted(set(frame.y))
        self.structure_code = structure_code
        self.tree_weight = tree_weight
        self.use_gain_ratio = use_gain_ratio
        self.root = self.grow_subtree(self.rows, sorted(set(frame) - {"y"}))
        while structure_code and self.prune_subtree(self.root):
            pass

    def count_classes(self, rows):
        return [sum(row["y"] == label for row in rows) for label in self.classes]

    def iter_partitions(self, rows, feature):
        """Yield the rows by branch, and the threshold bits, of each candidate split on `feature`."""
        if feature not in self.numeric_features:
            values = sorted({row[feature] for row in self.rows}, key=lambda value: (value is None, value))
            yield [[row for row in rows if row[feature] == value] for value in values], 0
            return
        present = [row for row in rows if row[feature] is not None]
        missing = [row for row in rows if row[feature] is None]
        values = sorted({row[feature] for row in present})
        if len(values) < 2:
            yield [present, missing], 0
            return
        for n_below in codes.threshold_grid(len(values)) if self.structure_code else range(1, len(values)):
            left = [row for row in present if row[feature] < values[n_below]]
            right = [row for row in present if row[feature] >= values[n_below]]
            yield [left, right, missing] if missing else [left, right], log2(len(values)) / 2

    def grow_subtree(self, rows, features):
        leaf = {"counts": self.count_classes(rows)}
        if np.count_nonzero(leaf["counts"]) < 2:
            return leaf
        best_stumps = []
        for feature in features:
            stumps = [
                {
                    **leaf,
                    "feature": feature,
                    "bits": log2(len(features)) + threshold_bits,
                    "branch_rows": branch_rows,
                    "children": [{"counts": self.count_classes(subset)} for subset in branch_rows],
                }
                for branch_rows, threshold_bits in self.iter_partitions(rows, feature)
                if sum(map(bool, branch_rows)) > 1
            ]
            if stumps:
                best_stumps.append(max(stumps, key=self.score_stump))
        if not best_stumps:
            return leaf
        best = max(best_stumps, key=lambda stump: self.score_stump(stump, self.use_gain_ratio))
        available = [name for name in features if name != best["feature"] or name in self.numeric_features]
        return {**best, "children": [self.grow_subtree(subset, available) for subset in best["branch_rows"]]}

    def score_stump(self, stump, use_gain_ratio=False):
        if self.structure_code:
            return -round(self.compute_description_length(stump, self.tree_weight), 9)
        criterion = codes.gain_ratio if use_gain_ratio else codes.information_gain
        return round(criterion([leaf["counts"] for leaf in stump["children"]]), 10)

    def compute_description_length(self, root, tree_weight=1.0):
        nodes = [root]
        for node in nodes:
            nodes += node.get("children", [])
        splits = [node for node in nodes if "children" in node]
        leaf_counts = [node["counts"] for node in nodes if "children" not in node]
        model_bits = self.structure_code(len(nodes), len(splits)) + sum(split["bits"] for split in splits)
        if len(self.classes) != 2:
            return tree_weight * model_bits + sum(map(codes.many_class_bits, leaf_counts))
        data_bits = sum(codes.exception_bits(sum(counts), min(counts)) for counts in leaf_counts)
        return tree_weight * (model_bits + len(leaf_counts)) + data_bits

    def prune_subtree(self, node):
        """Run one bottom-up pass, and return whether it pruned anything."""
        if "children" not in node:
            return False
        pruned_below = [self.prune_subtree(child) for child in reversed(node["children"])]
        unpruned_bits = self.compute_description_length(self.root, self.tree_weight)
        children = node.pop("children")
        if self.compute_description_length(self.root, self.tree_weight) <= unpruned_bits + 1e-9:
            return True
        node["children"] = children
        return any(pruned_below)

    def get_structure(self, node=None):
        node = node or self.root
        if "children" not in node:
            return node["counts"]
        return {node["feature"]: [self.get_structure(child) for child in node["children"]]}
