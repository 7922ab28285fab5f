import subprocess
import sys
from importlib.metadata import version

import pytest

import mdltree


@pytest.mark.parametrize("name", mdltree.__all__)
def test_public_name_resolves(name):
    assert getattr(mdltree, name).__name__.endswith(name)


def test_import_exposes_errors_and_version_without_slow_dependencies():
    script = (
        "import sys, mdltree;"
        "print(mdltree.errors.DataError.__name__, mdltree.__version__,"
        " *{'numba', 'numpy', 'pandas', 'sklearn'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["DataError", version("mdltree")]
