"""Train with default settings, and print the figures that docs/results.md states.

    python benchmarks/accuracy.py DATA [DATA ...] [--seeds 0 1 2] [--out DIR]

Each DATA must have a test split. With no DATA, this times `partwise demo` instead.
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
from partwise.api.preparation import cached_features
from partwise.data import load_pixels, open_dataset
from partwise.store.folder import read_model
from partwise.training.devices import form_team


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the models here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        if not arguments.data:
            show("demo", time_demo(out))
        for data in arguments.data:
            runs = [run(data, out / f"{data.name}-{seed}", seed) for seed in arguments.seeds]
            show(f"{data.name}, mean", {key: mean(one[key] for one in runs) for key in runs[0]})


def time_demo(out: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "partwise", "demo", "--json", "--out", str(out / "demo")]
    started = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return {"accuracy": json.loads(printed)["accuracy"], "seconds": time.perf_counter() - started}


def run(data: Path, folder: Path, seed: int) -> dict[str, float]:
    started = time.perf_counter()
    model = partwise.train(data, folder, seed=seed, force=True)
    info, seconds = model.info, time.perf_counter() - started
    figures = {"accuracy": info.accuracy, "calibration_error": model.metrics.calibration_error}
    figures |= {"epochs": info.epochs, "seconds": seconds}
    if info.baseline_accuracy is not None:
        figures |= {"baseline": info.baseline_accuracy, **readability(model, folder, data)}
    show(f"{data.name}, seed {seed}", figures)
    return figures


@torch.no_grad()
def readability(model: partwise.Model, folder: Path, data: Path) -> dict[str, float]:
    """How few and distinct the components are, and how each class's main one behaves on test."""
    network = model.network
    positive, negative = (weights.sum((1, 3, 4)) for weights in network.reasoning.weights())
    units = F.normalize(network.component_features().flatten(1))
    detections, labels = test_detections(network, folder, data)
    mains = list(enumerate(detections[:, positive.argmax(1)].T))
    own = torch.stack([main[labels == label].quantile(0.5) for label, main in mains])
    others = torch.stack([main[labels != label].quantile(0.5) for label, main in mains])
    return {
        "most_per_class": int((positive + negative > 0).sum(1).max()),
        "highest_cosine": float((units @ units.T).triu(1).max()),
        "own_median": float(own.median()),
        "own_lowest": float(own.min()),
        "others_median": float(others.median()),
        "others_highest": float(others.max()),
    }


def test_detections(
    network: torch.nn.Module, folder: Path, data: Path
) -> tuple[torch.Tensor, torch.Tensor]:
    """From the feature cache, which spares a second pass of the backbone."""
    contents, dataset = read_model(folder), open_dataset(data)
    config, rows = contents.config, dataset.rows("test")
    size = {key: getattr(config.preprocessing, key) for key in ("height", "width", "channels")}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        survey, preprocessing, pixels = load_pixels(dataset, **size, folder=Path(name))
        features = cached_features(
            contents.backbone,
            pixels,
            survey,
            preprocessing,
            config.input_shape,
            Path(name),
            form_team("auto"),
        )
        whiten = contents.backbone.whitening
        batches = (features[rows[start : start + 32]] for start in range(0, len(rows), 32))
        detections = torch.cat([network.detect(whiten(one)).amax((2, 3)) for one in batches])
    return detections, torch.from_numpy(dataset.labels_for(config.classes, rows))


def show(title: str, figures: dict[str, float]) -> None:
    print(f"{title}:", *(f"{key}={value:.4g}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
