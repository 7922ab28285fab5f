"""Split large nodes level by level, from histograms that a row store sums over its partitions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdltree.data.dataset import Partition
from mdltree.learner.candidates import scan_features
from mdltree.learner.grower import Progress, grow_open_nodes
from mdltree.learner.lookahead import MAX_LOOKAHEAD_ROWS
from mdltree.learner.row_store import BinInterval, BinnedRows, RowStore, SplitInfo, assign_to_root
from mdltree.learner.sampled_lookahead import choose_feature_on_sample
from mdltree.learner.splitter import DONE, REFINE, WEAK_SCORE_BITS, allocate_split_search, find_best_split
from mdltree.learner.structs import NONE, TrainingContext, get_max_bin_count
from mdltree.learner.training_tree import (
    OPEN,
    SPLIT,
    OpenNode,
    SubtreeMerger,
    TrainingTree,
    allocate_tree,
    copy_tree,
    initialize_root,
)
from mdltree.runtime.executors.base import MemoryExecutor
from mdltree.runtime.threads import ThreadPool

# Splits the given top of a tree, and returns its open leaves.
type RouteTop = Callable[[RowStore, SubtreeMerger], list[OpenNode]]


class _Family(NamedTuple):
    parent_id: int
    left: OpenNode
    right: OpenNode


class _NodeSearch:
    """The resumable search for the split of one node."""

    def __init__(
        self,
        context: TrainingContext,
        store: RowStore,
        node: OpenNode,
        histogram: np.ndarray,
        feature: int = NONE,
    ) -> None:
        self.context, self.node, self.histogram = context, node, histogram
        self.features = np.array(range(len(context.features)) if feature == NONE else [feature], np.uint32)
        self.tree = allocate_tree(3, len(context.statistics), get_max_bin_count(context))
        self.buffers = allocate_split_search(context)
        initialize_root(self.tree, node)
        weight = int(node.record["weight"][0])
        scan_features(context, node.statistics, weight, histogram, self.features, self.buffers.scan)
        if feature == NONE and self._needs_lookahead():
            self.tree.nodes["feature"][0] = choose_feature_on_sample(context, store, node)
        self.resume_search()

    def _needs_lookahead(self) -> bool:
        """Return whether the best split would be weak on as many rows as a small node has."""
        record, best_bits = self.tree.nodes[0], self.buffers.scan.candidates["score_bits"].max()
        is_weak = best_bits < WEAK_SCORE_BITS * self.node.n_rows / MAX_LOOKAHEAD_ROWS
        return is_weak and record["lookahead_budget"] > 0 and not record["non_improving_depth"]

    def resume_search(self) -> None:
        self.request = find_best_split(
            self.context, self.tree, 0, self.histogram, self.features, 0, self.buffers
        )

    def get_interval(self) -> BinInterval:
        return BinInterval(*self.buffers.state[["feature", "first_bin", "last_bin"]][0].tolist())


def split_on_feature(
    context: TrainingContext, store: RowStore, node: OpenNode, histogram: np.ndarray, feature: int
) -> TrainingTree:
    """Return the best split of `node` on `feature`, or a leaf if there is none. No row is moved."""
    search = _NodeSearch(context, store, node, histogram, feature)
    _complete_searches(store, [search])
    return search.tree


def split_large_nodes(
    context: TrainingContext,
    store: RowStore,
    merger: SubtreeMerger,
    max_rows: int,
    route_top: RouteTop | None = None,
) -> list[OpenNode]:
    """Split every node of more than `max_rows` rows, and return the open nodes that remain."""
    open_nodes = route_top(store, merger) if route_top else [merger.root]
    level = [node for node in open_nodes if node.n_rows > max_rows]
    small_nodes = [node for node in open_nodes if node.n_rows <= max_rows]
    histograms = store.build_histograms([node.id for node in level]) if level else {}
    while level:
        searches = [_NodeSearch(context, store, node, histograms[node.id]) for node in level]
        _complete_searches(store, searches)
        families = _apply_splits(store, searches, merger)
        children = [child for family in families for child in (family.left, family.right)]
        open_nodes = [child for child in children if child.record["state"][0] == OPEN]
        level = [node for node in open_nodes if node.n_rows > max_rows]
        small_nodes += [node for node in open_nodes if node.n_rows <= max_rows]
        histograms = _build_child_histograms(store, families, histograms, {node.id for node in level})
    return small_nodes


def grow_partition(
    context: TrainingContext,
    partition: Partition,
    binned: BinnedRows,
    merger: SubtreeMerger,
    n_threads: int,
    progress: Progress | None,
    route_top: RouteTop | None = None,
) -> None:
    """Grow `merger.root` from its rows in memory, without copying them.

    The threads share the rows of each large node, and then grow separate nodes.
    """
    n_rows = merger.root.n_rows
    with ThreadPool(n_threads) as threads:
        if n_rows <= MAX_LOOKAHEAD_ROWS and not route_top:
            open_nodes, order = [merger.root], np.arange(n_rows, dtype=np.uint32)
        else:
            assignments = [assign_to_root(*rows) for rows in threads.split_range(n_rows, binned.bins.size)]
            n_slices = len(assignments)
            store = RowStore(
                MemoryExecutor(n_threads), context, [partition] * n_slices, [binned] * n_slices, assignments
            )
            open_nodes = split_large_nodes(context, store, merger, MAX_LOOKAHEAD_ROWS, route_top)
            node_rows = [
                assignment.get_node_rows(node.id) for node in open_nodes for assignment in store.assignments
            ]
            order, start = np.concatenate([np.empty(0, np.uint32), *node_rows]), 0
            del store, assignments, node_rows
            for node in open_nodes:
                node.set_row_range(start, start := start + node.n_rows)
        if progress:
            progress(n_rows - len(order))
        grow_open_nodes(context, binned.build_rows(partition, order), open_nodes, merger, threads, progress)


def _complete_searches(store: RowStore, searches: Sequence[_NodeSearch]) -> None:
    """Serve the searches' requests in batches, so that all the nodes share each pass over the partitions."""
    while refining := [search for search in searches if search.request != DONE]:
        boundary_rows = store.gather_boundary_rows(
            {search.node.id: search.get_interval() for search in refining}
        )
        while refining:
            boundary_rows.fill_refinements({search.node.id: search.buffers.refinement for search in refining})
            for search in refining:
                search.resume_search()
            refining = [search for search in refining if search.request == REFINE]


def _apply_splits(store: RowStore, searches: Sequence[_NodeSearch], merger: SubtreeMerger) -> list[_Family]:
    """Record the results of the searches, and move the rows of each node that was split to its children."""
    splits, families = {}, []
    for search in searches:
        subtree, left_id = copy_tree(search.tree), merger.n_nodes
        merger.add_subtree(search.node, subtree)
        if subtree.nodes["state"][0] == SPLIT:
            splits[search.node.id] = SplitInfo(left_id, subtree.nodes[:1], subtree.split_bins)
            left = OpenNode(left_id, subtree.nodes[1:2], subtree.statistics[1])
            right = OpenNode(left_id + 1, subtree.nodes[2:3], subtree.statistics[2])
            families.append(_Family(search.node.id, left, right))
    row_counts = store.partition_rows(splits) if splits else {}
    for _, left, right in families:
        left.set_row_range(0, row_counts[left.id])
        right.set_row_range(0, row_counts[right.id])
    return families


def _build_child_histograms(
    store: RowStore, families: Sequence[_Family], parent_histograms: dict[int, np.ndarray], required: set[int]
) -> dict[int, np.ndarray]:
    """Build each smaller child's histogram from its rows, and subtract it from the parent's for the other."""
    ordered = [
        (parent_id, left, right) if left.n_rows <= right.n_rows else (parent_id, right, left)
        for parent_id, left, right in families
        if left.id in required or right.id in required
    ]
    histograms = store.build_histograms([smaller.id for _, smaller, _ in ordered]) if ordered else {}
    for parent_id, smaller, larger in ordered:
        histograms[larger.id] = parent_histograms[parent_id] - histograms[smaller.id]
    return histograms
