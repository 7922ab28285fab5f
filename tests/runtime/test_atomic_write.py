import errno
import os
import stat
from pathlib import Path

import pytest

from mdltree.errors import MDLTreeError
from mdltree.runtime.atomic_write import atomic_write, reject_overwriting_input


def write_text(path, text):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text)


def test_failed_write_preserves_the_existing_file(tmp_path):
    write_text(tmp_path / "out", "old")
    with pytest.raises(MDLTreeError, match="No space"), atomic_write(tmp_path / "out") as temporary_path:
        temporary_path.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_new_file_has_the_default_mode_and_replaced_file_keeps_its_mode(tmp_path):
    (tmp_path / "default").write_text("")
    write_text(tmp_path / "out", "old")
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "default").stat().st_mode
    (tmp_path / "out").chmod(0o640)
    write_text(tmp_path / "out", "new")
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o640


def test_symbolic_link_is_preserved(tmp_path):
    (tmp_path / "link").symlink_to("file")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").read_text() == "new"


def test_pipe_is_written_and_not_replaced():
    read_descriptor, write_descriptor = os.pipe()
    write_text(f"/dev/fd/{write_descriptor}", "new")
    os.close(write_descriptor)
    with open(read_descriptor) as pipe:
        assert pipe.read() == "new"


def test_missing_parent_and_directory_target_raise(tmp_path):
    with pytest.raises(MDLTreeError, match="Create its directory"):
        write_text(tmp_path / "missing" / "out", "")
    with pytest.raises(MDLTreeError, match="is a directory"):
        write_text(tmp_path, "")


def test_output_that_is_a_hard_link_to_an_input_is_rejected(tmp_path):
    for name in ("data", "other"):
        (tmp_path / name).write_text("")
    os.link(tmp_path / "data", tmp_path / "alias")
    reject_overwriting_input(tmp_path / "other", tmp_path / "data", tmp_path / "absent", None)
    with pytest.raises(MDLTreeError, match="also an input"):
        reject_overwriting_input(tmp_path / "alias", tmp_path / "other", tmp_path / "data")


@pytest.mark.parametrize("method", ["touch", "chmod"])
def test_interrupt_leaves_no_temporary_file(method, tmp_path, monkeypatch):
    write_text(tmp_path / "out", "old")
    original = getattr(Path, method)

    def call_and_interrupt(*args, **kwargs):
        original(*args, **kwargs)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, method, call_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_text(tmp_path / "out", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
