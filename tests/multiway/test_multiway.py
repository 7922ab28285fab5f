from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mdltree
from mdltree import ID3Classifier, MDLTreeClassifier, MDLTreeError, QuinlanRivestClassifier, codes, export
from mdltree.model.conditions import AtMost, IsMissing, IsPresent
from mdltree.model.validation import check_tree
from mdltree.multiway import grower
from mdltree.multiway.parameters import STRUCTURE_CODES
from tests.inspection.test_rules import evaluate_rule
from tests.textbook import (
    FIVE_LEAF_SPECIFICATION,
    WEATHER,
    ReferenceTree,
    fit_frame,
    get_structure,
    make_random_table,
)

MULTIWAY_METHODS = pytest.mark.parametrize("method", [ID3Classifier, QuinlanRivestClassifier])
FIVE_LEAF_STRUCTURE = get_structure(mdltree.price_tree(FIVE_LEAF_SPECIFICATION, WEATHER, "play"))


def get_nodes_and_bits(tree):
    return dict(tree.nodes), tree.bits


def test_id3_fits_the_published_weather_tree():
    tree = fit_frame(ID3Classifier(), WEATHER, "play")
    assert get_structure(tree) == {
        "outlook": [[0, 4], {"windy": [[0, 3], [2, 0]]}, {"humidity": [[3, 0], [0, 2]]}]
    }
    assert get_structure(tree) == FIVE_LEAF_STRUCTURE
    assert tree.root.split.saved_bits / 14 == approx(0.247, abs=5e-4)
    assert (tree.root.runner_up.column, tree.root.runner_up.saved_bits / 14) == (
        "humidity",
        approx(0.152, abs=5e-4),
    )


def test_id3_splits_only_on_size_in_the_shapes_example():
    rows = [("big", "red", "circle", "+"), ("small", "red", "square", "+"), ("medium", "red", "circle", "-")]
    tree = fit_frame(ID3Classifier(), pd.DataFrame(rows, columns=["size", "colour", "shape", "y"]))
    assert get_structure(tree) == {"size": [[1, 0], [0, 1], [1, 0]]}


@pytest.mark.parametrize("structure", STRUCTURE_CODES)
def test_weather_tree_is_one_leaf_unless_tree_weight_is_low_or_rows_repeat(structure):
    tree = fit_frame(QuinlanRivestClassifier(structure=structure), WEATHER, "play")
    assert (tree.n_leaves, tree.bits.total, tree.bits.baseline) == (1, *[approx(15.967, abs=5e-4)] * 2)
    assert tree.root.runner_up.column == "humidity" and tree.root.runner_up.saved_bits < 0
    low_penalty_model = QuinlanRivestClassifier(structure=structure, tree_weight=0.1)
    assert get_structure(fit_frame(low_penalty_model, WEATHER, "play")) == FIVE_LEAF_STRUCTURE
    model = QuinlanRivestClassifier(structure=structure)
    assert [fit_frame(model, pd.concat([WEATHER] * n), "play").n_leaves for n in (2, 3)] == [1, 5]
    two_copy_bits = mdltree.price_tree(
        FIVE_LEAF_SPECIFICATION, pd.concat([WEATHER] * 2), "play", structure=structure
    ).bits
    assert two_copy_bits.total < two_copy_bits.baseline  # The greedy search misses this shorter tree.


@pytest.mark.parametrize("seed", range(30))
def test_id3_matches_the_reference_implementation(seed):
    frame, use_gain_ratio = make_random_table(seed), seed % 3 == 0
    tree = fit_frame(ID3Classifier(criterion="gain-ratio" if use_gain_ratio else "gain"), frame)
    check_tree(tree)
    assert get_structure(tree) == ReferenceTree(frame, use_gain_ratio=use_gain_ratio).get_structure()


@pytest.mark.parametrize("structure", STRUCTURE_CODES)
@pytest.mark.parametrize("seed", range(24))
def test_quinlan_rivest_matches_the_reference_implementation(seed, structure):
    frame, tree_weight = make_random_table(seed), (1.0, 0.5, 0.15)[seed % 3]
    tree = fit_frame(QuinlanRivestClassifier(structure=structure, tree_weight=tree_weight), frame)
    reference = ReferenceTree(frame, STRUCTURE_CODES[structure], tree_weight)
    check_tree(tree)
    assert get_structure(tree) == reference.get_structure()
    assert tree.bits.total == approx(reference.compute_description_length(reference.root))
    assert tree.bits.total == approx(sum(sum(node.bits) for node in tree.nodes.values()))
    assert tree_weight < 1 or tree.bits.total <= tree.bits.baseline


@pytest.mark.parametrize("seed", range(30))
def test_id3_training_errors_equal_the_error_floor(seed):
    frame = make_random_table(seed, 300)
    tree = fit_frame(ID3Classifier(), frame)
    assert (tree.predict(frame) != frame.y).sum() == mdltree.adequacy(frame, "y").n_errors
    consistent_rows = frame.drop_duplicates(list(frame.columns[:-1]))
    assert (fit_frame(ID3Classifier(), consistent_rows).predict(consistent_rows) == consistent_rows.y).all()


def test_id3_fits_alternating_classes_at_depth_2000(tmp_path):
    frame = pd.DataFrame({"x": range(2001), "y": np.arange(2001) % 2})
    tree = fit_frame(ID3Classifier(), frame)
    tree.save(tmp_path / "deep.json")
    assert tree.depth == 2000 and (mdltree.load(tmp_path / "deep.json").predict(frame) == frame.y).all()


def test_id3_separates_extreme_numbers_and_dates():
    x = [-np.inf, -1e308, -0.0, 5e-324, 1e-7, 1.0, np.nextafter(1, 2), 1e308, np.inf, np.nan]
    for values in (x, np.float32([0, 0.1, 0.3, 1e30] * 2), pd.date_range("2024-01-01", periods=9, freq="s")):
        frame = pd.DataFrame({"x": values}).assign(y=np.arange(len(values)) % 2)
        assert (fit_frame(ID3Classifier(), frame).predict(frame) == frame.y).all()


@pytest.mark.parametrize("tree_weight", [1e4, 1e308])
def test_large_tree_weight_gives_one_leaf(tree_weight):
    model = QuinlanRivestClassifier(tree_weight=tree_weight)
    assert {fit_frame(model, make_random_table(seed)).n_leaves for seed in range(20)} == {1}


def test_implied_sibling_saves_one_bit_and_forbids_equal_predictions():
    model = QuinlanRivestClassifier(structure="bit-per-node", tree_weight=0.1, implied_sibling=True)
    assert fit_frame(model, WEATHER, "play").bits.total == approx(23.755 - 2, abs=5e-4)
    risk = pd.DataFrame(
        {"flag": [False] * 500 + [True] * 500, "y": [0] * 490 + [1] * 10 + [0, 0, 0, 1, 1] * 100}
    )
    assert (fit_frame(QuinlanRivestClassifier(), risk).n_leaves, fit_frame(model, risk).n_leaves) == (2, 1)


@MULTIWAY_METHODS
@pytest.mark.parametrize("seed", range(8))
def test_tree_is_independent_of_row_order_column_order_and_thread_count(method, seed, monkeypatch):
    frame = make_random_table(seed, 40_000 if seed == 0 else 400).assign(duplicate=lambda frame: frame.a)
    weights = np.random.default_rng(seed).random(len(frame)) if seed % 2 else np.ones(len(frame))
    tree = fit_frame(method(n_jobs=1), frame, sample_weight=weights)
    monkeypatch.setattr(grower, "MAX_ENTRIES_PER_CALL", 1000)
    shuffled = frame.sample(frac=1, random_state=seed).iloc[:, ::-1]
    assert get_nodes_and_bits(
        fit_frame(method(n_jobs=3), shuffled, sample_weight=weights[shuffled.index])
    ) == get_nodes_and_bits(tree)


@MULTIWAY_METHODS
@pytest.mark.parametrize("seed", range(6))
def test_frequency_weights_equal_repeated_rows_and_uniform_weights_equal_none(method, seed):
    frame = make_random_table(seed)
    counts = np.random.default_rng(seed).integers(0, 20, len(frame))
    repeated = fit_frame(method(), frame.loc[frame.index.repeat(counts)])
    assert get_nodes_and_bits(fit_frame(method(), frame, sample_weight=counts)) == get_nodes_and_bits(
        repeated
    )
    equal_weights = np.full(len(frame), 1 / len(frame))
    assert get_nodes_and_bits(fit_frame(method(), frame, sample_weight=equal_weights)) == get_nodes_and_bits(
        fit_frame(method(), frame)
    )


def test_data_bits_of_billions_of_rows_match_exception_bits():
    tree = fit_frame(QuinlanRivestClassifier(), WEATHER, "play", sample_weight=np.full(14, 10**9))
    assert get_structure(tree).keys() == {"outlook"} and tree.n_leaves == 5
    assert tree.bits.data == approx(
        sum(codes.exception_bits(n * 10**9, 0) for n in (4, 3, 2, 3, 2)), abs=1e-3
    )


@pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")
def test_empty_branches_and_unseen_categories_take_the_parent_prediction():
    rows = [("l", "p", "no")] * 3 + [("l", "q", "yes")] + [("r", level, "yes") for level in "pppppqr"]
    tree = fit_frame(ID3Classifier(), pd.DataFrame(rows, columns=["a", "b", "y"]))
    assert get_structure(tree) == {"a": [{"b": [[3, 0], [0, 1], [0, 0]]}, [0, 7]]}
    new_rows = pd.DataFrame({"a": ["l"] * 3, "b": ["r", "new", None]})
    assert tree.apply(new_rows).tolist() == [4, 1, 1] and tree.predict(new_rows).tolist() == ["no"] * 3
    assert tree.predict_proba(new_rows).tolist() == [[0.75, 0.25]] * 3


def test_missing_values_have_their_own_branch():
    three_way = fit_frame(ID3Classifier(), pd.DataFrame({"x": [1, 3, None], "y": list("abc")}))
    assert three_way.root.split.conditions[::2] == (AtMost("x", 2), IsMissing("x"))
    assert three_way.columns[0].missing_count == 1
    two_way = fit_frame(ID3Classifier(), pd.DataFrame({"x": [1, 1, None], "y": list("aab")}))
    assert two_way.root.split.conditions == (IsPresent("x"), IsMissing("x"))


def test_gain_selects_an_identifier_and_gain_ratio_does_not():
    frame = pd.concat([WEATHER] * 20).assign(id=[f"day {n}" for n in range(280)])
    assert fit_frame(ID3Classifier(), frame, "play").n_leaves == 280
    assert fit_frame(ID3Classifier(criterion="gain-ratio"), frame, "play").root.split.column == "outlook"


def test_min_gain_and_max_depth_stop_growth_and_report_the_rejected_split():
    models = [ID3Classifier(min_gain=0.24), ID3Classifier(max_depth=1), ID3Classifier(min_gain=0.25)]
    trees = [fit_frame(model, WEATHER, "play") for model in [*models, ID3Classifier(max_depth=0)]]
    assert [tree.n_leaves for tree in trees] == [5, 3, 1, 1]
    assert trees[2].root.runner_up.column == trees[3].root.runner_up.column == "outlook"


@MULTIWAY_METHODS
def test_uninformative_tables_give_one_leaf(method):
    for x, y in [([1.0], "a"), ([1, 2], "aa"), ([5, 5], "ab"), ([None, None], "ab"), ([np.nan] * 2, "ab")]:
        tree = fit_frame(method(), pd.DataFrame({"x": x, "y": list(y)}))
        check_tree(tree)
        assert (tree.n_leaves, tree.get_prediction(0), tree.root.runner_up) == (1, "a", None)


def test_tree_above_the_node_limit_is_rejected():
    pairs = np.arange(4000)
    frame = pd.DataFrame({"a": pairs // 2, "b": (pairs + 1) // 2, "y": pairs % 2})
    with pytest.raises(MDLTreeError, match=r"nodes, and the limit .* Exclude that feature"):
        fit_frame(ID3Classifier(categorical_features=["a", "b"]), frame)


@pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")
@pytest.mark.parametrize("method", [ID3Classifier, QuinlanRivestClassifier, MDLTreeClassifier])
@pytest.mark.parametrize("seed", range(5))
def test_rules_agree_with_predict_on_every_row(method, seed):
    frame = make_random_table(seed, 150)
    tree = fit_frame(method() if method is ID3Classifier else method(tree_weight=0.3), frame)
    rules, rng = export.rules_table(tree), np.random.default_rng(seed)
    new_rows = frame.drop(columns="y").apply(
        lambda column: column.sample(60, random_state=rng).set_axis(range(60))
    )
    # Rules mention missing values only for a column that had some in training.
    is_missing = (rng.random(new_rows.shape) < 0.1) & frame[new_rows.columns].isna().any().to_numpy()
    new_rows = new_rows.mask(is_missing).replace("v0", "never seen")
    rows = pd.concat([frame.drop(columns="y"), new_rows])
    for row, predicted in zip(rows.to_dict("records"), tree.predict(rows), strict=True):
        assert [rule["prediction"] for rule in rules if evaluate_rule(rule["rule"], tree, row)] == [predicted]


@MULTIWAY_METHODS
def test_save_and_load_preserve_the_tree(method, tmp_path):
    tree = fit_frame(method(), make_random_table(3, 300))
    tree.save(tmp_path / "tree.json")
    loaded = mdltree.load(tmp_path / "tree.json")
    assert replace(loaded, nodes={}) == replace(tree, nodes={}) and get_structure(loaded) == get_structure(
        tree
    )
