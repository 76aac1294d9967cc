"""A model as the workbench shows it."""

from typing import Any

import torch

from partwise.core.classifier import Generative, Reasoned, unwrapped
from partwise.core.colours import class_colour
from partwise.core.figures import ComponentPreview, Tile
from partwise.core.method import Editable
from partwise.core.wording import counted, percent
from partwise.model import Model, bundle_of
from partwise.report.drawing import data_uri
from partwise.report.tiles import tile_image
from partwise.store.bundle import ModelBundle
from partwise.training.retraining.summary import ban_verdict, remarks

SMALLEST_SHARE_SHOWN = 0.01


@torch.no_grad()
def overview(model: Model, served: Model) -> dict[str, Any]:
    """Plain data, with pictures as data URIs."""
    bundle = bundle_of(model)
    editable = isinstance(bundle.method, Editable) and bool(bundle.previews)
    reasons, holds = _reasons(bundle), _holds(bundle) if editable else {}
    last = model.edits[-1] if model.edits else None
    return {
        "info": model.info.to_dict(),
        "summary": _summary(model),
        "is_edited": model is not served,
        "editable": editable,
        "generative": isinstance(unwrapped(bundle.engine.classifier), Generative),
        "colours": list(map(class_colour, range(len(model.classes)))),
        "parts": [_part(one, holds.get(one.id, [])) for one in bundle.previews.values()],
        "reasons": reasons,
        "taught": bundle.decision.train_classes,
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


def _reasons(bundle: ModelBundle) -> dict[str, list[dict[str, Any]]]:
    """For each class, the components that it uses, heaviest first."""
    ids, classifier = list(bundle.previews), unwrapped(bundle.engine.classifier)
    if not isinstance(classifier, Reasoned):
        return {}

    def reason(part: int, present: float, absent: float) -> dict[str, Any]:
        state = "present" if present >= absent else "absent"
        note = f"Must be {state}: {percent(present + absent)} of the reasoning."
        return {"id": part, "present": present, "absent": absent, "note": note}

    reasons = {}
    for name, present, absent in zip(
        bundle.decision.train_classes, *classifier.plans(), strict=False
    ):
        shares = present + absent
        order = shares.argsort(descending=True)[: int((shares >= SMALLEST_SHARE_SHOWN).sum())]
        reasons[name] = [reason(ids[at], float(present[at]), float(absent[at])) for at in order]
    return reasons


def _holds(bundle: ModelBundle) -> dict[int, list[dict[str, str]]]:
    method, config = bundle.method, bundle.config
    assert isinstance(method, Editable)
    by_part: dict[int, list[dict[str, str]]] = {}
    for label, part, state in method.holds(bundle.recipe, config.task, bundle.weights):
        by_part.setdefault(part, []).append({"label": config.classes[label], "state": state})
    return by_part


def _part(preview: ComponentPreview, holds: list[dict[str, str]]) -> dict[str, Any]:
    picture = None if preview.picture is None else data_uri(tile_image(Tile(preview.picture)))
    return {
        "id": preview.id,
        "name": preview.name,
        "picture": picture,
        "crops": preview.crops and data_uri(preview.crops),
        "span": preview.span,
        "holds": holds,
    }
