"""Train with default settings, and print the figures that docs/results.md states.

    python benchmarks/accuracy.py DATA [DATA ...] [--seeds 0 1 2] [--out DIR] [--masks DIR]

Each DATA must have a test split. With no DATA, this times `partwise demo` instead.
Where DIR/NAME of --masks holds a set's masks, its boxes are tested as `audit` tests them.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import torch
import torch.nn.functional as F

import partwise
from partwise.analysis.audit.box_tests import run_box_tests
from partwise.backbones.preparation import PreparedData
from partwise.core.seeding import seeded
from partwise.data.spec import DataRequest
from partwise.model import bundle_of
from partwise.store.bundle import ModelBundle
from partwise.training.devices import join_processes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the models here")
    parser.add_argument("--masks", type=Path, help="a folder of masks for each set that has some")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        if not arguments.data:
            show("demo", time_demo(out))
        for data in arguments.data:
            masks = arguments.masks and arguments.masks / data.name
            masks = masks if masks and masks.is_dir() else None
            runs = [run(data, out / f"{data.name}-{seed}", seed, masks) for seed in arguments.seeds]
            keys = [key for key in runs[0] if all(key in one for one in runs)]
            show(f"{data.name}, mean", {key: mean(one[key] for one in runs) for key in keys})


def time_demo(out: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "partwise", "demo", "--json", "--out", str(out / "demo")]
    started = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return {"accuracy": json.loads(printed)["accuracy"], "seconds": time.perf_counter() - started}


def run(data: Path, folder: Path, seed: int, masks: Path | None) -> dict[str, float]:
    started = time.perf_counter()
    model = partwise.train(data, folder, seed=seed, force=True)
    info, seconds = model.info, time.perf_counter() - started
    figures = {"accuracy": info.accuracy, "calibration_error": model.metrics.calibration_error}
    figures |= {"epochs": info.epochs, "seconds": seconds}
    if info.baseline_accuracy is not None:
        bundle = bundle_of(model)
        # From the feature cache, which spares a second pass of the backbone.
        with bundle.encoded(DataRequest(data, masks=masks), join_processes("auto")) as encoded:
            figures |= {"baseline": info.baseline_accuracy, **readability(bundle, encoded)}
            figures |= boxes(bundle, encoded) if masks else {}
    show(f"{data.name}, seed {seed}, {info.view}", figures)
    return figures


@torch.no_grad()
def readability(bundle: ModelBundle, data: PreparedData) -> dict[str, float]:
    """How few and distinct the components are, and how each class's main one behaves on test."""
    classifier, test = bundle.engine.classifier, data.split("test")
    present, absent = classifier.plans()
    units = F.normalize(classifier.network.component_features().flatten(1))
    detections = test.collect(32, lambda batch: classifier.locate(batch.read()))[0]
    owners = present.argmax(0).unique().tolist()  # A class may be known only by what it lacks.
    mains = [(test.labels == label, detections[:, present[label].argmax()]) for label in owners]
    own = torch.stack([main[members].quantile(0.5) for members, main in mains])
    others = torch.stack([main[~members].quantile(0.5) for members, main in mains])
    return {
        "components": len(units),
        "without_box": sum(part.whole_image for part in bundle.config.parts),
        "most_per_class": int((present + absent > 0).sum(1).max()),
        "highest_cosine": float((units @ units.T).triu(1).max()),
        "own_lowest": float(own.min()),
        "others_highest": float(others.max()),
    }


def boxes(bundle: ModelBundle, data: PreparedData) -> dict[str, float]:
    """How often the top box is near the mask, and each class's gap lost by hiding boxes."""
    with seeded(0):
        found = run_box_tests(bundle, data, data.split("test"))
    figures = {"near_mask": found.pointing.near.share}
    for name, one in found.faithfulness.per_class.items():
        if one.passed is not None:
            figures |= {f"{name}_top": one.evidence_drop, f"{name}_random": one.random_drop}
    return figures


def show(title: str, figures: dict[str, float]) -> None:
    print(f"{title}:", *(f"{key}={value:.4g}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
