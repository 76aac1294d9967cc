"""The experiments of both papers by name, and their data: given, relabelled or drawn."""

import difflib
from pathlib import Path

import numpy as np

from partwise.core.errors import InputError, bad_setting
from partwise.core.wording import argument, quoted
from partwise.data.dataset import Listing
from partwise.data.images import StackedImages
from partwise.data.sources import Source, open_dataset
from partwise.reproduce import cbc, icaps
from partwise.reproduce.run import Experiment, Reproduction, Request

EXPERIMENTS: dict[str, Experiment] = {**cbc.EXPERIMENTS, **icaps.EXPERIMENTS}

# The drawn faces, whose factors are known.
RELEVANT = ("hair", "beard", "eyes")
IRRELEVANT = ("position", "backdrop", "skin")
CLASSES = ("plain", "wild")
SIDE = 24
PIXEL = 4 / 3  # in the units of the shapes
SPLITS = {"train": 3000, "test": 1000}


def data_for(name: str, data: Path | None, seed: int) -> Source:
    if name not in EXPERIMENTS:
        close = difflib.get_close_matches(name, EXPERIMENTS, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`partwise reproduce` lists them."
        raise InputError(f"There is no experiment '{name}'. {hint}", kind="unknown_experiment")
    wanted = EXPERIMENTS[name].data
    if wanted == icaps.GENERATED:
        if data is not None:
            raise bad_setting(f"{name} draws its own images. Leave out {argument('data')}.")
        return list_faces(seed)
    if data is None:
        needed = "labelled images" if wanted == "any" else f"a copy of {wanted}"
        raise InputError(f"{name} needs {argument('data')}, with {needed}.", kind="no_images")
    return list_odd_or_even(data) if name == icaps.PARITY else data


def reproduce(name: str, request: Request) -> Reproduction:
    if request.full_grid and name != cbc.ABLATION:
        raise bad_setting(f"{argument('full_grid', True)} applies only to {cbc.ABLATION}.")
    if name in cbc.EXPERIMENTS:
        return cbc.run(cbc.EXPERIMENTS[name], request)
    return icaps.run(icaps.EXPERIMENTS[name], request)


def draw_faces(factors: np.ndarray) -> np.ndarray:
    """Factors in [0, 1] (N × 6, the relevant first) to grey images in [0, 1] (N × 24 × 24)."""
    hair, beard, eyes, position, backdrop, skin = factors.T[:, :, None, None]
    down, across = (np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2) * PIXEL
    across = across - 4 * (position - 0.5)
    aside = np.abs(across)
    # Each shape is a distance, which is negative inside it.
    layers = (
        (np.maximum(_oval(across, down.clip(max=-2) + 2, 12, 12), down + 6 - 18 * hair), 0.0),
        (_oval(across, down + 1, 8, 10), 0.7 + 0.3 * skin),
        (np.maximum(_oval(across, down - 6, 6, 2 + 7.5 * beard), 6 - down), 0.0),
        (_oval(across, down - 3.5, 2.5, 0.8), 0.3),
        (np.hypot(aside - 3.8, down + 3) - 0.8 - 2.4 * eyes, 0.0),
    )
    images = np.broadcast_to(0.35 + 0.3 * backdrop, across.shape)
    for distance, shade in layers:
        images = images + (0.5 - distance / PIXEL).clip(0, 1) * (shade - images)
    return images


def list_faces(seed: int) -> Listing:
    """With a column for each factor. A face is wild if its relevant factors average over ½."""
    splits = [split for split, count in SPLITS.items() for _ in range(count)]
    factors = np.random.default_rng(seed).random((len(splits), len(RELEVANT + IRRELEVANT)))
    is_wild = factors[:, : len(RELEVANT)].mean(1) > 0.5
    pixels = (255 * draw_faces(factors)).round().astype(np.uint8)
    return Listing(
        StackedImages(pixels[..., None], "faces"),
        [CLASSES[int(wild)] for wild in is_wild],
        splits,
        "generated faces",
        columns=dict(zip(RELEVANT + IRRELEVANT, factors.T.astype(str).tolist(), strict=True)),
    )


def _oval(across: np.ndarray, down: np.ndarray, *radii: np.ndarray | float) -> np.ndarray:
    width, height = radii
    return np.asarray((np.hypot(across / width, down / height) - 1) * np.minimum(width, height))


def list_odd_or_even(path: Path) -> Listing:
    """Digits labelled odd or even. The digit itself becomes an extra column."""
    dataset = open_dataset(path)
    if not all(name.isdecimal() for name in dataset.classes):
        message = f"This experiment needs digits, and {path} has {quoted(dataset.classes)}."
        raise InputError(message, kind="no_images")
    digits = [dataset.classes[label] for label in dataset.labels]
    labels = ["odd" if int(digit) % 2 else "even" for digit in digits]
    splits, layout = dataset.splits.tolist(), f"{dataset.layout}, as odd or even"
    return Listing(dataset.images, labels, splits, layout, columns={"digit": digits})
