"""One table from fit through report, SQL, drift and comparison, on the command line."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

LOANS = Path(__file__).parents[2] / "examples/loans.csv"


@pytest.mark.parametrize("method", ["mdl", "model-tree"])
def test_table_goes_from_fit_to_comparison(run_cli, method):
    loans = pd.read_csv(LOANS)
    loans[:1200].to_csv("train.csv", index=False)
    (later := loans[1200:]).to_csv("later.csv", index=False)
    later.assign(income=1.6 * later.income).drop(columns="status").to_csv("scaled.csv", index=False)

    run_cli(
        f"fit train.csv --target status --method {method} -o model.json --report report.html --resamples 2"
    )
    has_splits = len(json.loads(Path("model.json").read_text())["nodes"]) > 1
    assert ("2 bootstrap resamples" in Path("report.html").read_text()) == has_splits

    predicted = pd.DataFrame(run_cli("predict model.json later.csv --reasons 2 --reasons-for bad").rows)
    with closing(sqlite3.connect(":memory:")) as connection:
        later.to_sql("loans", connection, index=False)
        query = run_cli("export model.json --to sql --dialect sqlite --table loans").stdout
        assert pd.read_sql(query, connection).prediction.tolist() == predicted.prediction.tolist()
    first, second = (pd.to_numeric(predicted[f"reason_{rank}_shap"]) for rank in (1, 2))
    assert first.min() > 0 and not (second > first).any()
    assert (predicted.reason_1[predicted.records == "yes"] == "records").mean() > 0.5

    stable = json.loads(run_cli("monitor model.json later.csv --max-psi 0.1 --json").stdout)
    assert stable["backtest"]["error"] == pytest.approx((predicted.prediction != predicted.status).mean())
    assert "above --max-psi" in run_cli("monitor model.json scaled.csv --max-psi 0.1", status=3).stderr
    command = "monitor model.json - --reference train.csv --json --report drift.html"
    shifted = json.loads(run_cli(command, stdin=Path("scaled.csv").read_bytes()).stdout)
    assert [name for name, column in shifted["columns"].items() if column["psi"] > 0.1] == ["income"]
    assert shifted["backtest"] is None and "Large shift in income" in Path("drift.html").read_text()

    run_cli("fit train.csv --target status --max-depth 1 -o stump.json")
    command = "compare stump.json model.json later.csv --json -o changes.csv --report comparison.html"
    comparison, changes = json.loads(run_cli(command).stdout), pd.read_csv("changes.csv")
    assert changes.new_prediction.tolist() == predicted.prediction.tolist()
    assert changes.changed.equals(changes.old_prediction != changes.new_prediction)
    assert comparison["changed_fraction"] == pytest.approx(changes.changed.mean())
    assert comparison["differences"][1]["interval"]["high"] < 0
    assert "Rules that differ" in Path("comparison.html").read_text()


def test_monitor_reports_the_scale_that_stops_predict(run_cli, write_csv):
    masses = np.random.default_rng(0).uniform(40, 100, 200).round(1)
    write_csv(
        "kg.csv", ["mass", "size"], [[f"{mass} kg", "large" if mass > 70 else "small"] for mass in masses]
    )
    write_csv("grams.csv", ["mass"], [[1000 * mass] for mass in masses])
    run_cli("fit kg.csv --target size -o model.json")
    run_cli("predict model.json grams.csv", status=2)
    assert "kg" in run_cli("monitor model.json grams.csv").stdout
    assert "another unit" in run_cli("monitor model.json grams.csv --max-psi 99", status=3).stderr
    run_cli("monitor model.json grams.csv --max-psi 99 --assume-units")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("monitor loans.json clean.csv --reference -", "cannot be a pipe"),
        ("monitor loans.json clean.csv --target absent", "absent"),
        ("monitor loans.json clean.csv --report clean.csv", "clean.csv"),
        ("compare loans.json loans.json clean.csv --tolerance 1", "only to regression"),
        ("predict loans.json clean.csv --reasons 1 --reasons-for absent", "not a class"),
        ("predict loans.json clean.csv --reasons-for absent", "without --reasons"),
    ],
)
def test_usage_errors_are_explained(run_cli, loans_model, command, message):
    assert message in run_cli(command, status=2).stderr
