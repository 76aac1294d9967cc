"""Files appear whole, also on Windows and macOS, and a killed run leaves nothing for good."""

import errno
import os
import time
from pathlib import Path

import pytest
from support import snapshot

from partwise.core import files
from partwise.core.files import is_inside, partial_beside, write_atomically


def left_by_a_kill(path, *, folder=False):
    with partial_beside(path) as partial:
        pass
    if folder:
        partial.mkdir()
    (partial / "half" if folder else partial).write_bytes(b"half")
    return partial


@pytest.mark.parametrize("folder", [False, True])
def test_the_next_run_deletes_what_a_killed_one_left(tmp_path, folder):
    left_by_a_kill(tmp_path / "model.onnx", folder=folder)
    write_atomically(tmp_path / "model.onnx", b"whole")
    assert snapshot(tmp_path) == {"model.onnx": b"whole"}


def test_another_files_partial_is_deleted_only_once_it_is_old(tmp_path):
    partial, own = left_by_a_kill(tmp_path / "other.onnx"), tmp_path / ".mine.partial"
    own.write_bytes(b"mine")
    write_atomically(tmp_path / "model.onnx", b"whole")
    assert partial.exists()
    for path in (partial, own):
        os.utime(path, (0, 0))
    write_atomically(tmp_path / "model.onnx", b"whole")
    assert snapshot(tmp_path) == {"model.onnx": b"whole", own.name: b"mine"}


def test_an_error_names_the_users_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"page\.html"):
        write_atomically(tmp_path / "absent/page.html", b"")


def hold_open(monkeypatch, times):
    """Refuse some renames, as Windows does while another program has the file open."""
    real, refusals = Path.replace, iter(range(times))

    def replace(source, target):
        if next(refusals, None) is None:
            return real(source, target)
        error = PermissionError(errno.EACCES, "Access is denied")
        error.winerror = 5
        raise error

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(time, "sleep", lambda _: None)


def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, monkeypatch):
    hold_open(monkeypatch, len(files._PAUSES))
    write_atomically(tmp_path / "page.html", b"new")
    assert snapshot(tmp_path) == {"page.html": b"new"}


def test_a_file_that_stays_open_is_named_and_kept(tmp_path, monkeypatch):
    (tmp_path / "page.html").write_bytes(b"old")
    hold_open(monkeypatch, 100)
    with pytest.raises(PermissionError, match=r"page\.html"):
        write_atomically(tmp_path / "page.html", b"new")
    assert snapshot(tmp_path) == {"page.html": b"old"}


@pytest.mark.parametrize("other", ["CAF\xc9", "cafe\u0301"])
def test_a_folder_is_recognised_however_the_disk_lets_it_be_spelled(tmp_path, monkeypatch, other):
    (folder := tmp_path / "caf\xe9").mkdir()
    (tmp_path / other).mkdir(exist_ok=True)
    assert is_inside(folder / "model", folder)
    assert is_inside(tmp_path / other / "model", folder) == folder.samefile(tmp_path / other)
    monkeypatch.setattr(Path, "samefile", lambda *_: True)
    assert is_inside(tmp_path / other / "model", folder)
    assert not is_inside(tmp_path, folder)
    assert not is_inside(tmp_path / "beside", folder)
