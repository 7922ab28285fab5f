from pathlib import Path

import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from mdltree import MDLTreeClassifier, TreeImputer, UnsupervisedTree, read_table

PENGUINS = read_table(Path(__file__).parents[2] / "examples/penguins.csv")


@pytest.mark.parametrize("estimator", [TreeImputer, UnsupervisedTree])
def test_unsupervised_estimators_pass_scikit_learn_checks(estimator):
    check_estimator(estimator())


def test_imputer_works_in_a_pipeline():
    X, y = PENGUINS.drop(columns="species"), PENGUINS["species"]
    pipeline = make_pipeline(TreeImputer(), MDLTreeClassifier()).fit(X[::2], y[::2])
    assert pipeline.score(X[1::2], y[1::2]) > 0.8
    assert list(pipeline[:-1].get_feature_names_out()) == list(X)


def test_set_output_never_puts_a_name_on_the_wrong_column():
    expected = TreeImputer().fit_transform(PENGUINS)
    imputer = TreeImputer().set_output(transform="pandas").fit(PENGUINS)
    assert imputer.transform(PENGUINS.iloc[:, ::-1].assign(extra=1)).equals(expected)
    assert list(imputer.fit_transform(PENGUINS.iloc[:, 2:4].to_numpy())) == ["x0", "x1"]
