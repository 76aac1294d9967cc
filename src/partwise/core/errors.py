"""The errors that partwise raises on purpose. Each message names the cause and the remedy."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager


class PartwiseError(Exception):
    """The base of all errors that partwise raises on purpose.

    Attributes:
        kind (str): A short, stable name for programs to match on.
        lines (tuple[str, ...]): The message's lines. A line break in a file's name starts no new
            one.
    """

    def __init__(self, message: str, *more: str, kind: str) -> None:
        self.lines, self.kind = (message, *more), kind
        super().__init__("\n".join(self.lines))

    def __reduce__(self) -> tuple[object, ...]:
        # The default calls __init__ without its keyword, which breaks in worker processes.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InputError(PartwiseError):
    """The request was refused, and nothing was changed."""


class ImageError(InputError):
    """One image can't be used; the others may be fine."""


class ModelError(InputError):
    """A model folder is missing, damaged or from a newer release."""


class TrainingError(PartwiseError):
    """Training started and failed, so no model was saved."""


def missing_extra(extra: str, purpose: str) -> str:
    """The message for an optional dependency that isn't installed."""
    return (
        f"{purpose} needs the '{extra}' extra. "
        f'In a checkout of partwise, run: pip install ".[{extra}]"'
    )


@contextmanager
def requiring_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around imports that fail without an optional dependency."""
    try:
        yield
    except ImportError as error:
        raise InputError(missing_extra(extra, purpose), kind="missing_extra") from error


def bad_setting(message: str) -> InputError:
    return InputError(message, kind="bad_setting")


def bad_edit(message: str) -> InputError:
    return InputError(message, kind="bad_edit")


def bad_destination(message: str) -> InputError:
    return InputError(message, kind="destination")


# Only CUDA's allocator has an error type of its own. The rest are plain RuntimeErrors.
_OF_DEVICE = re.compile(r"out of memory|_ALLOC_FAILED|Invalid buffer size")
_OF_HOST = re.compile(r"DefaultCPUAllocator|bad_alloc|bad allocation|Cannot allocate memory")


def exhausted_memory(error: BaseException) -> str | None:
    """'memory' or 'GPU memory', if running out of it is what this error reports."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return "memory"
    if not isinstance(error, RuntimeError):
        return None
    if _OF_HOST.search(str(error)):
        return "memory"
    return "GPU memory" if _OF_DEVICE.search(str(error)) else None
