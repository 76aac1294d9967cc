"""What the readers of all formats share: a file's text, and the error that names a damaged one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from partwise.core.errors import InputError
from partwise.data.shapes import Size


def text_of(file: Path, errors: str = "strict", most_bytes: int = -1) -> str:
    with file.open("rb") as stream:
        data = stream.read(most_bytes)
    return data.decode(json.detect_encoding(data), errors)


def stated_size(height: object, width: object) -> Size | None:
    """Some tools leave the size out, or write zeros."""
    size = round(float(str(height or 0))), round(float(str(width or 0)))
    return size if min(size) > 0 else None


def bad_annotations(place: object, cause: str) -> InputError:
    return InputError(f"{place}: {cause}", kind="bad_annotations")


@contextmanager
def parsing(place: object, format_name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file's content into an error that names the place."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise bad_annotations(place, f"it can't be read ({error.strerror}).") from error
    except UnicodeError as error:
        raise bad_annotations(place, "this isn't Unicode text. Save it as UTF-8.") from error
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else error
        cause = f"this isn't valid {format_name} ({detail}). Correct it, or export it again."
        raise bad_annotations(place, cause) from error
