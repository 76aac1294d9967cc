"""`predict` beside the bare backbone, and a low precision beside float32."""

import os
import tempfile
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np
import torch
from timing import take_turns

import partwise
from partwise.data.decoding import decode
from partwise.model import bundle_of
from results.lab import spread

IMAGES, ROUNDS = 32, 3
ANSWER = ("label", "labels", "rejected", "reject_reason", "decision")


@torch.no_grad()
def throughput(lab):
    """The bare backbone gets pixels that are ready, and the others get files."""
    model, paths = lab.model("pets"), spread(lab.images("pets"), IMAGES)
    bundle = bundle_of(model)
    pixels = torch.from_numpy(np.stack([bundle.config.preprocessing(decode(x)) for x in paths]))
    with tempfile.TemporaryDirectory() as folder:
        exported = partwise.load(model.export(Path(folder, "a.onnx")).path)
        small = partwise.load(model.export(Path(folder, "b.onnx"), int8=True).path)
    sides = {
        "The bare backbone, in torch": lambda: [bundle.backbone(x) for x in pixels.split(8)],
        "`predict`": lambda: model.predict(paths),
        "`explain`": lambda: list(model.explain_each(paths, pictures=False)),
        "`predict` from an ONNX file": lambda: exported.predict(paths),
        "The same in 8 bits": lambda: small.predict(paths),
    }
    seconds = take_turns(1 + ROUNDS, *sides.values())[:, 1:]  # The first round compiles.
    for title, taken in zip(sides, seconds, strict=True):
        ratios = seconds[0] / taken
        extremes = f" ({ratios.min():.1f} to {ratios.max():.1f})" * bool(np.ptp(ratios))
        yield {
            "Work": title,
            "Time for an image": f"{1000 * np.median(taken) / len(paths):.0f} ms",
            "Throughput": f"{np.median(ratios):.1f}×{extremes}",
        }


def close_calls(lab):
    """Only a processor with a low precision has any."""
    for name in ("pets", "birds", "wild"):
        model, paths = lab.model(name), lab.images(name)
        default = model.predict(paths)
        with patch.dict(os.environ, PARTWISE_PRECISION="float32"):
            pairs = list(zip(default, model.predict(paths), strict=True))
        changed = sum(any(getattr(a, key) != getattr(b, key) for key in ANSWER) for a, b in pairs)
        moved = max(abs(a.scores[x] - b.scores[x]) for a, b in pairs for x in a.scores)
        yield {
            "Data": name,
            "Computed again": f"{mean(a.scores == b.scores for a, b in pairs):.0%}",
            "Answers changed": f"{changed} of {len(paths):,}",
            "Largest change in a score": f"{moved:.3f}",
        }
