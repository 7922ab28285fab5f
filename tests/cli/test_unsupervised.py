"""fit --unsupervised, gains without a target, impute and anomalies."""

import csv
from pathlib import Path

import pytest

from mdltree import TreeImputer, UnsupervisedTree, load, read_table


@pytest.mark.parametrize("criterion", ["mdl", "average-gain"])
def test_unsupervised_fit_equals_the_estimator(run_cli, criterion):
    run_cli(
        f"fit penguins.csv --unsupervised --criterion {criterion} --max-depth 2 -o m.json --report r.html"
    )
    frame = read_table("penguins.csv")
    model = UnsupervisedTree(criterion=criterion, max_depth=2).fit(frame)
    assert load("m.json") == model.tree_
    assert [int(row["leaf"]) for row in run_cli("predict m.json penguins.csv").rows] == [*model.apply(frame)]
    assert "no target" in run_cli("evaluate m.json penguins.csv", status=2).stderr


@pytest.mark.parametrize(
    "options", ["--target play", "--method id3", "--criterion gain", "--trace", "--cost a b 1"]
)
def test_supervised_options_are_rejected_without_a_target(run_cli, options):
    assert options.split()[0] in run_cli(f"fit weather.csv --unsupervised {options}", status=2).stderr


def test_average_gains_match_the_published_values(run_cli):
    assert run_cli("gains weather.csv").stdout.splitlines()[1].split()[:2] == ["temperature", "0.1702"]
    assert "0.1702" not in run_cli("gains weather.csv --where outlook=sunny").stdout


def test_impute_replaces_only_missing_values(run_cli):
    result, frame = run_cli("impute penguins.csv"), read_table("penguins.csv")
    input_rows = csv.DictReader(Path("penguins.csv").read_text().splitlines())
    for before, after in zip(input_rows, result.rows, strict=True):
        assert all(after[name] == text or text == "NA" for name, text in before.items())
    assert [row["sex"] for row in result.rows] == TreeImputer().fit_transform(frame)["sex"].tolist()
    n_missing = frame.isna().sum().sum()
    assert f"Imputed {n_missing} missing values" in result.stderr
    assert len(run_cli("impute penguins.csv --list").stdout.splitlines()) == n_missing


def test_saved_imputer_gives_equal_values_for_a_single_row(run_cli):
    run_cli("impute penguins.csv --save m.json -o imputed.csv")
    header, *rows = Path("penguins.csv").read_text().splitlines()
    single_row_output = run_cli("impute m.json -", stdin=f"{header}\n{rows[8]}\n".encode()).stdout
    assert (
        "NA" in rows[8]
        and single_row_output.splitlines()[1] == Path("imputed.csv").read_text().splitlines()[9]
    )
    assert "species" in run_cli("show m.json").stdout and " when" in run_cli("show m.json --rules").stdout
    assert "mdltree impute" in run_cli("predict m.json penguins.csv", status=2).stderr


def test_unsupervised_tree_adds_absent_columns(run_cli, loans_model):
    run_cli("fit penguins.csv --unsupervised -o m.json")
    (row,) = run_cli("impute m.json -", stdin=b"flipper_length_mm,body_mass_g\n225,5600\n").rows
    assert (row["species"], row["island"]) == ("Gentoo", "Biscoe") and row["year"].isdigit()
    assert "cannot impute" in run_cli("impute loans.json clean.csv", status=2).stderr


def test_anomalies_report_the_line_of_an_injected_value(run_cli, write_csv):
    rows = [("M", "no")] * 400 + [("F", "no"), ("F", "yes")] * 200
    assert (
        "No value is anomalous" in run_cli("anomalies", write_csv("t.csv", ["sex", "pregnant"], rows)).stdout
    )
    (line,) = run_cli(
        "anomalies", write_csv("t.csv", ["sex", "pregnant"], [*rows, ("M", "yes")])
    ).stdout.splitlines()
    assert line.startswith("line 802") and "pregnant = yes" in line


def test_imputed_value_has_the_unit_of_its_column(run_cli, write_csv):
    write_csv("t.csv", ["weight", "size"], [*([f"{row} kg", "ab"[row > 20]] for row in range(40)), ["", "b"]])
    assert run_cli("impute t.csv").rows[-1]["weight"].endswith(" kg")
