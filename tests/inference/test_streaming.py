"""Two real processes on loopback, started by torchrun, share one list of images."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from support import LOOPBACK_INTERFACE, posix_only

pytestmark = posix_only("keeps its ranks on the loopback interface, which it names")

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
LOOPBACK = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
# The commands themselves and training's first stage, with notes on what each rank decodes.
WATCHED = """
import json, os, sys
from pathlib import Path
import numpy as np
from partwise.backbones import pixels
from partwise.backbones.preprocessing import Preprocessing
from partwise.apps.cli import app
from partwise.data import decoding
from partwise.data.sources import open_dataset
from partwise.inference import engine
from partwise.training.devices import join_processes

model, data, folder = sys.argv[1:]
notes, opened = {}, decoding._opened
engine.MOST_PER_BATCH, pixels._EXCHANGED_VALUES = 5, 20_000  # Several turns, and a ragged last one.

def noting(step):
    notes[step] = []
    decoding._opened = lambda image: notes[step].append(str(image)) or opened(image)

dataset, to = open_dataset(data), Preprocessing(28, 28, 1)
(private := Path(folder, os.environ["RANK"], "alone")).mkdir(parents=True)
survey, _, alone = pixels.load_pixels(dataset, to, private)

noting("predict")
notes["status"] = app(["predict", model, f"{data}/test", "--json"], standalone_mode=False)
noting("evaluate")
app(["evaluate", model, data, "--skip-bad", "--json"], standalone_mode=False)
noting("train")
processes = join_processes("cpu", distributed=True)
shared, _, together = pixels.load_pixels(dataset, to, private.parent, processes)
np.testing.assert_equal(vars(shared), vars(survey))
assert together[np.flatnonzero(survey.readable)].equal(alone[np.flatnonzero(survey.readable)])
private.with_name("notes.json").write_text(json.dumps(notes))
"""


def test_each_image_is_decoded_once_and_answered_once(run, scratch_model, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    (data / "test/cross/broken.png").write_bytes(b"no image")
    Image.open(data / "test/bar/0.png").resize((90, 60)).convert("RGB").save(
        data / "test/bar/0.png"
    )
    (script := tmp_path / "watched.py").write_text(WATCHED)
    done = subprocess.run(
        [*TORCHRUN, *LOOPBACK, script, scratch_model, data, tmp_path],
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    *rows, metrics = map(json.loads, done.stdout.splitlines())
    alone = run("predict", scratch_model, data / "test", "--json", status=3).stdout.splitlines()
    for row, expected in zip(rows, map(json.loads, alone), strict=True):
        assert (row["path"], row.get("error")) == (expected["path"], expected.get("error"))
        assert row.get("scores", {}) == pytest.approx(expected.get("scores", {}), abs=1e-5)
    alone = json.loads(
        run("evaluate", scratch_model, data, "--skip-bad", "--json", status=3).stdout
    )
    for field in ("images", "confusion", "skipped"):
        assert metrics[field] == alone[field]

    first, second = (json.loads((tmp_path / f"{rank}/notes.json").read_text()) for rank in (0, 1))
    assert (first["status"], second["status"]) == (3, None)
    for step, folder in (("predict", "test"), ("evaluate", "test"), ("train", "")):
        assert sorted(first[step] + second[step]) == sorted(
            map(str, (data / folder).rglob("*.png"))
        )
        assert len(first[step]) - len(second[step]) == 1
