"""One page of maps. A region labels a radio button, so a click shows its reasons with no script."""

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple
from uuid import uuid4

import numpy as np
from markupsafe import Markup

from partwise.core.figures import ComponentPreview
from partwise.core.results import Failure
from partwise.decision.sentences import headline, main_items
from partwise.inference.tiles.results import ExplainedRegion, TiledExplanation, grid_of
from partwise.report.explanations import previews_in
from partwise.report.pages import render
from partwise.report.regions.legend import (
    Paint,
    advice,
    answer_colour,
    first_region_role,
    legend,
    region_name,
    tiling_text,
    whole_headline,
)
from partwise.report.regions.pictures import MapPictures
from partwise.report.regions.scale_bar import ScaleBar
from partwise.report.short_explanation import ShortExplanation

MOST_PICTURED = 500  # regions on a page, besides the one that decides for each image
SHORTCUTS = 8


class Cell(NamedTuple):
    """A region on the map."""

    region: ExplainedRegion
    inset: str  # in CSS, as shares of the map
    margin: str  # the same, but all as shares of its width
    paint: Paint
    headline: tuple[str, str]
    short: ShortExplanation | None


@dataclass
class RegionsPage:
    articles: list[Markup] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    previews: dict[int, ComponentPreview] = field(default_factory=dict)
    pictured: int = 0
    model_id: str = ""

    def add(self, result: TiledExplanation, pictures: MapPictures) -> None:
        chosen = islice(pictures.tiles, max(MOST_PICTURED - self.pictured, 1))
        shorts = {index: pictures.short(result, index) for index in chosen}
        self.previews |= {preview.id: preview for preview in previews_in(shorts.values())}
        self.pictured += len(shorts)
        self.model_id = result.model_id
        drawn = render(
            "report/regions/map.html",
            result=result,
            group=f"m{uuid4().hex[:8]}",  # A notebook may show one map twice.
            headline=whole_headline(result),
            advice=advice(result),
            role=first_region_role(result),
            colour=answer_colour(result),
            scale=ScaleBar.of(result.size[0], pictures.microns_per_pixel),
            region_name=region_name,
            legend=legend(result),
            tiling=tiling_text(result),
            thumbnail=pictures.thumbnail,
            cells=_cells(result, shorts),
            shortcuts=list(pictures.tiles)[:SHORTCUTS],
            main_items=main_items,
        )
        self.articles.append(Markup(drawn))

    def html(self, *, whole: bool = True) -> str:
        context = vars(self) | {"previews": self.previews.values()}
        template = "regions.html" if whole else "notebook.html"
        return render(f"report/regions/{template}", **context)


def _cells(result: TiledExplanation, shorts: dict[int, ShortExplanation]) -> list[Cell]:
    grid, (width, height), cells = grid_of(result), result.size, []
    for index, region in enumerate(result.regions):
        left, top, right, bottom = grid.cell(region.box)
        gaps = np.array([top, width - right, height - bottom, left])
        inset, margin = (
            " ".join(f"{share:.3%}" for share in gaps / whole)
            for whole in ((height, width) * 2, width)
        )
        paint = Paint.of(region, result)
        cells.append(Cell(region, inset, margin, paint, headline(region), shorts.get(index)))
    return cells
