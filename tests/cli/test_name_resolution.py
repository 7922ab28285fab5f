"""Options that name columns, classes and values."""


def test_class_is_found_by_any_of_its_aliases(run_cli, write_csv):
    write_csv("t.csv", ["x", "y"], [[1, label] for label in ["Yes", "Yes", " yes", "YES", *["No"] * 9]])
    for costs in ("--cost yes no 5", "--class-weight yes=5"):
        run_cli(f"fit t.csv --target y -o m.json {costs}")
        assert run_cli("predict m.json t.csv").rows[0]["prediction"] == "Yes"


def test_ignore_list_does_not_exclude_the_target(run_cli):
    result = run_cli("fit penguins.csv --target species --ignore year,species,sex")
    assert result == run_cli("fit penguins.csv --target species --ignore year --ignore sex")


def test_misspelled_target_is_reported_before_parsing_values(run_cli, write_csv):
    write_csv("t.csv", ["day", "outcome"], [["01/02/2024", "a"]])
    assert "Did you mean 'outcome'" in run_cli("fit t.csv --target outcom", status=2).stderr


def test_ignored_required_column_is_not_reported_as_absent(run_cli):
    run_cli("fit weather.csv --target play --method id3 -o m.json")
    assert "--ignore" in run_cli("predict m.json weather.csv --ignore windy", status=2).stderr


def test_value_option_reports_every_absent_feature(run_cli):
    run_cli("fit weather.csv --target play --method id3 -o m.json")
    error = run_cli("explain m.json --value outlook=sunny", status=2).stderr
    assert all(text in error for text in ("'humidity'", "'windy'", "--value"))


def test_unsupported_where_operator_names_the_supported_ones(run_cli):
    for operator in ("<", ">="):
        assert "<= or >" in run_cli(f"gains penguins.csv --where year{operator}2008", status=2).stderr


def test_kind_option_is_suggested_only_without_a_saved_schema(run_cli, write_csv):
    rows = [[number, number > 20] for number in range(40)]
    run_cli("fit --target y -o m.json", write_csv("good.csv", ["x", "y"], rows))
    write_csv("bad.csv", ["x", "y"], [*rows, ["about 5", False]])
    assert "--kind 'x=category'" in run_cli("fit bad.csv --target y", status=2).stderr
    assert "--kind" not in run_cli("predict m.json bad.csv", status=2).stderr
