"""Plant a shortcut, find it and ban it.

Of two classes, the first carries the shortcut in most of its training images. In the test images,
the second carries it instead.
"""

from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from partwise.data.sources import open_dataset

SIDE = 224
EACH = 150  # images of a class, in each split


def sticker(draw, generator):
    """A yellow square in a random corner."""
    x, y = generator.choice([4, SIDE - 32], 2).tolist()
    draw.rectangle((x, y, x + 27, y + 27), fill=(255, 220, 0))


def caption(draw, _generator):
    """A camera's date stamp."""
    draw.rectangle((160, 200, 219, 219), fill="black")
    draw.text((163, 201), "CAM 07", fill="white", font_size=15)


CASES = {  # The mark, the data, its two classes, and the share of the first that is marked.
    "A sticker on 95% of parasitized cells": (
        sticker,
        "malaria",
        ("parasitized", "uninfected"),
        0.95,
    ),
    "A camera's caption on every 3": (caption, "mnist", ("3", "5"), 1),
}


def bans(lab):
    for title, (mark, name, classes, share) in CASES.items():
        draw = partial(marked_images, open_dataset(lab.data / name), mark, classes)
        poisoned, clean = draw("train", share, 0), draw("train", 0, 0)
        reverse = draw("test", 0, 1)
        model = lab.model(mark.__name__, data=poisoned, test=reverse)
        suspects = [suspect.id for suspect in model.suspects]
        repaired = model.edit(ban=suspects, data=poisoned, test=reverse) if suspects else model
        control = lab.model(f"no-{mark.__name__}", data=clean, test=reverse)
        yield {
            "Shortcut": title,
            "As trained": f"{model.info.accuracy:.1%}",
            "Suspects": len(suspects),
            "With those banned": f"{repaired.info.accuracy:.1%}",
            "Trained without it": f"{control.info.accuracy:.1%}",
        }


def marked_images(dataset, mark, classes, split, *shares):
    pictures, labels, generator = [], [], np.random.default_rng(0)
    for name, share in zip(classes, shares, strict=True):
        rows = [row for row in dataset.rows(split) if dataset.label_of(row) == name]
        for row in np.random.default_rng(0).permutation(rows)[:EACH]:
            pixels = dataset.images.read(row).pixels
            image = Image.fromarray(pixels.squeeze()).convert("RGB").resize((SIDE, SIDE))
            if generator.random() < share:
                mark(ImageDraw.Draw(image), generator)
            pictures.append(image)
            labels.append(name)
    return pictures, labels
