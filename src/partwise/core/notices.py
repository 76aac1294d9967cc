"""The one type for all that partwise warns of: in the data, in a model, or about one image."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

from partwise.core.console import log
from partwise.core.wording import counted

Severity = Literal["minor", "warning", "serious", "error"]
LOGGED_PER_KIND = 3


class Subject(Enum):
    """The kinds of notice that some step treats apart, by what they are about."""

    # The training split's classes. They don't matter to evaluation, and name no file or group.
    CLASSES = (
        *("no_training_images", "one_class", "empty_class", "unknown_class"),
        *("tiny_class", "imbalance", "merged_spellings", "similar_classes"),
    )
    # Images that are in two splits, or that an earlier model trained on.
    LEAK = ("leak", "group_leak")
    # How the model came about. No later run can find these out again.
    ORIGIN = ("not_kept", "no_backbone", "private_corrections")
    # How the model behaves, which an audit measures again on its own data.
    BEHAVIOUR = ("shortcut", "unmeasured")


@dataclass(frozen=True)
class Notice:
    """Something that the user should know.

    Attributes:
        kind: A stable name for programs to match on.
        message: The cause and the remedy, in words.
        paths: The files that it is about.
        severity: A `minor` one takes nothing away from the figures, a `serious` one says that
            the model is poor, and an `error` stops the work.
    """

    kind: str
    message: str
    paths: tuple[str, ...] = ()
    severity: Severity = "warning"

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    def is_about(self, *subjects: Subject) -> bool:
        return any(self.kind in subject.value for subject in subjects)


_collected: ContextVar[list[Notice] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[Notice]]:
    """Yields a list that gets what this thread `warn`s of, so that a result can carry it."""
    notices: list[Notice] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def warn(kind: str, message: str) -> None:
    """Warn of something about the image that is being read."""
    log.warning("%s", message)
    if (notices := _collected.get()) is not None:
        notices.append(Notice(kind, message))


def warnings_by_kind(notices: Iterable[Notice]) -> dict[str, list[Notice]]:
    """All but the errors, which are raised instead."""
    by_kind = defaultdict(list)
    for notice in notices:
        if not notice.is_error:
            by_kind[notice.kind].append(notice)
    return by_kind


def log_notice(notice: Notice) -> None:
    if notice.severity == "minor":
        log.info("Note: %s", notice.message)
    else:
        log.warning("%s", notice.message)


def log_notices(notices: Iterable[Notice]) -> None:
    """Give a few of each kind, or one of a minor kind, and count the rest."""
    for alike in warnings_by_kind(notices).values():
        if all(notice.severity == "minor" for notice in alike):
            _log_minor(*alike)
            continue
        for notice in alike[:LOGGED_PER_KIND]:
            log_notice(notice)
        if rest := len(alike[LOGGED_PER_KIND:]):
            more = counted(rest, "more problem")
            log.warning("%s like that. `partwise check` lists them all.", more)


def _log_minor(first: Notice, *rest: Notice) -> None:
    more = f" `partwise check` lists {len(rest):,} more like this." * bool(rest)
    log_notice(replace(first, message=first.message + more))
    for notice in rest:
        log.debug("%s", notice.message)
