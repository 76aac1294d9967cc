"""Train on several backbones at one view, and print the figures that docs/backbones.md states.

    python benchmarks/backbones.py DATA BACKBONE... [--classes TEXT...] [--seeds 0 1 2]

DATA must have a test split. The size is fixed and the last block is read, so that only the
backbone differs.
"""

import argparse
import logging
import time
from statistics import mean

import numpy as np
import torch

import partwise
from partwise.backbones.backbone import Backbone
from partwise.backbones.loading import fetch_backbone
from partwise.data.dataset import Listing
from partwise.data.sources import open_dataset

TIMED_IMAGES = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("backbones", nargs="+")
    parser.add_argument("--classes", nargs="+", default=[""], help="only names that hold one")
    parser.add_argument("--image-size", nargs=2, type=int, default=[224, 224])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    logging.getLogger("partwise").setLevel(logging.ERROR)
    data, size = some_classes(arguments.data, arguments.classes), tuple(arguments.image_size)
    for name in arguments.backbones:
        backbone = fetch_backbone(name)
        options = {"backbone": name, "image_size": size, "settings": {"depth": backbone.depth}}
        infos = [
            partwise.train(data, seed=s, report=False, **options).info for s in arguments.seeds
        ]
        low, high = np.mean([info.accuracy_interval for info in infos], 0)
        print(
            f"{name}, depth {backbone.depth}, {infos[0].training_images} training images and "
            f"{infos[0].scored_images} test images: "
            f"accuracy {mean(info.accuracy for info in infos):.1%} ({low:.1%} to {high:.1%}), "
            f"balanced {mean(info.balanced_accuracy for info in infos):.1%}, "
            f"baseline {mean(info.baseline_accuracy for info in infos):.1%}, "
            f"{cpu_seconds(backbone, size):.3f} CPU seconds an image, "
            f"{sum(one.nbytes for one in backbone.parameters()) / 1e6:.0f} MB",
            flush=True,
        )


def some_classes(source: str, texts: list[str]) -> Listing:
    dataset = open_dataset(source)
    labels = [dataset.classes[label] for label in dataset.labels]
    groups = None if dataset.groups is None else dataset.groups.tolist()
    whole = Listing(dataset.images, labels, dataset.splits.tolist(), dataset.layout, groups)
    rows = [row for row, label in enumerate(labels) if any(text in label for text in texts)]
    return Listing.join([(whole, rows)], dataset.layout)


@torch.no_grad()
def cpu_seconds(backbone: Backbone, size: tuple[int, int]) -> float:
    images = torch.rand(TIMED_IMAGES, 1, backbone.channels, *backbone.fit_size(size))
    started = time.process_time()
    for image in images:
        backbone(image)
    return (time.process_time() - started) / TIMED_IMAGES


if __name__ == "__main__":
    main()
