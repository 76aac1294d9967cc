"""The state as plain data for the page, with every sentence worded here."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from partwise.analysis.compare.results import Comparison
from partwise.apps.server.workbench.changes import Change, describe, parts_in
from partwise.apps.server.workbench.labelling import Labelling
from partwise.apps.server.workbench.session import Session
from partwise.apps.server.workbench.state import State, Step
from partwise.core.wording import counted, percent
from partwise.data.sources.corrections import full_name
from partwise.model import Model, bundle_of
from partwise.training.retraining.summary import before_and_after, remarks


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
        "job": asdict(state.job),
        "saved": state.saved_as and str(state.saved_as),
        "review": _review(state, labelling),
    }


def _names(model: Model) -> dict[int, str]:
    return {part.id: part.name for part in bundle_of(model).config.parts}


def _staged(state: State, names: Mapping[int, str]) -> list[dict[str, Any]]:
    def note(change: Change) -> str:
        if not state.waiting and not parts_in([change]) <= names.keys():
            return "that component is gone: withdraw this"
        return "being applied" if change in state.applying else ""

    return [
        one.model_dump(exclude={"image"}) | {"key": one.key, "text": text, "note": note(one)}
        for one, text in zip(state.staged, describe(state.staged, names), strict=True)
    ]


def _step(step: Step, parent: Model) -> dict[str, Any]:
    changes, table = describe(step.changes, _names(parent)), []
    if comparison := step.comparison:
        new = (notice for notice in step.model.info.caveats if notice not in parent.info.caveats)
        lost = [notice for notice in new if notice.kind == "not_kept"]
        warnings = [one.message for one in (*comparison.caveats, *lost)]
        table, notes = _compared(comparison), [*warnings, comparison.summary]
    else:
        edit = step.model.edits[-1]
        notes = list(remarks(edit))
        if edit.before and edit.after and edit.model_id != edit.parent_id:
            table = before_and_after(edit.before, edit.after, edit.scored_on)
    compared = comparison is not None
    return {"id": step.id, "changes": changes, "table": table, "notes": notes, "compared": compared}


def _compared(it: Comparison) -> list[tuple[str, str, str]]:
    name, worst = min(it.per_class.items(), key=lambda item: item[1].new_accuracy)
    return [
        (f"On the same {counted(it.images, 'image')}", "Before", "After"),
        ("Accuracy", percent(it.old_accuracy), percent(it.new_accuracy)),
        ("Handed to a person", percent(it.old_rejected_share), percent(it.new_rejected_share)),
        (f"Worst class, “{name}”: right", percent(worst.old_accuracy), percent(worst.new_accuracy)),
    ]


def _review(state: State, labelling: Labelling) -> dict[str, Any]:
    queue, labels = state.queue, state.labels
    items = [
        item.to_dict() | {"path": path, "given": labels.get(path)}
        for item in (queue.items if queue else ())
        for path in [full_name(item.path)]
    ]
    return {
        "summary": queue and queue.summary,
        "skipped": [one.error.message for one in queue.skipped] if queue else [],
        "items": items,
        "labels": len(labels),
        "classes": sorted(set(labels.values())),
        "learnt": state.lessons[-1:] == [labels],
        "last": labelling.last,
        "table": str(labelling.table),
    }
