"""Role resolution, and the dataset that the pipeline builds from it."""

import subprocess
import sys
from operator import add

import numpy as np
import pandas as pd
import pytest

from mdltree.data.conversion import convert_to_table
from mdltree.data.dataset import Dataset, Partition
from mdltree.data.preparation import build_dataset, prepare_rows
from mdltree.data.roles import resolve_roles
from mdltree.errors import DataError
from mdltree.model.tree import Task
from mdltree.runtime.executors.base import MemoryExecutor
from mdltree.training import infer_partitioned_task

ROWS = np.arange(60)
FRAME = pd.DataFrame(
    {
        "x": ROWS / 7,
        "id": ROWS * 3,
        "town": np.repeat(["Rye", "Ely", "Ayr"], 20),
        "y": np.where(ROWS < 5, np.nan, ROWS % 2),
        "w": np.where(ROWS == 30, 0, 1),
    }
)


def build_in_memory(frames):
    raw_partitions = [resolve_roles(frame, "y", "w") for frame in frames]
    return build_dataset(MemoryExecutor(2), raw_partitions, is_classification=True, weight_mode="auto")


def test_roles_by_name_are_not_features_except_time():
    raw = resolve_roles(FRAME, "y", "w", group="town", time="x")
    assert raw.features.column_names == ["x", "id"]
    assert resolve_roles(FRAME, "y", time="x", ignored=["x", "w"]).features.column_names == ["id", "town"]


def test_roles_by_value_keep_every_feature():
    raw = resolve_roles(FRAME, FRAME.town, 2, group=ROWS)
    assert raw.features.column_names == list(FRAME)
    assert (raw.target[0].name, raw.group[0].name, raw.weights.tolist()) == ("town", "group", [2] * 60)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"target": "twon"}, "Did you mean 'town'"),
        ({"target": ROWS[:3]}, "60 rows, but the target has 3"),
        ({"group": ROWS[:3]}, "60 rows, but group has 3"),
        ({"weights": "town"}, "'town' is a category column"),
    ],
)
def test_invalid_role_is_rejected(roles, message):
    with pytest.raises(DataError, match=message):
        resolve_roles(FRAME, **roles)


def test_prepared_rows_exclude_missing_targets_and_zero_weights():
    rows = prepare_rows(resolve_roles(FRAME, "y", "w", time="x"), is_classification=True)
    expected = [row for row in range(5, 60) if row != 30]
    assert (rows.row_indices.tolist(), rows.missing_target_count) == (expected, 5)
    assert rows.time[1].tolist() == rows.partition.features["x"][1].tolist() == FRAME.x[expected].tolist()


def test_schema_is_independent_of_partitioning():
    single = build_in_memory([FRAME])
    partitioned = build_in_memory([FRAME[:3], FRAME[3:25], FRAME[25:]])
    prepared = prepare_rows(resolve_roles(FRAME, "y", "w"), is_classification=True).partition
    for dataset in (single, partitioned, Dataset.from_partition(prepared, use_identifiers=False)):
        assert [column.name for column in dataset.features] == ["town", "x"]
        assert [column.left_out for column in dataset.columns] == [None, "identifier", None]
        assert (dataset.columns, dataset.targets, dataset.n_rows) == (single.columns, single.targets, 54)
        codes = dataset.map_reduce(lambda partition: partition.features.arrays[0].tolist(), add)
        assert codes == [2] * 15 + [1] * 19 + [0] * 20


def test_single_partition_shares_the_input_arrays():
    table = convert_to_table(FRAME[["x", "town", "id"]])
    dataset = build_dataset(MemoryExecutor(), [resolve_roles(table, "id")], is_classification=False)
    features, targets, _ = dataset.get_partition()
    assert features.column_names == ["x", "town"]
    for actual, expected in zip(features.arrays + targets.arrays, table.arrays, strict=True):
        assert actual is expected


def test_partitioned_dataset_is_never_gathered():
    with pytest.raises(DataError, match="whole table in memory"):
        build_in_memory([FRAME[:25], FRAME[25:]]).get_partition()


@pytest.mark.parametrize(
    ("target", "task"),
    [
        ("town", Task.CLASSIFICATION),
        ("y", Task.CLASSIFICATION),
        ("sorted", Task.REGRESSION),  # Each partition alone has few enough values to be classes.
        (None, Task.UNSUPERVISED),
    ],
)
def test_task_is_inferred_over_all_partitions(target, task):
    frame = FRAME.assign(sorted=ROWS // 5)
    raw_partitions = [resolve_roles(rows, target) for rows in (frame[:30], frame[30:])]
    assert infer_partitioned_task(MemoryExecutor(), raw_partitions) is task


def test_importing_training_does_not_import_numba():
    program = "import sys, mdltree.training; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"False"


def test_thread_partitions_are_views_that_concatenate_to_the_original():
    frame = pd.concat([FRAME] * 5_000).sort_values("town")
    dataset = build_in_memory([frame])
    original, partitions = dataset.partitions[0], dataset.split_for_threads().partitions
    assert len(partitions) == 2
    assert np.shares_memory(partitions[1].features.arrays[0], original.features.arrays[0])
    merged = Partition.concatenate_rows(partitions)
    assert merged.features.columns == original.features.columns
    np.testing.assert_equal(merged.features.arrays, original.features.arrays)
    np.testing.assert_equal(merged.weights, original.weights)
