"""Route the rows through the given top of a tree, and record it as the start of a training tree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import batched, product
from math import log2, prod

import numpy as np

from mdltree.codes import cut_bits, subset_bits
from mdltree.data.dataset import Dataset, Partition
from mdltree.errors import MDLTreeError
from mdltree.learner.large_nodes import split_on_feature
from mdltree.learner.pruning import LEAF_BITS, compute_node_bits
from mdltree.learner.row_store import BinnedRows, RowAssignment, RowStore
from mdltree.learner.structs import (
    CATEGORICAL,
    MISSING_BIN,
    NONE,
    QUANTIZED,
    TrainingContext,
    get_histogram_shape,
)
from mdltree.learner.training_tree import LEAF, NODE, OPEN, SPLIT, OpenNode, SubtreeMerger, TrainingTree
from mdltree.learner.tree_builder import build_conditions
from mdltree.model.conditions import IsMissing
from mdltree.model.domains import Domain
from mdltree.model.nodes import ROOT, renumber_depth_first
from mdltree.model.structure import FixedNode, iter_fixed_nodes
from mdltree.model.tree import Tree

MAX_BATCH_SIZE = 1 << 24  # Histogram entries per pass.
_UNMATCHED = 2  # The side of the rows that match neither condition.

type _Route = tuple[int, list[Domain]]  # A feature, and its values on each side.


class FixedTop:
    """The nodes are numbered as in the training tree, whose first nodes they are."""

    def __init__(self, root: FixedNode, dataset: Dataset) -> None:
        self.fixed, self.checks_rows = [root], not dataset.is_resample
        self.features, self.row_scale = dataset.features, dataset.weight_scale * dataset.design_effect
        self.feature_indices = {column.name: index for index, column in enumerate(dataset.features)}
        self.class_indices = dataset.targets[0].category_indices
        self.nodes = np.zeros(2 * root.n_leaves - 1, NODE)

    @property
    def split_indices(self) -> np.ndarray:
        return np.flatnonzero(self.nodes["state"][: len(self.fixed)] == SPLIT)

    def get_structure(self, index: int = 0) -> FixedNode:
        """Return the structure with the choices that `route_rows` made."""
        node, left = self.fixed[index], int(self.nodes["left"][index])
        children = (self.get_structure(left + side) for side in range(len(node.children)))
        return node._replace(children=tuple(children), is_optional=False)

    def route_rows(self, store: RowStore, merger: SubtreeMerger) -> list[OpenNode]:
        """Move the rows of `store` to the leaves of the top, and return the leaves that may grow."""
        context, root = store.context, merger.root
        self.statistics = np.zeros((len(self.nodes), len(root.statistics)), np.int64)
        self.nodes[:], self.statistics[0] = root.record[0], root.statistics
        self.nodes["runner_up"] = NONE
        batch_size, level = max(1, MAX_BATCH_SIZE // max(1, prod(get_histogram_shape(context)))), [0]
        while level := [index for index in level if self.fixed[index].children]:
            batches = batched(level, batch_size, strict=False)
            level = [index for batch in batches for index in self._split_nodes(store, batch)]

        nodes, parameters = self.nodes[: len(self.fixed)], context.parameters[0]
        is_stopped = (nodes["depth"] >= parameters["max_depth"]) | [not node.is_open for node in self.fixed]
        is_stopped |= nodes["weight"] < 2 * parameters["min_leaf_weight"]
        nodes["state"][is_stopped & (nodes["state"] == OPEN)] = LEAF
        nodes["lookahead_budget"] *= nodes["weight"] / nodes["weight"][0]
        top = TrainingTree(
            nodes.copy(), self.statistics[: len(nodes)], np.empty(0, np.uint16), np.array([len(nodes), 0])
        )
        return merger.add_subtree(root, top)

    def apply_conditions(self, tree: Tree) -> Tree:
        """Give the splits of the top their conditions, which the training tree does not store."""
        nodes = dict(tree.nodes)
        for node_id, fixed in iter_fixed_nodes(self.get_structure(), tree.nodes):
            if fixed.children and (split := nodes[node_id].split):
                split = split._replace(
                    conditions=fixed.conditions, otherwise=fixed.otherwise, is_forced=fixed.is_forced
                )
                nodes[node_id] = nodes[node_id]._replace(split=split)
        return replace(tree, nodes=nodes)

    def _split_nodes(self, store: RowStore, indices: Sequence[int]) -> list[int]:
        """Split the nodes at `indices`, and return the nodes to visit next."""
        histograms, routes = store.build_histograms(indices), {}
        for index in indices:
            node = self.fixed[index]
            feature = self.feature_indices[str(node.column)]
            if not node.conditions:
                node = self.fixed[index] = self._choose_conditions(store, index, feature, histograms[index])
                if not node.children:
                    continue
            routes[index] = feature, [item.to_domain(self.features[feature]) for item in node.conditions]
        all_sums = reduce(np.add, store.map_rows(partial(_sum_sides, routes)))
        moves, next_indices = {}, []
        for index, sums in zip(routes, all_sums, strict=True):
            node = self.fixed[index]
            if absent := [
                side for side in range(2) if node.children[side].is_optional and not sums[side].any()
            ]:
                self.fixed[index] = node.children[1 - absent[0]]
                next_indices.append(index)
                continue
            default = (
                _choose_default_branch(store.context, sums) if node.otherwise is None else node.otherwise
            )
            sums[default] += sums[_UNMATCHED]
            self.fixed[index] = node._replace(otherwise=default)
            left = self._add_children(store.context, index, routes[index][0], sums[:_UNMATCHED])
            self._record_bits(store.context, index, histograms[index])
            moves[index] = routes[index], default, left
            next_indices += [left, left + 1]
        for index, n_rows in store.move_rows(partial(_move_rows, moves), next_indices).items():
            self.nodes["stop"][index] = n_rows
        return next_indices

    def _add_children(self, context: TrainingContext, index: int, feature: int, sums: np.ndarray) -> int:
        left, record = len(self.fixed), self.nodes[index]
        children, self.statistics[left : left + 2] = self.nodes[left : left + 2], sums
        record["state"], record["feature"], record["left"] = SPLIT, feature, left
        record["n_left"], record["missing_side"] = 1, 0  # A placeholder until `apply_conditions`.
        children["weight"], children["depth"] = sums @ context.statistics["is_weight"], record["depth"] + 1
        children["used_features"] = record["used_features"] | np.uint64(1 << feature % 64)
        self.fixed += self.fixed[index].children
        for child in (left, left + 1) if self.checks_rows else ():
            self._check_rows(child, int(context.parameters["min_leaf_weight"][0]))
        return left

    def _check_rows(self, index: int, min_weight: int) -> None:
        node, weight, statistics = self.fixed[index], int(self.nodes["weight"][index]), self.statistics[index]
        hint = "Prune its parent" if node.may_be_empty else "Change the split"
        if not weight and not node.may_be_empty:
            raise MDLTreeError(f"{node.name} has no rows. {hint}.")
        if weight < min_weight > 1:
            raise MDLTreeError(
                f"{node.name} has {weight * self.row_scale:,.0f} rows, but min_samples_leaf requires "
                f"{min_weight * self.row_scale:,.0f}. {hint}, or lower min_samples_leaf."
            )
        if node.label is not None and statistics[self.class_indices[node.label]] < statistics.max():
            raise MDLTreeError(
                f"{node.name} is specified as {node.label!r}, which is not its most frequent class. "
                'Write "leaf" for a leaf of any class.'
            )

    def _record_bits(self, context: TrainingContext, index: int, histogram: np.ndarray) -> None:
        """Use the code of a learned split, so that the bits of all trees compare."""
        node, record = self.fixed[index], self.nodes[index]
        bin_weights = context.statistics["is_weight"] @ histogram
        is_varying = np.add.reduceat(bin_weights > 0, context.features["offset"].astype(int), dtype=int) > 1
        is_varying[record["feature"]] = True
        record["feature_bits"] = log2(is_varying.sum())
        offset, n_bins, kind = context.features[["offset", "n_bins", "kind"]][record["feature"]].tolist()
        weights, has_missing = bin_weights[offset : offset + n_bins], bool(bin_weights[offset + MISSING_BIN])
        if kind == CATEGORICAL:
            values = (None, *self.features[record["feature"]].levels, object())  # The pool's bin is last.
            listed = node.conditions[1 - (node.otherwise or 0)]
            is_listed = [listed.contains(values[bin_index]) for bin_index in np.flatnonzero(weights).tolist()]
            record["condition_bits"] = subset_bits(max(len(is_listed), 2), max(sum(is_listed), 1))
            return
        n_values = int(np.count_nonzero(weights[1:]))
        if kind == QUANTIZED:
            n_values = max(n_values, int(weights[1:].sum() * context.parameters["weight_scale"][0]))
        record["condition_bits"] = cut_bits(max(n_values, 2 - has_missing), has_missing)

    def _choose_conditions(
        self, store: RowStore, index: int, feature: int, histogram: np.ndarray
    ) -> FixedNode:
        """Find the best split on one feature.

        It should leave rows for the splits below it, and follow the feature's direction. Neither is required:
        the splits below may fit anyway, and the predictions are made monotonic later.
        """
        node, base = self.fixed[index], store.context
        offset, kind, direction = base.features[["offset", "kind", "direction"]][feature].tolist()
        leaf_counts = sorted({1, *(child.n_leaves for child in node.children)}, reverse=True)
        for n_leaves, sign, hides_missing in product(leaf_counts, (direction, 0), (False, True)):
            context = base._replace(features=base.features.copy(), parameters=base.parameters.copy())
            context.parameters["min_leaf_weight"] *= n_leaves
            context.features["direction"][feature] = sign
            statistics = self.statistics[index] - hides_missing * histogram[:, offset + MISSING_BIN]
            visible = histogram.copy()
            visible[:, offset + MISSING_BIN] *= not hides_missing
            record = self.nodes[index : index + 1].copy()
            record["weight"] = statistics @ base.statistics["is_weight"]
            record["used_features"] = 1 << feature % 64  # Lets the search look inside a single bin.
            tree = split_on_feature(context, store, OpenNode(index, record, statistics), visible, feature)
            if tree.nodes["state"][0] == SPLIT:
                (conditions,) = build_conditions(tree, np.zeros(1, int), self.features)
                if kind == CATEGORICAL or not any(isinstance(item, IsMissing) for item in conditions):
                    # A side that lists no category holds the pooled ones, so it is the default branch.
                    pool_sides = (side for side in range(2) if not getattr(conditions[side], "levels", True))
                    return node._replace(conditions=conditions, otherwise=next(pool_sides, None))
        if not self.checks_rows:
            return FixedNode()
        has_minimum = base.parameters["min_leaf_weight"][0] > 1
        reason = "satisfies min_samples_leaf" if has_minimum else "has rows on both sides"
        raise MDLTreeError(f"{node.name} has no split on {node.column!r} that {reason}. Remove that split.")


def refine_nonempty_nodes(tree: Tree, refine_outcomes: Callable[[Tree], Tree]) -> Tree:
    """Refine the tree that the training rows see. A node without rows gets its parent's outcome."""
    nodes, sources = dict(tree.nodes), {}
    for node_id, node in reversed(list(tree.nodes.items())):
        children = [child for child in node.split.children if nodes[child].n_rows] if node.split else []
        if len(children) == 1:
            nodes[node_id], sources[children[0]] = nodes[children[0]], node_id
    if not sources:
        return refine_outcomes(tree)
    refined = refine_outcomes(replace(tree, nodes=renumber_depth_first(nodes)))
    if refined.classes:  # Class outcomes come from the statistics, which cover empty nodes.
        return tree
    outcomes = (node.outcomes for node in refined.nodes.values())
    for node_id, node in tree.nodes.items():
        is_new = node_id == ROOT or (node.n_rows and node_id not in sources)
        nodes[node_id] = node._replace(
            outcomes=next(outcomes) if is_new else nodes[tree.parents[node_id]].outcomes
        )
    return replace(refined, nodes=nodes)


def _choose_default_branch(context: TrainingContext, sums: np.ndarray) -> int:
    """Return the side that best encodes the unmatched rows, or the larger one if a side has none."""
    left, right, unmatched = sums
    statistics = np.array([sums.sum(axis=0), left + unmatched, right, left, right + unmatched])
    nodes = np.zeros(len(statistics), NODE)
    nodes["weight"] = statistics @ context.statistics["is_weight"]
    weights = nodes["weight"][1:].reshape(2, 2)
    if not sums.any(axis=1).all():
        return int((sums[:_UNMATCHED] @ context.statistics["is_weight"]).argmax())
    tree = TrainingTree(nodes, statistics, np.empty(0, np.uint16), np.zeros(2, np.int64))
    bits = (
        compute_node_bits(context, tree, context.prior, np.arange(1, 5), LEAF_BITS).reshape(2, 2).sum(axis=1)
    )
    is_too_small = weights.min(axis=1) < context.parameters["min_leaf_weight"][0]
    return min(range(2), key=lambda side: (is_too_small[side], bits[side]))


def _find_sides(route: _Route, partition: Partition, rows: np.ndarray) -> np.ndarray:
    feature, domains = route
    values = partition.features.arrays[feature][rows]
    return np.select([domain.evaluate_array(values) for domain in domains], [0, 1], _UNMATCHED)


def _sum_sides(
    routes: Mapping[int, _Route], partition: Partition, binned: BinnedRows, assignment: RowAssignment
) -> np.ndarray:
    """Return the statistics by node and side."""
    n_statistics = len(binned.total_statistics)
    sums = np.zeros((len(routes), 3 * n_statistics), np.int64)
    for (index, route), node_sums in zip(routes.items(), sums, strict=True):
        rows = assignment.get_node_rows(index)
        indices = binned.statistic_indices[rows] + n_statistics * _find_sides(route, partition, rows)[:, None]
        increments = binned.increments[rows] if len(binned.increments) > 1 else binned.increments
        np.add.at(node_sums, indices.ravel(), np.broadcast_to(increments, indices.shape).ravel())
    return sums.reshape(len(routes), 3, n_statistics)


def _move_rows(
    moves: Mapping[int, tuple[_Route, int, int]],
    partition: Partition,
    _: BinnedRows,
    assignment: RowAssignment,
) -> RowAssignment:
    """`moves` has each node's route, default branch and left child."""
    order, ranges = assignment.order.copy(), dict(assignment.ranges)
    for index, (route, default, left) in moves.items():
        rows, (start, stop) = assignment.get_node_rows(index), ranges.pop(index)
        sides = _find_sides(route, partition, rows)
        is_right = sides != 0 if default else sides == 1
        middle = stop - int(is_right.sum())
        order[start:middle], order[middle:stop] = rows[~is_right], rows[is_right]
        ranges[left], ranges[left + 1] = (start, middle), (middle, stop)
    return RowAssignment(order, ranges)
