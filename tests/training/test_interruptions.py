"""Real processes that are killed, interrupted or out of room, and then resumed."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from support import assert_mentions, posix_only, refused, shapes, snapshot, write_classes

import partwise
from partwise.training.checkpoints import RESUMING

pytestmark = posix_only("sends POSIX signals")

SCRATCH = ["--epochs", "10", "--set", "width=0.25"]
# Runs the command, and kills itself just before the given call of a function.
DYING = """
import itertools, os, pkgutil, signal, sys
from partwise.apps.cli import main
owner, name, fatal_call = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), sys.argv.pop(1)
real, calls = getattr(owner, name), itertools.count(1)
def dying(*args, **kwargs):
    if next(calls) == int(fatal_call):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*args, **kwargs)
setattr(owner, name, dying)
main()
"""
CRAMPED = """
import resource, sys
from partwise.apps.cli import main
sys.dont_write_bytecode = True  # Python would cache half a module, and then fail to import it.
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
main()
"""


@pytest.fixture
def start(python):
    return partial(python, "-m", "partwise", "train")


@pytest.fixture
def killed_at(python):
    def train(owner, name, call, *arguments):
        child = python("-c", DYING, owner, name, call, "train", *arguments)
        assert child.wait() == -signal.SIGKILL, child.stderr

    return train


def await_checkpoint(child, out):
    folder = out.parent / f".{out.name}.partwise/checkpoints"
    child.run_until(lambda: list(folder.glob("*.checkpoint")))


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    """From a fresh interpreter, so that equal weights owe nothing to the children's one parent."""
    out = tmp_path_factory.mktemp("unbroken") / "model"
    command = [sys.executable, "-m", "partwise", "train", photos, "--out", out, *SCRATCH]
    subprocess.run(command, check=True)
    return out


@pytest.fixture
def out(patch_model, tmp_path):
    """A destination that holds an earlier model."""
    return shutil.copytree(patch_model, tmp_path / "model")


@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_stopped_run_keeps_the_old_model_and_resumes(start, photos, out, unbroken, name, status):
    arguments, before = (photos, "--out", out, "--force", *SCRATCH), snapshot(out)
    stopped = start(*arguments)
    await_checkpoint(stopped, out)
    stopped.send_signal(getattr(signal, name))
    assert stopped.wait() == status
    assert "Traceback" not in stopped.stderr
    assert snapshot(out) == before

    resumed = start(*arguments, "--resume")
    assert resumed.wait() == 0
    assert RESUMING in resumed.stderr
    assert weights(out) == weights(unbroken)
    assert list(out.parent.iterdir()) == [out]


def test_a_kill_between_the_two_renames_leaves_no_half_model(killed_at, photos, out, scratch_model):
    before = snapshot(out)
    killed_at(
        "partwise.store.destination", "move", 2, photos, "--out", out, "--force", "--epochs", 3
    )
    assert not out.exists()
    with refused("destination", out, "force"):
        partwise.load(scratch_model).save(out)
    assert snapshot(out) == before


def test_a_full_disk_fails_cleanly(python, photos, out):
    before = snapshot(out)
    child = python("-c", CRAMPED, "train", photos, "--out", out, "--force")
    assert child.wait() == 1
    assert_mentions(child.stderr, os.strerror(errno.EFBIG), "--resume")
    assert "Traceback" not in child.stderr
    assert snapshot(out) == before


def test_kills_in_extraction_and_in_a_fold_resume_to_the_same_model(
    start, killed_at, photos, backbone, tmp_path, monkeypatch
):
    def arguments(name):
        monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / f"{name}-cache"))
        options = ("--backbone", backbone, "--image-size", 56, "--epochs", 7, "--resume")
        return photos, "--out", tmp_path / name, *options, "--set", "batch_size=24"

    assert start(*arguments("whole")).wait() == 0
    killed_at("partwise.backbones.cache:FeatureCache", "put", 41, *arguments("broken"))
    killed_at("partwise.training.checkpoints:Checkpoint", "save", 11, *arguments("broken"))
    assert start(*arguments("broken")).wait() == 0
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    ids = {partwise.load(tmp_path / name).info.model_id for name in ("broken", "whole")}
    assert len(ids) == 1  # The id covers the calibration, and so the folds.


def test_resuming_with_other_data_or_settings_is_refused(killed_at, write, tmp_path):
    data, out = write_classes(tmp_path / "data", *shapes(6)), tmp_path / "model"
    killed_at("partwise.training.checkpoints:Checkpoint", "save", 3, data, "--out", out)
    with refused("resume", "epochs", 60, 5):
        partwise.train(data, out, epochs=5, resume=True)
    with refused("resume", "seed", 0, 1):
        partwise.train(data, out, seed=1, resume=True)
    write(f"data/masks/bar/{next(data.glob('bar/*')).name}", pixels=np.eye(28, dtype=bool))
    with refused("resume", "masks"):
        partwise.train(data, out, backbone="none", resume=True)
    shutil.rmtree(data / "masks")
    write_classes(data, shapes(1, seed=9)[0][:1], ["bar"])
    with refused("resume", "images"):
        partwise.train(data, out, resume=True)
    assert list(tmp_path.glob(".model.partwise/checkpoints/*.checkpoint"))


def test_a_second_run_aimed_at_the_same_folder_is_refused(start, photos, tmp_path, unbroken):
    first = start(photos, "--out", tmp_path / "model", *SCRATCH)
    await_checkpoint(first, tmp_path / "model")
    first.send_signal(signal.SIGSTOP)
    try:
        with refused("destination", tmp_path / "model"):
            partwise.train(photos, tmp_path / "model", force=True)
    finally:
        first.send_signal(signal.SIGCONT)
    assert first.wait() == 0
    assert weights(tmp_path / "model") == weights(unbroken)


def test_two_runs_share_one_cache(start, photos, backbone, tmp_path, monkeypatch, details):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / "cache"))
    options = ("--backbone", backbone, "--image-size", 56, "--epochs", 2, "--set", "folds=1")
    runs = [start(photos, "--out", tmp_path / name, *options) for name in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    partwise.train(photos, backbone=backbone, image_size=56, epochs=2, settings={"folds": 1})
    assert (96, 0) in [x.args for x in details.records if x.funcName == "extract_features"]
