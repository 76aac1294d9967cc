"""A model as the workbench shows it."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image

from partwise.api.exemplars import as_image
from partwise.api.model import Model
from partwise.data import ImageLike
from partwise.errors import InputError
from partwise.report.drawing import data_uri, tile_image
from partwise.views import Portrait, Tile
from partwise.wording import repair_text

SMALLEST_SHARE_SHOWN = 0.01


@torch.no_grad()
def overview(model: Model) -> dict[str, Any]:
    """Plain data, with pictures as data URIs."""
    ids, reasons = model._classifier.ids, {}
    plans = zip(*model._classifier.plans() or (), strict=True)
    for name, (present, absent) in zip(model.classes, plans, strict=False):
        shares = present + absent
        order = shares.argsort(descending=True)[: int((shares >= SMALLEST_SHARE_SHOWN).sum())]
        reasons[name] = [
            {"id": ids[at], "present": float(present[at]), "absent": float(absent[at])}
            for at in order.tolist()
        ]
    repair = model.edits[-1].repair if model.edits else None
    return {
        "info": model.info.to_dict(),
        "parts": [_part(portrait) for portrait in model._portraits.values()],
        "reasons": reasons,
        "suspects": [one.to_dict() for one in model.suspects],
        "repair": repair and repair_text(repair.worked, repair.sway_before, repair.sway_after),
    }


@torch.no_grad()
def redrawn(model: Model, image: ImageLike, concepts: Sequence[float]) -> Image:
    """The image as an iCaps model draws it with other concepts."""
    icaps = model._icaps("move concepts")
    if len(concepts) != len(icaps.ids) or not all(abs(value) <= 1 for value in concepts):
        raise InputError(f"Give {len(icaps.ids)} concepts, each from -1 to 1.", kind="bad_setting")
    _, _, residuals = model._codes(icaps, [image])
    return as_image(icaps.network.draw(torch.tensor([concepts]), residuals)[0])


def _part(portrait: Portrait) -> dict[str, Any]:
    picture = None if portrait.picture is None else data_uri(tile_image(Tile(portrait.picture)))
    return {
        "id": portrait.id,
        "name": portrait.name,
        "picture": picture,
        "crops": portrait.crops and data_uri(portrait.crops),
        "span": portrait.span,
    }
