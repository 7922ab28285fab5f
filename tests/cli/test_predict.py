import math
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdltree import load, read_table
from mdltree.io.reader import BATCH_ROWS, read_batches

HEADER = ["income", "opened", "région"]


def test_output_keeps_input_text_and_appends_predictions(run_cli, loans_model):
    result, tree, frame = run_cli("predict loans.json clean.csv"), load(loans_model), read_table("clean.csv")
    input_lines = Path("clean.csv").read_text(encoding="utf-8").splitlines()
    assert all(
        output.startswith(line + ",")
        for line, output in zip(input_lines, result.stdout.splitlines(), strict=True)
    )
    assert list(result.rows[0])[6:] == ["prediction", "probability_late", "probability_repaid", "leaf"]
    assert [int(row["leaf"]) for row in result.rows] == tree.apply(frame).tolist()
    assert [float(row["probability_late"]) for row in result.rows] == tree.predict_proba(frame)[:, 0].tolist()


def test_regression_output_has_a_prediction_interval(run_cli):
    run_cli("fit penguins.csv --target body_mass_g -o m.json")
    run_cli("predict m.json penguins.csv -o out.parquet")
    scored = pd.read_parquet("out.parquet")
    assert np.array_equal(scored["prediction"], load("m.json").predict(read_table("penguins.csv")))
    assert ((scored["low"] < scored["prediction"]) & (scored["prediction"] < scored["high"])).all()


def test_only_used_features_are_required_in_any_order_and_case(run_cli, loans_model, write_csv):
    write_csv("t.csv", ["RÉGION", "extra", "OPENED", "INCOME"], [("SUD", "?", "2024-06-01", 3000)])
    result = run_cli("predict loans.json t.csv")
    assert result.rows[0]["prediction"] == "late" and "not seen in training" not in result.stderr
    write_csv("t.csv", ["région", "opened"], [("Sud", "2024-06-01")])
    assert "'income'" in run_cli("predict loans.json t.csv", status=2).stderr


def test_prediction_is_independent_of_the_other_rows(run_cli, loans_model, write_csv):
    threshold = load(loans_model).root.split.conditions[0].threshold
    incomes = (math.nextafter(threshold, 0), threshold, math.nextafter(threshold, math.inf), "")
    rows = [(income, "2023-01-01", region) for income in incomes for region in ("", "Nord", "Ouest")]
    batch_rows = run_cli("predict loans.json", write_csv("t.csv", HEADER, rows)).rows
    assert [row["prediction"] for row in batch_rows] == ["late"] * 6 + ["repaid"] * 3 + ["late"] * 3
    for row, expected in zip(rows, batch_rows, strict=True):
        assert run_cli("predict loans.json", write_csv("t.csv", HEADER, [row])).rows == [expected]
        assert f"Leaf {expected['leaf']}:" in run_cli("explain loans.json t.csv").stdout


def test_one_warning_counts_unseen_categories_of_all_batches(run_cli, loans_model, write_csv):
    write_csv("t.csv", HEADER, [(3000, "2023-01-01", "Ouest"), (3000, "2023-01-01", "Sud")] * BATCH_ROWS)
    warnings = run_cli("predict loans.json t.csv -o out.csv").stderr
    assert warnings.count("not seen in training") == 1 and f"{BATCH_ROWS:,} in 'région'" in warnings


def test_peak_memory_is_independent_of_file_size(run_cli, loans_model, write_csv, monkeypatch):
    monkeypatch.setattr("mdltree.cli.tables.read_batches", partial(read_batches, batch_rows=500))
    peaks = []
    for n_batches in (5, 20):
        write_csv("t.csv", HEADER, ((row, "2023-01-01", "Sud") for row in range(n_batches * 500)))
        tracemalloc.start()
        run_cli("predict loans.json t.csv -o out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.4 * peaks[0]


def test_empty_input_gives_only_a_header(run_cli, loans_model, write_csv):
    assert run_cli("predict loans.json", write_csv("t.csv", HEADER, [])).stdout.count("\n") == 1


@pytest.mark.parametrize(("options", "expected"), [("", "'=SUM(A1)"), ("--raw", "=SUM(A1)")])
def test_spreadsheet_formula_is_escaped_unless_raw(run_cli, loans_model, write_csv, options, expected):
    write_csv("t.csv", [*HEADER, "note"], [(3000, "2023-01-01", "Sud", "=SUM(A1)")])
    result = run_cli(f"predict loans.json t.csv {options}")
    assert result.rows[0]["note"] == expected and ("apostrophe" in result.stderr) == (not options)


def test_error_in_later_batch_preserves_existing_output(run_cli, loans_model, write_csv):
    write_csv(
        "t.csv",
        HEADER,
        [(3000, "2023-01-01", "Sud")] * (BATCH_ROWS + 5) + [("lots", "2023-01-01", "Sud")] + [(1, "", "")],
    )
    Path("out.csv").write_text("previous")
    assert "'lots'" in run_cli("predict loans.json t.csv -o out.csv", status=2).stderr
    assert Path("out.csv").read_text() == "previous" and not list(Path().glob(".mdltree*"))


def test_control_characters_are_escaped_only_on_a_terminal(run_cli, write_csv, monkeypatch):
    run_cli("fit --target y -o m.json", write_csv("t.csv", ["note", "y"], [["\x1b[2J", "a"], ["plain", "b"]]))
    assert run_cli("predict m.json t.csv").rows[0]["note"] == "\x1b[2J"
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert run_cli("predict m.json t.csv").rows[0]["note"] == r"\x1b[2J"
