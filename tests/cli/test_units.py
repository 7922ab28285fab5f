"""A model stores the units of its columns, and new data in other units is an error."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import onnx
import openpyxl
import pandas as pd
import polars as pl
import pytest

import mdltree
from mdltree import MDLTreeClassifier, TreeImputer, explain, load, read_table
from mdltree.errors import DataError

TIMESTAMPS = pd.date_range("2024-01-01", periods=200, freq="h")
LABELS = ["lo"] * 100 + ["hi"] * 100


@pytest.fixture(autouse=True)
def copy_files(working_directory):
    shutil.copytree(Path(__file__).parents[1] / "data/units", ".", dirs_exist_ok=True)


def fit_frame(frame):
    return MDLTreeClassifier().fit(frame.drop(columns="y"), frame["y"])


def get_predictions(result):
    return [row["prediction"] for row in result.rows]


def write_percent_workbook(path, fractions):
    workbook = openpyxl.Workbook()
    workbook.active.append(["rate", "y"])
    for row, fraction in enumerate(fractions, 2):
        workbook.active.append([fraction, "hi" if fraction >= 0.5 else "lo"])
        workbook.active.cell(row, 1).number_format = "0%"
    workbook.save(path)


def test_only_a_model_with_units_is_format_2(run_cli):
    run_cli("fit kilograms.csv --target y -o weight.json")
    document = json.loads(Path("weight.json").read_text())
    assert document["version"] == 2
    assert document["columns"] == [{"name": "w", "kind": "number", "unit": "kg", "scale": [5.0, 100.0]}]
    assert load("weight.json").columns == fit_frame(read_table("kilograms.csv")).tree_.columns
    run_cli("fit penguins.csv --target species -o penguins.json")
    assert json.loads(Path("penguins.json").read_text())["version"] == 1


@pytest.mark.parametrize("fields", [{"unit": "UTC"}, {"unit": None}, {"scale": [9, 1]}, {"unit": 5}], ids=str)
def test_an_invalid_unit_or_scale_is_rejected(run_cli, fields):
    assert "values in kg" in run_cli("fit kilograms.csv --target y -o model.json").stdout
    document = json.loads(Path("model.json").read_text())
    document["columns"][0] |= fields
    Path("model.json").write_text(json.dumps(document))
    assert "corrupt" in run_cli("show model.json", status=2).stderr


def test_an_onnx_input_keeps_the_name_of_an_output(run_cli):
    run_cli("fit onnx-name.csv --target y -o model.json")
    run_cli("export model.json --missing-text ? -o model.onnx")
    assert [model_input.name for model_input in onnx.load("model.onnx").graph.input] == ["leaf"]


def test_percentages_are_equal_in_csv_ods_and_xlsx(run_cli):
    run_cli("fit percent.csv --target y -o model.json")
    write_percent_workbook("percent.xlsx", [0.9, 0.1])
    for path in ("percent.ods", "percent.xlsx"):
        assert get_predictions(run_cli(f"predict model.json {path}")) == ["hi", "lo"]
        assert list(load("model.json").predict(read_table(path))) == ["hi", "lo"]


def test_fractions_stop_a_model_of_percentages_until_confirmed(run_cli):
    run_cli("fit percent.csv --target y -o model.json")
    result = run_cli("predict model.json percent-as-fraction.csv", status=2)
    assert not result.stdout
    for text in ("'rate'", "percentages", "from 5 to 100", "from 0.1 to 0.9", "--assume-units"):
        assert text in result.stderr
    assert get_predictions(run_cli("predict model.json percent-as-fraction.csv --assume-units")) == ["lo"] * 2
    for frame in (pd.read_csv("percent-as-fraction.csv"), pl.read_csv("percent-as-fraction.csv")):
        with pytest.raises(DataError, match="assume_units"):
            load("model.json").predict(frame)
        with mdltree.assume_units():
            assert list(load("model.json").predict(frame)) == ["lo", "lo"]


def test_percentages_stop_a_model_of_the_fractions_that_pandas_reads(run_cli):
    write_percent_workbook("percent.xlsx", np.arange(200) % 100 / 100)
    model = fit_frame(pd.read_excel("percent.xlsx"))
    model.tree_.save("model.json")
    assert "'rate' held numbers without a unit, apparently fractions" in (
        run_cli("predict model.json percent.xlsx", status=2).stderr
    )
    imputer = TreeImputer().fit(pd.read_excel("percent.xlsx"))
    for function in (model.predict, imputer.transform):
        with pytest.raises(DataError, match=r"fractions.*percentages"):
            function(read_table("percent.xlsx").iloc[:, : 1 + (function != model.predict)])


def test_a_model_without_units_scores_percentages_on_its_own_scale(run_cli):
    frame = read_table("percent.csv")
    frame.attrs.clear()
    fit_frame(frame).tree_.save("model.json")
    assert get_predictions(run_cli("predict model.json percent.csv")) == list(frame["y"])


def test_grams_stop_a_model_of_kilograms(run_cli):
    run_cli("fit kilograms.csv --target y -o model.json")
    message = "'w' held values in kg in training, but holds values in g here"
    assert message in run_cli("predict model.json grams.csv --assume-units", status=2).stderr
    model = fit_frame(read_table("kilograms.csv"))
    with pytest.raises(DataError, match=message):
        model.predict(read_table("grams.csv", schema=model.tree_.columns))
    with pytest.raises(DataError, match="in kg in training, but holds '900 g'"):
        model.predict(read_table("grams.csv"))
    with pytest.raises(DataError, match=r"in kg.*from 800 to 900"):
        model.predict(pd.DataFrame({"w": [900, 800]}))


def test_yen_stop_a_model_of_dollars_and_synonyms_do_not(run_cli, write_csv):
    write_csv("dollars.csv", ["price", "y"], zip((f"${price}" for price in range(200)), LABELS, strict=True))
    run_cli("fit dollars.csv --target y -o model.json")
    stderr = run_cli("predict model.json", write_csv("yen.csv", ["price"], [["¥150"]]), status=2).stderr
    assert "'price' held values in $ in training, but holds values in ¥ here" in stderr
    result = run_cli("predict model.json", write_csv("usd.csv", ["price"], [["150 USD"]]))
    assert get_predictions(result) == ["hi"]


@pytest.mark.parametrize("unit", ["%", "kg"])
def test_small_batches_of_ordinary_values_do_not_stop(unit):
    rng = np.random.default_rng(0)
    for values in (rng.uniform(0, 100, 500).round(1), rng.lognormal(2, 1.5, 500), rng.normal(0, 9, 500)):
        frame = pd.DataFrame({"x": values, "y": values > np.median(values)})
        frame.attrs["units"] = {"x": unit}
        tree = fit_frame(frame).tree_
        batches = [*rng.choice(values, (100, 2)), *rng.choice(values, (50, 5)), [0.5], [1e6], [0, 1], [0, 0]]
        for batch in batches:
            assert len(tree.predict(pd.DataFrame({"x": batch}))) == len(batch)


def test_the_scale_of_a_sorted_file_is_judged_as_a_whole(run_cli):
    run_cli("fit percent.csv --target y -o model.json")
    rates = np.concatenate([np.linspace(0, 1, 70_000), [90.0, 95.0]])
    pd.DataFrame({"rate": rates.round(4)}).to_csv("sorted.csv", index=False)
    assert get_predictions(run_cli("predict model.json sorted.csv"))[-3:] == ["lo", "hi", "hi"]


@pytest.mark.parametrize("is_model_zoned", [True, False])
def test_zoned_and_naive_timestamps_do_not_mix(run_cli, is_model_zoned):
    naive = pd.DataFrame({"at": TIMESTAMPS, "y": LABELS})
    zoned = naive.assign(at=TIMESTAMPS.tz_localize(UTC).tz_convert("Asia/Tokyo"))
    training, other = (zoned, naive) if is_model_zoned else (naive, zoned)
    tree = fit_frame(training).tree_
    tree.save("model.json")
    for rows in (other, pl.from_pandas(other), other.iloc[0].to_dict()):
        with pytest.raises(DataError, match=r"'at' held .*time zone in training, but holds .*time zone here"):
            tree.predict(rows)
    for path, write in (("rows.csv", pd.DataFrame.to_csv), ("rows.parquet", pd.DataFrame.to_parquet)):
        write(other, path, index=False)
        assert "time zone" in run_cli(f"predict model.json {path}", status=2).stderr
        assert get_predictions(run_cli(f"predict model.json {path} --assume-units")) == LABELS
        write(training, path, index=False)
        assert get_predictions(run_cli(f"predict model.json {path}")) == LABELS
        assert list(tree.predict(read_table(path))) == LABELS


def test_a_counterfactual_of_a_zoned_model_can_be_scored():
    tree = fit_frame(pd.DataFrame({"at": TIMESTAMPS.tz_localize(UTC), "y": LABELS})).tree_
    row = {"at": datetime(2024, 1, 1, tzinfo=UTC)}
    assert tree.predict(row | explain(tree, row).changes[0].values) == "hi"


@pytest.mark.parametrize(
    ("first", "second", "suffix"),
    [
        ([f"{value} kg" for value in range(200)], [f"{value} g" for value in range(200)], "csv"),
        ([f"${value}" for value in range(200)], [f"¥{value}" for value in range(200)], "csv"),
        ([f"{value}%" for value in range(200)], np.arange(200) / 100, "csv"),
        (TIMESTAMPS, TIMESTAMPS.tz_localize(UTC), "csv"),
        (TIMESTAMPS, TIMESTAMPS.tz_localize(UTC), "parquet"),
        (TIMESTAMPS - TIMESTAMPS[0], np.arange(200), "parquet"),
    ],
)
def test_files_of_one_dataset_must_have_the_same_units(run_cli, first, second, suffix):
    for name, values in (("a", first), ("b", second)):
        getattr(pd.DataFrame({"x": values, "y": LABELS}), f"to_{suffix}")(f"{name}.{suffix}", index=False)
    stderr = run_cli(f"fit a.{suffix} b.{suffix} --target y", status=2).stderr
    assert all(text in stderr for text in ("'x' has", f"a.{suffix}", f"b.{suffix}", "one unit"))


def test_several_files_give_the_units_and_scale_of_one(run_cli):
    header, *lines = Path("kilograms.csv").read_text().splitlines(keepends=True)
    Path("a.csv").write_text("".join([header, *lines[:30]]))
    Path("b.csv").write_text("".join([header, *lines[30:]]))
    run_cli("fit kilograms.csv --target y -o whole.json")
    for option in ("", "--memory 1M"):
        run_cli(f"fit a.csv b.csv --target y -o parts.json {option}")
        assert load("parts.json") == load("whole.json")


def test_percentages_that_were_divided_by_100_after_reading_need_confirmation(tmp_path):
    path = tmp_path / "rates.csv"
    pd.DataFrame({"rate": [f"{row / 2}%" for row in range(200)], "y": LABELS}).to_csv(path, index=False)
    percentages = read_table(path).drop(columns="y")
    fractions = percentages.assign(rate=percentages["rate"] / 100)
    for training, scoring in [(fractions, percentages), (percentages, fractions)]:
        model = MDLTreeClassifier().fit(training, LABELS)
        assert model.predict(training).tolist() == LABELS
        with pytest.raises(DataError, match=r"'rate'.*fractions"):
            model.predict(scoring)
