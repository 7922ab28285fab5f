import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from mdltree import ID3Classifier, MDLTreeError, QuinlanRivestClassifier
from tests.textbook import WEATHER, fit_frame


@parametrize_with_checks([QuinlanRivestClassifier(), ID3Classifier()])
def test_multiway_classifiers_pass_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (QuinlanRivestClassifier(structure="short"), "structure"),
        (QuinlanRivestClassifier(tree_weight=-1), "tree_weight"),
        (ID3Classifier(criterion="gini"), "criterion"),
        (ID3Classifier(min_gain=float("nan")), "min_gain"),
        (ID3Classifier(max_depth=1.5), "max_depth"),
    ],
)
def test_error_names_the_invalid_parameter(model, name):
    with pytest.raises(MDLTreeError, match=f"{name} must be"):
        fit_frame(model, WEATHER, "play")


def test_costs_change_the_decision_and_not_the_probabilities():
    tree = fit_frame(QuinlanRivestClassifier(class_weight={"no": 3}), WEATHER, "play")
    assert (tree.get_prediction(0), tree.root.outcome.probabilities) == ("no", (5 / 14, 9 / 14))
