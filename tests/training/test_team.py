"""Two real processes on loopback, started by torchrun."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import safetensors.torch
import torch
from support import scores, shapes

import partwise
from partwise.backbones.cache import FeatureCache

IMAGES = shapes(4, seed=5)[0]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
LOOPBACK = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
# The command itself, with notes on what each rank computes, scores and writes.
WATCHED = """
import json, os, sys
from collections import Counter
import safetensors.torch
from partwise.api import assessing, fitting
from partwise.backbones import features
from partwise.cli import app
from partwise.store import destination

notes, counts = f"{sys.argv[1]}/rank-{os.environ['RANK']}", Counter()

def watch(owner, name, note):
    original = getattr(owner, name)
    def watched(*given):
        note(result := original(*given))
        return result
    setattr(owner, name, watched)

watch(features, "_compute", lambda _: counts.update(features=1))
watch(assessing.Assessor, "of_examples", lambda found: counts.update(tested=len(found.scores)))
watch(destination, "write_model", lambda _: counts.update(written=1))
watch(fitting.Fitter, "final", lambda learner: safetensors.torch.save_file(
    {key: one.contiguous() for key, one in learner.network.state_dict().items()}, notes
))
app(sys.argv[2:], standalone_mode=False)
json.dump(counts, open(notes + ".json", "w"))
"""


def torchrun(*arguments, **options):
    command = [*TORCHRUN, *LOOPBACK, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(command, env=environment, text=True, **options)


def train_together(folder, *options):
    """Checks what holds for every run, and returns the model and each rank's counts."""
    (script := folder / "watched.py").write_text(WATCHED)
    command = (script, folder, "train", *options, "--device", "cpu", "--out", folder / "model")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with torchrun(*command, "--json", **pipes) as process:
        printed, messages = process.communicate()
    assert process.returncode == 0, messages
    assert messages.count("world size 2") == 1
    assert json.loads(printed)["scored_images"] == 24
    first, second = (safetensors.torch.load_file(folder / f"rank-{rank}") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    counts = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in (0, 1)]
    assert [one.get("tested", 0) for one in counts] == [24, 0]
    assert [one.get("written", 0) for one in counts] == [1, 0]
    assert not list(folder.glob(".model*"))
    return partwise.load(folder / "model"), counts


def test_without_noise_two_processes_compute_what_one_does(photos, backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / "cache"))
    options = ("--backbone", backbone, "--image-size", 84, "--epochs", 4)
    settings = ("--set", "patch_dropout=0", "--set", "batch_size=9", "--set", "balance=0")
    together, counts = train_together(tmp_path, photos, *options, *settings)
    assert [one["features"] for one in counts] == [48, 48]
    assert FeatureCache.from_environment().usage().entries == 96
    settings = {"patch_dropout": 0, "batch_size": 9, "balance": 0}
    alone = partwise.train(photos, backbone=backbone, image_size=84, epochs=4, settings=settings)
    assert scores(together, IMAGES) == pytest.approx(scores(alone, IMAGES), abs=2e-3)


def test_icaps_is_as_accurate_in_two_processes(photos, icaps_model, tmp_path):
    options = ("--method", "icaps", "--epochs", 10, "--set", "width=4", "--set", "batch_size=12")
    together, _ = train_together(tmp_path, photos, *options)
    assert together.info.accuracy == pytest.approx(
        partwise.load(icaps_model).info.accuracy, abs=0.1
    )


def test_a_killed_rank_ends_the_run_resumably(photos, tmp_path):
    options = (photos, "--epochs", 60, "--set", "width=0.25")
    checkpoint = tmp_path / ".model.partwise/checkpoints/Training.checkpoint"
    command = ("-m", "partwise", "train", *options, "--device", "cpu", "--out", tmp_path / "model")
    with torchrun(*command, stderr=subprocess.DEVNULL) as process:
        while not checkpoint.exists():
            assert process.poll() is None
            time.sleep(0.01)
        ranks = psutil.Process(process.pid).children()
        next(one for one in ranks if one.environ().get("RANK") == "1").send_signal(signal.SIGKILL)
        assert process.wait(120) != 0
    assert checkpoint.exists()
    assert not (tmp_path / "model").exists()
    resumed, _ = train_together(tmp_path, *options, "--resume")
    assert resumed.info.accuracy > 0.9
