"""The figures of docs/defects.md: python benchmarks/outlines.py [--pcb MODEL DATA]

DATA holds pcb/ and masks/, and MODEL was trained on its good boards.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image, ImageDraw

import partwise
from partwise.apps.demo.washers import KINDS, washer, write_washers

FIRST_SEED = 200  # The demo's washers come before it, and the outlines were tuned from 1000 up.
FINER = 8  # Outlines are drawn this much larger, so that a pixel counts if half of it is inside.


def washer_iou(model, each=20):
    """For each kind of fault on new washers, the mean IoU of the outlines and the mask.

    A washer that passes has no outlines, and counts as 0.
    """
    ious = {}
    for index, kind in enumerate(KINDS):
        first = FIRST_SEED + index * each
        images, masks = zip(*(washer(first + n, kind) for n in range(each)), strict=True)
        pairs = zip(model.predict(list(images)), masks, strict=True)
        ious[kind] = mean(iou(drawn(p.defects, mask.size), marked(mask)) for p, mask in pairs)
    return ious | {"mean": mean(ious.values())}


def share_on_masks(model, images, masks):
    """Of the defects listed for these files, the share whose outline touches the image's mask.

    The folder `masks` has CLASS/STEM.png. An image without one has no defect, so all that is
    listed for it counts against the model.
    """
    touches = []
    for prediction in model.predict(images):
        image = Path(prediction.path)
        path = Path(masks, image.parent.name, f"{image.stem}.png")
        mask = Image.open(path) if path.exists() else Image.new("L", (1, 1))
        touches += [(drawn([x], mask.size) & marked(mask)).any() for x in prediction.defects]
    return float(np.mean(touches))


def drawn(defects, size):
    canvas = Image.new("L", (size[0] * FINER, size[1] * FINER))
    for defect in defects:
        ImageDraw.Draw(canvas).polygon((FINER * np.ravel(defect.outline)).tolist(), 255)
    return marked(canvas.reduce(FINER))


def marked(mask):
    return np.array(mask.convert("L")) > 127


def iou(first, second):
    return float((first & second).sum() / (first | second).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pcb", nargs=2, type=Path, metavar=("MODEL", "DATA"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_washers(*(days := [Path(folder, name) for name in ("day-1", "day-30")]))
        for day in days:
            ious = washer_iou(partwise.train(day, normal="good", report=False))
            print(f"washers, {day.name}: " + ", ".join(f"{k} {v:.2f}" for k, v in ious.items()))
    if given.pcb:
        model, data = given.pcb
        share = share_on_masks(partwise.load(model), data / "pcb/test", data / "masks/pcb")
        print(f"pcb: {share:.1%} of the listed defects touch a mask")


if __name__ == "__main__":
    main()
