"""Something wrong with a data set, found before training."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from partwise.core.console import log

WARNINGS_PER_KIND = 3


@dataclass(frozen=True)
class Problem:
    """`kind` is a stable name for programs to match on; a `fatal` problem would stop training."""

    kind: str
    paths: tuple[str, ...]
    message: str
    fatal: bool = False


def log_problems(problems: Iterable[Problem]) -> None:
    """Warn of the problems that aren't fatal: a few of each kind, and then a count."""
    messages = defaultdict(list)
    for problem in problems:
        if not problem.fatal:
            messages[problem.kind].append(problem.message)
    for kind, of_kind in messages.items():
        for message in of_kind[:WARNINGS_PER_KIND]:
            log.warning("%s", message)
        if rest := len(of_kind[WARNINGS_PER_KIND:]):
            log.warning("%d more of kind '%s'; `check` lists all.", rest, kind)
