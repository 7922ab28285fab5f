import os
import tempfile

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


def _fail_a_skip_in_ci(report):
    """CI installs every engine, so a skip there means that something went untested."""
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips. {report.longrepr[-1]}"
    return report


@pytest.fixture
def temporary_directory(tmp_path_factory, monkeypatch):
    """Redirect all temporary files to one directory."""
    directory = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture
def low_memory_limit(monkeypatch):
    """Nodes are then shuffled at the smallest allowed size."""
    monkeypatch.setattr("mdltree.learner.shuffle.BYTES_PER_ROW", 10**12)


@pytest.fixture(autouse=True)
def enable_array_api_check(monkeypatch):
    """Without this, scikit-learn skips one of its checks."""
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
