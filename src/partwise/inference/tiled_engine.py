"""A tiled model on whole images. Any engine runs the tiles, and no torch is needed here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.tiling import TiledImage, TileLayout, cut
from partwise.core.notices import warn
from partwise.core.outputs import Outputs, TileOutputs
from partwise.core.results import Box
from partwise.data.large.overview import IN_TILES
from partwise.data.picture import Picture, ValueRange
from partwise.data.roi import Roi
from partwise.decision.outlines import WARM
from partwise.inference.engine import Engine, InputImage, Peers, Pooled

MOST_STRETCH = 1.25  # of an image that doesn't fill a tile
DISPLAY_GAIN = 2  # on a picture's side, since the boxes are small against the image


def on_whole_images(engine: Engine) -> Engine:
    return TiledEngine(engine, engine.tiles) if engine.tiles else engine


@dataclass(frozen=True)
class TiledEngine:
    """Tiles are read as they are needed, and only those that show a reason or defect are kept."""

    of_tile: Engine
    layout: TileLayout
    tiles = None
    batch_size, reduce_above = 1, IN_TILES

    @property
    def processes(self) -> Peers | None:
        return self.of_tile.processes

    @property
    def value_range(self) -> ValueRange | None:
        return self.of_tile.value_range

    @property
    def roi(self) -> Roi | None:
        return self.of_tile.roi

    @property
    def is_certified(self) -> bool:
        return False

    def prepare(self, path: str | None, picture: Picture, display_side: int | None) -> InputImage:
        if self.layout.microns_per_pixel and not picture.microns_per_pixel:
            warn(
                "no_scale",
                f"{path or 'The image'} doesn't record its scale, so it is assumed to have the "
                f"training images' {self.layout.microns_per_pixel:.3g} microns per pixel. If it "
                "has another, the answer may be wrong: resize it to that scale.",
            )
        zoom = self.layout.zoom(picture.microns_per_pixel)
        if (np.multiply(picture.size[::-1], MOST_STRETCH / zoom) < self.layout.size).any():
            warn(
                "undersize",
                f"{path or 'The image'} is much smaller than one of the model's tiles, so it is "
                "enlarged, and the answer may be wrong. Give an image that covers a larger area.",
            )
        shown = Preprocessing(1, 1, 3, self.value_range)
        display = shown.display(picture, DISPLAY_GAIN * display_side) if display_side else None
        if display and self.roi:
            display = self.roi.shaded(display)
        return InputImage(path, picture.size, picture, display)

    def predict(self, images: Sequence[InputImage]) -> Outputs:
        explained = self.explain(images, None)
        return Outputs(explained.scores, explained.familiarity)

    def explain(self, images: Sequence[InputImage], against: int | None) -> Outputs:
        run = partial(self.of_tile.explain, against=against)
        found = []
        for image in images:
            with cut(image.pixels, self.layout, self.value_range, self.roi) as tiled:
                found.append(self._joined(tiled, run))
        return Outputs.join(found)

    def _joined(self, image: TiledImage, run: Callable[[list[InputImage]], Outputs]) -> Outputs:
        """The last tile runs after all the others, and so answers for the whole image."""
        *others, last = image.boxes
        pool = _Pool()
        for boxes, tiles in self._batches(image, others):
            outputs = run(tiles)
            for row, (box, tile) in enumerate(zip(boxes, tiles, strict=True)):
                pool.add(_kept(image, box, tile, outputs[row : row + 1]))
        tile = replace(self.of_tile.prepare(None, image.read(last), None), before=pool.pooled)
        whole = run([tile])
        pool.add(_kept(image, last, tile, whole))
        assert whole.boxes is not None
        kept = np.empty(1, object)
        kept[0] = pool.telling()
        return Outputs(
            whole.scores,
            whole.familiarity,
            contributions=whole.contributions,
            values=whole.values,
            kinds=whole.kinds,
            boxes=pool.boxes * (whole.boxes[:, :, 2:3] > 0),
            sizes=np.array([image.source.size]),
            tiles=kept,
        )

    def _batches(
        self, image: TiledImage, boxes: Sequence[Box]
    ) -> Iterator[tuple[Sequence[Box], list[InputImage]]]:
        for start in range(0, len(boxes), size := self.of_tile.batch_size):
            batch = boxes[start : start + size]
            yield batch, [self.of_tile.prepare(None, image.read(box), None) for box in batch]


def _kept(image: TiledImage, box: Box, tile: InputImage, outputs: Outputs) -> TileOutputs:
    if image.roi is not None and outputs.heat is not None and outputs.pixels is not None:
        # A transformer spreads a defect into the grey outside, where there can be none.
        heat = outputs.heat * image.inside(box, outputs.heat.shape[1:])
        inside = image.inside(box, outputs.pixels.shape[2:])[None]
        outputs = replace(outputs, heat=heat, inside=inside)
    return TileOutputs(box, outputs, tile.pixels)


class _Pool:
    """What an image's tiles have shown so far."""

    def __init__(self) -> None:
        self.pooled: Pooled | None = None
        self._tiles: list[TileOutputs] = []
        self._best: list[TileOutputs] = []  # for each term
        self._hottest: TileOutputs | None = None

    def add(self, tile: TileOutputs) -> None:
        values, embedding = tile.outputs.values, tile.outputs.embeddings
        assert values is not None
        assert embedding is not None
        before = self.pooled or Pooled(np.full_like(values, -1), np.zeros_like(embedding))
        self._best = self._best or [tile] * values.shape[1]
        for term in np.flatnonzero(values > before.values):
            self._best[term] = tile
        self.pooled = Pooled(np.maximum(values, before.values), before.embedding + embedding)
        if self._hottest is None or tile.peak > self._hottest.peak:
            self._hottest = tile
        self._tiles.append(tile.reduced(with_pixels=tile.peak >= WARM))

    @property
    def boxes(self) -> np.ndarray:
        """Where each term is strongest, in the image's pixels: 1 × K × 4."""
        return np.array([[tile.place_of(term) for term, tile in enumerate(self._best)]])

    def telling(self) -> tuple[TileOutputs, ...]:
        """Every tile, which is whole only if it holds a term's box or the greatest heat."""
        assert self._hottest is not None
        whole = {tile.box: tile for tile in (*self._best, self._hottest)}
        for term, tile in enumerate(self._best):
            whole[tile.box] = replace(tile, terms=(*whole[tile.box].terms, term))
        return tuple(whole.get(tile.box, tile) for tile in self._tiles)
