"""Two real processes on loopback, started by torchrun."""

import json
import os
import signal

import pytest
import safetensors.torch
import torch
from support import (
    LOOPBACK_INTERFACE,
    fine_checks,
    posix_only,
    scores,
    shapes,
    write_backbone,
    write_classes,
)

import partwise
from partwise.backbones.cache import FeatureCache

pytestmark = posix_only("forks its ranks, kills one, and names the loopback interface")

IMAGES = shapes(4, seed=5)[0]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", "2"]
LOOPBACK = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
FORKED = ["--start-method", "fork", "--run-path"]  # The ranks inherit torchrun's imports.
# The command itself, with notes on what each rank computes, scores and writes.
WATCHED = """
import json, os, signal, sys
from collections import Counter
from pathlib import Path
import safetensors.torch
from partwise.training import train
from partwise.inference.torch_engine import TorchEngine
from partwise.backbones import features
from partwise.apps.cli import main
from partwise.store import destination

notes, counts = f"{sys.argv.pop(1)}/rank-{os.environ['RANK']}", Counter()
Path(notes + ".pid").write_text(str(os.getpid()))
signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A forked rank has torchrun's handler.

def watch(owner, name, note):
    original = getattr(owner, name)
    def watched(*given, **named):
        note(result := original(*given, **named))
        return result
    setattr(owner, name, watched)

watch(features, "_as_record", lambda _: counts.update(features=1))
watch(TorchEngine, "of_examples", lambda found: counts.update(tested=len(found.scores)))
watch(destination, "write_model", lambda _: counts.update(written=1))
watch(train, "fit_model", lambda fit: safetensors.torch.save_file(
    {key: tensor.contiguous() for key, tensor in fit.learner.network.state_dict().items()}, notes
))
try:
    main()
finally:
    Path(notes + ".json").write_text(json.dumps(counts))
"""


@pytest.fixture(autouse=True)
def _on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK_INTERFACE)


def watched_training(folder, *options):
    (script := folder / "watched.py").write_text(WATCHED)
    command = (script, folder, "train", *options, "--device", "cpu", "--out", folder / "model")
    return [*map(str, command), "--json", "--verbose"]


@pytest.fixture
def train_together(python, tmp_path):
    def train(*options, start=FORKED):
        launcher = python(*TORCHRUN, *LOOPBACK, *start, *watched_training(tmp_path, *options))
        assert launcher.wait() == 0, launcher.stderr
        return checked_outcome(tmp_path, launcher.stdout, launcher.stderr)

    return train


def checked_outcome(folder, printed, messages):
    """Checks what holds for every run, and returns the model and each rank's counts."""
    assert messages.count("world size 2") == 1
    assert json.loads(printed)["scored_images"] == 24
    first, second = (safetensors.torch.load_file(folder / f"rank-{rank}") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    counts = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in (0, 1)]
    assert [rank.get("tested", 0) for rank in counts] == [24, 0]
    assert [rank.get("written", 0) for rank in counts] == [1, 0]
    assert not list(folder.glob(".model*"))
    return partwise.load(folder / "model"), counts


def test_without_noise_two_processes_compute_what_one_does(
    train_together, photos, backbone, tmp_path, monkeypatch
):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / "cache"))
    options = ("--backbone", backbone, "--image-size", 84, "--epochs", 4)
    settings = ("--set", "patch_dropout=0", "--set", "batch_size=9", "--set", "balance=0")
    settings += ("--set", "folds=2")
    together, counts = train_together(photos, *options, *settings)
    assert [rank["features"] for rank in counts] == [48 + 8, 48]  # The leader saves some again.
    assert FeatureCache.from_environment().usage().entries == 96 + 8
    settings = {"patch_dropout": 0, "batch_size": 9, "balance": 0, "folds": 2}
    alone = partwise.train(photos, backbone=backbone, image_size=84, epochs=4, settings=settings)
    assert scores(together, IMAGES) == pytest.approx(scores(alone, IMAGES), abs=2e-3)


def test_two_processes_move_to_the_view_that_wins(train_together, tmp_path):
    images, labels = fine_checks(24, 448)
    write_classes(tmp_path / "data/train", images[::2], labels[::2])
    write_classes(tmp_path / "data/test", images[1::2], labels[1::2])
    options = ("--backbone", write_backbone(tmp_path / "deep", blocks=2), "--epochs", 2)
    info = train_together(tmp_path / "data", *options, "--set", "folds=1")[0].info
    assert (info.view.depth, info.view.image_size, info.accuracy) == (1, (448, 448), 1)


def test_icaps_is_as_accurate_in_two_processes(train_together, photos, icaps_model):
    options = ("--method", "icaps", "--epochs", 10, "--set", "width=4", "--set", "batch_size=12")
    together, _ = train_together(photos, *options)
    assert together.info.accuracy == pytest.approx(
        partwise.load(icaps_model).info.accuracy, abs=0.1
    )


def test_a_killed_rank_ends_the_run_resumably(python, train_together, photos, tmp_path):
    options = (photos, "--epochs", 12, "--set", "width=0.25")
    checkpoint = tmp_path / ".model.partwise/checkpoints/final.checkpoint"
    launcher = python(*TORCHRUN, *LOOPBACK, *FORKED, *watched_training(tmp_path, *options))
    launcher.run_until(checkpoint.exists)
    os.kill(int((tmp_path / "rank-1.pid").read_text()), signal.SIGKILL)
    assert launcher.wait() != 0
    assert checkpoint.exists()
    assert not (tmp_path / "model").exists()

    # As users start it: each rank is a fresh interpreter.
    resumed, _ = train_together(*options, "--resume", start=())
    assert resumed.info.accuracy > 0.9
