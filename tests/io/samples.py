"""Synthetic tables with known values, and functions that save and read them."""

import csv
import random
from datetime import datetime, timedelta

import numpy as np

from mdltree.data.schema import from_microseconds
from mdltree.io import ReadOptions, read_file


def make_sample(seed, n_rows=60):
    """Return columns of Python values, with None for a missing value."""
    rng = random.Random(seed)

    def make_column(make_value, missing_fraction=0.1):
        return [None if rng.random() < missing_fraction else make_value() for _ in range(n_rows)]

    def make_chooser(*categories):
        return lambda: rng.choice(categories)

    return {
        "id": [f"K{row:05}" for row in range(n_rows)],
        "amount": make_column(lambda: round(rng.uniform(-3, 9) * 10 ** rng.randint(1, 6), 2)),
        "count": make_column(lambda: rng.randint(0, 5000)),
        "opened": make_column(lambda: datetime(2021, 1, 1) + timedelta(days=rng.randint(0, 1000))),
        "postcode": make_column(make_chooser("02134", "00501", "10001")),
        "région": make_column(make_chooser("Sud", "Île de France", 'The "Nord", east; west')),
        "outcome": make_column(make_chooser("late", "repaid"), missing_fraction=0),
    }


def format_value(value):
    return "" if value is None else f"{value:%Y-%m-%d}" if isinstance(value, datetime) else str(value)


def make_rows(columns, format_cell=lambda name, value: format_value(value)):
    cells = [[format_cell(name, value) for value in values] for name, values in columns.items()]
    return [list(columns), *map(list, zip(*cells, strict=True))]


def save_csv(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def save_excel(path, **sheets):
    import xlsxwriter

    settings = {"default_date_format": "yyyy-mm-dd", "strings_to_formulas": False}
    with xlsxwriter.Workbook(path, settings) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def decode_table(table):
    """Convert `table` to the representation of `make_sample`."""

    def decode_value(column, value):
        if column.is_categorical:
            return None if value < 0 else column.levels[value]
        return None if np.isnan(value) else from_microseconds(value) if column.kind == "date" else value

    pairs = zip(table.columns, table.arrays, strict=True)
    return {column.name: [decode_value(column, value) for value in array.tolist()] for column, array in pairs}


def read_values(path, schema=None, **options):
    return decode_table(read_file(path, ReadOptions(**options), schema).table)
