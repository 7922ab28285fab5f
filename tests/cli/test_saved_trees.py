"""show, export, explain and evaluate."""

import sqlite3
from pathlib import Path

import pytest

from mdltree import MDLTreeClassifier, evaluate, export, load, read_table
from tests.trees import make_chain_tree, make_random_tree


def test_show_output_equals_fit_output(run_cli, loans_model):
    assert run_cli("show loans.json").stdout in run_cli("fit clean.csv --target outcome").stdout
    assert run_cli("show loans.json --rules").stdout == export.to_rules(load(loans_model)) + "\n"
    assert f"{load(loans_model).bits.total:.1f}"[:-1] in run_cli("show loans.json --bits").stdout


@pytest.mark.parametrize("output_format", ["sql", "python", "pmml", "html", "svg", "dot", "text", "rules"])
def test_export_equals_the_library_function(run_cli, loans_model, output_format):
    assert (
        run_cli(f"export loans.json --to {output_format}").stdout.strip()
        == getattr(export, f"to_{output_format}")(load(loans_model)).strip()
    )


def test_format_is_inferred_from_the_extension(run_cli, loans_model):
    run_cli("export loans.json -o m.onnx")
    assert Path("m.onnx").read_bytes() == export.to_onnx(load(loans_model))
    run_cli("export loans.json -o m.png --layout top-down --max-leaves 2 --scale 1")
    assert Path("m.png").read_bytes() == export.to_png(load(loans_model), 2, "top-down", scale=1)
    assert "--to" in run_cli("export loans.json -o m.bin", status=2).stderr
    assert (
        "--dialect does not apply" in run_cli("export loans.json --to svg --dialect sqlite", status=2).stderr
    )


def test_exported_sql_agrees_with_predict(run_cli):
    run_cli("fit penguins.csv --target species -o m.json")
    database = sqlite3.connect(":memory:")
    read_table("penguins.csv").to_sql("birds", database)
    rows = database.execute(run_cli("export m.json --to sql --dialect sqlite --table birds").stdout)
    assert [row[0] for row in rows] == [
        row["prediction"] for row in run_cli("predict m.json penguins.csv").rows
    ]
    database.close()


def test_control_characters_in_data_are_escaped(run_cli, write_csv):
    name, categories = "[bold]x\x1b[2J", ["[red]a[/red]", "b\x1b]0;title\x07", "two\nlines"]
    write_csv("t.csv", [name, "y"], [(category, category) for category in categories * 30])
    for line in (
        "fit t.csv --target y -o m.json --trace",
        "show m.json --rules",
        "explain m.json t.csv",
        "explain m.json t.csv --rank",
        "evaluate m.json t.csv",
        "gains t.csv --target y",
    ):
        result = run_cli(line)
        assert "[red]a[/red]" in result.stdout
        assert not {"\x1b", "\x07"} & set(result.stdout + result.stderr)
    assert "\x1b" not in run_cli("fit t.csv --target y", "--\x1b[2J", status=2).stderr


@pytest.mark.parametrize("tree", [make_chain_tree(2_000), *map(make_random_tree, range(8))])
def test_show_prints_deep_and_random_trees(run_cli, tree):
    tree.save("m.json")
    assert export.to_text(tree) in run_cli("show m.json").stdout


def test_invalid_model_file_exits_2(run_cli, loans_model):
    Path(loans_model).write_bytes(Path(loans_model).read_bytes()[:300])
    for line in ("show loans.json", "predict clean.csv loans.json", "evaluate absent.json clean.csv"):
        assert "model" in run_cli(line, status=2).stderr


def test_explain_gives_equal_output_for_file_row_and_values(run_cli, loans_model):
    from_file = run_cli("explain loans.json clean.csv --row 2").stdout
    from_values = run_cli(
        "explain loans.json --value income=3,192.40 --value opened=2024-10-29 --value Région=SUD"
    )
    assert from_file == f"Row 2: {from_values.stdout}" and "income = 3192.4" in from_file
    assert run_cli("explain loans.json clean.csv").stdout.count("because") == 240
    assert "240 rows" in run_cli("explain loans.json clean.csv --row 241", status=2).stderr
    assert "'opened'" in run_cli("explain loans.json --value income=1", status=2).stderr
    assert len(run_cli("explain loans.json clean.csv --rank 7").stdout.splitlines()) == 2 + 7


@pytest.mark.parametrize("roles", [{}, {"group": "island"}, {"time": "year"}])
def test_cross_validation_equals_the_library_result(run_cli, roles):
    options = [f"--{role}={name}" for role, name in roles.items()]
    expected = evaluate(MDLTreeClassifier(), read_table("penguins.csv"), "species", n_folds=3, **roles)
    assert run_cli("evaluate penguins.csv --target species --folds 3", *options).stdout == f"{expected}\n"


def test_saved_tree_is_evaluated_on_a_weighted_test_set(run_cli, loans_model, write_csv):
    rows = [(1, "", "", "LATE", 6), (1, "", "", "repaid", 3), (1, "", "", "lost", 1), (1, "", "", "", 50)]
    write_csv("t.csv", ["income", "opened", "région", "Result", "n"], rows)
    result = run_cli("evaluate loans.json t.csv --target result --counts N")
    assert "40" in next(line for line in result.stdout.splitlines() if line.startswith("Error")).split()[1]
    assert "1 row with a missing target" in result.stderr
    assert "--effort does not apply" in run_cli("evaluate loans.json t.csv --effort 0", status=2).stderr
