"""Identifiers, copies and groups on the command line."""

from pathlib import Path

import pandas as pd
import pytest

from mdltree import load
from tests.training.test_dependence import make_continuous_table, make_visits

INPUTS = Path(__file__).parents[1] / "data/inputs"


def test_a_pandas_index_is_not_a_feature(run_cli):
    result = run_cli("fit --target y -o csv.json", INPUTS / "pandas-index.csv")
    assert result.stderr.count("Excluded as identifiers: 'column 1'") == 1
    assert "10.0%" in run_cli("evaluate csv.json", INPUTS / "pandas-index-new.csv").stdout
    frame = pd.read_csv(INPUTS / "pandas-index.csv", index_col=0)
    frame.set_axis([*range(59), 70]).to_parquet("indexed.parquet")
    run_cli("fit indexed.parquet --target y -o parquet.json")
    assert load("parquet.json").nodes == load("csv.json").nodes


def test_the_row_number_of_a_file_without_a_header_is_not_a_feature(run_cli):
    run_cli("fit --header-row 0 --target x2 -o tree.json", INPUTS / "row-number.data")
    assert [column.name for column in load("tree.json").tested_columns] == ["x1"]


def test_id3_splits_on_an_identifier_with_a_warning(run_cli):
    result = run_cli("fit --target y --method id3", INPUTS / "day-column.csv")
    assert "12 leaves" in result.stdout and "splits on 'Day'" in result.stderr


def test_copies_are_reported_once_unless_they_are_counts(run_cli):
    X, y = make_continuous_table(500)
    pd.concat([X.assign(y=y)] * 5).to_csv("joined.csv", index=False)
    result = run_cli("evaluate joined.csv --target y")
    assert result.stderr.count("effective sample size is 500") == 1 and "in one fold" in result.stdout
    assert "effective" not in run_cli("fit joined.csv --target y --counts -o literal.json").stderr
    assert load("literal.json").n_leaves > 30


@pytest.mark.parametrize("is_streamed", [False, True])
def test_fit_uses_groups_without_a_report(run_cli, monkeypatch, is_streamed):
    monkeypatch.setattr("mdltree.cli.commands.fit.requires_partitioning", lambda *_: is_streamed)
    X, groups, rng = make_visits(1)
    X.assign(patient=groups, y=(rng.random(200) < 0.5)[groups]).to_csv("visits.csv", index=False)
    result = run_cli("fit visits.csv --target y --group patient")
    assert "One leaf" in result.stdout and f"{len(X):,} rows" in result.stdout
    assert "effective sample size" in result.stdout
