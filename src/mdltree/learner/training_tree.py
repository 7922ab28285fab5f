"""The mutable tree before pruning. It is grown in subtrees, each from an open node of an earlier one."""

from typing import NamedTuple

import numpy as np

from mdltree.learner.structs import SPLIT_FIELDS
from mdltree.runtime.jit import jit_struct

STRUCTURE_BITS = 2.0  # A split adds two nodes, at one bit each.

OPEN, LEAF, SPLIT = range(3)
NODE = np.dtype(
    [
        *SPLIT_FIELDS,
        ("state", np.int64),
        ("start", np.int64),  # The node's range in `Rows.order`.
        ("stop", np.int64),
        ("weight", np.int64),
        ("depth", np.int64),
        ("non_improving_depth", np.int64),  # Consecutive splits above this node without a net gain.
        ("used_features", np.uint64),  # Bit (feature % 64) is set for each feature split on above this node.
        ("parent_feature", np.int64),  # The feature of the parent's split, or NONE.
        ("is_right_child", np.int64),
        ("is_tentative", np.int64),  # Whether the node is in a candidate subtree of lookahead.
        ("lookahead_budget", np.float64),  # For this node and its descendants.
        ("histogram_slot", np.int64),
        ("has_histogram", np.int64),
        ("left", np.int64),  # The index of the left child. The right child follows it.
        ("split_bins_start", np.int64),  # An index into `TrainingTree.split_bins`.
        ("threshold_bin", np.int64),  # The quantized bin that contains the threshold, or NONE.
        ("max_left_value", np.float64),
        ("min_right_value", np.float64),
        ("missing_side", np.int64),  # 0 for left, 1 for right, or NONE if the node has no missing values.
        ("feature_bits", np.float64),  # The code length of the split's feature.
        ("penalty_bits", np.float64),  # The split's penalty in the search objective.
        ("saved_bits", np.float64),  # The data bits that the split saves in the search objective.
        ("subtree_bits", np.float64),  # The objective of the best subtree here. Only lookahead sets it.
        ("runner_up", np.int64),  # The feature with the second highest score, or NONE.
        ("runner_up_gap_bits", np.float64),
        ("shortest_feature", np.int64),  # The feature of highest gain minus the code length of its condition.
        ("shortest_gain_bits", np.float64),  # That difference.
    ],
    align=True,
)
# NumPy copies a structured array field by field, and raw bytes at once.
_RAW_NODE = np.dtype((np.void, NODE.itemsize))

NODE_COUNT, SPLIT_BIN_COUNT = range(2)


@jit_struct
class TrainingTree(NamedTuple):
    """Parents precede their children."""

    nodes: np.ndarray  # NODE
    statistics: np.ndarray  # By node.
    split_bins: np.ndarray  # The bins of each split, in split order.
    sizes: np.ndarray  # The NODE_COUNT and SPLIT_BIN_COUNT in use.


class OpenNode(NamedTuple):
    id: int
    record: np.ndarray  # One NODE.
    statistics: np.ndarray

    @property
    def n_rows(self) -> int:
        return int(self.record["stop"][0] - self.record["start"][0])

    def set_row_range(self, start: int, stop: int) -> None:
        self.record["start"], self.record["stop"] = start, stop


def allocate_tree(max_nodes: int, n_statistics: int, max_split_bins: int) -> TrainingTree:
    nodes, statistics = np.empty(max_nodes, NODE), np.empty((max_nodes, n_statistics), np.int64)
    return TrainingTree(nodes, statistics, np.empty(max_split_bins, np.uint16), np.zeros(2, np.int64))


def initialize_root(tree: TrainingTree, open_node: OpenNode) -> None:
    """Reset `tree` so that it contains only `open_node`, at index 0."""
    tree.nodes[0], tree.statistics[0] = open_node.record[0], open_node.statistics
    tree.nodes[0]["histogram_slot"] = tree.nodes[0]["has_histogram"] = 0
    tree.sizes[:] = 1, 0


def copy_tree(tree: TrainingTree) -> TrainingTree:
    """Return a copy of the part of `tree` that is in use."""
    n_nodes, n_split_bins = tree.sizes.tolist()
    nodes = tree.nodes[:n_nodes].view(_RAW_NODE).copy().view(NODE)
    split_bins = tree.split_bins[:n_split_bins].copy()
    return TrainingTree(nodes, tree.statistics[:n_nodes].copy(), split_bins, tree.sizes.copy())


class SubtreeMerger:
    """Collects subtrees. A subtree's root replaces its open node, and its other nodes get the next ids."""

    def __init__(self, root: OpenNode) -> None:
        self.root = root
        self.subtrees: list[tuple[int, TrainingTree]] = []
        self.n_nodes, self.n_split_bins = 1, 0

    def add_subtree(self, open_node: OpenNode, subtree: TrainingTree) -> list[OpenNode]:
        """Take ownership of `subtree`, and return its open nodes."""
        nodes, id_offset = subtree.nodes, self.n_nodes - 1
        nodes["left"] += id_offset
        nodes["split_bins_start"] += self.n_split_bins
        self.subtrees.append((open_node.id, subtree))
        self.n_nodes += len(nodes) - 1
        self.n_split_bins += len(subtree.split_bins)
        return [
            OpenNode(index + id_offset, nodes[index : index + 1], subtree.statistics[index])
            for index in np.flatnonzero(nodes["state"] == OPEN).tolist()
        ]

    def merge_subtrees(self) -> TrainingTree:
        if len(self.subtrees) == 1:
            return self.subtrees[0][1]
        subtrees = [subtree for _, subtree in self.subtrees]
        records = [self.root.record, *(subtree.nodes[1:] for subtree in subtrees)]
        nodes = np.concatenate([record.view(_RAW_NODE) for record in records]).view(NODE)
        for node_id, subtree in self.subtrees:
            nodes[node_id] = subtree.nodes[0]
        merged = TrainingTree(
            nodes,
            np.concatenate([self.root.statistics[None], *(subtree.statistics[1:] for subtree in subtrees)]),
            np.concatenate([np.empty(0, np.uint16), *(subtree.split_bins for subtree in subtrees)]),
            np.array([self.n_nodes, self.n_split_bins]),
        )
        self.subtrees = [(0, merged)]  # Frees the subtrees.
        return merged
