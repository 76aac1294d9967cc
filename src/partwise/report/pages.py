"""Single-file pages: no script, and nothing from the network."""

import hashlib
import re
from functools import cache
from pathlib import PurePath

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from partwise.core import colours
from partwise.core.console import printable
from partwise.core.figures import Tile
from partwise.core.wording import (
    Nouns,
    argument,
    confidence_text,
    counted,
    percent,
    rejection_text,
    setting_text,
    signed,
)
from partwise.report import crops, drawing, marks, operating_points
from partwise.report.short_explanation import area_text, decision_text, defect_noun, state_of
from partwise.report.tiles import tile_image

_COMMAND_OR_OPTION = re.compile(r"`([a-z_]+(?:=[\w.]+)?)`|(?<![^ ])(--[a-z][a-z-]+)")


def render(template: str, **context: object) -> str:
    """A feature's own template is named with its folder, as in `audit/audit.html`."""
    return _environment().get_template(template).render({"previews": (), **context})


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("partwise.report"), PackageLoader("partwise", ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        # By content, as one notebook may show components of several models.
        "anchor": lambda content: f"p{hashlib.sha256(ascii(content).encode()).hexdigest()[:12]}",
        "area": area_text,
        "argument": argument,
        "basename": lambda path: PurePath(path).name,
        "coded": _coded,
        "confidence": confidence_text,
        "confusion_uri": lambda rows: drawing.data_uri(drawing.confusion_image(np.array(rows))),
        "corners": crops.corners,
        "counted": counted,
        "decision": decision_text,
        "defect_noun": defect_noun,
        "nouns": Nouns.of,
        "dots": drawing.dots,
        "form": lambda figure: type(figure).__name__,
        "how_to_move": operating_points.how_to_move,
        "number": marks.number_of,
        "percent": percent,
        "picture_uri": lambda picture: Markup(drawing.data_uri(tile_image(Tile(picture)))),
        "plot": drawing.plot,
        "point_rows": operating_points.point_rows,
        "points": lambda points: " ".join(f"{x:.1f},{y:.1f}" for x, y in points),
        "rejection": rejection_text,
        "setting": setting_text,
        "shown_width": drawing.shown_width,
        "signed": signed,
        "state": state_of,
        "short": lambda value: signed(value, digits=2),
        "themed": colours.themed,
        "thousands": "{:,}".format,
        "tile_image": tile_image,
        "uri": lambda picture: Markup(drawing.data_uri(picture)),
    }
    environment.globals |= {"colours": colours, "FONT_SIZE": marks.FONT_SIZE}
    return environment


def _coded(message: str) -> Markup:
    """A message for the terminal, with its commands and options set as code."""
    text = str(escape(printable(message)))
    return Markup(_COMMAND_OR_OPTION.sub(r"<code>\1\2</code>", text))
