"""The region of interest as a user draws it: one box or ellipse at a time."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, PositiveInt

from partwise.apps.server.workbench.changes import Region
from partwise.apps.server.workbench.session import Session
from partwise.apps.server.workbench.state import State
from partwise.core.errors import bad_edit
from partwise.core.results import Box
from partwise.data.picture import check_size
from partwise.data.roi import Roi
from partwise.inference.predictor import DISPLAY_SIDE
from partwise.model import bundle_of
from partwise.report.drawing import data_uri


class Stroke(BaseModel):
    """A shape that fills `box` on an image of `size` (width and height)."""

    effect: Literal["only", "include", "exclude"]
    shape: Literal["box", "ellipse"]
    box: Box
    size: tuple[PositiveInt, PositiveInt]

    def over(self, roi: Roi | None) -> Roi | None:
        drawn = self._mask()
        before = roi.stretched(*drawn.shape) if roi else np.ones_like(drawn)
        mask = {"only": drawn, "include": before | drawn, "exclude": before & ~drawn}[self.effect]
        if not mask.any():
            raise bad_edit("That would leave nothing of the image to look at.")
        return None if mask.all() else Roi.of(mask)

    def _mask(self) -> np.ndarray:
        check_size(*self.size)
        (left, top, right, bottom), (width, height) = self.box, self.size
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise bad_edit("The box must lie inside the image.")
        draw = ImageDraw.Draw(mask := Image.new("1", self.size))
        fill = draw.ellipse if self.shape == "ellipse" else draw.rectangle
        fill((left, top, right - 1, bottom - 1), fill=1)  # Pillow includes the far edges.
        return np.asarray(mask)


def stage_region(session: Session, stroke: Stroke | None) -> None:
    """Draw over the region that the page shows or, without a stroke, clear it."""
    with session.locked() as state:
        roi = stroke.over(_shown(session, state)) if stroke else None
        others = tuple(change for change in state.staged if not isinstance(change, Region))
        is_change = roi != _of_draft(session, state) or state.job.running or state.waiting
        session.update(staged=(*others, Region(roi=roi)) if is_change else others)


def region_view(session: Session, state: State) -> dict[str, Any] | None:
    if (roi := _shown(session, state)) is None:
        return None
    return {"outside": _outside(roi), "is_staged": roi != _of_draft(session, state)}


def _shown(session: Session, state: State) -> Roi | None:
    staged = (change.roi for change in state.staged if isinstance(change, Region))
    return next(staged, _of_draft(session, state))


def _of_draft(session: Session, state: State) -> Roi | None:
    return bundle_of(session.draft(state)).config.preprocessing.roi


@lru_cache(maxsize=4)  # The page polls for it.
def _outside(roi: Roi) -> str:
    """A picture that is opaque outside the region, and transparent inside."""
    picture = Image.fromarray(roi.mask)
    picture.thumbnail((DISPLAY_SIDE, DISPLAY_SIDE))
    picture = picture.convert("P")
    picture.info["transparency"] = 255
    return data_uri(picture)
