from dataclasses import replace
from math import log2

import pandas as pd
import pytest
from pytest import approx

from mdltree import (
    ID3Classifier,
    MDLTreeClassifier,
    MDLTreeError,
    MDLTreeRegressor,
    QuinlanRivestClassifier,
    price_tree,
)
from mdltree.inspection.description_length import compute_description_length
from mdltree.inspection.training_rows import prepare_classification_rows
from mdltree.model.conditions import Above, AtMost
from mdltree.model.validation import check_tree
from tests.learner.test_learning import make_mixed_table
from tests.textbook import (
    FIVE_LEAF_SPECIFICATION,
    WEATHER,
    convert_to_specification,
    fit_frame,
    get_structure,
    make_random_table,
)


def compute_bits_on_frame(tree, frame, target="y"):
    rows, _ = prepare_classification_rows(frame, target, None, "auto")
    return compute_description_length(tree, rows)


def test_weather_trees_have_the_published_description_lengths():
    def compute_bits(specification, structure="bit-per-node"):
        return price_tree(specification, WEATHER, "play", structure=structure).bits

    lengths = [
        compute_bits(FIVE_LEAF_SPECIFICATION).model,
        *(compute_bits(tree).total for tree in (FIVE_LEAF_SPECIFICATION, {"humidity": {}}, "yes")),
    ]
    assert lengths == approx([18.170, 23.755, 18.937, 15.967], abs=5e-4)
    assert compute_bits({"humidity": {}}).data == approx(11.937, abs=5e-4)
    assert compute_bits(FIVE_LEAF_SPECIFICATION, "string").model == approx(18.170 - 8 + 8.129, abs=5e-4)


@pytest.mark.parametrize("seed", range(20))
def test_specification_of_a_quinlan_rivest_tree_has_the_fitted_bits(seed):
    frame = make_random_table(seed)
    code_options = {"structure": ("string", "bit-per-node")[seed % 2], "implied_sibling": seed > 9}
    tree = fit_frame(QuinlanRivestClassifier(tree_weight=0.3, **code_options), frame)
    scored = price_tree(convert_to_specification(tree), frame, "y", **code_options)
    check_tree(scored)
    assert (get_structure(scored), scored.bits) == (get_structure(tree), approx(tree.bits))
    saved_bits = [
        [node.split.saved_bits for node in nodes.values() if node.split]
        for nodes in (scored.nodes, tree.nodes)
    ]
    assert saved_bits[0] == approx(saved_bits[1])


def test_omitted_branches_become_leaves_and_threshold_bits_depend_on_the_grid():
    frame = pd.DataFrame({"x": [*range(9), None], "y": list("aaaaabbbba")})
    on_grid, off_grid = (price_tree({"x": {f"> {threshold}": "b"}}, frame, "y") for threshold in (4.5, 3.5))
    assert get_structure(on_grid) == {"x": [[5, 0], [0, 4], [1, 0]]}
    assert (on_grid.root.bits.cut, off_grid.root.bits.cut) == approx((log2(3), 3))
    days = frame.assign(x=pd.date_range("2024-03-01", periods=10))
    assert get_structure(price_tree({"x": {"<= 2024-03-05": None}}, days, "y")) == {"x": [[5, 0], [1, 4]]}


def test_specified_class_breaks_a_tie():
    trees = [price_tree({"windy": {True: label}}, WEATHER, "play") for label in ("yes", "no")]
    assert [tree.predict({"windy": True}) for tree in trees] == ["yes", "no"]


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        ("no", "must be the majority class"),
        ("maybe", "Its values are 'no', 'yes'"),
        ({"outlok": {}}, "Did you mean"),
        ({"outlook": "yes"}, "Write a split as"),
        ({"outlook": {}, "windy": {}}, "with one feature"),
        ({"outlook": {("sunny", "rainy"): None}}, "one branch for each value"),
        ({"outlook": {"sunny": None, "SUNNY": None}}, "each value once"),
        ({"outlook": {"sunny": {"outlook": {}}}}, "split twice"),
        ({"day": {3: None}}, 'write "<= 30"'),
        ({"day": {"<= 3": None, "> 4": None}}, "one threshold"),
        ({"day": {"<= 99": None}}, "no row on one side"),
        ({"day": {}}, "only one branch"),
    ],
)
def test_invalid_specification_raises(specification, message):
    with pytest.raises(MDLTreeError, match=message):
        price_tree(specification, WEATHER.assign(day=range(14)), "play")


@pytest.mark.parametrize("seed", range(6))
def test_specification_of_an_mdl_tree_has_the_fitted_bits_and_probabilities(seed):
    X, y = make_mixed_table(seed, 150 * (seed + 1))
    tree = MDLTreeClassifier().fit(X, y).tree_
    scored = price_tree(convert_to_specification(tree), X, y, method="mdl")
    assert scored.bits == approx(tree.bits)
    assert scored.predict_proba(X) == approx(tree.predict_proba(X))
    assert compute_bits_on_frame(tree, X, y) == approx(tree.bits)


def test_mdl_method_rejects_a_split_with_three_branches():
    frame = pd.DataFrame({"color": list("rgb"), "class": list("xyx")})
    with pytest.raises(MDLTreeError, match="requires binary splits"):
        price_tree({"color": {"r": None}}, frame, "class", method="mdl")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "model",
    [
        ID3Classifier(),
        QuinlanRivestClassifier(tree_weight=0.3),
        QuinlanRivestClassifier(tree_weight=0.3, structure="bit-per-node", implied_sibling=True),
        MDLTreeClassifier(),
    ],
)
def test_description_length_of_a_fitted_tree_equals_its_bits(model, seed):
    frame = make_random_table(seed, 300)
    tree = fit_frame(model, frame)
    assert compute_bits_on_frame(tree, frame) == approx(tree.bits)


@pytest.mark.parametrize("method", ["mdl", "quinlan-rivest"])
def test_description_length_of_an_edited_tree_equals_that_of_its_specification(method):
    frame = pd.DataFrame({"x": [value / 2 for value in range(40)], "y": list("a" * 20 + "b" * 20)})
    tree = price_tree({"x": {"<= 9.7": None}}, frame, "y", method=method)
    split = tree.root.split._replace(conditions=(AtMost("x", 5.2), Above("x", 5.2)))
    edited = replace(tree, nodes={**tree.nodes, 0: tree.root._replace(split=split)})
    expected = price_tree({"x": {"<= 5.2": None}}, frame, "y", method=method).bits
    assert compute_bits_on_frame(edited, frame) == approx(expected)
    assert expected.total > tree.bits.total


def test_description_length_rejects_rows_that_match_no_branch():
    tree = fit_frame(ID3Classifier(), WEATHER, "play")
    with pytest.raises(MDLTreeError, match="match no branch of the split on 'outlook'"):
        compute_bits_on_frame(tree, WEATHER.replace("overcast", None), "play")


def test_description_length_rejects_a_regression_tree():
    frame = WEATHER.assign(play=range(14))
    with pytest.raises(MDLTreeError, match="requires a classification tree"):
        compute_bits_on_frame(fit_frame(MDLTreeRegressor(), frame, "play"), frame, "play")
