"""The commands on counts with an exposure, and on survival times."""

import pandas as pd
import pytest

import mdltree
from tests.event_tables import FEATURES, make_leukemia_frame, make_segment_frame

ROLES = {
    "poisson": ("--task poisson --target claims --exposure years", ["claims", "years"]),
    "survival": ("--task survival --target days --event died", ["days", "died"]),
}


@pytest.mark.parametrize("task", ROLES)
def test_a_streamed_fit_equals_a_fit_in_memory(run_cli, task):
    options, targets = ROLES[task]
    frame = make_segment_frame(1500)[FEATURES + targets]
    frame[:700].to_csv("first.csv", index=False)
    frame[700:].to_csv("second.csv", index=False)
    run_cli(f"fit first.csv second.csv {options} -o memory.json --report report.html")
    run_cli(f"fit first.csv second.csv {options} -o streamed.json --memory 1K")
    tree = mdltree.load("memory.json")
    assert tree == mdltree.load("streamed.json")
    assert (tree.task, tree.n_leaves, list(tree.schema)) == (task, 3, FEATURES)
    assert "Null model" in run_cli("evaluate memory.json first.csv").stdout
    run_cli("edit memory.json first.csv second.csv --refit -o refitted.json")
    assert mdltree.load("refitted.json").predict(frame) == pytest.approx(tree.predict(frame))
    for command in (
        "predict memory.json first.csv --reasons 2",
        "monitor memory.json first.csv",
        "compare memory.json streamed.json first.csv",
    ):
        assert run_cli(command).stdout


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), (False, True)])
def test_a_saved_survival_tree_predicts_and_is_evaluated(run_cli, labels):
    frame = make_leukemia_frame()
    frame.assign(relapse=[labels[value] for value in frame.relapse]).to_csv("trial.csv", index=False)
    run_cli("fit trial.csv --target weeks --event relapse -o model.json")
    run_cli("predict model.json trial.csv --times 8,23 -o out.csv")
    last_row = pd.read_csv("out.csv").iloc[-1]
    assert last_row[["median_survival", "survival_8", "survival_23"]].tolist() == pytest.approx(
        [8, 8 / 21, 0]
    )
    output = run_cli("evaluate model.json trial.csv --horizon 8").stdout
    assert "Brier score at 8" in output and "0.690" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--task survival", "requires --event"),
        ("--task regression --exposure relapse", "exposure applies only to counts"),
        ("--event relapse --method model-tree", "requires the method 'mdl'"),
        ("--event arm", "event column 'arm' is ambiguous"),
    ],
)
def test_invalid_options_are_rejected(run_cli, options, message):
    make_leukemia_frame().to_csv("trial.csv", index=False)
    assert message in run_cli(f"fit trial.csv --target weeks {options}", status=2).stderr
