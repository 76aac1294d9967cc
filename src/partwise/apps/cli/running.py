"""What commands share: exit statuses, one message in place of a traceback, and who prints."""

import errno
import functools
import io
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NoReturn

import typer

from partwise.core.console import log
from partwise.core.errors import InputError, PartwiseError, exhausted_memory
from partwise.core.results import Failure
from partwise.core.wording import as_flag, spelled


class Status(IntEnum):
    FAILED = 1
    REFUSED = 2
    PARTLY_DONE = 3
    INTERRUPTED = 130


_WAYS_TO_FIT = {
    "image_size": "a smaller --image-size",
    "settings": "a smaller --set batch_size=N",
    "limit": "a smaller --limit",
}


def with_error_messages(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each failure that a user can act on into a message and an exit status."""

    @functools.wraps(command)
    def run(*args: object, **kwargs: object) -> None:
        resumable = " Run it again with --resume to go on." if "resume" in kwargs else ""
        try:
            with spelled(as_flag):
                command(*args, **kwargs)
            sys.stdout.flush()
        except KeyboardInterrupt:
            _stop(Status.INTERRUPTED, f"Interrupted.{resumable}")
        except BrokenPipeError:
            # The reader, such as `head`, has enough. Python's own flush at exit would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Status.FAILED) from None
        except PartwiseError as error:
            _stop(Status.REFUSED if isinstance(error, InputError) else Status.FAILED, *error.lines)
        except ModuleNotFoundError as error:  # As on a PC that was set up for ONNX files alone.
            remedy = "For all of partwise, run `pip install .` in its checkout."
            _stop(Status.REFUSED, f"This needs {error.name}, which is not installed. {remedy}")
        except Exception as error:
            if memory := exhausted_memory(error):
                _stop(Status.FAILED, f"Out of {memory}. {_ways_to_fit(memory, kwargs)}")
            if not isinstance(error, OSError):
                raise
            remedy = " Free some space." if error.errno in (errno.ENOSPC, errno.EFBIG) else ""
            where = f"{error.filename}: " if error.filename else ""
            _stop(Status.FAILED, f"{where}{error.strerror or error}.{remedy}{resumable}")

    return run


def _ways_to_fit(memory: str, options: Collection[str]) -> str:
    """Advice on using less memory, which names only options that the command has."""
    ways = [way for option, way in _WAYS_TO_FIT.items() if option in options]
    if memory != "memory" and "device" in options:
        ways.append("--device cpu")
    return "Close other programs that use it" + (f", or try {' or '.join(ways)}." if ways else ".")


def prepare_streams() -> None:
    """Files and pipes get UTF-8 everywhere, and no name can crash a terminal that lacks it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _stop(status: Status, message: str, *more: str) -> NoReturn:
    (log.warning if status == Status.INTERRUPTED else log.error)("%s", message)
    for line in more:
        log.info("  %s", line)
    raise typer.Exit(status)


def show_details(context: typer.Context, asked: bool) -> bool:
    """`--verbose`, until the command ends."""
    if asked:
        context.call_on_close(functools.partial(log.setLevel, log.level))
        log.setLevel(logging.DEBUG)
    return asked


def is_leader() -> bool:
    """Under torchrun, all processes compute, and only the leader prints."""
    return os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK", "0") == "0"


def quieten_followers() -> None:
    """The other processes keep their warnings, which are about images that only they have read."""
    if not is_leader():
        log.setLevel(logging.WARNING)


@contextmanager
def noting_failures() -> Iterator[Callable[[object], None]]:
    """Yields a function that warns if a result is a `Failure`. Exits with status 3 if any was."""
    failures = []

    def note(result: object) -> None:
        if isinstance(result, Failure):
            log.warning("%s", result.error.message)
            failures.append(result)

    yield note
    if failures:
        raise typer.Exit(Status.PARTLY_DONE)
