import os

import pytest

from mdltree import MDLTreeClassifier, MDLTreeError
from mdltree.runtime.threads import count_threads


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (3, 3)])
def test_negative_n_jobs_counts_back_from_the_core_count(n_jobs, expected, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert count_threads(n_jobs) == expected


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_invalid_n_jobs_raises(n_jobs):
    with pytest.raises(MDLTreeError, match=f"n_jobs must be a non-zero integer or None; got {n_jobs!r}"):
        MDLTreeClassifier(n_jobs=n_jobs).fit([[0], [1]], [0, 1])
