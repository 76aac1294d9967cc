"""`--out` never loses a model, or anything else."""

import errno
import shutil
from itertools import count
from pathlib import Path

import pytest
from support import refused, snapshot

import partwise
from partwise.store.destination import claim


@pytest.fixture
def model(scratch_model):
    return partwise.load(scratch_model)


@pytest.fixture
def occupied(patch_model, tmp_path):
    return shutil.copytree(patch_model, tmp_path / "model")


def test_a_model_is_replaced_only_by_force(model, occupied):
    before = snapshot(occupied)
    with refused("destination", occupied, "`force=True`"):
        model.save(occupied)
    assert snapshot(occupied) == before
    model.save(occupied, force=True)
    assert partwise.load(occupied).info.model_id == model.info.model_id
    assert list(occupied.parent.iterdir()) == [occupied]


@pytest.mark.parametrize("name", ["notes.txt", "examples/mine.png"])
def test_not_even_force_deletes_other_files_in_a_model(model, occupied, name):
    (occupied / name).write_text("mine")
    before = snapshot(occupied)
    with refused("destination", name):
        model.save(occupied, force=True)
    assert snapshot(occupied) == before


@pytest.mark.parametrize("name", ["out", "out/config.json", "out/report.html"])
def test_a_file_or_a_look_alike_is_not_a_model(model, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(partwise.InputError):
        model.save(tmp_path / "out", force=True)
    assert snapshot(tmp_path) == {name: b"{}"}


def test_a_folder_in_use_by_another_run_is_refused(model, tmp_path):
    with claim(tmp_path / "m", force=False), refused("destination", tmp_path / "m"):
        model.save(tmp_path / "m")
    model.save(tmp_path / "m")
    assert partwise.load(tmp_path / "m").classes == model.classes


def test_saving_needs_nothing_that_windows_lacks(model, occupied, monkeypatch):
    monkeypatch.delattr(Path, "is_mount")
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)  # As if all were still open.
    for _ in range(2):
        model.save(occupied, force=True)
    assert partwise.load(occupied).info.model_id == model.info.model_id


@pytest.mark.parametrize("operation", ["write_bytes", "replace"])
def test_a_full_disk_at_any_step_leaves_the_previous_model(model, occupied, operation):
    before, real = snapshot(occupied), getattr(Path, operation)

    def failing_at(step):
        calls = count()

        def perhaps_fail(*arguments):
            if next(calls) == step:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        return perhaps_fail

    for step in range(2 if operation == "replace" else len(snapshot(model.info.model))):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, operation, failing_at(step))
            with pytest.raises(OSError, match="No space"):
                model.save(occupied, force=True)
        assert snapshot(occupied) == before
