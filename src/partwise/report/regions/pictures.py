"""What a large image's explanation needs to draw itself, gathered while its file is open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

import numpy as np
from PIL import Image

from partwise.core.boxes import scaled, size_of
from partwise.core.results import Explanation
from partwise.core.tile_grid import TileGrid
from partwise.data.large.background import tracked
from partwise.data.large.source import LargeImage
from partwise.data.picture import Picture
from partwise.inference.tiles.results import Region, TiledExplanation, palette_of, with_boxes_moved
from partwise.inference.tiles.tiler import TILE_SIDE
from partwise.report.explanations import shortened
from partwise.report.short_explanation import ShortExplanation
from partwise.report.tiles import titled_for_tile

THUMBNAIL_SIDE = 1600
MOST_PICTURED = 200  # The other regions give their reasons in words and figures.
READ_AT_ONCE = 2048  # pixels a side, for the thumbnail


@dataclass(frozen=True)
class MapPictures:
    thumbnail: Image.Image
    deciding: ShortExplanation
    tiles: Mapping[int, Image.Image]  # by the region's index, most urgent first
    microns_per_pixel: float | None

    def short(self, whole: TiledExplanation, index: int) -> ShortExplanation:
        """One region's explanation, with its boxes in the pixels of its own tile."""
        region = whole.regions[index]
        local = with_boxes_moved(region, -region.box[0], -region.box[1])
        unnamed = {name: replace(why, path=None) for name, why in local.per_label.items()}
        local = replace(local, path=None, per_label=unnamed)
        short = replace(self.deciding, explanation=local, origin=region.box[:2])
        short = replace(short, palette=palette_of(whole))
        if index == whole.decided_by:
            return replace(short, figures=lambda: list(map(titled_for_tile, short.figures())))
        return replace(short, image=self.tiles[index], figures=tuple)


def gather(
    whole: TiledExplanation,
    deciding: Explanation,
    source: LargeImage,
    ranking: Sequence[int],
    microns_per_pixel: float | None,
) -> MapPictures:
    """`deciding` is the region that decides, with its own illustrations."""
    tiles = {}
    for index in islice(_interleaved(whole.regions, ranking), MOST_PICTURED):
        box = whole.regions[index].box
        tiles[index] = _as_image(source.read(box, max(max(size_of(box)) / TILE_SIDE, 1)))
        tiles[index].thumbnail((TILE_SIDE, TILE_SIDE))
    return MapPictures(_thumbnail(source), shortened(deciding), tiles, microns_per_pixel)


def _interleaved(regions: Sequence[Region], ranking: Sequence[int]) -> list[int]:
    """The ranking, alternating between answers so that a rare one isn't crowded out."""
    kinds: dict[object, list[int]] = {}
    for index in ranking:
        kinds.setdefault((regions[index].label, regions[index].rejected), []).append(index)
    return [index for index in chain(*zip_longest(*kinds.values())) if index is not None]


def _thumbnail(source: LargeImage) -> Image.Image:
    shrink = max(max(source.size) / THUMBNAIL_SIDE, 1)
    width, height = (max(round(side / shrink), 1) for side in source.size)
    thumbnail, boxes = Image.new("RGB", (width, height)), TileGrid(source.size, READ_AT_ONCE).boxes
    for box in tracked(boxes, source, "Drawing the map"):
        place = scaled(box, source.size, thumbnail.size)
        part = _as_image(source.read(box, shrink))
        thumbnail.paste(part.resize(size_of(place), Image.Resampling.BOX), place)
    return thumbnail


def _as_image(picture: Picture) -> Image.Image:
    """8-bit RGB. A deep picture must have been scaled to [0, 1] already."""
    pixels = (picture.pixels * 255).round().astype(np.uint8) if picture.windowed else picture.pixels
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
