"""`predict` and `explain` for large images: each tile goes through the model as an image."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from math import prod, sqrt
from typing import Any, TypeVar

from partwise.core.boxes import size_of
from partwise.core.errors import ImageError
from partwise.core.notices import collecting, log_notices
from partwise.core.outputs import Outputs
from partwise.core.results import Box, Explanation, Failure
from partwise.core.tile_grid import TileGrid
from partwise.core.wording import argument, counted
from partwise.data.camera import Camera
from partwise.data.formats.samples import from_samples
from partwise.data.large import opened
from partwise.data.large.background import find_blank
from partwise.data.large.source import Decoded, LargeImage
from partwise.data.picture import Picture
from partwise.decision.sentences import sentence
from partwise.inference.camera_check import CameraCheck
from partwise.inference.engine import Engine, InputImage
from partwise.inference.inputs import Pending
from partwise.inference.postprocessor import Postprocessor
from partwise.inference.streaming import OnError, failure, keeps_failures, stream
from partwise.inference.tiles.defects import whole_defects, with_defects_moved
from partwise.inference.tiles.options import Tiling
from partwise.inference.tiles.results import (
    ExplainedRegion,
    Region,
    TiledExplanation,
    TiledPrediction,
    with_boxes_moved,
)
from partwise.inference.tiles.rule import WholeImageRule, area_shares

TILE_SIDE = 420  # at which pages show a tile

T = TypeVar("T", bound=TiledPrediction)
RunEngine = Callable[[Sequence[InputImage]], Outputs]
# Both attach the pictures that an explanation is drawn from. IllustrateMap takes the whole image's
# explanation, the deciding region's, the open image, and the regions' indices, most urgent first.
Illustrate = Callable[[Explanation, InputImage, Outputs], Explanation]
IllustrateMap = Callable[
    [TiledExplanation, Explanation, LargeImage, Sequence[int]], TiledExplanation
]


@dataclass(frozen=True)
class Tiles:
    """One image's tiles. `boxes` are those to answer, which leaves out the blank ones."""

    path: str | None
    source: LargeImage
    grid: TileGrid
    boxes: list[Box]


class Tiler:
    def __init__(
        self, postprocessor: Postprocessor, engine: Engine, tiling: Tiling, check: CameraCheck
    ) -> None:
        self._check = check
        self._postprocessor, self._engine, self._tiling = postprocessor, engine, tiling
        self._rule = WholeImageRule.of(postprocessor.decision, tiling.normal, tiling.false_alarms)
        log_notices(self._rule.warnings)

    def predict_each(
        self, images: Iterable[Pending], on_error: OnError
    ) -> Iterator[TiledPrediction | Failure]:
        run = partial(self._postprocessor.outputs_for_predictions, self._engine)

        def predicted(tiles: Tiles) -> TiledPrediction:
            regions = []
            for box, outputs in self._outputs(tiles, run, "Predicting tiles"):
                answer = self._postprocessor.prediction(tiles.path, outputs)
                regions.append(with_defects_moved(Region(**vars(answer), box=box), *box[:2]))
            return self._whole(TiledPrediction, tiles, regions)[0]

        return self._each(images, predicted, on_error)

    def explain_each(
        self,
        images: Iterable[Pending],
        on_error: OnError,
        run: RunEngine,
        explain_outputs: Callable[[str | None, Outputs], Explanation],
        illustrators: tuple[Illustrate, IllustrateMap] | None,
    ) -> Iterator[TiledExplanation | Failure]:
        def explained(tiles: Tiles) -> TiledExplanation:
            regions = []
            for box, outputs in self._outputs(tiles, run, "Explaining tiles"):
                region = ExplainedRegion(**vars(explain_outputs(tiles.path, outputs)), box=box)
                region = with_boxes_moved(region, *box[:2])
                # The sentence says where the defects are, so it changes with them.
                regions.append(
                    replace(region, sentence=sentence(region)) if region.defects else region
                )
            whole, ranking = self._whole(TiledExplanation, tiles, regions)
            if illustrators is None:
                return whole
            illustrate, illustrate_map = illustrators
            # Which region decides is known only now, so it runs again to get its features.
            picture = self._picture(tiles.source, regions[whole.decided_by].box)
            image = self._engine.prepare(tiles.path, picture, TILE_SIDE)
            deciding = illustrate(whole.regions[whole.decided_by], image, run([image]))
            return illustrate_map(whole, deciding, tiles.source, ranking)

        return self._each(images, explained, on_error)

    def _each(
        self, images: Iterable[Pending], answer: Callable[[Tiles], T], on_error: OnError
    ) -> Iterator[T | Failure]:
        keep = keeps_failures(on_error)
        for image in images:
            result: T | Failure
            try:
                file = image.path if image.is_on_disk else None
                with collecting() as warnings, opened(file, image.decode) as source:
                    whole = answer(self._tiles(image.path, source))
                if isinstance(source, Decoded):
                    warnings += self._check.of_regions(image.path, Camera.of(source.picture))
                result = replace(whole, warnings=(*self._rule.warnings, *warnings))
            except ImageError as error:
                result = failure(image.path, error, keep=keep)
            yield result

    def _tiles(self, path: str | None, source: LargeImage) -> Tiles:
        grid = TileGrid(source.size, self._tiling.tile, self._tiling.overlap)
        if (most := self._tiling.max_tiles) is not None and len(grid) > most:
            raise ImageError(
                f"{path or 'The image'} has {len(grid):,} tiles, and the limit is {most:,}. Give a "
                f"larger {argument('tile')} or a smaller {argument('overlap')}.",
                kind="too_large",
            )
        boxes, engine = grid.boxes, self._engine
        source, is_blank = find_blank(source, boxes, engine.value_range, engine.roi)
        if self._tiling.keep_blank:
            return Tiles(path, source, grid, boxes)
        if is_blank.all():
            raise ImageError(
                f"{path or 'The image'} has {counted(len(boxes), 'tile')}, with nothing but blank "
                f"background. To label blank tiles too, pass {argument('keep_blank', True)}.",
                kind="blank",
            )
        kept = [box for box, blank in zip(boxes, is_blank, strict=True) if not blank]
        return Tiles(path, source, grid, kept)

    def _outputs(self, tiles: Tiles, run: RunEngine, title: str) -> Iterator[tuple[Box, Outputs]]:
        read = partial(self._picture, tiles.source)
        pending = [Pending(tiles.path, partial(read, box)) for box in tiles.boxes]
        answers = stream(self._engine, pending, run, title)
        for box, answer in zip(tiles.boxes, answers, strict=True):
            assert not isinstance(answer, Failure)
            yield box, answer[1]

    def _picture(self, source: LargeImage, box: Box) -> Picture:
        """A very large tile is reduced, as the decoder would reduce it."""
        limit, area = self._engine.reduce_above, prod(size_of(box))
        if area <= limit:
            return source.read(box)
        picture = source.read(box, shrink=sqrt(area / limit))
        return replace(picture, pixels=from_samples(picture.pixels, limit).pixels)

    def _whole(self, kind: type[T], tiles: Tiles, regions: Sequence[Region]) -> tuple[T, list[int]]:
        """The image's result, and its regions' indices with the most urgent first."""
        shares = area_shares(regions, tiles.grid)
        verdict = self._rule.verdict(regions, shares)
        regions = [
            replace(region, discounted=labels)
            for region, labels in zip(regions, verdict.discounted, strict=True)
        ]
        answer: dict[str, Any] = vars(regions[verdict.ranking[0]]) | verdict.changes
        del answer["box"], answer["discounted"]
        if answer["defects"]:
            answer["defects"] = whole_defects(list(compress(regions, verdict.causes)))
        if answer["decision"] and answer["rejected"]:  # which mixed regions also cause
            answer["decision"] = "review"
        return kind(
            **answer,
            summary=verdict.summary,
            decided_by=verdict.ranking[0],
            shares=shares,
            bad_classes=self._rule.bad,
            blank_tiles=len(tiles.grid) - len(regions),
            size=tiles.grid.size,
            tile=tiles.grid.tile,
            overlap=tiles.grid.overlap,
            p_value=verdict.p_value,
            regions=tuple(regions),
        ), verdict.ranking
