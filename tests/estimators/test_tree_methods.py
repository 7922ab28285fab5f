"""The methods that users of scikit-learn's trees expect."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

from mdltree import ID3Classifier, MDLModelTreeClassifier, MDLTreeClassifier, MDLTreeRegressor

X = np.repeat([0.0, 1.0, 2.0], [100, 40, 20])[:, None]
Y = X[:, 0].astype(int)


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_the_structure_equals_that_of_the_same_tree_in_scikit_learn(estimator):
    model, reference = estimator().fit(X, Y), DecisionTreeClassifier().fit(X, Y)
    assert (model.get_depth(), model.get_n_leaves()) == (reference.get_depth(), reference.get_n_leaves())
    path, expected = model.decision_path(X), reference.decision_path(X)
    assert (type(path), path.shape) == (type(expected), expected.shape)
    assert (path.indptr.tolist(), path.indices.tolist()) == (
        expected.indptr.tolist(),
        expected.indices.tolist(),
    )
    assert model.decision_path(X[:0]).shape == (0, 5)


def test_the_path_of_an_unseen_category_ends_at_the_split():
    model = ID3Classifier().fit({"x": ["a", "b"]}, [0, 1])
    with pytest.warns(UserWarning):
        assert model.decision_path({"x": ["b", "c"]}).toarray().tolist() == [[1, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLModelTreeClassifier])
def test_log_probabilities_are_minus_infinity_only_for_a_class_with_no_weight(estimator):
    model = estimator().fit(X, Y, sample_weight=Y < 2)
    log_probabilities = model.predict_log_proba(X)
    assert np.exp(log_probabilities) == pytest.approx(model.predict_proba(X))
    assert np.isfinite(log_probabilities).all(axis=0).tolist() == [True, True, False]
    assert model.decision_path(X)[np.arange(len(X)), model.apply(X)].all()


@pytest.mark.parametrize("method", ["get_depth", "get_n_leaves"])
def test_an_unfitted_estimator_has_no_size(method):
    with pytest.raises(NotFittedError):
        getattr(MDLTreeClassifier(), method)()
