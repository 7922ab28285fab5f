"""Fits on a Dask cluster of worker processes, bound to loopback."""

import os
import signal
import socket
import time

import pytest
from distributed import Client

from mdltree import MDLTreeClassifier, load
from mdltree.cli import main
from mdltree.errors import DataError, MDLTreeError
from mdltree.learner.row_store import RowStore
from mdltree.runtime.executors.cluster import connect_to_scheduler
from tests.large_tables import (
    UNEVEN_BOUNDARIES,
    assert_same_tree,
    drop_targets,
    fit_reference_classifier,
    make_mixed_frame,
    partition_frame,
)

pytestmark = pytest.mark.filterwarnings("ignore:Sending large graph", "ignore:Port 8787")


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster) as client:
        yield client


def fit_mixed_frame():
    frame = partition_frame(make_mixed_frame(), UNEVEN_BOUNDARIES)
    return MDLTreeClassifier().fit(drop_targets(frame), frame.label), frame


def assert_cluster_is_empty(client):
    deadline = time.monotonic() + 20
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_cluster_tree_matches_memory(client, low_memory_limit, temporary_directory):
    model, frame = fit_mixed_frame()
    assert_same_tree(model.tree_, fit_reference_classifier().tree_)
    assert (model.predict(frame).compute() == fit_reference_classifier().predict(make_mixed_frame())).all()
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert not list(temporary_directory.iterdir())
    assert_cluster_is_empty(client)


def test_error_leaves_no_data_on_the_cluster(client):
    frame = partition_frame(make_mixed_frame().head(1_000), [500])
    with pytest.raises(DataError, match="continuous"):
        MDLTreeClassifier().fit(drop_targets(frame), frame.amount)
    assert_cluster_is_empty(client)


def test_command_line_reads_files_on_the_workers(client, tmp_path, monkeypatch, temporary_directory):
    monkeypatch.chdir(tmp_path)
    frame = make_mixed_frame().drop(columns="amount")
    frame[:-300].to_parquet("a.parquet")
    frame[-300:].to_parquet("b.parquet")
    address = client.scheduler.address
    assert (
        main(["fit", ".", "--target", "label", "--scheduler", address, "--memory", "80M", "-o", "m.json"])
        == 0
    )
    assert_same_tree(load("m.json"), fit_reference_classifier().tree_)
    assert not list(temporary_directory.iterdir())
    assert_cluster_is_empty(client)


def test_address_without_a_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr("mdltree.runtime.executors.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(MDLTreeError, match="Cannot reach a Dask scheduler"):
            connect_to_scheduler(f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}")


def test_killed_worker_does_not_change_the_tree(client, low_memory_limit, monkeypatch):
    partition_rows, killed_pids = RowStore.partition_rows, []

    def kill_worker_and_partition_rows(store, splits):
        if store.depth == 1:
            ((worker, *_),) = client.who_has(store.assignments[-1:]).values()
            killed_pids.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed_pids[0], signal.SIGKILL)
        return partition_rows(store, splits)

    monkeypatch.setattr(RowStore, "partition_rows", kill_worker_and_partition_rows)
    assert_same_tree(fit_mixed_frame()[0].tree_, fit_reference_classifier().tree_)
    assert len(killed_pids) == 1
    assert killed_pids[0] not in client.run(os.getpid).values()
