"""Synthetic photographs of a steel washer, with and without faults."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 224
OVERSAMPLING = 3
KINDS = ("scratch", "pit", "stain")
GOOD, FAULTY = 20, 6  # Test images come in batches of these sizes.


def washer(seed: int, fault: str | None = None) -> tuple[Image.Image, Image.Image]:
    """An image, and the mask of its fault."""
    random, side = np.random.default_rng(seed), SIDE * OVERSAMPLING
    centre = side / 2 + random.normal(0, side / 50, 2)
    down, across = np.mgrid[:side, :side]
    radius = np.hypot(across - centre[0], down - centre[1]) / side
    angle = np.arctan2(down - centre[1], across - centre[0])
    grooves = np.interp(radius, np.linspace(0, 0.8, 260), random.normal(0, 4, 260))
    sheen = 22 * np.cos(2 * (angle - random.normal(0.8, 0.3)))
    bevel = 45 * np.exp(-np.square(np.minimum(radius - 0.15, 0.43 - radius) / 0.01))
    steel = random.normal(168, 10) + grooves + sheen + bevel
    grey = np.where((radius > 0.15) & (radius < 0.43), steel, 38.0)
    colour = grey[..., None] * (0.97, 1.0, 1.04)

    mask = Image.new("L", (side, side))
    if fault is not None:
        turn = random.uniform(0, 2 * np.pi)
        place = centre + side * random.uniform(0.25, 0.33) * np.array([np.cos(turn), np.sin(turn)])
        shade, blur = _draw_fault(ImageDraw.Draw(mask), fault, place, random)
        cover = np.asarray(mask.filter(ImageFilter.GaussianBlur(blur)))[..., None] / 255
        colour += cover * (shade - colour)
    noisy = (colour + random.normal(0, 9, grey.shape)[..., None]).clip(0, 255).astype(np.uint8)
    return Image.fromarray(noisy).reduce(OVERSAMPLING), mask.reduce(OVERSAMPLING)


def _draw_fault(
    draw: ImageDraw.ImageDraw, fault: str, place: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Draw the fault's mask. Returns its colour, and the blur radius of its edge."""
    if fault == "scratch":
        turn = random.uniform(0, np.pi)
        direction = [np.cos(turn), np.sin(turn)]
        along = np.outer(np.linspace(-1, 1, 5), direction) * random.uniform(35, 55)
        draw.line((place + along + random.normal(0, 2, (5, 2))).flatten().tolist(), 255, 5)
        return np.full(3, 70), 1
    reach = random.uniform(9, 14) if fault == "pit" else random.uniform(14, 22)
    for shift in random.normal(0, reach / (4 if fault == "pit" else 1.3), (4, 2)):
        draw.circle((place + shift).tolist(), reach, 255)
    return (np.full(3, 45), 1.5) if fault == "pit" else (np.array([150, 92, 48]), 6)


def write_washers(day_one: Path, later: Path) -> None:
    """Write two data sets in MVTec's layout, with the same test images.

    `day_one` has only good parts to train on, and `later` also has five scratched ones.
    """
    tested = [("test", "good", range(GOOD)), *(("test", kind, range(FAULTY)) for kind in KINDS)]
    batches = [("train", "good", range(3 * GOOD)), *tested, ("train", "scratch", range(5))]
    batches.append(("test", "good", range(GOOD, 2 * GOOD)))  # An audit needs 30 good parts.
    seeds = itertools.count()
    for split, label, numbers in batches:
        is_later = split == "train" and label != "good"
        for number in numbers:
            image, mask = washer(next(seeds), None if label == "good" else label)
            files = {f"{split}/{label}/{number:03}.png": image}
            if split == "test" and label != "good":
                files[f"ground_truth/{label}/{number:03}_mask.png"] = mask
            for root, name in itertools.product([later] if is_later else [day_one, later], files):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                files[name].save(root / name)
