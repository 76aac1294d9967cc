"""Stopping after any epoch of any stage changes nothing."""

from itertools import count

import pytest
from support import shapes

import partwise
from partwise.training.checkpoints import Checkpoint

DATA = shapes(8)
STAGED = {
    "epochs": 7,
    "baseline": True,
    "settings": {
        "width": 0.25,
        "batch_size": 8,
        "batch_norm": True,
        "warmup": 0.3,
        "loss": "margin",
        "margins": "0.1,0.3",
        "max_per_class": 2,
        "schedule": "plateau",
    },
}


@pytest.fixture(scope="module")
def unbroken():
    return partwise.train(DATA, **STAGED).info


def interrupt_after(epochs, out):
    real, calls = Checkpoint.save, count(1)

    def save(*arguments):
        real(*arguments)
        if next(calls) == epochs:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "save", save)
        with pytest.raises(KeyboardInterrupt):
            partwise.train(DATA, out, **STAGED)


@pytest.mark.parametrize("epochs", range(1, 10))
def test_the_resumed_model_is_the_unbroken_one(epochs, unbroken, tmp_path, monkeypatch):
    interrupt_after(epochs, tmp_path / "model")
    real, saves = Checkpoint.save, []
    monkeypatch.setattr(Checkpoint, "save", lambda *arguments: saves.append(real(*arguments)))
    resumed = partwise.train(DATA, tmp_path / "model", resume=True, **STAGED).info
    assert resumed.model_id == unbroken.model_id
    assert resumed.baseline_accuracy == unbroken.baseline_accuracy
    assert len(saves) == 14 - epochs


def test_a_damaged_checkpoint_starts_that_fit_again(unbroken, tmp_path, logged):
    interrupt_after(3, tmp_path / "model")
    (path,) = tmp_path.rglob("*.checkpoint")
    path.write_bytes(path.read_bytes()[:-50])
    resumed = partwise.train(DATA, tmp_path / "model", resume=True, **STAGED).info
    assert resumed.model_id == unbroken.model_id
    assert str(path) in logged.text
