"""Exported files beside their models, in float32 and in eight bits."""

import tempfile
from pathlib import Path

from results.lab import spread

CHECKED = 50


def differences(lab):
    for name in ("pets", "tissue"):
        model = lab.model(name)
        with tempfile.TemporaryDirectory() as folder:
            exact = model.export(Path(folder, "a.onnx"), check=spread(lab.images(name), CHECKED))
            small = model.export(Path(folder, "b.onnx"), int8=True)
        yield {
            "Data": name,
            "Largest difference in a score": f"{exact.score_difference:.0e}",
            "File": f"{exact.bytes / 1e6:.0f} MB",
            "In 8 bits": f"{small.bytes / 1e6:.0f} MB",
            "Labels that 8 bits change": f"{small.labels_changed} of {small.scored_images}",
            "Their accuracy": f"{100 * (small.int8_accuracy - small.accuracy):+.1f} points",
        }
