"""Fit a classification tree by ID3 or by Quinlan and Rivest's method.

The `bits` of both trees are under Quinlan and Rivest's code.
"""

from functools import cache
from itertools import islice

import numpy as np

from mdltree import codes
from mdltree.data.dataset import Partition
from mdltree.errors import DataError
from mdltree.learner.parameters import Parameters
from mdltree.model.nodes import RunnerUp, Split, pause_garbage_collection
from mdltree.model.tree import ROOT, Tree
from mdltree.multiway.description_length import UnscoredTree, build_scored_tree, find_majority_classes
from mdltree.multiway.grower import NONE, GrowthParameters, grow_tree
from mdltree.multiway.leaf_code import build_leaf_code
from mdltree.multiway.parameters import ID3_CRITERIA, TreeCode, validate_choice, validate_min_gain
from mdltree.multiway.pruning import prune_tree
from mdltree.multiway.splitter import (
    SPLIT_FIELD_NAMES,
    Splitter,
    count_category_branches,
    record_missing_counts,
)
from mdltree.runtime.threads import ThreadPool

MAX_NODES = 2_000_000
MAX_CLASS_COUNTS = 50_000_000  # Nodes times classes.


@pause_garbage_collection()
def fit_quinlan_rivest(
    partition: Partition,
    *,
    tree_weight: float = 1.0,
    structure: str = "string",
    implied_sibling: bool = False,
    max_depth: int | None = None,
    n_jobs: int | None = None,
) -> Tree:
    """Grow by minimum description length, then prune. A split's `saved_bits` is net of its cost."""
    validated = Parameters(tree_weight=tree_weight, max_depth=max_depth)
    partition = record_missing_counts(partition)
    code = TreeCode(len(partition.targets.columns[0].levels), structure, bool(implied_sibling))
    growth_parameters = GrowthParameters(
        _resolve_max_depth(validated.max_depth, partition),
        penalize_splits=True,
        tree_weight=validated.tree_weight,
        branching_bits=_tabulate_branching_bits(partition, code),
    )
    unscored = _fit_unscored_tree(partition, growth_parameters, code, n_jobs)
    parameters = {
        "tree_weight": validated.tree_weight,
        "structure": structure,
        "implied_sibling": code.implied_sibling,
        "max_depth": validated.max_depth,
    }
    return build_scored_tree(unscored, partition, code, "quinlan-rivest", parameters)


@pause_garbage_collection()
def fit_id3(
    partition: Partition,
    *,
    criterion: str = "gain",
    min_gain: float = 0.0,
    max_depth: int | None = None,
    n_jobs: int | None = None,
) -> Tree:
    """Grow by information gain. Splits have no penalty, so `saved_bits` is the row count times the gain."""
    validated = Parameters(max_depth=max_depth)
    validate_choice("criterion", criterion, ID3_CRITERIA)
    validate_min_gain(min_gain)
    partition = record_missing_counts(partition)
    code = TreeCode(len(partition.targets.columns[0].levels))
    growth_parameters = GrowthParameters(
        _resolve_max_depth(validated.max_depth, partition),
        use_gain_ratio=criterion == "gain-ratio",
        min_gain=float(min_gain),
    )
    unscored = _fit_unscored_tree(partition, growth_parameters, code, n_jobs)
    parameters = {"criterion": criterion, "min_gain": float(min_gain), "max_depth": validated.max_depth}
    return build_scored_tree(unscored, partition, code, "id3", parameters)


def _resolve_max_depth(max_depth: int | None, partition: Partition) -> int:
    n_rows = partition.features.n_rows
    return n_rows if max_depth is None else min(max_depth, n_rows)


def _tabulate_branching_bits(partition: Partition, code: TreeCode) -> np.ndarray:
    """Return a table by number of branches, filled only for the numbers that a split can have."""
    branch_counts = {2, 3, *map(count_category_branches, partition.features.columns)}
    table = np.zeros(max(branch_counts) + 1)
    for n_branches in branch_counts - {0, 1}:
        table[n_branches] = code.compute_branching_bits(n_branches)
    return table


def _fit_unscored_tree(
    partition: Partition, parameters: GrowthParameters, code: TreeCode, n_jobs: int | None
) -> UnscoredTree:
    leaf_code = build_leaf_code(partition, use_entropy=not parameters.penalize_splits)
    with ThreadPool(n_jobs) as thread_pool:
        splitter = Splitter(partition, thread_pool)
        nodes = grow_tree(splitter, leaf_code, parameters, thread_pool)
        root = nodes[ROOT]
        if len(nodes) == 1:  # Find the split that min_gain or max_depth rejected, to report it.
            stump_parameters = parameters._replace(min_gain=0.0, max_depth=1)
            root = grow_tree(splitter, leaf_code, stump_parameters, thread_pool)[ROOT]
    if parameters.penalize_splits:
        nodes = prune_tree(nodes, splitter, code, parameters.tree_weight)
    unscored = _convert_nodes(nodes, splitter, on_grid=parameters.penalize_splits)
    if not unscored.splits and root["feature"] != NONE:
        rejected_feature = splitter.features[root["feature"]]
        unscored.runners_up[ROOT] = RunnerUp(rejected_feature.name, float(root["saved_bits"]))
    return unscored


def _convert_nodes(nodes: np.ndarray, splitter: Splitter, on_grid: bool) -> UnscoredTree:
    """Convert the node array to feature names and thresholds, and add a leaf for each empty branch."""
    is_split = nodes["feature"] != NONE
    split_nodes = nodes[is_split]
    _validate_tree_size(split_nodes, splitter)
    node_ids, child_ids = _assign_node_ids(nodes, np.where(is_split, nodes["n_branches"], 0))
    parents = np.full(len(child_ids) + 1, NONE)
    parents[child_ids] = np.repeat(node_ids[is_split], split_nodes["n_branches"])
    class_counts = np.zeros((len(parents), splitter.n_classes), np.int64)
    class_counts[node_ids] = splitter.count_classes(nodes["start"], nodes["stop"])
    unscored = UnscoredTree(parents, class_counts, find_majority_classes(class_counts, parents), {}, {}, {})

    field_names = ["saved_bits", "runner_up_feature", "runner_up_saved_bits", "feature", *SPLIT_FIELD_NAMES]
    records = zip(*(split_nodes[name].tolist() for name in field_names), strict=True)
    remaining_child_ids = iter(child_ids)
    compute_threshold_bits = cache(codes.threshold_bits)
    for node_id, record in zip(node_ids[is_split].tolist(), records, strict=True):
        saved_bits, runner_up, runner_up_bits, feature, n_branches, n_values, lower_row, upper_row = record
        conditions = splitter.build_conditions(feature, n_branches, n_values, lower_row, upper_row)
        children = tuple(islice(remaining_child_ids, n_branches))
        unscored.splits[node_id] = Split(conditions, children, None, saved_bits)
        if n_values > 1:
            unscored.threshold_bits[node_id] = compute_threshold_bits(n_values, on_grid)
        if runner_up != NONE:
            unscored.runners_up[node_id] = RunnerUp(splitter.features[runner_up].name, runner_up_bits)
    return unscored


def _assign_node_ids(nodes: np.ndarray, n_branches: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Number all branches depth first, empty ones included.

    Returns the id of each element of `nodes`, and the child ids of all splits, concatenated.
    """
    offsets = np.append(0, np.cumsum(n_branches))  # Of each node's branches in the concatenation.
    incoming_branches = offsets[nodes["parent"][1:]] + nodes["branch_index"][1:]
    # By branch: the index range of the branches of the node that it leads to.
    starts, stops = np.zeros((2, offsets[-1]), np.int64)
    starts[incoming_branches], stops[incoming_branches] = offsets[1:-1], offsets[2:]
    first_branches, last_branches = starts.tolist(), (stops - 1).tolist()

    child_ids = [0] * len(first_branches)
    stack = list(reversed(range(n_branches[ROOT])))
    for node_id in range(1, len(child_ids) + 1):
        branch = stack.pop()
        child_ids[branch] = node_id
        stack += range(last_branches[branch], first_branches[branch] - 1, -1)
    return np.append(ROOT, np.array(child_ids, np.int64)[incoming_branches]), child_ids


def _validate_tree_size(split_nodes: np.ndarray, splitter: Splitter) -> None:
    n_nodes = 1 + int(split_nodes["n_branches"].sum())
    max_nodes = min(MAX_NODES, MAX_CLASS_COUNTS // splitter.n_classes)
    if n_nodes > max_nodes:
        branches_by_feature = np.bincount(split_nodes["feature"], split_nodes["n_branches"])
        feature = splitter.features[branches_by_feature.argmax()]
        raise DataError(
            f"The tree would have {n_nodes:,} nodes, and the limit with {splitter.n_classes:,} classes is "
            f"{max_nodes:,}. Splits on {feature.name!r} create the most nodes. Exclude that feature, "
            'set max_depth, or use method "mdl".'
        )
