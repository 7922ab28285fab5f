import pytest
from distributed import LocalCluster

from tests.large_tables import fit_reference_classifier


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes on loopback. Estimators use them only while a `Client` is open."""
    fit_reference_classifier()  # The workers then load the compiled kernels from the cache.
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path_factory.mktemp("workers"),
    ) as cluster:
        yield cluster
