"""Real processes that are killed, interrupted or out of room, and then resumed."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import shapes, snapshot, write_classes

import partwise

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

SCRATCH = ["--epochs", "24", "--set", "width=0.25"]
# Runs the command, and kills itself just before the given call of a function.
DYING = """
import itertools, os, pkgutil, signal, sys
from partwise.cli import main
owner, name, fatal_call = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), sys.argv.pop(1)
real, calls = getattr(owner, name), itertools.count(1)
def dying(*args, **kwargs):
    if next(calls) == int(fatal_call):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*args, **kwargs)
setattr(owner, name, dying)
main()
"""


def start(*arguments, program=("-m", "partwise"), **options):
    command = [sys.executable, *program, "train", *map(str, arguments)]
    # One thread, so that two runs at once don't starve each other.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
        **options,
    )


def finish(process):
    _, messages = process.communicate(timeout=240)
    return process.returncode, messages


def killed_at(owner, name, call, *arguments):
    status, messages = finish(start(*arguments, program=("-c", DYING, owner, name, str(call))))
    assert status == -signal.SIGKILL, messages


def await_checkpoint(process, out):
    while not list(out.parent.glob(f".{out.name}.partwise/checkpoints/*.checkpoint")):
        assert process.poll() is None, finish(process)
        time.sleep(0.005)


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "model"
    assert finish(start(photos, "--out", out, *SCRATCH))[0] == 0
    return out


@pytest.fixture
def out(patch_model, tmp_path):
    """A destination that holds an earlier model."""
    return shutil.copytree(patch_model, tmp_path / "model")


@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_stopped_run_keeps_the_old_model_and_resumes(photos, out, unbroken, name, status):
    arguments, before = (photos, "--out", out, "--force", *SCRATCH), snapshot(out)
    process = start(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    await_checkpoint(process, out)
    process.send_signal(getattr(signal, name))
    stopped, messages = finish(process)
    assert stopped == status
    assert "Traceback" not in messages
    assert snapshot(out) == before

    status, messages = finish(start(*arguments, "--resume"))
    assert status == 0
    assert "Resuming" in messages
    assert weights(out) == weights(unbroken)
    assert list(out.parent.iterdir()) == [out]


def test_a_kill_between_the_two_renames_leaves_no_half_model(photos, out, scratch_model):
    before = snapshot(out)
    killed_at("pathlib:Path", "rename", 2, photos, "--out", out, "--force", "--epochs", 3)
    assert not out.exists()
    with pytest.raises(partwise.InputError, match="already holds a model"):
        partwise.load(scratch_model).save(out)
    assert snapshot(out) == before


def test_a_full_disk_fails_cleanly(photos, out):
    import resource

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    before = snapshot(out)
    status, messages = finish(start(photos, "--out", out, "--force", preexec_fn=limit_files))
    assert status == 1
    assert "Free some space" in messages
    assert "Traceback" not in messages
    assert snapshot(out) == before


def test_kills_in_extraction_and_in_a_fold_resume_to_the_same_model(
    photos, backbone, tmp_path, monkeypatch
):
    def arguments(name):
        monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / f"{name}-cache"))
        options = ("--backbone", backbone, "--image-size", 56, "--epochs", 7, "--resume")
        return photos, "--out", tmp_path / name, *options

    assert finish(start(*arguments("whole")))[0] == 0
    killed_at("partwise.backbones.cache:FeatureCache", "put", 41, *arguments("broken"))
    killed_at("partwise.training.checkpoints:Checkpoint", "save", 11, *arguments("broken"))
    assert finish(start(*arguments("broken")))[0] == 0
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    ids = {partwise.load(tmp_path / name).info.model_id for name in ("broken", "whole")}
    assert len(ids) == 1  # The id covers the calibration, and so the folds.


def test_resuming_with_other_data_or_settings_is_refused(tmp_path):
    data, out = write_classes(tmp_path / "data", *shapes(6)), tmp_path / "model"
    killed_at("partwise.training.checkpoints:Checkpoint", "save", 3, data, "--out", out)
    with pytest.raises(partwise.InputError, match="epochs was 60 and is now 5"):
        partwise.train(data, out, epochs=5, resume=True)
    with pytest.raises(partwise.InputError, match="seed was 0 and is now 1"):
        partwise.train(data, out, seed=1, resume=True)
    write_classes(data, shapes(1, seed=9)[0][:1], ["bar"])
    with pytest.raises(partwise.InputError, match="checksum of images was"):
        partwise.train(data, out, resume=True)
    assert list(tmp_path.glob(".model.partwise/checkpoints/*.checkpoint"))


def test_a_second_run_aimed_at_the_same_folder_is_refused(photos, tmp_path, unbroken):
    first = start(photos, "--out", tmp_path / "model", *SCRATCH)
    await_checkpoint(first, tmp_path / "model")
    first.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(partwise.InputError, match="Another run is writing"):
            partwise.train(photos, tmp_path / "model", force=True)
    finally:
        first.send_signal(signal.SIGCONT)
    assert finish(first)[0] == 0
    assert weights(tmp_path / "model") == weights(unbroken)


def test_two_runs_share_one_cache(photos, backbone, tmp_path, monkeypatch, logged):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / "cache"))
    options = ("--backbone", backbone, "--image-size", 56, "--epochs", 2)
    runs = [start(photos, "--out", tmp_path / name, *options) for name in "ab"]
    assert [finish(run)[0] for run in runs] == [0, 0]
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    partwise.train(photos, backbone=backbone, image_size=56, epochs=2)
    assert "96 cached, 0 to compute" in logged.text
