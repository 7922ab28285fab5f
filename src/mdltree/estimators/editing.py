"""The functions that edit a fitted tree. Each returns a new `Tree` with the same constraints and costs.

`model` is a `Tree` or a fitted estimator. `data` is a data frame, an array or a Dask collection. `target`,
`sample_weight` and `groups` are each a column name or one value per row; `target` defaults to the tree's
target column. `weights` is as in the estimators. Other keywords, such as `max_depth`, replace saved ones.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from mdltree.data.conversion import convert_to_table, has_column_names
from mdltree.data.dataset import convert_to_numeric_target
from mdltree.data.roles import RawPartition, resolve_roles
from mdltree.editing import Edit, apply_edit, prune_saved_tree
from mdltree.errors import DataError, MDLTreeError
from mdltree.estimators import dask
from mdltree.model.tree import Task, Tree, get_fitted_tree
from mdltree.runtime.executors.base import MemoryExecutor


def refit_tree(model: Any, data: Any, target: Any = None, **options: Any) -> Tree:
    """Fit the leaves, or a model tree's coefficients, to `data`. Splits, terms and node ids stay the same.

    `options` are `sample_weight`, `weights`, `groups`, `exposure`, `event`, `n_jobs`, and parameters that
    replace saved ones.
    """
    return _edit_tree(model, Edit(), data, target, **options)


def prune_node(
    model: Any, node: int | Iterable[int], data: Any = None, target: Any = None, **options: Any
) -> Tree:
    """Make `node`, or several nodes, a leaf. With `data`, which a model tree needs, also `refit_tree`."""
    node_ids = frozenset(node if isinstance(node, Iterable) else [node])
    if data is not None:
        return _edit_tree(model, Edit(pruned=node_ids), data, target, **options)
    if options or target is not None:
        raise MDLTreeError(f"{next(iter(options), 'target')} needs data.")
    return prune_saved_tree(get_fitted_tree(model), node_ids)


def replace_split(model: Any, node: int, split: Any, data: Any, target: Any = None, **options: Any) -> Tree:
    """Force `split` at `node`, grow the tree below it, and `refit_tree` elsewhere.

    `split` is in the notation of `forced_splits`. None lets the learner choose.
    """
    return _edit_tree(model, Edit(replaced={node: split}), data, target, **options)


def _edit_tree(
    model: Any,
    edit: Edit,
    data: Any,
    target: Any,
    *,
    sample_weight: Any = None,
    weights: str = "auto",
    groups: Any = None,
    exposure: Any = None,
    event: Any = None,
    n_jobs: int | None = None,
    **parameters: Any,
) -> Tree:
    tree, edit = get_fitted_tree(model), edit._replace(parameters=parameters)
    if (exposure if tree.task is Task.SURVIVAL else event) is not None:
        raise MDLTreeError(f"exposure is for counts, and event for survival times; the task is {tree.task}.")
    target, exposure, event = tree.get_event_roles(target, exposure, event)
    roles = [target, sample_weight, groups, exposure if event is None else event]
    convert = partial(_convert_partition, list(tree.schema), tree.task)
    weight_mode, are_counts = None if sample_weight is None else weights, weights == "counts"
    if not dask.is_dask_collection(data):
        return apply_edit(
            tree, edit, MemoryExecutor(n_jobs), [convert(data, *roles)], weight_mode, are_counts
        )
    partitions = dask.list_partitions(
        data, *(data[role] if isinstance(role, str) else role for role in roles)
    )
    with dask.create_executor(n_jobs) as executor:
        raw_partitions = executor.persist_delayed(convert, *partitions)
        return apply_edit(tree, edit, executor, raw_partitions, weight_mode, are_counts)


def _convert_partition(
    names: list[str], task: Task, data: Any, target: Any, weights: Any, groups: Any, second_target: Any
) -> RawPartition:
    table = convert_to_table(data, names=None if has_column_names(data) else names)
    if isinstance(target, str) and target not in table:
        raise DataError(f"The data has no target column {target!r}. Pass target: a column name, or values.")
    role = "event" if task is Task.SURVIVAL else "exposure"
    raw = resolve_roles(table, target, weights, group=groups, task=task, **{role: second_target})
    assert raw.target is not None
    return raw._replace(target=convert_to_numeric_target(*raw.target)) if task is Task.REGRESSION else raw
