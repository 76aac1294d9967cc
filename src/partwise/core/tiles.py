"""Which rows of a data set hold the tiles of each large image.

The first rows are the images themselves, and the tiles follow. A network reads an image as one
*column* of its tiles, each below the last. A region of that column has the tile's position added
to its top and bottom, so that 2.25 is a quarter of the way down the third tile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

Region = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the image

# A large image's excerpt starts with cells that are drawn at random, and ends with its rare ones.
RANDOM_CELLS, RARE_CELLS = 1024, 512


@dataclass(frozen=True, eq=False)
class Tiles:
    bounds: np.ndarray  # The tiles of image i are the rows from bounds[i] up to bounds[i + 1].
    places: np.ndarray  # for each row, its region of its image

    @classmethod
    def at(cls, places: Sequence[np.ndarray]) -> Self:
        """From the regions of each image's tiles (T × 4)."""
        wholes = np.tile([0.0, 0.0, 1.0, 1.0], (len(places), 1))
        return cls(np.cumsum([len(places), *map(len, places)]), np.vstack([wholes, *places]))

    @property
    def images(self) -> np.ndarray:
        """For each row, that of its image."""
        images = np.arange(self.bounds[0])
        return np.concatenate([images, images.repeat(np.diff(self.bounds))])

    def of(self, row: int) -> np.ndarray:
        return np.arange(self.bounds[row], self.bounds[row + 1])

    def in_tile(self, row: int, region: Region) -> tuple[int, Region]:
        """A region of an image's column, as a tile's row and a region of that tile."""
        left, top, right, bottom = region
        above = int((top + bottom) / 2)
        tiles = self.of(row)  # A ban's region comes from another image, which may have more tiles.
        return int(tiles[above % len(tiles)]), (left, top - above, right, bottom - above)

    def in_image(self, row: int, region: Region) -> Region:
        """A region of an image's column, as a region of the image."""
        tile, within = self.in_tile(row, region)
        start, end = self.places[tile].reshape(2, 2)
        return tuple((start + np.reshape(within, (2, 2)) * (end - start)).ravel().tolist())
