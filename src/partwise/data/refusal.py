"""Refusing data that can't be used, before any long step."""

from collections.abc import Sequence

from partwise.core.arguments import argument
from partwise.core.console import log
from partwise.core.errors import ImageError, InputError
from partwise.data.problems import Problem

PROBLEMS_SHOWN = 10
STOP_ONLY_TRAINING = ("no_training_images", "one_class", "empty_class", "unknown_class")


def require_usable(problems: Sequence[Problem], *, skip_bad: bool) -> None:
    """Refuse for the problems that are fatal, naming the first ones."""
    unreadable = [problem for problem in problems if problem.kind == "unreadable"]
    fatal = [p for p in problems if p.fatal and not (skip_bad and p.kind == "unreadable")]
    if not fatal:
        for problem in unreadable:
            log.warning("Skipping an image: %s", problem.message)
        return
    lines = [problem.message for problem in fatal[:PROBLEMS_SHOWN]]
    if len(fatal) > PROBLEMS_SHOWN:
        lines.append(f"{len(fatal) - PROBLEMS_SHOWN} more; `check` lists them all.")
    if unreadable and not skip_bad:
        lines.append(
            f"Repair or remove the unreadable files, or pass {argument('skip_bad', True)} to "
            "leave them out."
        )
    error = ImageError if fatal[0].kind == "unreadable" else InputError
    raise error(*lines, kind=fatal[0].kind)
