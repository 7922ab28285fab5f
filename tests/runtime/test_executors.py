"""The executors on this machine, and their temporary files."""

import os
import signal
import threading

import numpy as np
import pytest

from mdltree import MDLTreeClassifier
from mdltree.errors import DataError, MDLTreeError
from mdltree.runtime.executors.base import MemoryExecutor
from mdltree.runtime.executors.disk import DiskExecutor
from mdltree.runtime.executors.spill import MIN_MAPPED_BYTES
from tests.large_tables import drop_targets, make_mixed_frame, partition_frame


def measure_directory_bytes(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("size", [0, 3, MIN_MAPPED_BYTES])
def test_persisted_values_round_trip(size):
    numbers = np.random.default_rng(0).normal(size=(size, 2))
    value = {"rows": numbers, "strided": numbers[:, 1], "odd": np.arange(7, dtype=np.uint8), "text": "é"}
    with DiskExecutor() as executor:
        ((first, second),) = executor.persist_items(lambda _: [value, value], [None])
        (loaded,) = executor.map(lambda values: values, [[first, second]])
        np.testing.assert_equal(loaded, [value, value])
        assert all(item["rows"].flags.aligned and item["rows"].flags.writeable for item in loaded)


def test_unchanged_array_is_not_written_again(temporary_directory):
    with DiskExecutor() as executor:
        handles = executor.persist(np.arange, [MIN_MAPPED_BYTES])
        before = measure_directory_bytes(temporary_directory)
        handles = executor.persist(lambda array: ("renamed", array[5:]), handles)
        assert measure_directory_bytes(temporary_directory) < before + 1_000
        assert list(executor.map(lambda pair: int(pair[1][0]), handles)) == [5]


def test_file_is_deleted_with_its_last_handle(temporary_directory):
    with DiskExecutor(n_jobs=1) as executor:
        handles = executor.persist(np.ones, [1_000, 1_000])
        assert measure_directory_bytes(temporary_directory) > 16_000
        del handles
        list(executor.map(abs, [0]))  # The thread releases its last result.
        assert measure_directory_bytes(temporary_directory) == 0


def test_temporary_files_are_deleted_after_success_and_failure(temporary_directory):
    frame = partition_frame(make_mixed_frame().head(2_000), [700])
    MDLTreeClassifier().fit(drop_targets(frame), frame.label)
    with pytest.raises(DataError, match="Every weight is zero"):
        MDLTreeClassifier().fit(drop_targets(frame), frame.label, frame.amount * 0)
    assert not list(temporary_directory.iterdir())


def test_interrupt_cancels_an_infinite_call_and_deletes_its_files(temporary_directory):
    def yield_forever(_):
        yield np.ones(1_000)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            yield 0

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), DiskExecutor() as executor:
        executor.persist_items(yield_forever, [None])
    signal.signal(signal.SIGINT, previous_handler)
    assert not list(temporary_directory.iterdir())


def test_full_disk_error_names_tmpdir(monkeypatch):
    with DiskExecutor() as executor:
        open_full_device = lambda dir: (os.open("/dev/full", os.O_WRONLY), os.path.join(dir, "full"))  # noqa: E731
        monkeypatch.setattr("mdltree.runtime.executors.spill.mkstemp", open_full_device)
        with pytest.raises(MDLTreeError, match=r"No space left.*TMPDIR"):
            executor.persist(np.ones, [10])


def test_memory_executor_runs_a_single_call_on_the_calling_thread():
    assert list(MemoryExecutor(4).map(lambda _: threading.get_ident(), [None])) == [threading.get_ident()]


@pytest.mark.parametrize("executor_type", [MemoryExecutor, DiskExecutor])
def test_executors_keep_order_and_resolve_lists_of_handles(executor_type):
    with executor_type(n_jobs=2) as executor:
        items = executor.persist_items(range, [3, 0, 5])
        sums = executor.persist(sum, items)
        assert list(executor.map(divmod, sums, [2, 2, 3])) == [(1, 1), (0, 0), (3, 1)]
