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
        from partwise.report.regions.overlay import overlay

        result, pictures = mapped(explanation)
        return overlay(result, pictures.thumbnail)

    def figure(self, explanation: Explanation, items: int) -> "Figure":
        from partwise.report.paper_figure import paper_figure

        result, pictures = mapped(explanation)
        return paper_figure(pictures.short(result, result.decided_by), items)


def illustrated_map(
    whole: TiledExplanation, deciding: Explanation, source: LargeImage, ranking: Sequence[int]
) -> TiledExplanation:
    return replace(whole, _illustrator=MapIllustrations(gather(whole, deciding, source, ranking)))


def mapped(explanation: Explanation) -> tuple[TiledExplanation, MapPictures]:
    illustrator = illustrator_of(explanation)
    assert isinstance(explanation, TiledExplanation)
    assert isinstance(illustrator, MapIllustrations)
    return explanation, illustrator.pictures
