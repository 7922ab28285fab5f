"""Each test runs a small package of kernels in new processes, which share one cache directory."""

import os
import subprocess
import sys
from typing import NamedTuple

import pytest

SOURCES = {
    "__init__.py": "",
    "constants.py": "OFFSET = 1\n",
    "unrelated.py": "VALUE = 1\n",
    "callee.py": """
from mdltree.runtime.jit import inline_jit
from sample.constants import (
    OFFSET,
)

@inline_jit
def transform(value):
    return 2 * value + OFFSET
""",
    "kernel.py": """
from mdltree.runtime.jit import entry_jit
from sample import callee

@entry_jit
def compute(inputs):
    return callee.transform(inputs.first)
""",
    "__main__.py": """
import resource
import sys

from mdltree.runtime.jit import import_numba_without_blas, listen_for_compilation
from sample import unrelated
from sample.inputs import Inputs
from sample.kernel import compute

import_numba_without_blas()
if len(sys.argv) > 1:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), int(sys.argv[1])))
events = []
with listen_for_compilation(lambda: events.append(None)):
    print(compute(Inputs(first=10, second=0)), len(events))
""",
    "inputs.py": """
from collections import namedtuple

from mdltree.runtime.jit import jit_struct

Inputs = jit_struct(namedtuple("Inputs", "first second"))
""",
}


class Result(NamedTuple):
    value: int
    compiled: bool


def run_kernel(directory, *arguments):
    """The optional argument limits the size of written files, in bytes, to simulate a full disk."""
    output = subprocess.check_output(
        [sys.executable, "-B", "-m", "sample", *arguments],
        cwd=directory,
        env=os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")},
    )
    value, compilation_count = map(int, output.split())
    return Result(value, compilation_count > 0)


def edit_module(directory, filename, old, new):
    (directory / "sample" / filename).write_text(SOURCES[filename].replace(old, new))


@pytest.fixture
def directory(tmp_path):
    """A directory with the package and a populated cache."""
    (tmp_path / "sample").mkdir()
    for filename, source in SOURCES.items():
        (tmp_path / "sample" / filename).write_text(source)
    assert run_kernel(tmp_path) == Result(21, compiled=True)
    return tmp_path


@pytest.mark.parametrize(
    ("filename", "old", "new", "expected"),
    [
        ("callee.py", "2 *", "3 *", Result(31, compiled=True)),
        ("constants.py", "1", "5", Result(25, compiled=True)),
        ("inputs.py", "first second", "second first", Result(21, compiled=True)),
        ("unrelated.py", "1", "5", Result(21, compiled=False)),
    ],
)
def test_cache_is_invalidated_only_by_a_changed_dependency(directory, filename, old, new, expected):
    edit_module(directory, filename, old, new)
    assert run_kernel(directory) == expected


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_truncated_cache_file_is_recompiled_and_replaced(directory, pattern):
    [path] = (directory / "cache").rglob(pattern)
    os.truncate(path, path.stat().st_size // 2)
    assert run_kernel(directory) == Result(21, compiled=True)
    assert run_kernel(directory) == Result(21, compiled=False)


def test_partially_written_cache_never_yields_stale_code(directory):
    [index_path] = (directory / "cache").rglob("*.nbi")
    [data_path] = (directory / "cache").rglob("*.nbc")
    old_index, old_data = index_path.read_bytes(), data_path.read_bytes()
    edit_module(directory, "constants.py", "1", "5")
    assert run_kernel(directory, str(len(old_data) // 2)) == Result(25, compiled=True)
    assert index_path.read_bytes() != old_index and data_path.read_bytes() == old_data
    assert sorted(index_path.parent.iterdir()) == sorted([index_path, data_path])
    assert run_kernel(directory) == Result(25, compiled=True)
