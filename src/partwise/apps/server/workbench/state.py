"""The workbench's state, and the journal in which unsaved work outlasts the server."""

import contextlib
import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from partwise.analysis.compare.results import Comparison
from partwise.analysis.review.results import ReviewItem
from partwise.apps.server.workbench.changes import Change
from partwise.apps.server.workbench.lessons import Lesson
from partwise.core.console import log
from partwise.core.files import write_atomically
from partwise.model import Model

ChangeList = tuple[Change, ...]


def unique() -> str:
    """An id that is unique across restarts of the server, which a counter would not be."""
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Step:
    """Changes that were applied together, and the model that they gave."""

    changes: ChangeList
    model: Model
    comparison: Comparison | None = None  # with the model before it, after learning
    lesson: Lesson | None = None
    id: str = field(default_factory=unique)


@dataclass(frozen=True)
class Found:
    """What the last search for the queue had to say, and the files that it couldn't read."""

    summary: str
    skipped: tuple[str, ...] = ()
    id: str = field(default_factory=unique)


@dataclass(frozen=True)
class BackgroundJob:
    """The last long task. `done` is the share of its current `step`.

    Its `error` or `notice` stays until the next one starts.
    """

    running: bool = False
    step: str = ""
    done: float = 0.0
    error: str | None = None
    notice: str | None = None


@dataclass(frozen=True)
class State:
    """All that the page draws. A state is immutable, and the next one has another `version`.

    The draft is the last of the `steps`. Steps from before a restart are `waiting` to be redone.
    """

    version: str = field(default_factory=unique)
    staged: ChangeList = ()
    applying: ChangeList = ()  # those of the staged changes that the job has taken
    steps: tuple[Step, ...] = ()
    waiting: tuple[ChangeList, ...] = ()
    job: BackgroundJob = field(default_factory=BackgroundJob)
    saved: Mapping[str, Path] = field(default_factory=dict)  # by the id of the draft's step
    queue: tuple[ReviewItem, ...] = ()  # with full paths
    found: Found | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    labels_error: str | None = None

    @property
    def saved_as(self) -> Path | None:
        return self.saved.get(self.steps[-1].id) if self.steps else None


@dataclass(frozen=True)
class Unsaved:
    """The journal's content. Steps are kept as their changes, without the models."""

    model_id: str
    steps: tuple[ChangeList, ...] = ()
    staged: ChangeList = ()


_UNSAVED = TypeAdapter(Unsaved)


class Journal:
    """A server on a read-only disk still works, so trouble with the file is only a warning.

    Of two servers on one model, the file keeps the draft of the one that changed last.
    """

    def __init__(self, path: Path, model_id: str) -> None:
        self._path, self._written = path, Unsaved(model_id)

    def read(self) -> State:
        try:
            found = _UNSAVED.validate_python(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return State()
        except (OSError, ValueError):
            log.warning(
                "%s can't be read, so the unsaved edits in it were not restored.", self._path
            )
            return State()
        if found.model_id != self._written.model_id:
            log.warning("%s belongs to another model, so its edits were not restored.", self._path)
            return State()
        self._written = found
        return State(staged=found.staged, waiting=found.steps)

    def write(self, state: State) -> None:
        is_saved = state.saved_as is not None and not state.staged
        steps = () if is_saved else (*(step.changes for step in state.steps), *state.waiting)
        if (unsaved := Unsaved(self._written.model_id, steps, state.staged)) == self._written:
            return
        self._written = unsaved
        try:
            if steps or state.staged:
                self._path.parent.mkdir(exist_ok=True)
                document = json.dumps(_UNSAVED.dump_python(unsaved), default=bytes.decode)
                write_atomically(self._path, document.encode())
            else:
                self._path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    self._path.parent.rmdir()
        except OSError as error:
            log.warning("Unsaved changes will be lost when the server stops: %s", error)
