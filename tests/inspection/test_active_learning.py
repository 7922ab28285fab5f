import pandas as pd

from mdltree import MDLTreeClassifier, rank_for_labelling


def test_rows_in_uncertain_leaves_rank_first():
    labeled = pd.DataFrame({"x": ["pure"] * 300 + ["mixed"] * 30, "y": [0] * 300 + [0, 1, 1] * 10})
    model = MDLTreeClassifier().fit(labeled[["x"]], labeled["y"])
    unlabeled = pd.DataFrame({"x": ["pure", "mixed"] * 50})
    ranking = rank_for_labelling(model, unlabeled)
    assert sorted(ranking.rows) == list(range(100)) and (unlabeled["x"][ranking.rows[:50]] == "mixed").all()
    assert ranking.leaves.tolist() == model.apply(unlabeled)[ranking.rows].tolist()


def test_batch_is_spread_over_equally_uncertain_leaves():
    rows = pd.DataFrame({"x": ["a", "b"] * 20})
    ranking = rank_for_labelling(MDLTreeClassifier().fit(rows, rows["x"]), rows)
    assert rows["x"][ranking.rows[:10]].value_counts().tolist() == [5, 5]
