"""A model as the workbench shows it."""

from typing import Any

import torch

from partwise.core.classifier import Generative, Reasoned
from partwise.core.figures import Portrait, Tile
from partwise.core.method import Editable
from partwise.core.wording import counted, percent
from partwise.editing.summary import ban_verdict, remarks
from partwise.model import Model, contents_of
from partwise.report.colours import class_colour
from partwise.report.drawing import data_uri
from partwise.report.tiles import tile_image
from partwise.store.contents import Contents

SMALLEST_SHARE_SHOWN = 0.01


@torch.no_grad()
def overview(model: Model, served: Model) -> dict[str, Any]:
    """Plain data, with pictures as data URIs."""
    contents = contents_of(model)
    editable = isinstance(contents.method, Editable) and bool(contents.portraits)
    reasons, holds = _reasons(contents), _holds(contents) if editable else {}
    last = model.edits[-1] if model.edits else None
    return {
        "info": model.info.to_dict(),
        "summary": _summary(model),
        "is_edited": model is not served,
        "editable": editable,
        "generative": isinstance(contents.runtime.classifier, Generative),
        "colours": list(map(class_colour, range(len(model.classes)))),
        "parts": [_part(one, holds.get(one.id, [])) for one in contents.portraits.values()],
        "reasons": reasons,
        "taught": contents.config.taught,
        "suspects": [one.to_dict() for one in model.suspects],
        "repair": ban_verdict(last) if last else None,
        "earlier": [{"changes": one.changes, "notes": list(remarks(one))} for one in served.edits],
    }


def _summary(model: Model) -> str:
    info = model.info
    text = f"{counted(len(info.classes), 'class')}, {counted(info.components, info.part)}."
    if (found := model.metrics and model.metrics.detection) and found.missed and found.false_alarms:
        text += (
            f" It missed {found.missed.images:,} of {counted(found.defects, 'defect')}, with "
            f"{counted(found.false_alarms.images, 'false alarm')} among {found.normal:,}."
        )
    if info.accuracy is not None:
        images = counted(info.scored_images, f"{info.scored_on} image")
        text += f" Right on {percent(info.accuracy)} of {images}."
    if info.rejected_share is not None:
        text += f" It hands {percent(info.rejected_share)} to a person."
    return text


def _reasons(contents: Contents) -> dict[str, list[dict[str, Any]]]:
    """For each class, the components that it uses, heaviest first."""
    ids, classifier = list(contents.portraits), contents.runtime.classifier
    if not isinstance(classifier, Reasoned):
        return {}

    def reason(part: int, present: float, absent: float) -> dict[str, Any]:
        state = "present" if present >= absent else "absent"
        note = f"Must be {state}: {percent(present + absent)} of the reasoning."
        return {"id": part, "present": present, "absent": absent, "note": note}

    reasons = {}
    for name, present, absent in zip(contents.config.taught, *classifier.plans(), strict=False):
        shares = present + absent
        order = shares.argsort(descending=True)[: int((shares >= SMALLEST_SHARE_SHOWN).sum())]
        reasons[name] = [reason(ids[at], float(present[at]), float(absent[at])) for at in order]
    return reasons


def _holds(contents: Contents) -> dict[int, list[dict[str, str]]]:
    method, config = contents.method, contents.config
    assert isinstance(method, Editable)
    by_part: dict[int, list[dict[str, str]]] = {}
    for label, part, state in method.holds(contents.recipe, config.task, contents.weights):
        by_part.setdefault(part, []).append({"label": config.classes[label], "state": state})
    return by_part


def _part(portrait: Portrait, holds: list[dict[str, str]]) -> dict[str, Any]:
    picture = None if portrait.picture is None else data_uri(tile_image(Tile(portrait.picture)))
    return {
        "id": portrait.id,
        "name": portrait.name,
        "picture": picture,
        "crops": portrait.crops and data_uri(portrait.crops),
        "span": portrait.span,
        "holds": holds,
    }
