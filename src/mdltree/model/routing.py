"""Routing a table through a tree: the tree's array representation, and the kernel that traverses it.

Three arrays represent the tree:

- `nodes` has a NODE_DTYPE record for each node. A split at which rows can terminate has a second record,
  of kind TERMINAL, which is the target of an extra branch.
- `children` has the node index of each branch. The branches of one node are contiguous.
- `branch_table` maps the slots of each node to its branches. The slots of a threshold split are "at most",
  "above" and missing. Those of a category split are unseen, missing and each category.
"""

import numpy as np

from mdltree.data.table import UNSEEN, Table
from mdltree.model.base_tree import BaseTree
from mdltree.model.domains import CategoryDomain, Domain
from mdltree.model.thresholds import convert_threshold_to_float
from mdltree.runtime.column_pointers import (
    build_column_pointers,
    get_column_pointer,
    prefetch_value,
    read_value,
)
from mdltree.runtime.jit import entry_jit, inline_jit, signed, unsigned
from mdltree.runtime.threads import ThreadPool

THRESHOLD_SPLIT, CATEGORY_SPLIT, TERMINAL = range(3)
AT_MOST_SLOT, ABOVE_SLOT, MISSING_SLOT = range(3)
NODE_DTYPE = np.dtype(
    [
        ("kind", np.int32),
        ("column", np.int32),
        ("first_slot", np.int32),
        ("first_branch", np.int32),
        ("last_branch", np.int32),
        ("threshold", np.float64),
    ],
    align=True,
)
BLOCK_SIZE = 1 << 15  # Row offsets within a block fit in uint16.
MAX_STACK_SIZE = 16  # The smaller side is processed first, so the stack is at most log2(BLOCK_SIZE) deep.
PREFETCH_DISTANCE = 48
_WORK_PER_ROW = 4  # The estimate from which the thread pool decides whether to use threads.


class Router:
    """The array representation of one tree."""

    def __init__(self, tree: BaseTree) -> None:
        terminal_splits = [node_id for node_id in tree.terminal_nodes if tree.nodes[node_id].split]
        # The tree's node id for each record of `nodes`.
        self.node_ids = np.array([*tree.nodes, *terminal_splits])
        node_indices = {node_id: index for index, node_id in enumerate(tree.nodes)}
        terminal_indices = {node_id: index for index, node_id in enumerate(terminal_splits, len(tree.nodes))}
        column_indices = {column.name: index for index, column in enumerate(tree.tested_columns)}

        nodes = [(TERMINAL, 0, 0, 0, 0, 0.0)] * len(self.node_ids)
        branch_table: list[int] = []
        children: list[int] = []
        for node_id, node in tree.nodes.items():
            if (split := node.split) is None:
                continue
            column = tree.schema[split.column]
            first_branch = len(children)
            children += [node_indices[child] for child in split.children]
            if split.otherwise is None:
                default_branch = len(children)
                children.append(terminal_indices[node_id])
            else:
                default_branch = first_branch + split.otherwise

            branch_by_slot = [default_branch] * (len(column.levels) - UNSEEN if column.is_categorical else 3)
            for branch, condition in enumerate(split.conditions, first_branch):
                for slot in list_slots(condition.to_domain(column)):
                    branch_by_slot[slot] = branch

            threshold = split.threshold
            nodes[node_indices[node_id]] = (
                CATEGORY_SPLIT if column.is_categorical else THRESHOLD_SPLIT,
                column_indices[column.name],
                len(branch_table),
                first_branch,
                len(children) - 1,
                0.0 if threshold is None else convert_threshold_to_float(threshold),
            )
            branch_table += branch_by_slot
        self.nodes = np.array(nodes, NODE_DTYPE)
        self.branch_table = np.array(branch_table, np.int32)
        self.children = np.array(children, np.int32)

    def gather_outputs(self, outputs: np.ndarray, table: Table, n_jobs: int | None) -> np.ndarray:
        """Return each row's entry of `outputs`, which is parallel to `node_ids`.

        `table` must be aligned with the tree's `tested_columns`.
        """
        column_pointers = build_column_pointers(table.arrays)
        node_indices = np.empty(table.n_rows, np.int32)
        results = np.empty((table.n_rows, *outputs.shape[1:]), outputs.dtype)

        def route_range(row_range: tuple[int, int]) -> None:
            start, stop = row_range
            row_buffers = np.empty((2, BLOCK_SIZE), np.uint16)
            stack = np.empty((MAX_STACK_SIZE, 5), np.int64)
            arrays = self.nodes, self.branch_table, self.children
            route_rows(column_pointers, *arrays, start, stop, row_buffers, stack, node_indices)
            outputs.take(node_indices[start:stop], axis=0, out=results[start:stop], mode="clip")

        work = table.n_rows * _WORK_PER_ROW
        with ThreadPool(n_jobs) as pool:
            pool.map(route_range, pool.split_range(table.n_rows, work), work)
        return results


def list_slots(domain: Domain) -> list[int]:
    """Return the slots that the domain of one condition covers."""
    if isinstance(domain, CategoryDomain):
        return [code - UNSEEN for code in domain.list_codes()]
    slots = [MISSING_SLOT] if domain.missing else []
    if domain.present and domain.above is None:
        slots.append(AT_MOST_SLOT)
    if domain.present and domain.at_most is None:
        slots.append(ABOVE_SLOT)
    return slots


@entry_jit
def route_rows(
    column_pointers: np.ndarray,
    nodes: np.ndarray,
    branch_table: np.ndarray,
    children: np.ndarray,
    start: int,
    stop: int,
    row_buffers: np.ndarray,
    stack: np.ndarray,
    node_indices: np.ndarray,
) -> None:
    """Write the index of the terminal node of each row from `start` to `stop` to `node_indices`.

    Each block of rows is partitioned recursively, each time between two halves of one node's branches.
    The inner loop therefore reads one column, compares with one threshold, and has no jumps.
    """
    for block_start in range(start, stop, BLOCK_SIZE):
        # The current task: rows `low` to `high` of the buffer are at `node`, in branches `first` to `last`.
        low, high = signed(0), min(signed(BLOCK_SIZE), stop - block_start)
        node, first, last = signed(0), signed(nodes[0].first_branch), signed(nodes[0].last_branch)
        stack_size = signed(0)
        block_indices = node_indices[block_start:]
        for i in range(high):
            row_buffers[0, i] = i
        while True:
            if nodes[node].kind == TERMINAL or low == high:
                for i in range(low, high):
                    block_indices[row_buffers[0, unsigned(i)]] = node
                if stack_size == 0:
                    break
                stack_size -= 1
                task = stack[stack_size]
                low, high, node, first, last = task[0], task[1], task[2], task[3], task[4]
            elif first == last:
                node = signed(children[first])
                first, last = signed(nodes[node].first_branch), signed(nodes[node].last_branch)
            else:
                pivot, task = (first + last) // 2, stack[stack_size]
                rows, scratch = row_buffers[0, low:high], row_buffers[1]
                middle = low + _partition_rows(
                    column_pointers, nodes, node, branch_table, pivot, block_start, rows, scratch
                )
                stack_size += 1
                if middle - low < high - middle:
                    task[0], task[1], task[2], task[3], task[4] = middle, high, node, pivot + 1, last
                    high, last = middle, pivot
                else:
                    task[0], task[1], task[2], task[3], task[4] = low, middle, node, first, pivot
                    low, first = middle, pivot + 1


@inline_jit
def _partition_rows(
    column_pointers: np.ndarray,
    nodes: np.ndarray,
    node: int,
    branch_table: np.ndarray,
    pivot: int,
    block_start: int,
    rows: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Move the rows whose branch is at most `pivot` to the front of `rows`, and return their number."""
    record = nodes[node]
    pointer = get_column_pointer(column_pointers, signed(record.column))
    branch_by_slot = branch_table[record.first_slot :]
    is_categorical, threshold = record.kind == CATEGORY_SPLIT, record.threshold
    n_left = signed(0)
    for i in range(len(rows)):
        row = rows[i]
        prefetch_value(pointer, block_start + rows[unsigned(min(i + PREFETCH_DISTANCE, len(rows) - 1))])
        value = read_value(pointer, block_start + row)
        if is_categorical:
            slot = signed(value) - UNSEEN
        else:
            slot = signed(value > threshold) + MISSING_SLOT * signed(value != value)
        # Writing the row to both sides avoids a jump. The next row overwrites the wrong copy.
        rows[unsigned(n_left)] = scratch[unsigned(i - n_left)] = row
        n_left += branch_by_slot[unsigned(slot)] <= pivot
    right_rows = rows[n_left:]
    for i in range(len(right_rows)):
        right_rows[i] = scratch[i]
    return n_left
