import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mdltree import MDLTreeClassifier, MDLTreeError
from mdltree.errors import UnseenLevelWarning

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples/penguins.csv")
X, Y = PENGUINS.drop(columns="species"), PENGUINS.species
LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "records": lambda frame: frame.to_dict("records"),
}


def test_classifier_passes_scikit_learn_checks():
    results = check_estimator(MDLTreeClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), MDLTreeClassifier()),
        GridSearchCV(MDLTreeClassifier(), {"tree_weight": [0.5, 1, 2]}, cv=3),
        BaggingClassifier(MDLTreeClassifier(), random_state=0),
        AdaBoostClassifier(MDLTreeClassifier(max_depth=2), random_state=0),
    ],
)
def test_classifier_works_inside_meta_estimators(estimator):
    assert cross_val_score(estimator, *load_wine(return_X_y=True)).mean() > 0.85


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_every_library_gives_the_same_tree_and_predictions(convert):
    frame = X.assign(
        seen=pd.to_datetime(X.year.astype(str), format="%Y")
        .dt.tz_localize("Europe/Paris")
        .mask(X.sex.isna()),
        heavy=(X.body_mass_g > 4000).astype("boolean").mask(X.sex.isna()),
    )
    expected = MDLTreeClassifier(tree_weight=0.2).fit(frame, Y)
    assert MDLTreeClassifier(tree_weight=0.2).fit(convert(frame), Y).tree_ == expected.tree_
    assert (expected.predict_proba(convert(frame)) == expected.predict_proba(frame)).all()


def test_object_array_types_are_inferred_per_column():
    model = MDLTreeClassifier().fit(X.to_numpy(), Y)
    assert [column.kind for column in model.tree_.columns][:2] == ["category", "number"]
    assert (model.predict(X) == model.predict(X.to_numpy())).all()


@pytest.mark.parametrize(
    "y",
    [np.array([3, 7], np.int8), np.array([False, True]), np.array([1.0, 2.0]), np.array(["no", "yes"])],
)
@pytest.mark.parametrize("container", [np.asarray, list, pd.Series, pl.Series, pa.array])
def test_predictions_have_the_labels_type(y, container):
    rows = np.tile([[0], [1]], (20, 1))
    predicted = MDLTreeClassifier().fit(rows, container(np.tile(y, 20))).predict(rows[:2])
    assert [(type(label), label) for label in predicted.tolist()] == [
        (type(label), label) for label in y.tolist()
    ]


def test_columns_are_matched_by_name():
    model = MDLTreeClassifier().fit(X, Y)
    assert (model.predict(PENGUINS.iloc[:, ::-1]) == model.predict(X)).all()
    required = model.tree_.root.split.column
    with pytest.raises(MDLTreeError, match=required):
        model.predict(X.drop(columns=required))


def test_unseen_category_takes_the_default_branch_with_one_warning():
    model = MDLTreeClassifier().fit(pd.DataFrame({"town": ["a"] * 30 + ["b"] * 20}), ["x"] * 30 + ["y"] * 20)
    with pytest.warns(UnseenLevelWarning, match="2 in 'town'") as caught:
        assert model.predict(pd.DataFrame({"town": ["c", "b", "d", None]})).tolist() == ["x", "y", "x", "x"]
    assert len(caught) == 1


def test_single_row_prediction_matches_batch_prediction():
    model = MDLTreeClassifier(tree_weight=0.2).fit(X, Y)
    for row, expected in zip(X.to_dict("records")[::3], model.predict(X)[::3], strict=True):
        assert model.predict(row) == model.predict(pd.DataFrame([row]))[0] == expected


@pytest.mark.parametrize("selection", [["code"], [0], [True]])
def test_numbers_can_be_declared_categories(selection):
    frame = pd.DataFrame({"code": np.tile(np.arange(8), 30)})
    model = MDLTreeClassifier(categorical_features=selection).fit(frame, frame.code % 2)
    assert model.tree_.n_leaves == 2
    assert model.predict(frame.astype(float)).tolist() == (frame.code % 2).tolist()


def test_ordered_column_is_split_in_category_order():
    sizes = pd.Categorical(["s", "xl"] * 20, ["s", "m", "l", "xl"], ordered=True)
    model = MDLTreeClassifier().fit(pd.DataFrame({"size": sizes}), sizes == "xl")
    assert model.predict(pd.DataFrame({"size": ["s", "m", "l", "xl"]})).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": {1: 5}},
        {"class_weight": "balanced"},
        {"costs": [[0, 1], [5, 0]]},
        {"costs": {(1, 0): 5}},
    ],
)
def test_costs_change_decisions_and_not_probabilities(parameters):
    flag = np.repeat([0, 1], 1000)[:, None]
    y = (np.arange(2000) % 100 < np.where(flag[:, 0], 30, 2)).astype(int)
    default, with_costs = MDLTreeClassifier().fit(flag, y), MDLTreeClassifier(**parameters).fit(flag, y)
    assert (default.predict([[0], [1]]).tolist(), with_costs.predict([[0], [1]]).tolist()) == ([0, 0], [0, 1])
    assert (default.predict_proba(flag) == with_costs.predict_proba(flag)).all()


@pytest.mark.parametrize(
    "parameters",
    [{"tree_weight": -1}, {"effort": "much"}, {"max_depth": 1.5}, {"max_leaf_nodes": 0}, {"weights": "x"}],
)
def test_error_names_the_invalid_parameter(parameters):
    with pytest.raises(MDLTreeError, match=next(iter(parameters))):
        MDLTreeClassifier(**parameters).fit(X, Y)


def test_importing_the_package_imports_no_slow_library():
    program = "import sys, mdltree; print(*{'numba', 'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
