"""The state and the model as plain data for the page, with every sentence worded here."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch

from partwise.analysis.compare.results import ClassChange, Comparison
from partwise.apps.server.workbench.changes import Change, Learn, describe, parts_in
from partwise.apps.server.workbench.labelling import Labelling
from partwise.apps.server.workbench.messages import for_page
from partwise.apps.server.workbench.region import region_view
from partwise.apps.server.workbench.session import Session
from partwise.apps.server.workbench.state import State, Step
from partwise.core.classifier import Reasoned, shows_drawings, unwrapped
from partwise.core.colours import themed
from partwise.core.figures import ComponentPreview, Tile
from partwise.core.method import Editable
from partwise.core.naming import shared_parts_of
from partwise.core.notices import Subject
from partwise.core.outputs import SharedPart
from partwise.core.wording import Nouns, counted, percent
from partwise.decision.palette import Palette
from partwise.model import Model, bundle_of
from partwise.report.drawing import data_uri
from partwise.report.tiles import tile_image
from partwise.store.bundle import ModelBundle
from partwise.training.retraining.summary import (
    Row,
    ban_verdict,
    before_and_after,
    got_worse,
    remarks,
)

SMALLEST_SHARE_SHOWN = 0.01

_OF_LEARNING = ("not_kept", "new_class", "conflicting_labels")


def state_view(session: Session, labelling: Labelling) -> dict[str, Any]:
    state = session.state
    parents = [session.served, *(step.model for step in state.steps)]
    names = _names(parents[-1])
    return {
        "version": state.version,
        "draft": session.draft_id(state),
        "staged": _staged(state, names),
        "steps": list(map(_step, state.steps, parents)),
        "waiting": [describe(step, names) for step in state.waiting],
        "region": region_view(session, state),
        "job": asdict(state.job),
        "saved": state.saved_as and str(state.saved_as),
        "review": _review(state, labelling),
    }


def _names(model: Model) -> dict[int, str]:
    return {part.id: part.name for part in bundle_of(model).config.parts}


def _staged(state: State, names: Mapping[int, str]) -> list[dict[str, Any]]:
    def note(change: Change) -> str:
        if not state.waiting and not parts_in([change]) <= names.keys():
            return "That component no longer exists. Withdraw this change."
        return "being applied" if change in state.applying else ""

    return [
        change.model_dump(exclude={"image", "roi"})
        | {"key": change.key, "text": text, "note": note(change)}
        for change, text in zip(state.staged, describe(state.staged, names), strict=True)
    ]


def _step(step: Step, parent: Model) -> dict[str, Any]:
    changes = describe(step.changes, _names(parent))
    table: Sequence[Sequence[str]] = []
    reach = step.lesson.report(step.model) if step.lesson else []
    if comparison := step.comparison:
        new = (notice for notice in step.model.info.caveats if notice not in parent.info.caveats)
        told = [x for x in new if x.kind in _OF_LEARNING or x.is_about(Subject.LEAK)]
        warnings = [notice.message for notice in (*comparison.caveats, *told)]
        table, notes = _compared(comparison), [*warnings, comparison.summary]
    else:
        edit = step.model.edits[-1]
        notes = list(remarks(edit))
        if edit.before and edit.after and edit.model_id != edit.parent_id:
            table = before_and_after(edit.before, edit.after, edit.scored_on)
    notes = [*reach, *map(for_page, notes)]
    return {"id": step.id, "changes": changes, "table": table, "notes": notes, "reach": reach}


def _compared(result: Comparison) -> list[Row]:
    """A row for each class that got worse, of which `per_class` starts with the worst hit."""

    def right(title: str, changes: Sequence[ClassChange]) -> Row:
        now = sum(round(change.new_accuracy * change.images) for change in changes)
        was = now + sum(change.broken - change.fixed for change in changes)
        return f"{title}: right, of {sum(x.images for x in changes):,}", f"{was:,}", f"{now:,}"

    classes = result.per_class
    worse = [name for name, change in classes.items() if change.broken > change.fixed]
    worst = min(classes, key=lambda name: classes[name].new_accuracy)
    rejected = (percent(result.old_rejected_share), percent(result.new_rejected_share))
    return [
        (f"On the same {counted(result.images, 'image')}", "Before", "After"),
        ("Accuracy", percent(result.old_accuracy), percent(result.new_accuracy)),
        ("Handed to a person", *rejected),
        *(right(title, [classes[x] for x in names]) for title, names in got_worse(worse)),
        *([] if worst in worse else [right(f"Worst class, “{worst}”", [classes[worst]])]),
    ]


def _review(state: State, labelling: Labelling) -> dict[str, Any]:
    found, labels, last = state.found, state.labels, labelling.last
    learns = (x for step in state.steps for x in step.changes if isinstance(x, Learn))
    return {
        "search": found and found.id,
        "summary": found and found.summary,
        "skipped": list(map(for_page, found.skipped)) if found else [],
        "items": [item.to_dict() | {"given": labels.get(item.path)} for item in state.queue],
        "labels": len(labels),
        "classes": sorted(set(labels.values())),
        "learnt": [learn.labels for learn in learns][-1:] == [labels],
        "last": last and {"path": last.path, "label": last.label},
        "table": str(labelling.file.path),
        "error": state.labels_error,
    }


@torch.no_grad()
def model_view(model: Model, served: Model) -> dict[str, Any]:
    """The model and its parts as plain data for the page, with pictures as data URIs."""
    bundle = bundle_of(model)
    editable = isinstance(bundle.method, Editable) and bool(bundle.previews)
    reasons, holds = _reasons(bundle), _holds(bundle) if editable else {}
    last = model.edits[-1] if model.edits else None
    return {
        "info": model.info.to_dict(),
        "summary": _summary(model),
        "is_edited": model is not served,
        "editable": editable,
        "sliding": bundle.gallery is not None or shows_drawings(bundle.engine.classifier),
        "has_gallery": bundle.gallery is not None,
        "colours": list(map(themed, map(Palette.of(bundle.decision).colour, model.classes))),
        "parts": [_part(part, holds.get(part.id, [])) for part in bundle.previews.values()],
        "shared": [_shared_part(shared, bundle) for shared in shared_parts_of(bundle.parts)],
        "reasons": reasons,
        "taught": bundle.decision.train_classes,
        "suspects": [suspect.to_dict() for suspect in model.suspects],
        "repair": ban_verdict(last) if last else None,
        "earlier": [
            {"changes": old.changes, "notes": list(map(for_page, remarks(old)))}
            for old in served.edits
        ],
    }


def _summary(model: Model) -> str:
    info = model.info
    classes = counted(len(info.classes), "label" if info.multi_label else "class")
    text = f"{classes}, {counted(info.components, info.part)}."
    if (found := model.metrics and model.metrics.detection) and found.missed and found.false_alarms:
        positive, negative = Nouns.of(found.positive)
        text += (
            f" It missed {found.missed.images:,} of {counted(found.defects, positive)}, and "
            f"flagged {found.false_alarms.images:,} of {counted(found.normal, negative)}."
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
        note = f"Must be {state}, with {percent(present + absent)} of this class's weight."
        return {"id": part, "present": present, "absent": absent, "note": note}

    reasons, classes = {}, bundle.decision.train_classes
    for name, present, absent in zip(classes, *classifier.plans(), strict=False):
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


def _shared_part(shared: SharedPart, bundle: ModelBundle) -> dict[str, Any]:
    looks = [part.id for part in bundle.config.parts if part.shared == shared]
    return {"name": shared.name, "suggested": shared.named_by == "model", "looks": looks}


def _part(preview: ComponentPreview, holds: list[dict[str, str]]) -> dict[str, Any]:
    picture = None if preview.picture is None else data_uri(tile_image(Tile(preview.picture)))
    return {
        "id": preview.id,
        "name": preview.name,
        "suggested": preview.is_suggested and preview.shared_part is None,
        "picture": picture,
        "crops": preview.crops and data_uri(preview.crops),
        "span": preview.span,
        "typical": preview.typical,
        "holds": holds,
    }
