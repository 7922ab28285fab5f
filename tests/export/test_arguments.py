"""The models that the export functions accept."""

import inspect
import pickle
import subprocess
import sys

import pytest

from mdltree import ID3Classifier, TreeImputer, export
from mdltree.errors import ExportError
from tests.textbook import WEATHER

X, Y = WEATHER.drop(columns="play"), WEATHER["play"]
IMPUTER_EXPORTS = ["to_rules", "to_text"]


@pytest.fixture(scope="module")
def imputer():
    return TreeImputer().fit(X)


@pytest.mark.parametrize("name", export.__all__)
def test_an_estimator_is_exported_as_its_tree(name):
    model, function = ID3Classifier().fit(X, Y), getattr(export, name)
    assert function(model) == function(tree=model.tree_)
    assert (function.__name__, next(iter(inspect.signature(function).parameters))) == (name, "tree")
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", export.__all__)
@pytest.mark.parametrize("estimator_type", [ID3Classifier, TreeImputer])
def test_an_unfitted_estimator_is_rejected(name, estimator_type):
    with pytest.raises(ExportError, match="fitted"):
        getattr(export, name)(estimator_type())


@pytest.mark.parametrize("name", export.__all__)
def test_an_object_that_is_not_a_model_is_rejected(name):
    with pytest.raises(ExportError, match="str"):
        getattr(export, name)("model.json")


@pytest.mark.parametrize("name", IMPUTER_EXPORTS)
def test_an_imputer_is_printed_as_its_trees(imputer, name):
    function = getattr(export, name)
    expected = "\n\n".join(function(tree) for tree in imputer.imputer_.trees.values())
    assert function(imputer) == function(imputer.imputer_) == expected


@pytest.mark.parametrize("name", sorted(set(export.__all__) - set(IMPUTER_EXPORTS)))
def test_an_export_of_a_single_tree_rejects_an_imputer(imputer, name):
    for model in (imputer, imputer.imputer_):
        with pytest.raises(ExportError, match="tree for each column"):
            getattr(export, name)(model)


def test_text_svg_and_sql_exports_import_no_slow_library():
    script = (
        "import sys; from mdltree.export import to_sql, to_svg, to_text; "
        "print(sorted({'jinja2', 'numba', 'onnx', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
