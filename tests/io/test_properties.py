"""Seeded property tests: formatted samples round-trip, and corrupt files give a table or a `DataError`."""

import csv
import gzip
import json
import random
from datetime import datetime

import pandas as pd
import pytest

from mdltree.errors import DataError
from mdltree.io import raw_batch, read_file
from tests.io.samples import format_value, make_rows, make_sample, read_values, save_csv, save_excel
from tests.io.test_formats import ARFF

DATE_FORMATS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%Y/%m/%d 00:00",
    "%m/%d/%y",
]
INSERTED_TOKENS = [
    *"\",;\t\n\r \0'\\{}%@=-.e0",
    "\r\n",
    "NA",
    "é",
    "1,5",
    "007",
    "1e999",
    "1_0",
    "99/99/9999",
    "\xa0",
    "nan",
]


def make_formatted_rows(columns, rng):
    decimal_separator, thousands_separator = rng.choice(
        [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")]
    )
    template = rng.choice(["{}", "{}", "{} €", "€{}", "{}%", " {} "])
    date, missing_token = (
        rng.choice(DATE_FORMATS),
        rng.choice(["", " ", "NA", "N/A", "null", "?", "-", "#N/A", "NaN"]),
    )

    def format_cell(name, value):
        if value is None:
            return missing_token
        if isinstance(value, datetime):
            return value.strftime(date)
        if isinstance(value, str):
            return rng.choice([value.upper(), f" {value} "]) if name != "id" and rng.random() < 0.1 else value
        text = f"{value:,.2f}" if name == "amount" else f"{value:,}"
        text = text.translate({ord("."): decimal_separator, ord(","): thousands_separator})
        return template.format(text) if name == "amount" else text

    rows = make_rows(columns, format_cell)
    for _ in range(rng.randint(0, 2)):
        rows.insert(rng.randint(1, len(rows)), rng.choice([[], [""] * len(columns)]))
    titles = rng.choice([[], [["Loan book"]], [["Loans, 2024", *[""] * 6], [], ["Exported", "2024-05-01"]]])
    footer = rng.choice([[], [], [["Total", "12", *[""] * 5]], [[], ["Figures are provisional"]]])
    return titles + rows + footer


def save_formatted_csv(path, seed):
    rng = random.Random(seed)
    dialect = {
        "delimiter": rng.choice(",;\t|"),
        "lineterminator": rng.choice(["\n", "\r\n", "\r"]),
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
    return save_csv(
        path, make_formatted_rows(make_sample(seed), rng), rng.choice(["utf-8", "utf-8-sig"]), **dialect
    )


def corrupt_bytes(content, rng):
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(content) + 1)
        inserted = rng.choice([rng.choice(INSERTED_TOKENS).encode()] * 6 + [b"", rng.randbytes(1)])
        content = content[:index] + inserted + content[index + rng.choice([0, 0, 0, 1, 1, 5, 40, 10**6]) :]
    return content


def read_or_get_error(path):
    try:
        return read_values(path)
    except DataError as error:
        return str(error)


def test_formatted_csv_round_trips(tmp_path):
    for seed in range(150):
        assert read_values(save_formatted_csv(tmp_path / "a.csv", seed)) == make_sample(seed), seed


def test_formatted_large_csv_round_trips(tmp_path, force_large_csv):
    for seed in range(20):
        assert read_values(save_formatted_csv(tmp_path / "a.csv", seed)) == make_sample(seed), seed


def test_formatted_workbook_round_trips(tmp_path):
    for seed in range(20):
        path = save_excel(
            tmp_path / "a.xlsx", data=make_formatted_rows(make_sample(seed), random.Random(seed))
        )
        assert read_values(path) == make_sample(seed), seed


def iter_corrupt_files(directory, n_files):
    clean = save_csv(directory / "clean.csv", make_rows(make_sample(0)), lineterminator="\n").read_bytes()
    for seed in range(n_files):
        path = directory / f"{seed}.csv"
        path.write_bytes(corrupt_bytes(clean, random.Random(seed)))
        yield path


def test_plain_number_fast_path_changes_no_result(tmp_path, monkeypatch):
    outcomes = {path: read_or_get_error(path) for path in iter_corrupt_files(tmp_path, 300)}
    monkeypatch.setattr(raw_batch, "parse_plain_numbers", lambda *_: None)
    for path, expected in outcomes.items():
        assert read_or_get_error(path) == expected, path.name


def test_large_csv_fast_path_changes_no_result(tmp_path, request):
    outcomes = {path: read_or_get_error(path) for path in iter_corrupt_files(tmp_path, 60)}
    request.getfixturevalue("force_large_csv")
    for path, expected in outcomes.items():
        assert read_or_get_error(path) == expected, path.name


@pytest.mark.parametrize(
    "late_cell", ["1.7", "007", " 007", "1_0", "n/a", "1,5", "$4", "about 5", "+-1", "1e3", "-"]
)
def test_cell_after_the_sample_is_parsed_as_in_a_small_file(tmp_path, request, late_cell):
    path = save_csv(
        tmp_path / "a.csv", [["a", "b"], *([row, 1] for row in range(100)), [late_cell, 1], [3, 1]]
    )
    expected = read_or_get_error(path)
    request.getfixturevalue("force_large_csv")
    assert read_or_get_error(path) == expected


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "arff", "jsonl", "parquet", "xlsx"])
def test_corrupt_file_gives_a_table_or_a_data_error(tmp_path, suffix):
    columns, path = make_sample(0, 12), tmp_path / f"a.{suffix}"
    text = save_csv(tmp_path / "clean.csv", make_rows(columns)).read_bytes()
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    clean = {
        "csv": lambda: text,
        "csv.gz": lambda: gzip.compress(text, mtime=0),
        "arff": ARFF.encode,
        "jsonl": lambda: "\n".join(json.dumps(record, default=format_value) for record in records).encode(),
        "parquet": pd.DataFrame(columns).to_parquet,
        "xlsx": lambda: save_excel(path, data=make_rows(columns)).read_bytes(),
    }[suffix]()
    n_rejected = 0
    for seed in range(40 if suffix in ("parquet", "xlsx") else 400):
        path.write_bytes(corrupt_bytes(clean, random.Random(seed)))
        try:
            batch = read_file(path)
        except DataError:
            n_rejected += 1
            continue
        assert all(len(array) == batch.table.n_rows for array in batch.table.arrays), seed
    assert n_rejected > 0
