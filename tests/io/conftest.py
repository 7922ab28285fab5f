import pytest

from tests.io.samples import read_values, save_csv


@pytest.fixture
def write_file(tmp_path):
    def save(text, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.fixture
def read_column(tmp_path):
    """A function that saves `texts` as the column `x` and returns its parsed values."""

    def read(texts, separator=",", schema=None, **options):
        rows = [["row", "x"], *([f"r{number}", text] for number, text in enumerate(texts))]
        return read_values(save_csv(tmp_path / "column.csv", rows, delimiter=separator), schema, **options)[
            "x"
        ]

    return read


@pytest.fixture
def force_large_csv(monkeypatch):
    from mdltree.io.formats import csv, large_csv

    monkeypatch.setattr(csv, "_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(csv, "_LARGE_FILE_BYTES_PER_COLUMN", 0)
    monkeypatch.setattr(large_csv, "_BATCH_ROWS", 30)
