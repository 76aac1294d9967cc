"""What a user does to the draft: stage, apply, undo, discard and save."""

import re
from collections.abc import Sequence

from partwise.apps.server.workbench import Workbench
from partwise.apps.server.workbench.changes import Change, Learn, edit_arguments, parts_in
from partwise.apps.server.workbench.lessons import TrainingData
from partwise.apps.server.workbench.session import Outcome, Session
from partwise.apps.server.workbench.state import BackgroundJob, ChangeList, State, Step
from partwise.core.errors import InputError, bad_destination, bad_edit
from partwise.model import Model, bundle_of
from partwise.trainer import train

_FOLDER_NAME = re.compile(r"\w(?:[\w .+-]{0,62}\w)?")


def stage(session: Session, change: Change) -> None:
    with session.locked() as state:
        by_key = {staged.key: staged for staged in (*state.staged, change)}
        session.update(staged=tuple(by_key.values()))


def withdraw(session: Session, key: str) -> None:
    with session.locked() as state:
        if any(change.key == key for change in state.applying):
            session.cancel("Stopped, since you withdrew a change. Press Apply to apply the others.")
        session.update(staged=tuple(change for change in state.staged if change.key != key))


def apply(session: Session, version: str | None, changes: ChangeList = ()) -> None:
    """Apply `changes`, or else the staged ones, after any steps from before a restart."""
    with session.idle(version) as state:
        taken = () if changes else state.staged
        if not (plan := [*state.waiting, *filter(None, [changes or taken])]):
            session.update(job=BackgroundJob(error="There is nothing to change yet."))
        else:
            _build(session, state.steps, plan, taken)


def undo(session: Session, version: str | None, step: str) -> None:
    """Remove one step, and apply the later ones again."""
    with session.idle(version) as state:
        if step not in (ids := [applied.id for applied in state.steps]):
            raise InputError("That step has already been undone.", kind="stale")
        at = ids.index(step)
        earlier, later = state.steps[:at], [kept.changes for kept in state.steps[at + 1 :]]
        # Ids from `first_new` on are assigned again, and may then belong to other components.
        first_new = bundle_of(earlier[-1].model if earlier else session.served).config.next_id
        used = set().union(*map(parts_in, (*later, state.staged)))
        if (newest := max(used, default=-1)) >= first_new:
            raise bad_edit(
                f"A later change is about #{newest}, which didn't exist before this step. "
                "Undo or withdraw that change first."
            )
        _build(session, earlier, later, ())


def discard(session: Session, version: str | None) -> None:
    with session.idle(version):
        session.update(staged=(), steps=(), waiting=(), job=BackgroundJob())


def save(session: Session, version: str | None, name: str, *, without_staged: bool) -> str:
    """Save the draft beside the served model. `name` can't be a path to anywhere else."""
    if not _FOLDER_NAME.fullmatch(name):
        message = "Give the new model a plain name of letters, digits, spaces and dashes."
        raise bad_destination(message)
    with session.idle(version) as state:
        if not state.steps:
            raise bad_edit("There is nothing to save yet. Apply an edit first.")
        if state.staged and not without_staged:
            message = "Some changes aren't applied, and would be left out. Apply or withdraw them."
            raise InputError(message, kind="not_applied")
        out = session.workbench.folder.with_name(name)
        if out == state.saved_as and out.exists():
            return str(out)
        if out.exists() or out.is_symlink() or out == session.workbench.home:
            raise bad_destination(f"'{name}' already exists. Choose another name.")
        session.draft(state).save(out)
        session.update(saved={**state.saved, state.steps[-1].id: out})
    return str(out)


def _build(
    session: Session, base: Sequence[Step], plan: Sequence[ChangeList], taken: ChangeList
) -> None:
    """Apply `plan` on top of `base`. Only if all of it succeeds are `taken` no longer staged."""

    def work() -> Outcome:
        steps = list(base)
        for changes in plan:
            model = steps[-1].model if steps else session.served
            steps.append(_step(session.workbench, model, changes))

        def outcome(state: State) -> dict[str, object]:
            left = tuple(change for change in state.staged if change not in taken)
            return {"steps": tuple(steps), "waiting": (), "staged": left}

        return outcome

    session.start(work, taken)


def _step(workbench: Workbench, model: Model, changes: ChangeList) -> Step:
    options = {**workbench.read_options, "device": workbench.device}
    if not isinstance(learn := changes[0], Learn):
        return Step(changes, model.edit(**edit_arguments(changes), data=workbench.data, **options))
    data = bundle_of(model).config.data.locate(workbench.data)
    lesson = TrainingData(workbench).lesson(learn.corrections())
    learnt = train(data, from_model=model, corrections=list(lesson.keys), **options)
    return Step(changes, learnt, model.compare(learnt, data, **workbench.read_options), lesson)
