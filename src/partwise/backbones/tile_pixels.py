"""The tiles of a data set's large images, cut once and kept in a scratch file."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from partwise.backbones.pixels import Pixels, PixelWriter
from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.tiling import cut
from partwise.core.console import track
from partwise.core.errors import InputError
from partwise.core.examples import Rows
from partwise.core.tiles import Tiles
from partwise.core.wording import argument
from partwise.data.duplicates import digest
from partwise.data.images import Images
from partwise.data.large.overview import IN_TILES

MOST_PIXELS = 2048 * 224 * 224  # of one image, whose features must fit in memory a few times


class CutImages(NamedTuple):
    tiles: Tiles
    pixels: Rows
    digests: dict[int, bytes]  # by a tile's row


def cut_images(
    images: Images, readable: np.ndarray, wholes: Rows, preprocessing: Preprocessing, folder: Path
) -> CutImages:
    """`wholes` are the images' own pixels, which stay in the first rows."""
    layout, count = preprocessing.tiles, len(images)
    assert layout is not None
    places, digests, ranges = [np.empty((0, 4))] * count, dict[int, bytes](), []
    with (folder / "tiles.bin").open("wb") as file:
        writer = PixelWriter(file, 0, preprocessing)
        for row in track(np.flatnonzero(readable).tolist(), "Cutting tiles", int(readable.sum())):
            picture = images.read(row, IN_TILES)
            with cut(picture, layout, preprocessing.value_range, preprocessing.roi) as image:
                _require_room(picture.name, len(image.boxes), preprocessing)
                places[row] = image.places
                for tile in map(image.read, image.boxes):
                    digests[count + len(digests)] = digest(tile)
                    ranges.append(tile.fixed_range)
                    writer.append(tile.pixels)
    pixels = _WholesThenTiles(wholes, Pixels(writer, preprocessing, np.array(ranges)), count)
    return CutImages(Tiles.at(places), pixels, digests)


@dataclass(frozen=True)
class _WholesThenTiles:
    wholes: Rows
    tiles: Rows
    images: int

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        """`rows` are all of one kind."""
        return self.wholes[rows] if rows[0] < self.images else self.tiles[rows - self.images]


def _require_room(name: str, tiles: int, preprocessing: Preprocessing) -> None:
    if tiles > (most := MOST_PIXELS // (preprocessing.height * preprocessing.width)):
        raise InputError(
            f"{name} has {tiles:,} tiles that aren't blank, and at most {most:,} fit in memory at "
            "once. Only `predict`, `explain` and `evaluate` have no such limit. Cut the image into "
            f"smaller ones, or train at a lower resolution, with a larger {argument('tile')} and "
            f"{argument('image_size', 224)}.",
            kind="too_many_tiles",
        )
