"""Measure the reasons of trained models on a set's test images, as docs/results.md states them.

    python benchmarks/reasons.py DATA MODEL [MODEL ...] [--names]

DATA/parts.csv, if there is one, has CUB's annotated points (path, part, x, y). A box is on the
region of the point that is nearest to its middle, and on none if that is far away.
"""

import argparse
import csv
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from PIL import Image

import partwise
from partwise.backbones.background import shared_background
from partwise.backbones.preparation import PreparedData
from partwise.core.classifier import Terms, best_two
from partwise.core.examples import Examples
from partwise.data.spec import DataRequest
from partwise.model import bundle_of
from partwise.training.devices import join_processes

REGIONS = {
    "head": ("beak", "crown", "forehead", "left eye", "right eye", "nape", "throat", "head", "eye"),
    "front": ("breast", "belly"),
    "wing": ("left wing", "right wing", "back", "wing"),
    "tail": ("tail",),
    "leg": ("left leg", "right leg", "legs"),
}
REGION_OF = {name: region for region, names in REGIONS.items() for name in names}
FAR = 0.15  # of the image's longer side
NOTABLE = 0.1  # of the largest contribution


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--names", action="store_true", help="also judge suggested names")
    arguments = parser.parse_args()
    runs = [measure(arguments.data, partwise.load(x), arguments.names) for x in arguments.models]
    for key in runs[0]:
        values = [run[key] for run in runs if key in run]
        print(f"{key}: {mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")


@torch.no_grad()
def measure(folder: Path, model: partwise.Model, names: bool) -> dict[str, float]:
    bundle = bundle_of(model)
    with bundle.encoded(DataRequest(folder), join_processes("auto")) as data:
        test, explain = data.split("test"), bundle.engine.classifier.explain
        terms = Terms(*test.collect(16, lambda x: explain(x.read(), best_two, torch.float64)[:6]))
        figures = boxes(terms, test, model.classes) | background(terms, test, data)
        if (folder / "parts.csv").exists():
            places = regions(terms, [data.dataset.images.name(row) for row in test.rows], folder)
            figures |= consistency(terms, places)
            figures |= fitting_names(model, places) if names else {}
    return figures


def boxes(terms: Terms, test: Examples, classes: tuple[str, ...]) -> dict[str, float]:
    has_box, is_right = terms.regions[..., 2] > 0, terms.scores.argmax(1) == test.labels
    largest = has_box.gather(1, terms.contributions.abs().argmax(1, keepdim=True))
    speaks = (has_box & (terms.contributions > 0)).any(1).float()
    figures = {"largest reason has a box": float(largest.float().mean())}
    for label, name in enumerate(classes):
        figures[f"a box speaks for {name}"] = float(speaks[is_right & test.has(label)].mean())
    return figures


def background(terms: Terms, test: Examples, data: PreparedData) -> dict[str, float]:
    """The share of boxes that hold nothing but plain background, for the worst component too."""
    if (blank := shared_background(test, (data.features.height, data.features.width))) is None:
        return {}
    by_component, scale = defaultdict(list), torch.tensor(blank.shape[:0:-1] * 2)
    for image, component in (terms.regions[..., 2] > 0).nonzero().tolist():
        left, top, right, bottom = (terms.regions[image, component] * scale).round().long().tolist()
        by_component[component].append(float(blank[image, top:bottom, left:right].all()))
    return {
        "boxes on the background": mean(x for found in by_component.values() for x in found),
        "the same, worst component": max(map(mean, by_component.values())),
    }


def regions(terms: Terms, paths: list[str], folder: Path) -> np.ndarray:
    """The region that each box lies on: N × K, with '' for no box and 'none' for no region."""
    points = defaultdict(list)
    with (folder / "parts.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            points[Path(row["path"]).name].append((REGION_OF[row["part"]], row["x"], row["y"]))
    found = []
    for path, shown in zip(paths, terms.regions.numpy(), strict=True):
        annotated, size = np.array(points[Path(path).name]), Image.open(path).size
        middles = (shown[:, :2] + shown[:, 2:]) / 2 * size
        distances = np.linalg.norm(middles[:, None] - annotated[:, 1:].astype(float), axis=2)
        nearest = np.where(
            distances.min(1) < FAR * max(size), annotated[distances.argmin(1), 0], "none"
        )
        found.append(np.where(shown[:, 2] > 0, nearest, ""))
    return np.array(found)


def consistency(terms: Terms, places: np.ndarray) -> dict[str, float]:
    shares = [commonest(column)[1] for column in places.T if (column != "").any()]
    sizes = terms.contributions.abs()
    notable = (sizes >= NOTABLE * sizes.amax(1, keepdim=True)).numpy()
    covered = [
        len(set(row[kept]) & REGIONS.keys()) for row, kept in zip(places, notable, strict=True)
    ]
    return {"a component is on its region": mean(shares), "regions in an answer": mean(covered)}


def fitting_names(model: partwise.Model, places: np.ndarray) -> dict[str, float]:
    parts = bundle_of(model.edit(auto_name=True)).parts
    fits = []
    for shared in {part.shared for part in parts if part.shared.named_by == "model"}:
        region, _ = commonest(places[:, [part.shared == shared for part in parts]].flatten())
        print(f"'{shared.name}' lies on the {region}")
        fits.append(float(REGION_OF[shared.name] == region))
    return {"names suggested": len(fits), "names that fit": mean(fits)}


def commonest(places: np.ndarray) -> tuple[str, float]:
    counts = Counter(places[places != ""].tolist())
    region = max(REGIONS, key=counts.__getitem__)
    return region, counts[region] / counts.total()


if __name__ == "__main__":
    main()
