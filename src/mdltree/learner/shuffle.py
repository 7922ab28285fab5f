"""Finish a partitioned fit: move the rows of each open node to one worker, which grows it in memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from mdltree.data.dataset import Dataset, Partition
from mdltree.learner.grower import Progress
from mdltree.learner.large_nodes import grow_partition
from mdltree.learner.lookahead import MAX_LOOKAHEAD_ROWS
from mdltree.learner.row_store import BinnedRows, RowAssignment
from mdltree.learner.structs import TrainingContext
from mdltree.learner.training_tree import OpenNode, SubtreeMerger, TrainingTree
from mdltree.runtime.executors.base import Handle

BYTES_PER_VALUE = 8 + 8 + 2  # As received, after concatenation, and as a bin.
BYTES_PER_ROW = 150  # The target, weight, statistics and row indices.
NODES_PER_THREAD = 2

type NodeBatch = tuple[OpenNode, ...]  # Nodes that one call grows.


def compute_max_node_rows(dataset: Dataset) -> int:
    """Return the largest node size to shuffle. Any size from MAX_LOOKAHEAD_ROWS gives the same tree."""
    executor = dataset.executor
    memory_limit = executor.task_bytes // (len(dataset.features) * BYTES_PER_VALUE + BYTES_PER_ROW)
    return max(
        MAX_LOOKAHEAD_ROWS, min(memory_limit, dataset.n_rows // (NODES_PER_THREAD * executor.thread_count))
    )


def grow_on_workers(
    dataset: Dataset,
    context: TrainingContext,
    bin_rows: Callable[[Partition], BinnedRows],
    assignments: Sequence[Handle],
    open_nodes: list[OpenNode],
    merger: SubtreeMerger,
) -> None:
    if not open_nodes:
        return
    executor, batches = dataset.executor, _group_nodes(open_nodes, compute_max_node_rows(dataset))
    executor.stage = "Shuffling rows"
    node_ids = [[node.id for node in batch] for batch in batches]
    shards = executor.persist_items(partial(_iter_shards, node_ids), dataset.partitions, assignments)
    executor.stage = "Growing subtrees"
    shards_by_batch = [list(batch_shards) for batch_shards in zip(*shards, strict=True)]
    results = executor.map(
        partial(_grow_batch, context, bin_rows, executor.checkpoint), batches, shards_by_batch
    )
    for batch, subtrees in zip(batches, results, strict=True):
        for node, subtree in zip(batch, subtrees, strict=True):
            merger.add_subtree(node, subtree)


def _group_nodes(open_nodes: list[OpenNode], max_rows: int) -> list[NodeBatch]:
    batches: list[NodeBatch] = []
    capacity = 0
    for node in sorted(open_nodes, key=lambda node: -node.n_rows):
        if node.n_rows > capacity:
            batches.append(())
            capacity = max_rows
        batches[-1] += (node,)
        capacity -= node.n_rows
    return batches


def _iter_shards(
    node_ids: list[list[int]], partition: Partition, assignment: RowAssignment
) -> Iterator[list[Partition]]:
    """Yield, for each batch, the partition's rows at each of its nodes."""
    for batch in node_ids:
        node_rows = (assignment.get_node_rows(node_id).astype(np.intp) for node_id in batch)
        yield [partition.take_rows(rows, drop_unused=False) for rows in node_rows]


def _grow_batch(
    context: TrainingContext,
    bin_rows: Callable[[Partition], BinnedRows],
    checkpoint: Progress | None,
    batch: NodeBatch,
    shards: list[list[Partition]],
) -> list[TrainingTree]:
    subtrees = []
    for node, node_shards in zip(batch, zip(*shards, strict=True), strict=True):
        partition, merger = Partition.concatenate_rows(node_shards), SubtreeMerger(node._replace(id=0))
        grow_partition(context, partition, bin_rows(partition), merger, 1, checkpoint)
        subtrees.append(merger.merge_subtrees())
    return subtrees
