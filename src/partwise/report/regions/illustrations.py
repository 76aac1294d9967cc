"""A large image's explanation as pictures. Slow drawing libraries are imported on first use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from PIL.Image import Image

from partwise.core.results import Explanation, Illustrator, illustrator_of
from partwise.data.large.source import LargeImage
from partwise.inference.tiles.results import TiledExplanation
from partwise.report.regions.pictures import MapPictures, gather

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class MapIllustrations(Illustrator):
    pictures: MapPictures

    def page(self, explanation: Explanation, *, whole: bool) -> str:
        from partwise.report.regions.page import RegionsPage

        page = RegionsPage()
        page.add(*mapped(explanation))
        return page.html(whole=whole)

    def overlay(self, explanation: Explanation) -> Image:
        from partwise.report.regions.figure import map_image

        return map_image(*mapped(explanation))

    def figure(self, explanation: Explanation, items: int) -> "Figure":
        from partwise.report.regions.figure import map_figure

        return map_figure(*mapped(explanation), items)


def illustrated_map(
    whole: TiledExplanation,
    deciding: Explanation,
    source: LargeImage,
    ranking: Sequence[int],
    mm_per_pixel: float | None = None,
) -> TiledExplanation:
    """The model's `mm_per_pixel` gives the scale of an image whose file states none."""
    microns = source.microns_per_pixel or (mm_per_pixel and 1000 * mm_per_pixel)
    pictures = gather(whole, deciding, source, ranking, microns)
    return replace(whole, _illustrator=MapIllustrations(pictures))


def mapped(explanation: Explanation) -> tuple[TiledExplanation, MapPictures]:
    illustrator = illustrator_of(explanation)
    assert isinstance(explanation, TiledExplanation)
    assert isinstance(illustrator, MapIllustrations)
    return explanation, illustrator.pictures
