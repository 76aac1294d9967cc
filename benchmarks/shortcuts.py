"""Plant a shortcut, find it and ban it: python benchmarks/shortcuts.py sticker|caption DATA

Of two classes, the first carries the shortcut in most of its training images. In the test images,
the second carries it instead.
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw

import partwise
from partwise.data.sources import open_dataset

SIDE = 224


def sticker(draw, generator):
    """A yellow square in a random corner."""
    x, y = generator.choice([4, SIDE - 32], 2).tolist()
    draw.rectangle((x, y, x + 27, y + 27), fill=(255, 220, 0))


def caption(draw, _generator):
    """A camera's date stamp."""
    draw.rectangle((160, 200, 219, 219), fill="black")
    draw.text((163, 201), "CAM 07", fill="white", font_size=15)


def images(dataset, split, each, mark, shares, generator):
    pictures, labels = [], []
    for name, share in shares:
        own = [row for row in dataset.rows(split) if dataset.classes[dataset.labels[row]] == name]
        for row in np.random.default_rng(0).permutation(own)[:each]:
            pixels = dataset.images.read(row).pixels
            image = Image.fromarray(pixels.squeeze()).convert("RGB").resize((SIDE, SIDE))
            if generator.random() < share:
                mark(ImageDraw.Draw(image), generator)
            pictures.append(image)
            labels.append(name)
    return pictures, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shortcut", choices=["sticker", "caption"])
    parser.add_argument("data")
    parser.add_argument("--images", type=int, default=200, help="for each class and split")
    parser.add_argument("--classes", nargs=2, help="by default the first two")
    parser.add_argument("--share", type=float, default=0.95, help="of the first that carry it")
    parser.add_argument("--out", help="keep the poisoned model here")
    options = parser.parse_args()
    dataset, generator = open_dataset(options.data), np.random.default_rng(0)
    mark = {"sticker": sticker, "caption": caption}[options.shortcut]

    def split(name, *shares):
        by_class = zip(options.classes or dataset.classes, shares, strict=False)
        return images(dataset, name, options.images, mark, by_class, generator)

    poisoned, reverse = split("train", options.share, 0), split("test", 0, 1)
    model = partwise.train(poisoned, options.out, test=reverse, force=True)
    print(f"As trained: {model.info.accuracy:.1%}", flush=True)
    for suspect in model.suspects:
        print(f"Suspect #{suspect.id}, {suspect.name}: {suspect.reason}")
    repaired = model.edit(ban=[one.id for one in model.suspects], data=poisoned, test=reverse)
    print(f"With the suspects banned: {repaired.info.accuracy:.1%}; {repaired.edits[-1].repair}")
    clean = partwise.train(split("train", 0, 0), test=reverse)
    print(f"Trained without the shortcut: {clean.info.accuracy:.1%}")


if __name__ == "__main__":
    main()
