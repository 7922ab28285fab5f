"""Grow a full tree: split every impure node on its best candidate.

Only non-empty branches get a node, so the subtree of a node with n rows has at most 2n - 1 nodes. The
node reserves that many slots of the node array, starting at its own. The array is therefore in depth-first
order whichever thread fills it, and growth needs no stack.
"""

import math
from typing import NamedTuple

import numpy as np

from mdltree.multiway.leaf_code import LeafCode, compute_leaf_bits, get_count_term
from mdltree.multiway.splitter import (
    MISSING_RANK,
    SPLIT_FIELDS,
    TIE_TOLERANCE,
    SortedRows,
    Splitter,
    Workspace,
    count_node_classes,
    find_candidates,
    get_rank,
    get_row,
)
from mdltree.runtime.jit import entry_jit, inline_jit
from mdltree.runtime.threads import ThreadPool

# Entries scanned in one kernel call. The limit distributes work among threads, and lets Ctrl-C interrupt.
MAX_ENTRIES_PER_CALL = 5_000_000
UNUSED, OPEN, CLOSED = range(3)
NONE = -1

NODE_DTYPE = np.dtype(
    [
        *SPLIT_FIELDS,
        ("state", np.int32),  # UNUSED, OPEN or CLOSED.
        ("start", np.int64),  # The node's index range in the entries.
        ("stop", np.int64),
        ("depth", np.int32),
        ("n_available_features", np.int32),  # Excludes the categorical features that ancestors split on.
        ("branch_index", np.int32),  # Among the parent's branches.
        ("parent", np.int64),
        ("feature", np.int32),  # NONE in a leaf.
        ("runner_up_feature", np.int32),
        ("leaf_bits", np.float64),  # Code length of the labels if the node were a leaf.
        ("split_bits", np.float64),  # Code length of the split's feature and threshold.
        ("saved_bits", np.float64),
        ("runner_up_saved_bits", np.float64),
    ],
    align=True,
)


class GrowthParameters(NamedTuple):
    max_depth: int
    # Quinlan-Rivest: splits cost bits, and thresholds lie on the paper's grid.
    penalize_splits: bool = False
    tree_weight: float = 0.0
    branching_bits: np.ndarray = np.zeros(0)  # TreeCode.compute_branching_bits, by number of branches.
    # ID3.
    use_gain_ratio: bool = False
    min_gain: float = 0.0


class SharedBuffers(NamedTuple):
    """Arrays that all threads write, each thread in its own slots, index ranges and rows."""

    nodes: np.ndarray
    scratch_entries: np.ndarray
    child_indices: np.ndarray  # By row: its index among the non-empty children of the node being split.


def grow_tree(
    splitter: Splitter, code: LeafCode, parameters: GrowthParameters, thread_pool: ThreadPool
) -> np.ndarray:
    """Return a NODE_DTYPE record for each non-empty node, in depth-first order."""
    rows = splitter.sorted_rows
    n_rows, n_features = len(rows.labels), len(splitter.features)
    nodes = np.zeros(2 * n_rows - 1, NODE_DTYPE)
    nodes[["state", "stop", "n_available_features", "parent"]][0] = OPEN, n_rows, n_features, NONE
    buffers = SharedBuffers(nodes, np.empty(n_rows, np.int64), np.empty(n_rows, np.uint32))
    max_branches = int(rows.branch_counts.max(initial=3))
    n_entries = n_rows * n_features
    work_limit = MAX_ENTRIES_PER_CALL
    if thread_pool.thread_count > 1:
        work_limit = min(work_limit, max(n_entries, work_limit // 10) * 2 // thread_pool.thread_count)

    def grow_until_limit(root: int) -> list[int]:
        """Grow the subtree at index `root`, and return the indices of its nodes that are still open."""
        write_offsets = np.empty(max_branches, np.uint32)
        workspace = splitter.create_workspace()
        _grow_subtree(rows, code, parameters, buffers, workspace, write_offsets, root, work_limit)
        subtree = nodes[root : root + 2 * int(nodes["stop"][root] - nodes["start"][root]) - 1]
        return (root + np.flatnonzero(subtree["state"] == OPEN)).tolist()

    open_nodes = [0]
    while open_nodes:
        parallel_work = n_entries if len(open_nodes) > 1 else 0
        remaining = thread_pool.map(grow_until_limit, open_nodes, parallel_work)
        open_nodes = [index for indices in remaining for index in indices]
    return select_nodes(nodes, np.flatnonzero(nodes["state"]))


def select_nodes(nodes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Copy the nodes at the sorted `indices`, which include all their ancestors, and renumber `parent`."""
    selected = nodes.take(indices)
    selected["parent"][1:] = np.searchsorted(indices, selected["parent"][1:])
    return selected


@entry_jit
def _grow_subtree(
    rows: SortedRows,
    code: LeafCode,
    parameters: GrowthParameters,
    buffers: SharedBuffers,
    workspace: Workspace,
    write_offsets: np.ndarray,
    root: int,
    work_limit: int,
) -> None:
    """Split the open nodes in the subtree at `root`, until about `work_limit` entries have been scanned."""
    nodes = buffers.nodes
    for node_index in range(root, root + 2 * (nodes[root]["stop"] - nodes[root]["start"]) - 1):
        node = nodes[node_index]
        if node["state"] != OPEN:
            continue
        start, stop = node["start"], node["stop"]
        n_node_classes = count_node_classes(rows, start, stop, workspace)
        node["state"], node["feature"], node["runner_up_feature"] = CLOSED, NONE, NONE
        node["leaf_bits"] = compute_leaf_bits(code, workspace.node_counts, workspace.classes[:n_node_classes])
        if n_node_classes > 1 and node["depth"] < parameters.max_depth:
            find_candidates(rows, start, stop, code, parameters.penalize_splits, n_node_classes, workspace)
            _select_split(code, parameters, workspace, node)
            if node["feature"] != NONE:
                n_left = workspace.candidates[node["feature"]]["n_left"]
                n_children = _add_children(rows, buffers, n_left, node_index)
                _partition_entries(rows, buffers, write_offsets, node_index, n_children)
            work_limit -= (stop - start) * len(workspace.candidates)
            if work_limit < 0:
                return


@inline_jit
def _select_split(code: LeafCode, parameters: GrowthParameters, workspace: Workspace, node: np.void) -> None:
    """Store the best candidate and the runner-up in `node`. In a tie the earlier feature wins."""
    node_weight = 0
    for label in range(len(workspace.node_counts)):
        node_weight += workspace.node_counts[label]
    n_rows = node_weight * code.weight_scale
    tolerance = TIE_TOLERANCE * n_rows
    best_score, runner_up_score = 0.0, 0.0
    for feature in range(len(workspace.candidates)):
        candidate = workspace.candidates[feature]
        if candidate["n_branches"] == 0:
            continue
        score = saved_bits = node["leaf_bits"] - candidate["data_bits"]
        split_bits = 0.0
        if parameters.penalize_splits:
            threshold_bits = math.log2(max(candidate["n_values"], 1.0)) / 2
            split_bits = math.log2(float(node["n_available_features"])) + threshold_bits
            cost_bits = split_bits + parameters.branching_bits[candidate["n_branches"]]
            score -= parameters.tree_weight * cost_bits
            saved_bits -= cost_bits
        elif parameters.min_gain > 0 and score < parameters.min_gain * n_rows - tolerance:
            continue
        elif parameters.use_gain_ratio:
            split_information = get_count_term(code, node_weight) - candidate["branch_size_terms"]
            score *= n_rows / max(split_information, tolerance)

        if node["feature"] == NONE or score > best_score + tolerance:
            node["runner_up_feature"], node["runner_up_saved_bits"] = node["feature"], node["saved_bits"]
            runner_up_score, best_score = best_score, score
            node["feature"], node["saved_bits"], node["split_bits"] = feature, saved_bits, split_bits
            node["n_branches"], node["n_values"] = candidate["n_branches"], candidate["n_values"]
            node["lower_row"], node["upper_row"] = candidate["lower_row"], candidate["upper_row"]
        elif node["runner_up_feature"] == NONE or score > runner_up_score + tolerance:
            node["runner_up_feature"], node["runner_up_saved_bits"] = feature, saved_bits
            runner_up_score = score


@inline_jit
def _add_children(rows: SortedRows, buffers: SharedBuffers, n_left: int, node_index: int) -> int:
    """Open a node for each non-empty branch, fill `buffers.child_indices`, and return the child count."""
    node = buffers.nodes[node_index]
    entries = rows.entries[node["feature"]]
    is_categorical = rows.branch_counts[node["feature"]] > 0
    n_children, child, previous_branch = 0, node, NONE
    for i in range(node["start"], node["stop"]):
        branch = get_rank(entries[i])
        if branch == MISSING_RANK:
            branch = node["n_branches"] - 1
        elif not is_categorical:
            branch = int(i - node["start"] >= n_left)
        if branch != previous_branch:
            # Skip the 2n - 1 slots of each earlier child.
            child = buffers.nodes[node_index + 1 + 2 * (i - node["start"]) - n_children]
            child["state"], child["parent"], child["branch_index"] = OPEN, node_index, branch
            child["start"], child["depth"] = i, node["depth"] + 1
            child["n_available_features"] = node["n_available_features"] - is_categorical
            n_children, previous_branch = n_children + 1, branch
        child["stop"] = i + 1
        buffers.child_indices[get_row(entries[i])] = n_children - 1
    return n_children


@inline_jit
def _partition_entries(
    rows: SortedRows, buffers: SharedBuffers, write_offsets: np.ndarray, node_index: int, n_children: int
) -> None:
    """Group the node's entries of every feature by child, with a stable counting sort."""
    node, child_indices = buffers.nodes[node_index], buffers.child_indices
    start, stop = node["start"], node["stop"]
    scratch = buffers.scratch_entries[start:stop]
    for feature in range(len(rows.entries)):
        entries = rows.entries[feature][start:stop]
        # The rows of a constant feature are never read again, and the split feature is already grouped.
        is_constant = feature < len(rows.branch_counts) and get_rank(entries[0]) == get_rank(
            entries[len(entries) - 1]
        )
        if is_constant or feature == node["feature"]:
            continue
        offset = 0
        for child_index in range(n_children):
            write_offsets[child_index] = offset
            offset = buffers.nodes[node_index + 1 + 2 * offset - child_index]["stop"] - start
        for i in range(len(entries)):
            destination = child_indices[get_row(entries[i])]
            scratch[write_offsets[destination]] = entries[i]
            write_offsets[destination] += 1
        for i in range(len(entries)):
            entries[i] = scratch[i]
