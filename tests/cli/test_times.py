"""Times of day and durations are ordered, and the same data gives the same predictions in every format."""

import re
import shutil
from datetime import datetime, time, timedelta
from itertools import permutations
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mdltree import MDLTreeClassifier, TreeImputer, explain, load, read_table
from mdltree.data.clock import format_clock, parse_clock
from mdltree.errors import DataError

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
SUFFIXES = ("csv", "xlsx", "parquet", "jsonl")


@pytest.fixture(autouse=True)
def copy_files(working_directory):
    shutil.copytree(DATA_DIRECTORY / "units", ".", dirs_exist_ok=True)


def get_predictions(result):
    return [row["prediction"] for row in result.rows]


def write_frame(frame, path):
    """Write `frame` as a user of each format would. A workbook stores times and durations natively."""
    if path.endswith("xlsx"):
        workbook = openpyxl.Workbook()
        for row in [frame.columns, *frame.astype(object).itertuples(index=False)]:
            workbook.active.append([None if pd.isna(value) else value for value in row])
        workbook.save(path)
    elif path.endswith("jsonl"):
        frame.to_json(path, orient="records", lines=True, date_format="iso", double_precision=15)
    else:
        getattr(frame, f"to_{path.partition('.')[2]}")(path, index=False)


def test_durations_in_parquet_equal_those_of_a_frame(run_cli):
    frame = pd.read_parquet("durations.parquet")
    tree = MDLTreeClassifier().fit(frame[["wait"]], frame["y"]).tree_
    tree.save("model.json")
    assert get_predictions(run_cli("predict model.json durations.parquet")) == list(frame["y"])
    assert (
        f"wait <= {format_clock(tree.root.split.threshold)}"
        in run_cli("fit durations.parquet --target y").stdout
    )
    assert read_table("durations.parquet")["wait"].equals(frame["wait"])


def test_times_of_day_are_ordered_and_printed_as_times(run_cli):
    stdout = run_cli("fit time-of-day.csv --target y -o model.json").stdout
    tree, frame = load("model.json"), pd.read_csv("time-of-day.csv")
    assert tree.n_leaves == 3
    assert list(tree.predict(frame)) == list(tree.predict(read_table("time-of-day.csv"))) == list(frame["y"])
    thresholds = sorted(node.split.threshold for node in tree.nodes.values() if node.split)
    for threshold in thresholds:
        assert threshold % 60 == 0
        assert f"time <= {(datetime.min + timedelta(seconds=threshold)).time()}" in stdout
    for value in ("9:11:00 PM", time(21, 11)):
        assert "time = 21:11:00" in str(explain(tree, {"time": value}))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["9:11:00 PM", "12:05 a.m.", "12 PM"], [time(21, 11), time(0, 5), time(12)]),
        (["08:30", "23:59:59.25"], [time(8, 30), time(23, 59, 59, 250_000)]),
        (["26:00:01", "-1:30:00"], [timedelta(hours=26, seconds=1), timedelta(hours=-1.5)]),
        (["1 day, 0:00:05", "-1 days +23:00:00", "2 days"], [*map(timedelta, (0, 0, 2), (86_405, -3600, 0))]),
        (["PT36H", "P0DT0H1M30.5S"], [timedelta(hours=36), timedelta(seconds=90.5)]),
    ],
)
def test_clock_text_is_parsed(write_csv, texts, expected):
    assert list(read_table(write_csv("x.csv", ["x", "y"], [[text, 1] for text in texts]))["x"]) == expected


def test_durations_that_may_be_minutes_and_seconds_stop(write_csv):
    with pytest.raises(DataError, match=r"'1:02:03' and like '58:30'.*--kind"):
        read_table(write_csv("race.csv", ["x", "y"], [["58:30", 1], ["1:02:03", 2]]))


def test_clock_text_round_trips():
    rng = np.random.default_rng(0)
    for microseconds in rng.integers(-(10**14), 10**14, 500) // 10 ** rng.integers(0, 14, 500):
        seconds = int(microseconds) / 1e6
        assert parse_clock(format_clock(seconds)) == seconds
        assert pd.Timedelta(format_clock(abs(seconds))) == pd.Timedelta(microseconds=abs(microseconds))


def test_elapsed_hours_in_a_workbook_are_durations_and_dates_in_1900_are_dates():
    durations = pd.to_timedelta([1.5, 26, 2000, -2, None], unit="h").as_unit("us")
    frame = pd.DataFrame({"elapsed": durations, "born": pd.date_range("1900-04-01", periods=5)})
    write_frame(frame, "book.xlsx")
    pd.testing.assert_frame_equal(read_table("book.xlsx"), frame, check_dtype=False)


def test_an_imputed_duration_has_the_format_of_its_column(run_cli, write_csv):
    rows = [[f"{20 + index % 9}:{index % 60:02}", index] for index in range(100)]
    rows[50][0] = ""
    imputed = run_cli("impute", write_csv("hours.csv", ["x", "y"], rows)).rows[50]["x"]
    assert re.fullmatch(r"2\d:\d\d", imputed)


def test_a_few_times_as_the_target_keep_their_spelling(run_cli, write_csv):
    write_csv("slots.csv", ["x", "y"], [[index, "9:00" if index < 30 else "14:30"] for index in range(60)])
    run_cli("fit slots.csv --target y -o model.json")
    assert load("model.json").classes == ("14:30", "9:00")
    labels = [time(9)] * 30 + [time(14, 30, 0, 5)] * 30
    assert list(MDLTreeClassifier().fit(np.arange(60)[:, None], labels).predict([[0], [59]])) == labels[::59]


def make_shifts():
    """Return a table in which `shift` determines the time and the duration, which row 1 lacks."""
    is_late = np.arange(120) % 2 == 1
    return pd.DataFrame(
        {
            "shift": np.where(is_late, "late", "early"),
            "start": [
                None if index == 1 else time(21 if late else 6, 30) for index, late in enumerate(is_late)
            ],
            "length": pd.to_timedelta(np.where(is_late, 26, 8), unit="h").where(np.arange(120) != 1),
        }
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_imputed_times_keep_their_types_in_a_frame(convert):
    frame = convert(make_shifts())
    imputed = TreeImputer().fit(frame).imputer_.impute(frame)
    row = pa.table(imputed).slice(1, 1).to_pylist()[0]
    assert (row["start"], row["length"]) == (time(21, 30), timedelta(hours=26))


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_imputed_times_keep_their_types_in_a_file(run_cli, suffix, output):
    write_frame(make_shifts(), f"shifts.{suffix}")
    assert "start = 21:30:00" in run_cli(f"impute shifts.{suffix} --list -o {output}").stdout
    assert list(read_table(output).iloc[1]) == ["late", time(21, 30), timedelta(hours=26)]


@pytest.mark.parametrize(
    "name", ["frame-durations", "parquet-ticks", "text-times", "frame-times", "workbook"]
)
def test_format_1_models_of_times_predict_as_before(run_cli, name):
    """The released version fitted these models, and predicted every `y`. Never regenerate them."""
    minutes = range(0, 6000, 30)
    labels = ["lo" if minute < 3000 else "hi" for minute in minutes]
    values = [timedelta(minutes=minute) for minute in minutes]
    if name.endswith("times"):
        values = [time(9) if label == "lo" else time(17, 30) for label in labels]
    frame = pd.DataFrame({"x": [value.strftime("%H:%M") for value in values] if "text" in name else values})
    model_path = DATA_DIRECTORY / f"models/format-1/{name}.json"
    if name == "workbook":
        frame, labels = frame[60:], labels[60:]  # Above a day, every cell was a date.
    path = {"text-times": "rows.csv", "workbook": "rows.xlsx"}.get(name, "rows.parquet")
    write_frame(frame, path)
    tree = load(model_path)
    assert get_predictions(run_cli("predict", model_path, path)) == labels
    assert list(tree.predict(read_table(path, schema=tree.columns))) == labels
    if name.startswith("frame") or name == "text-times":
        assert list(tree.predict(frame)) == list(tree.predict(read_table(path))) == labels


def test_format_1_models_of_times_impute_as_before(run_cli):
    """The released version fitted one on the frame, and one on the ticks of its Parquet file."""
    frame = make_shifts().set_axis(["s", "t", "d"], axis="columns")
    imputed = load(DATA_DIRECTORY / "models/format-1/times-imputer.json").impute(frame)
    assert list(imputed.iloc[1]) == ["late", time(21, 30), timedelta(hours=26)]
    frame.astype({"d": "timedelta64[us]"}).to_parquet("rows.parquet")
    run_cli(
        "impute -o out.parquet", DATA_DIRECTORY / "models/format-1/ticks-unsupervised.json", "rows.parquet"
    )
    assert pd.read_parquet("out.parquet")["d"][1] == timedelta(microseconds=88_975_831_793)


def make_random_frame(seed, n_rows=150):
    """Return a table of every column type, with missing values, and a class that depends on three of them."""
    rng = np.random.default_rng(seed)
    ranks = rng.random((7, n_rows))
    seconds = pd.to_timedelta((ranks[2] * 86_399).round(), unit="s")
    columns = {
        "number": (ranks[0] * 10.0 ** rng.integers(1, 7) - 5).round(2),
        "count": (ranks[1] * 1000).astype(int),
        "time": (pd.Timestamp(0) + seconds).time,
        "duration": pd.to_timedelta((ranks[3] * rng.choice([3e3, 3e5, 3e7])).round(), unit="s"),
        "timestamp": pd.Timestamp("2020-01-01") + pd.to_timedelta((ranks[4] * 1e8).round(), unit="s"),
        "date": (pd.Timestamp("1960-01-01") + pd.to_timedelta((ranks[5] * 2e4).round(), unit="D")).date,
        "text": np.array(["north", "east", "south", "west"])[(ranks[6] * 4).astype(int)],
    }
    frame = pd.DataFrame(columns).mask(rng.random((n_rows, 7)) < 0.04)
    votes = (ranks[[(seed * 3 + offset) % 7 for offset in range(3)]] > 0.5).sum(axis=0)
    return frame.assign(y=np.where(votes >= 2, "high", "low"))


@pytest.mark.parametrize("seed", range(7))
def test_every_format_gives_the_same_model_and_predictions(run_cli, seed):
    frame, new_frame = make_random_frame(seed), make_random_frame(seed + 100, n_rows=40)
    MDLTreeClassifier().fit(frame.drop(columns="y"), frame["y"]).tree_.save("frame.json")
    expected = list(load("frame.json").predict(new_frame))
    assert len(set(expected)) == 2
    for suffix in SUFFIXES:
        write_frame(frame, f"training.{suffix}")
        write_frame(new_frame, f"new.{suffix}")
        run_cli(f"fit training.{suffix} --target y -o {suffix}.json")
    for fitted_from, scored_from in permutations(("frame", *SUFFIXES), 2):
        tree = load(f"{fitted_from}.json")
        if scored_from == "frame":
            assert list(tree.predict(new_frame)) == list(tree.predict(pl.from_pandas(new_frame))) == expected
        else:
            result = run_cli(f"predict {fitted_from}.json new.{scored_from}")
            assert get_predictions(result) == expected, (fitted_from, scored_from)
            assert list(tree.predict(read_table(f"new.{scored_from}"))) == expected
