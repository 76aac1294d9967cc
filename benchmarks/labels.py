"""Train for several labels with default settings, and print the figures that docs/labels.md states.

    python benchmarks/labels.py accuracy DATA [--seeds 0 1 2] [--out DIR] [--image-size H W]
    python benchmarks/labels.py speed DATA MODEL [--images 32] [--rounds 5]

DATA needs a test split. `speed` compares MODEL with a single-label model of the same view.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import torch

import partwise
from partwise.data.sources import open_dataset
from partwise.data.sources.options import TableOptions

RIVAL_IMAGES = 40  # It only has to run, so it needn't be good.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the models here")
    parser.add_argument("--image-size", nargs=2, type=int, help="by default, training chooses")
    parser.add_argument("--images", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if given.what == "speed":
        show("Speed", speed(given.data, partwise.load(given.model), given.images, given.rounds))
        return
    with tempfile.TemporaryDirectory() as scratch:
        out, size = given.out or Path(scratch), given.image_size and tuple(given.image_size)
        runs = [accuracy(given.data, out, seed, size) for seed in given.seeds]
    show("Mean", {key: mean(one[key] for one in runs) for key in runs[0]})


def accuracy(data: Path, out: Path, seed: int, size: tuple[int, int] | None) -> dict[str, float]:
    model = partwise.train(
        data, out / f"{data.name}-{seed}", multi_label=True, seed=seed, image_size=size, force=True
    )
    info, metrics = model.info, model.metrics
    with torch.no_grad():
        used = model.network.reasoning.importance() > 0
    figures = {
        "mean_average_precision": info.mean_average_precision,
        "baseline_mean_average_precision": info.baseline_mean_average_precision,
        "macro_f1": info.macro_f1,
        "baseline_macro_f1": info.baseline_macro_f1,
        "all_right": info.accuracy,
        "baseline_all_right": info.baseline_accuracy,
        "calibration_error": metrics.calibration_error,
        "handed_over": metrics.rejected_share,
        "components": info.components,
        "most_for_a_label": int(used.sum(1).max()),
    }
    for name, one in metrics.per_class.items():
        figures |= {f"{name}_ap": one.average_precision, f"{name}_f1": one.f1}
    show(f"Seed {seed}, {info.view}", figures)
    return figures


def speed(data: Path, model: partwise.Model, images: int, rounds: int) -> dict[str, float]:
    dataset, view = open_dataset(data, options=TableOptions(multi_label=True)), model.info.view
    paths = [dataset.images.name(row) for row in dataset.rows("test")[:images]]
    rows = dataset.rows("train")[:RIVAL_IMAGES]
    commonest = dataset.labels[rows, dataset.counts(rows).argmax()]
    rival = partwise.train(
        ([dataset.images.name(row) for row in rows], commonest),
        backbone=view.backbone,
        image_size=view.image_size,
        settings={"depth": view.depth, "epochs": 2, "folds": 1, "test_boxes": False},
        report=False,
    )

    def seconds(one: partwise.Model) -> float:
        started = time.process_time()
        for prediction in one.predict_each(paths):
            json.dumps(prediction.to_dict())
        return time.process_time() - started

    ratios = [seconds(rival) / seconds(model) for _ in range(rounds)]
    return {"over_single_label": median(ratios), "lowest": min(ratios), "highest": max(ratios)}


def show(title: str, figures: dict[str, float]) -> None:
    print(f"{title}:", *(f"{key}={value:.3f}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
