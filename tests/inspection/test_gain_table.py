import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mdltree import (
    ID3Classifier,
    MDLTreeClassifier,
    MDLTreeError,
    MDLTreeRegressor,
    QuinlanRivestClassifier,
    gains,
    trace,
)
from tests.textbook import WEATHER, fit_frame, make_random_table


def get_feature_gains(table):
    return [(record["column"], round(record["gain"], 3)) for record in table.records()]


def test_weather_table_has_the_published_gains():
    table = gains(WEATHER, "play", structure="bit-per-node")
    assert table.entropy == approx(0.940, abs=5e-4)
    expected = [("outlook", 0.247), ("humidity", 0.152), ("windy", 0.048), ("temperature", 0.029)]
    assert get_feature_gains(table) == expected
    assert table["humidity"].net_bits == approx(15.967 - 18.937, abs=1e-3)
    assert str(table).splitlines()[:4] == [
        "all rows: 14 rows, no/yes = 5/9, entropy 0.940",
        "  feature       gain  ratio  saves   cost     net  branches",
        "  outlook      0.247  0.156  2.568  7.000  -4.432  overcast: 0/4; rainy: 2/3; sunny: 3/2",
        "  humidity     0.152  0.152  2.031  5.000  -2.969  high: 4/3; normal: 1/6",
    ]


def test_gain_favors_the_feature_with_more_categories():
    rows = [
        ("blue", "large", "yes"),
        ("red", "small", "yes"),
        ("green", "small", "no"),
        ("white", "medium", "yes"),
    ]
    table = gains(pd.DataFrame(rows, columns=["color", "size", "y"]), "y")
    assert (round(table.entropy, 3), get_feature_gains(table)) == (0.811, [("color", 0.811), ("size", 0.311)])


def test_where_selects_rows_and_reduces_the_available_features():
    table = gains(WEATHER, "play", {"outlook": "sunny"}, structure="bit-per-node")
    assert get_feature_gains(table) == [("humidity", 0.971), ("temperature", 0.571), ("windy", 0.02)]
    assert table["humidity"].cost_bits == approx(3 + np.log2(3))
    assert gains(WEATHER, "play", {"windy": "TRUE", "outlook": ("sunny", "rainy")}).counts == (3, 1)


def test_where_accepts_ranges_values_and_missing_for_numeric_features():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, None], "z": range(5), "y": list("ababa")})
    for where, counts in [
        ([("x", "> 1"), ("x", "<=3")], (1, 1)),
        ({"x": "2"}, (0, 1)),
        ({"x": None}, (1, 0)),
    ]:
        assert gains(frame, "y", where).counts == counts


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"outlok": "sunny"}, "Did you mean 'outlook'"),
        ({"outlook": "foggy"}, "Its values are 'overcast'"),
        ({"outlook": "rainy", "temperature": "hot"}, "No row matches"),
        ({"play": "yes"}, "is the target"),
    ],
)
def test_invalid_where_raises(where, message):
    with pytest.raises(MDLTreeError, match=message):
        gains(WEATHER, "play", where)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "model",
    [ID3Classifier(), ID3Classifier(criterion="gain-ratio"), QuinlanRivestClassifier(tree_weight=0.3)],
)
def test_multiway_split_ranks_first_in_its_gain_table(model, seed):
    frame = make_random_table(seed)
    tree = fit_frame(model, frame)
    for node_id, table in trace(model, frame).tables.items():
        node = tree.nodes[node_id]
        assert table.counts == node.outcome.counts
        if node.split:
            best = table.splits[0]
            assert best.conditions == node.split.conditions
            saved_bits = best.gain * node.n_rows if tree.method == "id3" else best.net_bits
            assert node.split.saved_bits == approx(saved_bits, abs=1e-9)
            assert (node.runner_up and node.runner_up.column) == (
                table.splits[1].column.name if table.splits[1:] else None
            )


def test_trace_of_an_mdl_tree_names_both_codes():
    frame = pd.concat([WEATHER] * 5).assign(id=[f"day {n}" for n in range(70)])
    tree = fit_frame(MDLTreeClassifier(), frame, "play")
    gain_trace = trace(tree, frame)
    assert [table.counts for table in gain_trace.tables.values()] == [
        n.outcome.counts for n in tree.nodes.values()
    ]
    assert "id" not in dict(get_feature_gains(gain_trace.tables[0]))
    assert "Quinlan and Rivest's code" in str(gain_trace) and "under the MDL method's code" in str(gain_trace)


def test_control_characters_in_names_are_escaped():
    frame = pd.DataFrame({"a\x1b[2J": ["p\n", "q"], "y": ["\x07", "b"]})
    text = str(gains(frame, "y")) + str(trace(fit_frame(ID3Classifier(), frame), frame))
    assert all(line.isprintable() for line in text.split("\n")) and r'"p\n"' in text


def test_trace_of_an_unfitted_estimator_raises():
    with pytest.raises(MDLTreeError, match=r"ID3Classifier.* not fitted"):
        trace(ID3Classifier(), WEATHER, "play")


def test_trace_of_a_regression_tree_raises():
    frame = WEATHER.assign(play=np.arange(14.0))
    with pytest.raises(MDLTreeError, match="trace requires a classification tree"):
        trace(fit_frame(MDLTreeRegressor(), frame, "play"), frame)


def test_trace_rejects_a_category_that_is_not_in_the_training_data():
    tree = fit_frame(ID3Classifier(), WEATHER, "play")
    with pytest.raises(MDLTreeError, match="'outlook' has a category that is not in"):
        trace(tree, WEATHER.replace("sunny", "foggy"))
