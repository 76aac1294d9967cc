"""Made-up stained tissue: benign and tumour patches from many patients, and two whole slides.

A layout is an array that holds, for each pixel, the index of its kind in KINDS, or GLASS.
"""

import cmath
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 224  # of a patch
PATIENTS = {"train": 30, "test": 10}  # Each gives one patch of each kind.
SLIDE = (12, 8)  # width and height, in patches
DOTS_PER_INCH = 25_400  # A pixel is one micron.
GLASS = -1
CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24)
WHITE, PINK, ROSE = (244, 241, 244), (236, 178, 208), (214, 124, 172)
LILAC, PURPLE = (196, 140, 196), (88, 48, 132)


class Section:
    """A canvas for one kind of tissue. Places are x + yi, so that a product turns them."""

    def __init__(self, size: tuple[int, int], random: np.random.Generator) -> None:
        self.image, self.random = Image.new("RGB", size, PINK), random
        self.draw = ImageDraw.Draw(self.image)

    def places(self, spacing: int, jitter: float) -> np.ndarray:
        """A honeycomb that reaches past the edges, shaken by a share of its spacing."""
        width, height = (side // spacing + 2 for side in self.image.size)
        rows, columns = np.mgrid[-1 : height / 0.87, -1:width]
        shift, shake = self.random.random(2), self.random.normal(0, jitter, (*rows.shape, 2))
        grid = columns + rows % 2 / 2 + 0.87j * rows + (shake - shift) @ (1, 1j)
        return self.random.permutation(grid.ravel() * spacing)

    def oval(
        self, place: complex, length: float, width: float, turn: float, colour: tuple[int, ...]
    ) -> None:
        shade = int(26 * self.random.random()) - 14
        edge = _ellipse(place, length, width, turn).view(float).tolist()
        self.draw.polygon(edge, tuple(value + shade for value in colour))


def _ellipse(place: complex, length: float, width: float, turn: float) -> np.ndarray:
    upright = length * CIRCLE.real + 1j * width * CIRCLE.imag
    return np.asarray(place + upright * cmath.rect(1, turn))


def _stroma(section: Section) -> None:
    """Wavy fibres, with a few thin nuclei along them."""
    grain = section.random.uniform(0, np.pi)
    for index, place in enumerate(section.places(10, 0.5)):
        turn = grain + 0.5 * np.sin(place.real / 70) + 0.5 * np.cos(place.imag / 90)
        length, width, colour = (7, 2, PURPLE) if index % 14 == 0 else (26, 1.2, ROSE)
        section.oval(place, length, width, turn, WHITE if index % 5 == 1 else colour)


def _fat(section: Section) -> None:
    """Large empty cells with thin walls."""
    for place in section.places(44, 0.12):
        length, width, turn = section.random.uniform((23, 20, 0), (30, 25, 2 * np.pi))
        section.oval(place, length + 2, width + 2, turn, ROSE)
        section.oval(place, length, width, turn, WHITE)
        if section.random.random() < 0.3:
            section.oval(place + length * np.exp(1j * turn), 2, 5, turn, PURPLE)


def _glands(section: Section) -> None:
    """Orderly rings of nuclei around an opening."""
    for place in section.places(17, 0.5):
        section.oval(place, 2.5, 2, 0, PURPLE)
    for place in section.places(84, 0.06):
        length, width, turn = section.random.uniform((32, 26, 0), (42, 33, np.pi))
        for share, colour in ((1, LILAC), (0.68, (226, 196, 226)), (0.3, WHITE)):
            section.oval(place, share * length, share * width, turn, colour)
        for nucleus in _ellipse(place, 0.86 * length, 0.86 * width, turn):
            section.oval(nucleus, 4.5, 2.4, cmath.phase(nucleus - place), PURPLE)


def _tumour(section: Section) -> None:
    """Crowded, large nuclei of uneven size."""
    for place in section.places(15, 0.25):
        length, width, turn = section.random.uniform((4, 3.5, 0), (9, 6, np.pi))
        section.oval(place, length + 5, width + 5, turn, LILAC)
        section.oval(place, length, width, turn, (116, 70, 156))
        section.oval(place + 1, 1.5, 1.5, 0, (56, 28, 96))


KINDS: dict[str, Callable[[Section], None]] = {
    "stroma": _stroma,
    "fat": _fat,
    "glands": _glands,
    "tumour": _tumour,
}
STROMA, FAT, GLANDS, TUMOUR = range(len(KINDS))


def write_tissue(out: Path) -> None:
    """`patches` has class folders under train/ and test/, and `slides` two other patients."""
    patients = itertools.count(1)
    for split, count in PATIENTS.items():
        for patient in itertools.islice(patients, count):
            random = np.random.default_rng(patient)
            stain = random.normal(1, 0.05, 3)
            for kind, name in enumerate(KINDS):
                folder = out / "patches" / split / ("tumour" if kind == TUMOUR else "benign")
                folder.mkdir(parents=True, exist_ok=True)
                patch = _scan(_patch_layout(kind, random), stain, random)
                patch.save(folder / f"p{patient:02}_{name}.png")
    (out / "slides").mkdir(exist_ok=True)
    for patient, has_tumour in ((41, True), (42, False)):
        random = np.random.default_rng(patient)
        slide = _scan(_slide_layout(has_tumour, random), random.normal(1, 0.02, 3), random)
        slide.save(out / f"slides/p{patient}.tif", dpi=(DOTS_PER_INCH, DOTS_PER_INCH))


def _patch_layout(kind: int, random: np.random.Generator) -> np.ndarray:
    """Like a slide's tiles, most patches take in some glass, or benign tissue of another kind."""
    field = _hills((SIDE, SIDE), 2, random)
    if kind != TUMOUR and random.random() < 0.45:
        neighbour, share = GLASS, min(random.uniform(0.2, 1.3), 0.98)
    else:
        neighbour, share = int(random.integers(TUMOUR)), max(random.uniform(-0.4, 0.7), 0)
    return np.where(field < np.quantile(field, share), neighbour, kind)


def _slide_layout(has_tumour: bool, random: np.random.Generator) -> np.ndarray:
    """An oval of tissue on glass: glands above, stroma in the middle and fat below."""
    width, height = size = (SLIDE[0] * SIDE, SLIDE[1] * SIDE)
    down, across = np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width)
    wobble = 0.05 * _hills(size, 7, random)
    layout = np.select([down + wobble < -0.25, down - wobble > 0.3], [GLANDS, FAT], STROMA)
    if has_tumour:
        layout[np.hypot(1.5 * (across - 0.33), down + 0.12) + wobble < 0.27] = TUMOUR
    return np.where(np.hypot(across, down) + wobble < 0.8, layout, GLASS)


def _hills(size: tuple[int, int], count: int, random: np.random.Generator) -> np.ndarray:
    """Smooth noise, with `count` ups or downs along each side."""
    heights = Image.fromarray(random.standard_normal((count, count), np.float32))
    return np.asarray(heights.resize(size, Image.Resampling.BICUBIC))


def _scan(layout: np.ndarray, stain: np.ndarray, random: np.random.Generator) -> Image.Image:
    """`stain` is the strength with which this patient's tissue absorbs red, green and blue."""
    image = Image.new("RGB", layout.shape[::-1], WHITE)
    for kind, paint in enumerate(KINDS.values()):
        mask = Image.fromarray(layout == kind)
        if box := mask.getbbox():
            paint(section := Section(mask.crop(box).size, random))
            image.paste(section.image, box, mask.crop(box))
    light = np.asarray(image.filter(ImageFilter.GaussianBlur(0.8)), np.float32) / 255
    grain = random.standard_normal((*layout.shape, 1), np.float32) * 0.06
    return Image.fromarray((255 * light ** (stain * (1 + grain))).astype(np.uint8))
