"""Drawings of four made-up species of bird, and names for the parts that training finds in them."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy.optimize import linear_sum_assignment

from partwise.core.console import log
from partwise.model import Model

RED, YELLOW, BLUE = (200, 45, 35), (235, 195, 50), (60, 100, 175)
BROWN, CREAM, BLACK = (125, 90, 60), (235, 225, 205), (35, 32, 35)
SPECIES = {  # the head, the breast, the wing, and whether the wing has bars
    "Redcap": (RED, CREAM, BROWN, True),
    "Blackcap": (BLACK, CREAM, BROWN, False),
    "Goldbreast": (BLACK, YELLOW, BLUE, True),
    "Bluebird": (BLUE, RED, BLUE, False),
}
SIDE = 280
EACH = {"train": 20, "test": 10}
CANVAS, SCENE = 800, 448  # The sides on which a bird and its surroundings are drawn.
LANDMARKS = {  # x + yi on the canvas, so that a product turns them
    "head": 580 + 235j,
    "beak": 705 + 235j,
    "back": 410 + 285j,
    "wing": 310 + 400j,
    "breast": 560 + 400j,
    "belly": 430 + 520j,
    "tail": 120 + 500j,
    "legs": 415 + 640j,
}


def write_birds(out: Path) -> None:
    """`birds` has class folders under train/ and test/, and `new` has unlabelled images."""
    seeds = itertools.count()
    images = {
        f"birds/{split}/{species}/{number:02}.jpg": photograph(species, next(seeds))[0]
        for split, count in EACH.items()
        for species in SPECIES
        for number in range(count)
    }
    for number, species in enumerate(SPECIES, 1):
        images[f"new/bird-{number}.jpg"] = photograph(species, next(seeds))[0]
    images["new/no-bird.jpg"] = _branches(np.random.default_rng(next(seeds))).resize((SIDE, SIDE))
    for name, image in images.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(out / name, quality=90)


def part_names(model: Model) -> dict[str, str]:
    """For each shared part, the name of what was drawn where the model finds it.

    This stands in for a person who looks at the crops. Training never sees the landmarks.
    """
    parts = list(model.info.shared_parts)
    if not parts:
        return {}
    distances = np.zeros((len(parts), len(LANDMARKS)))
    for seed, species in enumerate([*SPECIES] * 2):
        image, places = photograph(species, seed)
        looks = model.explain(image).evidence
        for part, box in {look.part: look.box for look in looks if look.part and look.box}.items():
            centre = complex(box[0] + box[2], box[1] + box[3]) / 2
            distances[parts.index(part)] += abs(places - centre)
    log.info(
        "Training found %d parts that all birds share. The demo knows where it drew the head, the "
        "wing and so on, and names the parts after those, as you would with `partwise edit`.",
        len(parts),
    )
    rows, columns = linear_sum_assignment(distances)
    return {parts[row]: [*LANDMARKS][column] for row, column in zip(rows, columns, strict=True)}


def photograph(species: str, seed: int) -> tuple[Image.Image, np.ndarray]:
    """A bird among branches, and where its LANDMARKS lie in that image."""
    random = np.random.default_rng(seed)
    scene, side, turn = _branches(random), int(random.integers(320, 440)), random.uniform(-20, 25)
    bird = _bird(species, random).resize((side, side), Image.Resampling.BILINEAR)
    bird = bird.rotate(turn, Image.Resampling.BILINEAR)
    places = (np.array([*LANDMARKS.values()]) / CANVAS - (0.5 + 0.5j)) * side
    places *= np.exp(-1j * np.radians(turn))
    if random.random() < 0.5:
        bird, places = ImageOps.mirror(bird), -places.conj()
    left, top = random.integers(0, SCENE - side, 2).tolist()
    scene.paste(bird, (left, top), bird)
    places += complex(left + side / 2, top + side / 2)
    return scene.resize((SIDE, SIDE), Image.Resampling.LANCZOS), places * SIDE / SCENE


def _branches(random: np.random.Generator) -> Image.Image:
    """Out of focus, in colours that say nothing about the species."""
    tones = random.integers((50, 90, 50), (190, 200, 220)) + random.normal(0, 22, (6, 6, 1))
    scene = Image.fromarray(tones.clip(0, 255).astype(np.uint8))
    scene = scene.resize((SCENE, SCENE), Image.Resampling.BICUBIC)
    for _ in range(random.integers(2, 7)):
        ends, width = random.integers(-100, SCENE + 100, 4).tolist(), int(random.integers(3, 14))
        ImageDraw.Draw(scene).line(ends, tuple(random.integers(40, 110, 3).tolist()), width)
    return scene.filter(ImageFilter.GaussianBlur(random.uniform(2, 7)))


def _bird(species: str, random: np.random.Generator) -> Image.Image:
    """On a transparent canvas, facing right."""
    *colours, has_bars = SPECIES[species]
    head, breast, wing = (tuple(np.add(x, random.integers(-18, 18, 3)).tolist()) for x in colours)
    image = Image.new("RGBA", (CANVAS, CANVAS))
    draw, dark = ImageDraw.Draw(image), tuple(value * 6 // 10 for value in wing)
    lift = int(random.integers(-40, 40))
    for x in (385, 455):
        draw.line([(x, 520), (x - 15, 600), (x + 5, 680)], BLACK, 10, "curve")
        draw.line([(x - 30, 690), (x + 5, 680), (x + 50, 692)], BLACK, 9)
    for feather in range(4):
        tip = (45 + 9 * feather, 500 + lift + 17 * feather)
        draw.polygon([(290, 410), tip, (tip[0] + 8, tip[1] + 22), (300, 490)], wing, dark, 3)
    draw.ellipse((235, 270, 610, 555), breast)
    draw.polygon([(660, 205), (755, 238), (662, 262)], (70, 60, 50))
    draw.ellipse((480, 145, 680, 340), head)
    draw.ellipse((598, 200, 636, 238), "white")
    draw.ellipse((605, 206, 632, 233), "black")
    draw.polygon([(490, 265), (370, 275), (170, 455), (370, 460), (495, 385)], wing)
    for feather in range(6):
        draw.line([(430 + 9 * feather, 290 + 20 * feather), (185 + 25 * feather, 450)], dark, 4)
    for x in (360, 420) if has_bars else ():
        draw.line([(x - 10, 300), (x + 30, 415)], "white", 15)
    return image
