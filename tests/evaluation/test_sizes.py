"""Cross-validated error by number of leaves."""

import numpy as np
import pandas as pd
import pytest

from mdltree import ID3Classifier, MDLTreeClassifier, MDLTreeRegressor, evaluate, export
from mdltree.cli.main import main
from mdltree.errors import MDLTreeError


@pytest.fixture
def frame():
    """The class is one of five equal ranges of x."""
    x = np.random.default_rng(0).integers(10, size=(500, 2))
    return pd.DataFrame({"x": x[:, 0], "noise": x[:, 1] + np.arange(500) % 97 / 97, "y": x[:, 0] // 2})


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_each_size_has_the_error_of_that_limit(frame, estimator):
    result = evaluate(estimator(), frame, "y", sizes=True)
    assert [size.n_leaves for size in result.sizes] == [1, 2, 3, 4, 5]
    assert [size.n_leaves for size in result.sizes if size.is_suggested and size.is_fitted] == [5]
    assert result.sizes[2].error == evaluate(estimator(max_leaf_nodes=3), frame, "y").error
    assert result.sizes[-1].error == result.error == 0
    assert "Error by size" in str(result)
    assert export.to_html(estimator().fit(frame[["x"]], frame["y"]), result).count("<circle cx") >= 5


def test_the_smallest_size_within_a_standard_error_is_suggested(frame):
    frame.loc[frame["x"] >= 2, "y"] = 1
    frame.loc[frame["noise"] == frame["noise"].max(), "y"] = 0
    result = evaluate(MDLTreeClassifier(), frame, "y", sizes=[8, 1, 4])
    assert [(size.n_leaves, size.is_suggested) for size in result.sizes][:2] == [(1, False), (2, True)]


@pytest.mark.parametrize("sizes", [[0], [2.5], 4, "many", []])
def test_invalid_sizes_are_rejected(frame, sizes):
    with pytest.raises(MDLTreeError, match="sizes must be"):
        evaluate(MDLTreeClassifier(), frame, "y", sizes=sizes)


def test_sizes_require_cross_validation_of_the_mdl_method(frame):
    with pytest.raises(MDLTreeError, match='requires method "mdl"'):
        evaluate(ID3Classifier(), frame[["x", "y"]], "y", sizes=True)
    with pytest.raises(MDLTreeError, match="only to cross-validation"):
        evaluate(MDLTreeClassifier().fit(frame[["x"]], frame["y"]), frame, sizes=True)


def test_the_command_prints_and_reports_the_sizes(frame, tmp_path, capsys):
    data_path, report_path = tmp_path / "data.csv", tmp_path / "report.html"
    frame.to_csv(data_path, index=False)
    main(["evaluate", "--sizes", str(data_path), "--target", "y", "--report", str(report_path)])
    expected = str(evaluate(MDLTreeClassifier(), frame, "y", sizes=True))
    assert expected[expected.index("Error by size") :] in capsys.readouterr().out
    assert 'id="sizes"' in report_path.read_text()
