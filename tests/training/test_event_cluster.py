"""Poisson and survival trees on a Dask cluster."""

import pytest
from distributed import Client

from tests.event_tables import fit_counts, fit_survival, make_segment_frame
from tests.large_tables import assert_same_tree, partition_frame


@pytest.mark.parametrize("fit", [fit_counts, fit_survival])
def test_a_cluster_does_not_change_the_tree(fit, cluster):
    frame = make_segment_frame()
    with Client(cluster):
        tree = fit(partition_frame(frame, [1, 1, 1700])).tree_
    assert_same_tree(tree, fit(frame).tree_)
