import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdltree
from mdltree import MDLTreeError, TreeImputer, UnsupervisedTree, export
from mdltree.errors import ModelFileError
from mdltree.model.paths import compute_rules

PENGUINS = mdltree.read_table(Path(__file__).parents[2] / "examples/penguins.csv").dropna(ignore_index=True)
WITH_MISSING = PENGUINS.mask(np.random.default_rng(0).random(PENGUINS.shape) < 0.15)
NUMERIC_COLUMNS = list(PENGUINS.select_dtypes("number"))


@pytest.fixture(scope="module")
def imputer():
    return TreeImputer().fit(WITH_MISSING).imputer_


@pytest.fixture(scope="module", params=["imputer", "unsupervised"])
def model(request, imputer):
    return imputer if request.param == "imputer" else UnsupervisedTree().fit(WITH_MISSING).tree_


def test_non_missing_values_and_the_input_are_unchanged(model):
    frame = WITH_MISSING.set_axis([7] * len(WITH_MISSING))
    original = frame.copy()
    imputed = mdltree.impute(model, frame)
    assert frame.equals(original) and imputed.notna().all(axis=None)
    assert imputed.mask(frame.isna().to_numpy()).equals(frame)


def test_imputation_is_more_accurate_than_the_mean_and_the_mode(model):
    imputed = mdltree.impute(model, WITH_MISSING)
    assert (imputed["species"] == PENGUINS["species"])[WITH_MISSING["species"].isna()].mean() > 0.85
    errors = (imputed["body_mass_g"] - PENGUINS["body_mass_g"])[WITH_MISSING["body_mass_g"].isna()]
    assert np.sqrt((errors**2).mean()) < 0.6 * PENGUINS["body_mass_g"].std()


def test_imputed_numbers_keep_the_training_range_and_resolution(model):
    imputed = mdltree.impute(model, WITH_MISSING)[NUMERIC_COLUMNS]
    assert imputed.min().equals(WITH_MISSING[NUMERIC_COLUMNS].min()) and imputed.max().equals(
        WITH_MISSING[NUMERIC_COLUMNS].max()
    )
    assert imputed.round({"year": 0, "body_mass_g": 0, "bill_depth_mm": 1}).equals(imputed)


def test_imputation_of_a_row_is_independent_of_its_batch(model):
    imputed = mdltree.impute(model, WITH_MISSING)
    for row in range(20):
        assert mdltree.impute(model, WITH_MISSING.iloc[[row], ::-1]).equals(imputed.iloc[[row], ::-1])
        assert mdltree.impute(model, WITH_MISSING.iloc[row].to_dict()) == imputed.iloc[row].to_dict()


def test_each_imputed_row_satisfies_its_listed_rule(model):
    records, imputed = mdltree.fills(model, WITH_MISSING), mdltree.impute(model, WITH_MISSING)
    assert len(records) == WITH_MISSING.isna().sum(axis=None)
    for record in records.itertuples():
        tree = model.trees[record.column] if hasattr(model, "trees") else model
        assert imputed.at[record.row, record.column] == record.value
        assert all(
            domain.contains(imputed.at[record.row, name])
            for name, domain in compute_rules(tree)[record.leaf].items()
        )


def test_confidences_are_calibrated(model):
    records = mdltree.fills(model, WITH_MISSING)
    true_values = [
        PENGUINS.at[row, name] for row, name in zip(records["row"], records["column"], strict=True)
    ]
    is_correct = [
        record.low <= true_value <= record.high
        if record.column in NUMERIC_COLUMNS
        else record.value == true_value
        for record, true_value in zip(records.itertuples(), true_values, strict=True)
    ]
    assert -0.04 < np.mean(is_correct) - records["confidence"].mean() < 0.08


def test_saving_and_pickling_preserve_imputed_values_and_text(model, tmp_path):
    model.save(tmp_path / "model.json")
    for restored in (mdltree.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert mdltree.impute(restored, WITH_MISSING).equals(mdltree.impute(model, WITH_MISSING))
        assert str(restored) == export.to_text(model) and export.to_rules(restored) == export.to_rules(model)


def test_imputation_is_independent_of_row_and_column_order(imputer):
    reordered = TreeImputer(n_jobs=2).fit(WITH_MISSING.sample(frac=1, random_state=0).iloc[:, ::-1])
    assert reordered.transform(WITH_MISSING).equals(imputer.impute(WITH_MISSING))


def test_unseen_category_is_preserved_and_treated_as_unknown(model):
    row = PENGUINS.iloc[0].to_dict() | {"body_mass_g": None}
    unseen, missing = (mdltree.impute(model, row | {"species": species}) for species in ("Emperor", None))
    assert unseen == missing | {"species": "Emperor"}


def test_exact_relation_gives_exact_imputed_values():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"plan": rng.choice(list("abc"), 400), "noise": rng.normal(size=400)})
    frame["price"] = frame["plan"].map({"a": 9.99, "b": 25.0, "c": 1000.0})
    assert TreeImputer().fit(frame).transform(frame.assign(price=np.nan)).equals(frame)


def test_tree_that_splits_on_a_missing_value_is_its_supporting_feature():
    x = np.random.default_rng(0).random(500)
    frame = pd.DataFrame({"x": x, "side": np.where(x > 0.5, "high", "low")})
    (record,) = TreeImputer().fit(frame).fills({"x": None, "side": "high"}).itertuples()
    assert record.witness == "side" and 0.7 < record.value < 0.8


def test_identifiers_and_all_missing_columns_are_not_imputed():
    frame = WITH_MISSING.assign(name=[None, *map(str, range(len(WITH_MISSING) - 1))], empty=np.nan)
    assert TreeImputer().fit_transform(frame).isna().sum().loc[lambda count: count > 0].to_dict() == {
        "name": 1,
        "empty": len(frame),
    }


@pytest.mark.parametrize("estimator", [TreeImputer, UnsupervisedTree])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_numbers_give_finite_imputed_values(estimator):
    x = np.tile([-np.inf, -1e308, 1e-310, 1e308, np.inf, np.nan], 20)
    frame = pd.DataFrame({"x": x, "y": np.tile([1, 2, np.nan, 4, 5, 6], 20)})
    fitted = estimator().fit(frame)
    imputed = mdltree.impute(getattr(fitted, "imputer_", None) or fitted.tree_, frame)
    assert np.isfinite(imputed.to_numpy()[frame.isna()]).all()


def test_absent_column_and_classification_tree_are_rejected(imputer):
    with pytest.raises(MDLTreeError, match="no column 'sex'"):
        imputer.impute(WITH_MISSING.drop(columns="sex"))
    with pytest.raises(MDLTreeError, match="cannot impute"):
        mdltree.impute(imputer.trees["sex"], WITH_MISSING)


@pytest.mark.parametrize(
    "corrupt_document",
    [
        lambda document: document["trees"].reverse(),
        lambda document: document["spreads"].pop(),
        lambda document: document["spreads"][0]["counts"].pop(),
        lambda document: document["spreads"][0]["tops"].reverse(),
        lambda document: document["spreads"][0].update(step="x"),
        lambda document: document["columns"][0]["levels"].pop(),
        lambda document: document.update(trees=3),
    ],
)
def test_corrupt_imputer_file_is_rejected(imputer, corrupt_document, tmp_path):
    imputer.save(path := tmp_path / "imputer.json")
    document = json.loads(path.read_text())
    corrupt_document(document)
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="corrupt"):
        mdltree.load(path)


def test_loaded_models_have_an_impute_method(model, tmp_path):
    model.save(tmp_path / "model.json")
    assert mdltree.load(tmp_path / "model.json").impute(WITH_MISSING).equals(model.impute(WITH_MISSING))
