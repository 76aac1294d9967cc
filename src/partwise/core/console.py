"""Notes, warnings and progress bars, all on standard error."""

import logging
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

SECONDS_BETWEEN_LOG_LINES = 15.0
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}

_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a name can't steer the terminal or forge a line."""
    if text.isprintable():
        return text

    def steers(char: str) -> bool:
        if unicodedata.bidirectional(char) in _BIDI_CONTROLS:
            return True
        return unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")

    return "".join(ascii(char)[1:-1] if steers(char) else char for char in text)


class _Handler(logging.Handler):
    """Prints through rich, which keeps lines clear of a running bar."""

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        if record.levelno >= logging.WARNING:
            _stderr.print(f"{record.levelname.capitalize()}: {text}", style="yellow")
        else:
            _stderr.print(text)


# Raising this logger's level above INFO silences notes and progress bars alike. DEBUG adds the
# details of each step, as --verbose does.
log = logging.getLogger("partwise")
log.addHandler(_Handler())
log.propagate = False
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


@contextmanager
def silenced(below: int = logging.ERROR) -> Iterator[None]:
    """By default print only errors, as in a process whose leader says all the rest."""
    level = log.level
    log.setLevel(max(level, below))
    try:
        yield
    finally:
        log.setLevel(level)


Listener = Callable[[str, float], None]  # Takes a step's description, and the share that is done.
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_combined: ContextVar[Callable[[int], None] | None] = ContextVar("combined", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's progress to a function, instead of drawing it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress(description: str, total: int, *, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, and yield the function that advances it."""
    if advance_outer := _combined.get():
        yield advance_outer
    elif listener := _listener.get():

        def advance(steps: int) -> None:
            nonlocal done
            done += steps
            listener(description, done / max(total, 1))

        yield advance
    elif not log.isEnabledFor(logging.INFO):
        yield lambda _steps: None
    elif _stderr.is_terminal or _stderr.is_jupyter:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("left of this step"),
        )
        with Progress(*columns, console=_stderr, transient=True, redirect_stdout=False) as bars:
            task = bars.add_task(printable(description), total=total, completed=done)
            yield lambda steps: bars.advance(task, steps)
    else:
        yield _LoggedProgress(description, total, done)


@contextmanager
def combined_progress(description: str, total: int) -> Iterator[None]:
    """One bar in place of all those that start inside, which advance it instead."""
    with progress(description, total) as advance:
        token = _combined.set(advance)
        try:
            yield
        finally:
            _combined.reset(token)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Iterate under a progress bar."""
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)


class _LoggedProgress:
    """An occasional line, for log files and pipes, where a bar can't redraw itself."""

    def __init__(self, description: str, total: int, done: int) -> None:
        self.description, self.total = description, total
        self.done = self.done_at_start = done
        self.started = self.last_line = time.monotonic()
        self.is_warm = False

    def __call__(self, steps: int) -> None:
        self.done += steps
        now = time.monotonic()
        if not self.is_warm:  # The first step may compile, and would spoil the pace.
            self.is_warm, self.started, self.done_at_start = True, now, self.done
        elif steps and now - self.last_line >= SECONDS_BETWEEN_LOG_LINES:
            self.last_line = now
            pace = (now - self.started) / (self.done - self.done_at_start)
            left = timedelta(seconds=round(pace * max(self.total - self.done, 0)))
            log.info(
                "%s: %d/%d, %s left of this step", self.description, self.done, self.total, left
            )
