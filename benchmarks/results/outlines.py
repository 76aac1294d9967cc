"""How well the outlines of defects match their masks, on the demo's washers."""

from statistics import mean

import numpy as np
from PIL import Image, ImageDraw

from partwise.apps.demo.washers import KINDS, washer, write_washers

FIRST_SEED = 200  # The demo's washers come before it, and the outlines were tuned from 1000 up.
FINER = 8  # Outlines are drawn this much larger, so that a pixel counts if half of it is inside.
EACH = 20


def overlap(lab):
    days = {"Good washers": lab.models / "day-1", "Those and five scratches": lab.models / "day-30"}
    write_washers(*days.values())
    for title, day in days.items():
        model = lab.model(f"washers-{day.name}", data=day, normal="good")
        yield {"Trained on": title} | {
            kind.capitalize(): f"{mean_iou(model, kind, FIRST_SEED + index * EACH):.2f}"
            for index, kind in enumerate(KINDS)
        }


def mean_iou(model, kind, first_seed):
    """A washer that passes has no outlines, and counts as 0."""
    images, masks = zip(*(washer(first_seed + n, kind) for n in range(EACH)), strict=True)
    pairs = zip(model.predict(list(images)), masks, strict=True)
    return mean(iou(drawn(answer.defects, mask.size), marked(mask)) for answer, mask in pairs)


def drawn(defects, size):
    canvas = Image.new("L", (size[0] * FINER, size[1] * FINER))
    for defect in defects:
        ImageDraw.Draw(canvas).polygon((FINER * np.ravel(defect.outline)).tolist(), 255)
    return marked(canvas.reduce(FINER))


def marked(mask):
    return np.array(mask.convert("L")) > 127


def iou(first, second):
    return float((first & second).sum() / (first | second).sum())
