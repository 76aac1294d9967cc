"""What every command shares: exit statuses, and one message in place of a traceback."""

import errno
import functools
import io
import os
import sys
from collections.abc import Callable
from enum import IntEnum
from typing import NoReturn

import typer

from partwise.console import log
from partwise.errors import InputError, PartwiseError


class Status(IntEnum):
    FAILED = 1
    REFUSED = 2
    PARTLY_DONE = 3
    INTERRUPTED = 130


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*args: object, **kwargs: object) -> None:
        resumable = " Run it again with --resume to go on." if "resume" in kwargs else ""
        try:
            command(*args, **kwargs)
            sys.stdout.flush()
        except PartwiseError as error:
            _stop(str(error), Status.REFUSED if isinstance(error, InputError) else Status.FAILED)
        except KeyboardInterrupt:
            _stop(f"Interrupted.{resumable}", Status.INTERRUPTED)
        except BrokenPipeError:
            # The reader, such as `head`, has enough. Python's own flush at exit would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Status.FAILED) from None
        except OSError as error:
            remedy = " Free some space." if error.errno in (errno.ENOSPC, errno.EFBIG) else ""
            where = f"{error.filename}: " if error.filename else ""
            _stop(f"{where}{error.strerror or error}.{remedy}{resumable}", Status.FAILED)
        except MemoryError:
            _stop("Out of memory. Try a smaller --image-size.", Status.FAILED)

    return run


def prepare_streams() -> None:
    """Files and pipes get UTF-8 everywhere, and no name can crash a terminal that lacks it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _stop(message: str, status: Status) -> NoReturn:
    (log.warning if status == Status.INTERRUPTED else log.error)("%s", message)
    raise typer.Exit(status)
