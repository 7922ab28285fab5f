"""Grow open nodes whose rows are in memory, depth first and on several threads.

Each kernel call does a bounded amount of work, and leaves open nodes for later calls. That distributes a
tree over the threads, and allows Ctrl-C and progress updates. The schedule never changes the tree.
"""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from queue import SimpleQueue

import numpy as np

from mdltree.learner.histogram import Rows
from mdltree.learner.lookahead import MAX_SUBTREE_NODES, run_lookahead
from mdltree.learner.node_steps import Workspace, allocate_workspace, scan_node, split_node
from mdltree.learner.structs import NONE, TrainingContext, get_max_bin_count
from mdltree.learner.training_tree import (
    NODE_COUNT,
    SPLIT_BIN_COUNT,
    OpenNode,
    SubtreeMerger,
    TrainingTree,
    allocate_tree,
    copy_tree,
    initialize_root,
)
from mdltree.runtime.jit import entry_jit, inline_jit, signed
from mdltree.runtime.threads import ThreadPool

type Progress = Callable[[int], None]  # Receives the number of rows that have just reached a leaf.

# Work is counted in rows times features.
MAX_WORK_PER_CALL = 80_000_000  # About a quarter of a second.
MIN_WORK_PER_CALL = 1_000_000
MIN_WORK_FOR_THREADS = 30_000
MAX_NODES_PER_CALL = 8192
MAX_STATISTICS_PER_CALL = 1 << 20


def grow_open_nodes(
    context: TrainingContext,
    rows: Rows,
    open_nodes: list[OpenNode],
    merger: SubtreeMerger,
    threads: ThreadPool,
    progress: Progress | None = None,
) -> None:
    """Grow every open node to completion. Their row ranges index `rows.order`."""
    if not open_nodes:
        return
    row_counts = [node.n_rows for node in open_nodes]
    total_work = sum(row_counts) * len(context.features)
    n_threads = threads.thread_count if total_work >= MIN_WORK_FOR_THREADS else 1
    buffers: SimpleQueue[tuple[Workspace, TrainingTree]] = SimpleQueue()
    for _ in range(n_threads):
        buffers.put(
            (allocate_workspace(context, max(row_counts)), _allocate_subtree(context, max(row_counts)))
        )

    def grow_subtree(node: OpenNode, work_limit: int) -> TrainingTree:
        workspace, tree = buffers.get()
        initialize_root(tree, node)
        _grow_depth_first(context, rows, tree, workspace, work_limit)
        subtree = copy_tree(tree)
        buffers.put((workspace, tree))
        return subtree

    def record_subtree(node: OpenNode, subtree: TrainingTree) -> list[OpenNode]:
        descendants = merger.add_subtree(node, subtree)
        if progress:
            progress(node.n_rows - sum(descendant.n_rows for descendant in descendants))
        return descendants

    queue = list(open_nodes)
    while queue and n_threads == 1:
        node = queue.pop()
        queue += record_subtree(node, grow_subtree(node, MAX_WORK_PER_CALL))
    if len(queue) == 1:  # One split gives the other threads a node to start on.
        queue = record_subtree(queue[0], grow_subtree(queue[0], 0))
    running: dict[Future[TrainingTree], OpenNode] = {}
    work_limit = min(MAX_WORK_PER_CALL, max(MIN_WORK_PER_CALL, total_work * 2 // n_threads))
    while queue or running:
        for node in sorted(queue, key=lambda node: -node.n_rows):
            running[threads.pool.submit(grow_subtree, node, work_limit)] = node
        done, _ = wait(running, return_when=FIRST_COMPLETED)
        queue = [node for future in done for node in record_subtree(running.pop(future), future.result())]


def split_root(context: TrainingContext, rows: Rows, node: OpenNode) -> np.void:
    """Split only `node`, and return its record."""
    tree = _allocate_subtree(context, node.n_rows)
    initialize_root(tree, node)
    _grow_depth_first(context, rows, tree, allocate_workspace(context, node.n_rows), 0)
    return tree.nodes[0]


def _allocate_subtree(context: TrainingContext, max_rows: int) -> TrainingTree:
    n_statistics = len(context.statistics)
    max_nodes = min(2 * max_rows, MAX_NODES_PER_CALL, MAX_STATISTICS_PER_CALL // n_statistics)
    max_nodes += 2 * MAX_SUBTREE_NODES
    max_split_bins = 16 * max_nodes + MAX_SUBTREE_NODES * get_max_bin_count(context)
    return allocate_tree(max_nodes, n_statistics, max_split_bins)


@entry_jit
def _grow_depth_first(
    context: TrainingContext, rows: Rows, tree: TrainingTree, workspace: Workspace, work_limit: int
) -> None:
    """Grow from node 0 until the work exceeds `work_limit` or `tree` is full. Other nodes stay open."""
    features, max_depth = workspace.all_features, context.parameters[0].max_depth
    workspace.stack[0], stack_size, work = 0, signed(1), signed(0)
    while stack_size > 0:
        stack_size -= 1
        index = workspace.stack[stack_size]
        if index > 0 and (work > work_limit or _is_full(tree, len(workspace.bin_sides))):
            return
        work += scan_node(context, rows, tree, index, features, workspace)
        work += run_lookahead(context, rows, tree, index, workspace, stack_size)
        if tree.nodes[index].feature != NONE:  # Lookahead chose a feature, and overwrote the candidates.
            work += scan_node(context, rows, tree, index, features, workspace)
        stack_size = split_node(
            context, rows, tree, index, features, signed(0), max_depth, workspace, stack_size
        )


@inline_jit
def _is_full(tree: TrainingTree, max_bins: int) -> bool:
    """Return whether the candidate subtrees of one more node might not fit."""
    lacks_nodes = tree.sizes[NODE_COUNT] + MAX_SUBTREE_NODES > len(tree.nodes)
    return lacks_nodes or tree.sizes[SPLIT_BIN_COUNT] + MAX_SUBTREE_NODES // 2 * max_bins > len(
        tree.split_bins
    )
