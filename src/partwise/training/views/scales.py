"""The scales at which large images may be read in tiles, and whether a view starts as one."""

import math

import numpy as np

from partwise.backbones.grid import Size
from partwise.backbones.sizes import CELL, MOST_CELLS
from partwise.core.console import log
from partwise.core.errors import InputError, bad_setting
from partwise.core.wording import argument
from partwise.data.dataset import Dataset
from partwise.data.surveying import has_slides
from partwise.training.plan import Planner, checked_size

SIDE = 224  # of a tile as the backbone reads it. Larger ones cost more for each pixel.
FEWEST_TILES = 3 * MOST_CELLS * CELL**2 / SIDE**2  # With fewer, one large view shows as much.
MOST_TILES = 1024  # of a typical image, which is a minute or two on a laptop

AskedTile = Size | bool | None  # True is the images' own resolution, and False is no tiles.


def checked_tile(tile: int | Size | bool | None) -> AskedTile:
    if tile is None or isinstance(tile, bool):
        return tile
    sides = np.atleast_1d(tile)
    if sides.dtype.kind != "i" or sides.shape not in ((1,), (2,)) or sides.min() < 2 * CELL:
        raise bad_setting(
            f"{argument('tile')} is the side of a tile, or its height and width, in whole pixels "
            f"from {2 * CELL}, not {tile!r}."
        )
    return int(sides[0]), int(sides[-1])


def starting_planner(planner: Planner, asked: AskedTile, dataset: Dataset) -> Planner:
    """In tiles if the user asked for them, or if the images can't be read whole."""
    image, read_at = _size(planner), planner.options.image_size
    if asked is None and has_slides(dataset):
        log.info("The images are too large to read whole, so they are read in tiles.")
        shrink = max(_shrinks(image), default=1)
    elif not asked:
        return planner
    elif asked is True:
        shrink = 1
    else:
        return planner.in_tiles(asked, read_at or checked_size(asked) or asked)
    tile, usual = tile_sizes(image, shrink)
    return planner.in_tiles(tile, read_at or usual)


def finer_planners(planner: Planner) -> list[Planner]:
    """For each scale that is finer than the planner's own, with four times the last one's tiles."""
    current = planner.tiles.shrink / 1.5 if planner.tiles else math.inf
    shrinks = (shrink for shrink in _shrinks(_size(planner)) if shrink < current)
    finer = (planner.in_tiles(*tile_sizes(_size(planner), shrink)) for shrink in shrinks)
    try:
        return [tiled for tiled in finer if tiled.reads_tiles]
    except InputError:  # The user's settings are for another size.
        return []


def tile_sizes(image: Size, shrink: int) -> tuple[Size, Size]:
    """A tile of which a whole number cover the image, and the size at which it is read."""
    height, width = (math.ceil(side / max(1, round(side / (SIDE * shrink)))) for side in image)
    down, across = (max(1, round(side / shrink / CELL)) * CELL for side in (height, width))
    return (height, width), (down, across)


def _shrinks(image: Size) -> list[int]:
    """The coarsest first."""
    tiles = math.prod(image) / SIDE**2
    powers = (2**power for power in reversed(range(12)))
    return [shrink for shrink in powers if FEWEST_TILES <= tiles / shrink**2 <= MOST_TILES]


def _size(planner: Planner) -> Size:
    return planner.profile.height, planner.profile.width
