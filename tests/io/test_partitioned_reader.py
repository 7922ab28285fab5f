"""Reading files in chunks gives the same table as reading one file with all their rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdltree.errors import DataError
from mdltree.io import ReadOptions, list_files, read_file
from mdltree.io.partitioned_reader import collect_table, read_files
from mdltree.runtime.executors.disk import DiskExecutor

LOAN_FILES = sorted((Path(__file__).parents[1] / "data/files").glob("*.csv"))


def read_partitioned(paths, task_bytes=40_000, **options):
    with DiskExecutor() as executor:
        executor.task_bytes = task_bytes
        partitioned = read_files(executor, list(map(str, paths)), ReadOptions(**options))
        return collect_table(executor, partitioned), partitioned.notes, len(partitioned.partitions)


def assert_reads_as(single_file, paths, **options):
    expected = read_file(single_file, ReadOptions(**options))
    table, notes, n_partitions = read_partitioned(paths, **options)
    assert n_partitions > 1
    assert table.columns == expected.table.columns
    np.testing.assert_equal(table.arrays, expected.table.arrays)
    assert notes == list(expected.notes)


@pytest.fixture
def frame():
    """Only the last rows determine the type or format of most of these columns."""
    last = np.arange(900) >= 890
    return pd.DataFrame(
        {
            "x": np.arange(900) / 8,
            "code": np.where(last, "007", "12"),
            "day": np.where(last, "25/01/2020", "03/01/2020"),
            "town": np.where(np.arange(900) < 300, "PARIS", "Paris"),
            "late": np.where(last, "here", ""),
            "grade": np.where(last, "2", np.where(np.arange(900) < 300, "10", "9")),
        }
    )


@pytest.mark.parametrize("path", LOAN_FILES, ids=lambda path: path.stem)
def test_partitioned_read_equals_sequential_read(path):
    options = {"encoding": "cp1252"} if "1252" in path.name else {}
    try:
        read_file(path, ReadOptions(**options))
    except DataError as error:
        with pytest.raises(DataError) as partitioned_error:
            read_partitioned([path], **options)
        assert str(error) in str(partitioned_error.value)
    else:
        assert_reads_as(path, [path], **options)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_schema_is_inferred_from_all_files(frame, tmp_path, suffix):
    pieces = [frame, frame[:300], frame[:0], frame[300:600][frame.columns[::-1]], frame[600:]]
    single_file, *partition_paths = paths = [tmp_path / f"{number}.{suffix}" for number in range(len(pieces))]
    for piece, path in zip(pieces, paths, strict=True):
        (piece.to_parquet if suffix == "parquet" else piece.to_csv)(path, index=False)
    assert_reads_as(single_file, partition_paths, kind=["grade=ordered"])
    assert_reads_as(single_file, [single_file], kind=["grade=ordered"])


def test_multiline_cells_are_never_split(frame, tmp_path):
    frame.assign(note="one\n1,2,3,4,5,6,7\n" * 3 + "two").to_csv(path := tmp_path / "notes.csv", index=False)
    assert_reads_as(path, [path])


def test_parse_error_has_the_file_name_and_absolute_line_number(frame, tmp_path):
    frame = frame.astype({"x": object})
    frame.loc[700, "x"] = "about 5000"
    frame.to_csv(path := tmp_path / "invalid.csv", index=False)
    with pytest.raises(DataError, match=r"invalid.csv.*'about 5000' on line 702"):
        read_partitioned([path])


def test_a_file_that_lacks_a_column_is_named(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.drop(columns="town").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(DataError, match=r"column 'town', but '.*b.csv' has none"):
        read_partitioned([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_directories_and_globs_list_each_file_once_and_report_skipped_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "d/b.csv",
        "d/a.parquet",
        "d/year=1/c.csv",
        "d/_SUCCESS",
        "d/.a.crc",
        "d/notes.txt",
        "[x].csv",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    paths, notes, partition_keys = list_files(["d", "d/*.csv", "[x].csv"], ReadOptions())
    assert paths == ["d/a.parquet", "d/b.csv", "d/year=1/c.csv", "[x].csv"]
    assert ["notes.txt" in notes[0], len(notes), partition_keys] == [True, 1, ("year",)]
    with pytest.raises(DataError, match="No file matches"):
        list_files(["d/*.tsv"], ReadOptions())


@pytest.mark.parametrize("file_rows", [1, 9])
def test_tiny_files_equal_their_concatenation(frame, tmp_path, file_rows):
    frame = frame[-20:].assign(weight=[f"{row}.5 kg" for row in range(20)])
    frame.to_csv(tmp_path / "whole.csv", index=False)
    paths = {tmp_path / f"{start}.csv": start for start in range(0, len(frame), file_rows)}
    for path, start in paths.items():
        frame[start : start + file_rows].to_csv(path, index=False)
    assert_reads_as(tmp_path / "whole.csv", paths)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_large_integers_never_collide_across_files(tmp_path, suffix):
    paths = [tmp_path / f"{part}.{suffix}" for part in range(2)]
    for part, path in enumerate(paths):
        frame = pd.DataFrame({"id": 2**60 + 1 + 4096 * (np.arange(30) + 30 * part), "stamp": 2**53 + part})
        getattr(frame, f"to_{suffix}")(path, index=False)
    with pytest.raises(DataError, match=r"'stamp'.*2\^53"):
        read_partitioned(paths)
    assert read_partitioned(paths, ignore=["stamp"])[0].n_rows == 60


@pytest.mark.parametrize("row_group_size", [7, 100])
def test_parquet_row_groups_are_read_once_and_in_order(frame, tmp_path, row_group_size):
    frame.to_parquet(path := tmp_path / "groups.parquet", row_group_size=row_group_size)
    assert_reads_as(path, [path])
