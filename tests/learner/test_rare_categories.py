"""No split memorizes rare categories, and no model stores their text."""

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, MDLTreeRegressor, explain, export, load
from mdltree.errors import UnseenLevelWarning


def make_customers(seed, max_visits):
    rng = np.random.default_rng(seed)
    visits = rng.geometric(0.7, 400).clip(max=max_visits)
    age = rng.integers(20, 70, 400)
    frame = pd.DataFrame({"customer": [f"id-{i:04}" for i in range(400)], "age": age})
    frame["y"] = (age > 45) ^ (rng.random(400) < 0.15)
    frame = frame.loc[frame.index.repeat(visits)].reset_index(drop=True)
    return frame.assign(basket=rng.integers(5, size=len(frame)))


@pytest.mark.parametrize("max_visits", [2, 6])
@pytest.mark.parametrize("seed", range(4))
def test_repeated_ids_are_neither_split_on_nor_stored(tmp_path, seed, max_visits):
    frame = make_customers(seed, max_visits)
    tree = MDLTreeClassifier().fit(frame.drop(columns="y"), frame["y"]).tree_
    assert tree.root.split.column == "age"
    assert "customer" not in [column.name for column in tree.tested_columns]
    tree.save(tmp_path / "model.json")
    assert "id-0" not in (tmp_path / "model.json").read_text() + export.to_html(tree)
    assert load(tmp_path / "model.json") == tree


def make_messages():
    texts = ["call me later"] * 300 + [f"private message {i}" for i in range(60) for _ in range(1 + i % 2)]
    return pd.DataFrame({"text": texts}), np.array([text.startswith("private") for text in texts])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [MDLTreeClassifier, MDLTreeRegressor])
def test_unseen_categories_follow_the_pool_even_to_the_smaller_branch(tmp_path, estimator):
    X, y = make_messages()
    tree = estimator(weights="counts").fit(X, y).tree_
    assert tree.schema["text"].levels == ("call me later",)
    assert tree.schema["text"].pooled_count == 60
    assert "private" not in str(tree) + export.to_rules(tree) + export.to_sql(tree)
    tree.save(tmp_path / "model.json")
    namespace = {}
    exec(export.to_python(load(tmp_path / "model.json")), namespace)
    for text, expected in [("call me later", 0), ("private message 1", 1), ("new", 1)]:
        assert namespace["predict"]({"text": text}) == expected
        assert explain(tree, {"text": text}).prediction == expected
    with pytest.warns(UnseenLevelWarning, match="90 in 'text'"):
        assert (tree.predict(X) == y).all()


def test_frequency_weights_count_towards_a_category():
    X = pd.DataFrame({"town": [f"town {i}" for i in range(30)] * 2})
    y, counts = np.repeat([0, 1], 30), np.concatenate([[40, 5] * 15, [5, 40] * 15])
    tree = MDLTreeClassifier().fit(X, y, counts).tree_
    assert (tree.n_leaves, len(tree.schema["town"].levels)) == (2, 30)


def test_an_infrequent_code_among_a_few_is_kept():
    X = pd.DataFrame({"grade": ["a"] * 50 + ["b"] * 50 + ["c"] * 2})
    assert MDLTreeClassifier().fit(X, X["grade"] == "a").tree_.schema["grade"].levels == ("a", "b", "c")
