"""All that the page draws. A state never changes: the next one has another `version`."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from partwise.analysis.compare.results import Comparison
from partwise.analysis.review.results import Review
from partwise.apps.server.workbench.changes import Change, Learn
from partwise.model import Model

ChangeList = tuple[Change, ...]


def unique() -> str:
    """Also across restarts of the server, which a counter would not be."""
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Step:
    """Changes that were applied together, and the model that they gave."""

    changes: ChangeList
    model: Model
    comparison: Comparison | None = None  # with the model before it, after learning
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
    """The draft is the last of the `steps`. Those from before a restart are `waiting`."""

    version: str = field(default_factory=unique)
    staged: ChangeList = ()
    applying: ChangeList = ()  # those of the staged changes that the job has taken
    steps: tuple[Step, ...] = ()
    waiting: tuple[ChangeList, ...] = ()
    job: BackgroundJob = field(default_factory=BackgroundJob)
    saved: Mapping[str, Path] = field(default_factory=dict)  # by the id of the draft's step
    queue: Review | None = None
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def saved_as(self) -> Path | None:
        return self.saved.get(self.steps[-1].id) if self.steps else None

    @property
    def lessons(self) -> list[Mapping[str, str]]:
        """The labels of each step that learnt some. A model remembers them all."""
        changes = (change for step in self.steps for change in step.changes)
        return [change.labels for change in changes if isinstance(change, Learn)]
