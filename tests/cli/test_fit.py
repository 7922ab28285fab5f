import gzip
from pathlib import Path
from random import Random

import pytest

from mdltree import (
    ID3Classifier,
    MDLTreeClassifier,
    MDLTreeRegressor,
    QuinlanRivestClassifier,
    load,
    read_table,
)

DATA_DIRECTORY = Path(__file__).parents[1] / "data/files"
FILE_VARIANTS = sorted(
    {path.name for path in DATA_DIRECTORY.glob("*.csv")} - {"ragged-row.csv", "windows-1252.csv"}
)


def test_clean_file_gives_the_generating_tree(run_cli, loans_model):
    tree, output = load(loans_model), run_cli("fit clean.csv --target outcome")
    assert tree.n_leaves == 4
    assert {column.name for column in tree.tested_columns} == {"income", "opened", "région"}
    assert all(
        text in output.stdout for text in ("opened <= 202", "00501", "excluded: identifier", "null model")
    )
    assert "--use-identifiers" in output.stderr


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variants_give_equal_output_and_predictions(run_cli, name):
    clean = run_cli("fit clean.csv --target outcome").stdout
    assert run_cli("fit --target outcome -o m.json", DATA_DIRECTORY / name).stdout == clean
    labels = read_table("clean.csv")["outcome"].tolist()
    for variant in FILE_VARIANTS:
        assert [
            row["prediction"] for row in run_cli("predict m.json", DATA_DIRECTORY / variant).rows
        ] == labels


def test_read_errors_name_their_cause(run_cli):
    assert "line 101" in run_cli("fit --target outcome", DATA_DIRECTORY / "ragged-row.csv", status=2).stderr
    assert (
        "--encoding" in run_cli("fit --target outcome", DATA_DIRECTORY / "windows-1252.csv", status=2).stderr
    )
    decoded = run_cli("fit --target outcome --encoding cp1252", DATA_DIRECTORY / "windows-1252.csv")
    assert decoded.stdout == run_cli("fit clean.csv --target outcome").stdout


def test_standard_input_equals_a_file(run_cli):
    compressed = gzip.compress(Path("clean.csv").read_bytes())
    assert (
        run_cli("fit - --target OUTCOME", stdin=compressed).stdout
        == run_cli("fit clean.csv --target outcome").stdout
    )


@pytest.mark.parametrize(
    ("cells", "status", "expected"),
    [
        (["Yes", "Yes", "yes", " YES", "No"], 0, "2 categories: No, Yes"),
        (["AA", "Aa", "aa"], 2, "--case"),
        (["EU", "AS", "SA", "NA"], 0, "4 categories: AS, EU, NA, SA"),
        (["Mild", "None", "Severe"], 0, "3 categories: Mild, None, Severe"),
        (["1.5", "NA", "2.5"], 0, "20 missing values"),
        (["01/02/2023", "03/04/2023"], 2, "--date-format"),
        ([*map(str, range(7)), "about 5000", *map(str, range(52))], 2, "'about 5000' on line 9"),
    ],
)
def test_column_type_is_inferred_or_rejected(run_cli, write_csv, cells, status, expected):
    write_csv("t.csv", ["x", "y"], [(cells[row % len(cells)], "ab"[row % 2]) for row in range(60)])
    result = run_cli("fit t.csv --target y", status=status)
    assert expected in (result.stderr if status else result.stdout)


def test_rows_with_missing_target_are_excluded_and_counted(run_cli, write_csv):
    write_csv("t.csv", ["x", "y"], [(row % 5, ["a", "b", ""][row % 3]) for row in range(30)])
    output = run_cli("fit t.csv --target y").stdout
    assert "10 rows with a missing target" in output and "y: 20 rows" in output


@pytest.mark.parametrize(
    ("values", "options", "task"),
    [
        ([0, 1], "", "classification"),
        ([0.5, 2.5], "", "classification"),
        ([1, 2, 3, 4], "", "classification"),
        ([1.5, 2, 3], "", "regression"),
        (range(30), "", "regression"),
        ([0, 1], "--task regression", "regression"),
        (range(30), "--task classification", "classification"),
    ],
)
def test_task_is_inferred_unless_specified(run_cli, write_csv, values, options, task):
    write_csv("t.csv", ["x", "y"], [(row % 7, values[row % len(values)]) for row in range(120)])
    first_line = run_cli(f"fit t.csv --target y -o m.json {options}").stdout.splitlines()[0]
    assert load("m.json").task == task and task in first_line
    assert ("inferred" in first_line) == (not options)


def test_unique_valued_target_is_rejected_for_classification(run_cli, write_csv):
    write_csv("t.csv", ["x", "y"], [(row % 7, row * 1.5) for row in range(200)])
    assert "--task regression" in run_cli("fit t.csv --target y --task classification", status=2).stderr


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--effort 0 --max-leaf-nodes 4", MDLTreeClassifier(effort=0, max_leaf_nodes=4)),
        (
            "--tree-weight 2 --min-samples-leaf 9 --jobs 1",
            MDLTreeClassifier(tree_weight=2, min_samples_leaf=9),
        ),
        ("--max-depth 0", MDLTreeClassifier(max_depth=0)),
        ("--cost chinstrap Adelie 500", MDLTreeClassifier(costs={("Chinstrap", "Adelie"): 500})),
        ("--class-weight balanced", MDLTreeClassifier(class_weight="balanced")),
        ("--class-weight Gentoo=0.5", MDLTreeClassifier(class_weight={"Gentoo": 0.5})),
        (
            "--method id3 --criterion gain-ratio --min-gain 0.1",
            ID3Classifier(criterion="gain-ratio", min_gain=0.1),
        ),
        (
            "--method quinlan-rivest --structure bit-per-node",
            QuinlanRivestClassifier(structure="bit-per-node"),
        ),
        ("--task regression", MDLTreeRegressor()),
    ],
)
def test_options_give_the_same_tree_as_the_estimator(run_cli, options, model):
    frame, target = read_table("penguins.csv"), "body_mass_g" if "regression" in options else "species"
    run_cli(f"fit penguins.csv --target {target} -o m.json {options}")
    assert load("m.json") == model.fit(frame.drop(columns=target), frame[target]).tree_


def test_counts_equal_repeated_rows_and_relative_weights_do_not(run_cli, write_csv):
    rows = [("a", "yes", 30), ("a", "no", 2), ("b", "yes", 3), ("b", "no", 25)]
    write_csv("counted.csv", ["x", "y", "n"], rows)
    write_csv("repeated.csv", ["x", "y"], [(x, y) for x, y, n in rows for _ in range(n)])
    assert (
        run_cli("fit counted.csv --target y --counts n").stdout
        == run_cli("fit repeated.csv --target y").stdout
    )
    assert "1 leaf" in run_cli("fit counted.csv --target y --weights n").stdout


def test_only_and_ignore_select_features_and_keep_the_target(run_cli):
    run_cli("fit penguins.csv --target species --only island --only sex --ignore sex -o m.json")
    assert [column.name for column in load("m.json").columns] == ["island"]


def test_identifier_is_a_feature_only_with_use_identifiers(run_cli, write_csv):
    write_csv("t.csv", ["Id", "y"], [(row + 1, "ab"[row // 50]) for row in range(100)])
    assert "Id <=" not in run_cli("fit t.csv --target y").stdout
    assert "Id <= 50.5" in run_cli("fit t.csv --target y --use-identifiers").stdout


def test_noise_gives_one_leaf_with_an_explanation(run_cli, write_csv):
    generator = Random(0)
    write_csv("t.csv", [*"abcy"], [[generator.randrange(2) for _ in "abcy"] for _ in range(500)])
    assert "best rejected split" in run_cli("fit t.csv --target y").stdout


def test_conflicts_are_listed_with_line_numbers(run_cli, write_csv):
    write_csv("t.csv", ["x", "y"], [("a", ""), ("a", "yes"), ("b", "no"), ("a", "no")])
    assert "--conflicts" in run_cli("fit t.csv --target y").stdout
    output = run_cli("fit t.csv --target y --conflicts").stdout
    assert "line 3" in output and "line 5" in output and "line 4" not in output


def test_trace_and_gains_match_the_published_values(run_cli):
    assert "0.247" in run_cli("gains weather.csv --target play").stdout
    sunny = run_cli("gains weather.csv --target play --where Outlook=sunny").stdout
    assert "5 rows" in sunny and "0.971" in sunny
    assert sunny.splitlines()[2] in run_cli("fit weather.csv --target play --method id3 --trace").stdout
    assert (
        "bill_length_mm > 50: 52 rows"
        in run_cli("gains penguins.csv --target species --where bill_length_mm>50").stdout
    )


def test_report_is_cross_validated_and_contains_no_rows(run_cli, write_csv):
    run_cli("fit clean.csv --target outcome --report r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Stratified cross-validation in 5 folds" in page and "L0001" not in page and "5221.91" not in page
    write_csv("one.csv", ["x", "y"], [("a", "b")])
    assert "no cross-validation" in run_cli("fit one.csv --target y --report r.html").stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "--target"),
        ("--target outcom", "Did you mean 'outcome'"),
        ("--taget outcome", "maybe you meant --target"),
        ("--target outcome --method id3 --effort 0", "--effort does not apply"),
        ("--target outcome --min-gain 0", "--min-gain does not apply"),
        ("--target outcome --method id3 --group postcode", "--group does not apply"),
        ("--target outcome --max-depth -1", "--max-depth"),
        ("--target outcome --tree-weight nan", "--tree-weight"),
        ("--target outcome --cost late early 2", "'early' is not a class"),
        ("--target outcome --class-weight late=much", "--class-weight"),
        ("--target outcome --counts région", "requires a numeric column"),
        ("--target outcome --task regression", "outcome"),
        ("--target income --weights income", "both name"),
        ("--target income --method id3", "supports only classification"),
        ("--target income --trace", "--trace does not apply"),
        ("--target income --class-weight balanced", "--class-weight does not apply"),
        ("--target outcome -o -", "expected a file name"),
        ("--target outcome --jobs 0", "--jobs: expected an integer of at least 1, got '0'"),
        ("--target outcome --n-jobs 0", "maybe you meant --jobs"),
        ("--target outcome --method id4", "maybe you meant 'id3'"),
    ],
)
def test_usage_error_exits_2_and_names_the_cause(run_cli, options, expected):
    result = run_cli(f"fit clean.csv {options}", status=2)
    assert expected in result.stderr and not result.stdout


def test_gains_on_continuous_target_suggests_regression(run_cli, write_csv):
    write_csv("t.csv", ["x", "y"], [[row % 3, row / 8] for row in range(200)])
    assert "mdltree fit --task regression" in run_cli("gains t.csv --target y", status=2).stderr
