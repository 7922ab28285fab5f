"""The training pipeline of `fit` and `evaluate`: data files, column roles, dataset, tree.

The steps are the same for a table in memory, streamed through temporary files, or on a Dask cluster.
Only the executor differs. All options are validated before training starts.
"""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from mdltree.cli import console
from mdltree.cli.options import get_specified_options, parse_byte_size, reject_options
from mdltree.cli.tables import build_read_options, read_data
from mdltree.cli.training_options import (
    COST_OPTIONS,
    ColumnRoles,
    build_configuration,
    check_method_options,
    find_class,
    parse_costs,
)
from mdltree.data.dataset import Dataset
from mdltree.data.preparation import PreparedRows
from mdltree.data.schema import Column
from mdltree.errors import DataError, MDLTreeError
from mdltree.evaluation.cross_validation import cross_validate
from mdltree.evaluation.folds import DEFAULT_N_FOLDS, FoldSplitter
from mdltree.evaluation.results import Evaluation
from mdltree.evaluation.stability import choose_resample_count
from mdltree.io import fits_in_memory
from mdltree.io.partitioned_reader import PartitionedTable, collect_table, read_files
from mdltree.model.costs import apply_costs
from mdltree.model.tree import Task, Tree
from mdltree.runtime.executors.base import Executor, Handle, MemoryExecutor
from mdltree.runtime.executors.cluster import DaskExecutor, connect_to_scheduler
from mdltree.runtime.executors.disk import DiskExecutor
from mdltree.runtime.executors.memory_limit import get_data_memory, get_default_memory_limit
from mdltree.training import (
    PUBLISHED_METHODS,
    TrainingConfiguration,
    fit_partition,
    fit_tree,
    infer_partitioned_task,
    prepare_dataset,
)

_IN_MEMORY_OPTIONS = ("unsupervised", "trace", "conflicts", "folds", "time", "resamples")
_BOOTSTRAP_FRACTION = 0.632  # Of the distinct rows, in one resample.

type LocationFormatter = Callable[[list[int]], list[str]]


class FitResult(NamedTuple):
    tree: Tree
    configuration: TrainingConfiguration
    missing_target_count: int
    rows: PreparedRows | None  # None if the table was not in memory.
    splitter: FoldSplitter | None  # None if the table was not in memory.
    format_locations: LocationFormatter  # From input row indices to text such as "line 3".


class _InputTable(NamedTuple):
    partitions: list[Handle]  # Each is a `Table`.
    columns: Sequence[Column]
    rounded_columns: frozenset[str]
    format_locations: LocationFormatter


def add_large_table_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("large tables").add_argument
    add(
        "--memory",
        type=parse_byte_size,
        metavar="SIZE",
        help="memory limit, such as 2G; a larger table is streamed (default: half of the available memory)",
    )
    add("--scheduler", metavar="ADDRESS", help="train on this Dask cluster; its workers must see the files")


def requires_partitioning(arguments: Namespace, paths: Sequence[str]) -> bool:
    """Return whether the files must be streamed or read by a cluster, instead of loaded into memory."""
    for path in paths:
        is_pipe = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
        if is_pipe and (len(paths) > 1 or get_specified_options(arguments, ("memory", "scheduler"))):
            raise MDLTreeError(
                "A pipe cannot be used with other files, --memory or --scheduler. Save it as a file first."
            )
    if arguments.scheduler is not None:
        reject_options(arguments, ["jobs"], "a cluster, whose workers have their own threads")
        return True
    data_bytes = get_data_memory(arguments.memory or get_default_memory_limit())
    return not fits_in_memory(paths, build_read_options(arguments), data_bytes)


def fit_files(arguments: Namespace, paths: Sequence[str], is_partitioned: bool = False) -> FitResult:
    """Fit the tree that `arguments` specify to the table in `paths`."""
    if is_partitioned:
        _reject_in_memory_options(arguments)
    check_method_options(arguments)
    with open_executor(arguments) if is_partitioned else MemoryExecutor(arguments.jobs) as executor:
        roles, raw_partitions, format_locations = read_input(arguments, executor, paths)
        task = Task(roles.task or infer_partitioned_task(executor, raw_partitions))
        are_counts = arguments.are_counts
        configuration = replace(build_configuration(arguments, task), copy_effect=1.0 if are_counts else None)
        rows = splitter = None
        if is_partitioned:
            dataset = prepare_dataset(
                executor, raw_partitions, configuration, roles.weights and roles.weight_mode
            )
            missing_target_count = dataset.missing_target_count
        else:
            # Cross-validation and the diagnostics also need the rows.
            rows = roles.select_rows(raw_partitions[0], task)
            splitter = FoldSplitter(arguments.folds or DEFAULT_N_FOLDS, rows.group, rows.time, are_counts)
            dataset = Dataset.from_partition(
                rows.partition, arguments.jobs, configuration.use_identifiers, rows.group
            )
            missing_target_count = rows.missing_target_count
        del raw_partitions  # Lets the executor release the data that training does not use.
        has_costs = get_specified_options(arguments, COST_OPTIONS)
        costs = parse_costs(arguments, dataset.targets[0]) if has_costs else {}
        configuration = replace(configuration, min_recall=arguments.min_recall)
        if arguments.pos_label is not None:
            configuration = replace(
                configuration, pos_label=find_class(arguments.pos_label, dataset.targets[0])
            )
        # An executor of partitions reports its own progress, by stage.
        progress = nullcontext() if is_partitioned else console.track_computation("Training", dataset.n_rows)
        with progress as advance:
            tree = apply_costs(fit_tree(dataset, configuration, advance), **costs)
    return FitResult(tree, configuration, missing_target_count, rows, splitter, format_locations)


def cross_validate_fit(
    result: FitResult, max_test_rows: float = inf, n_resamples: int | None = 0
) -> Evaluation:
    """Cross-validate the configuration of a tree that was fitted in memory.

    If `n_resamples` is None, it depends on the size of the table.
    """
    assert result.rows is not None and result.splitter is not None
    if n_resamples is None:
        n_resamples = choose_resample_count(result.tree, result.rows.partition)
    partition, n_folds = result.rows.partition, result.splitter.n_folds
    n_rows = partition.features.n_rows
    n_test_rows = min(n_rows, max(max_test_rows, n_rows / n_folds))
    n_fitted_rows = (n_folds - 1) * n_test_rows + n_resamples * n_rows * _BOOTSTRAP_FRACTION
    with console.track_computation("Cross-validating", total=n_fitted_rows) as advance:
        fit_fold = partial(
            fit_partition, configuration=result.configuration.configure_folds(result.tree), progress=advance
        )
        return cross_validate(result.tree, partition, fit_fold, result.splitter, max_test_rows, n_resamples)


def _reject_in_memory_options(arguments: Namespace) -> None:
    options = [f"--{name}" for name in get_specified_options(arguments, _IN_MEMORY_OPTIONS)]
    if arguments.method in PUBLISHED_METHODS:
        options.append(f"--method {arguments.method}")
    if options:
        hint = "Remove --scheduler" if arguments.scheduler else "The table does not fit: increase --memory"
        raise MDLTreeError(f"{options[0]} requires the whole table in memory. {hint}, or sample the rows.")


@contextmanager
def open_executor(arguments: Namespace) -> Iterator[Executor]:
    with console.track_stages(log_stages=not console.is_stderr_terminal()) as on_progress:
        if arguments.scheduler is None:
            console.print_messages("The table exceeds --memory, so it streams through temporary files.")
            with DiskExecutor(arguments.memory, arguments.jobs, on_progress) as disk_executor:
                yield disk_executor
        else:
            with (
                connect_to_scheduler(arguments.scheduler) as client,
                DaskExecutor(client, arguments.memory, on_progress) as dask_executor,
            ):
                yield dask_executor


def read_input(
    arguments: Namespace, executor: Executor, paths: Sequence[str]
) -> tuple[ColumnRoles, list[Handle], LocationFormatter]:
    """Read the files, and return the roles, handles of `RawPartition`, and the locations of the rows."""
    if isinstance(executor, MemoryExecutor):
        table = _read_into_memory(arguments, paths)
    else:
        partitioned = _read_partitions(arguments, executor, paths)
        table = _InputTable(
            partitioned.partitions, partitioned.columns, partitioned.inexact_columns, _format_row_numbers
        )
    roles = ColumnRoles.from_arguments(arguments, table.columns)
    if arguments.task == Task.REGRESSION:
        _check_numeric_target(next(column for column in table.columns if column.name == roles.target))
    split_table = partial(roles.split_table, rounded_columns=table.rounded_columns)
    return roles, executor.persist(split_table, table.partitions), table.format_locations


def _read_into_memory(arguments: Namespace, paths: Sequence[str]) -> _InputTable:
    """The readers of whole tables reject precision loss themselves, so no column is marked as rounded."""
    if len(paths) == 1:
        batch = read_data(arguments, paths[0])
        return _InputTable([batch.table], batch.table.columns, frozenset(), batch.format_locations)
    with (
        console.track_stages(log_stages=False) as on_progress,
        DiskExecutor(arguments.memory, arguments.jobs, on_progress) as executor,
    ):
        table = collect_table(executor, _read_partitions(arguments, executor, paths))
    return _InputTable([table], table.columns, frozenset(), _format_row_numbers)


def _read_partitions(arguments: Namespace, executor: Executor, paths: Sequence[str]) -> PartitionedTable:
    if arguments.scheduler is not None:
        paths = [os.path.abspath(path) for path in paths]  # Workers have their own working directories.
    table = read_files(executor, paths, build_read_options(arguments))
    console.print_messages(*table.notes)
    return table


def _format_row_numbers(row_indices: list[int]) -> list[str]:
    return [f"row {index + 1}" for index in row_indices]


def _check_numeric_target(target: Column) -> None:
    if target.is_categorical:
        raise DataError(
            f"The target {target.name!r} is categorical, but regression requires a numeric target. "
            f"Remove --task, or pass --kind {target.name + '=number'!r}."
        )
