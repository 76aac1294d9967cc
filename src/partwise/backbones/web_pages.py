"""Recognising a proxy's or a captive portal's web page that came in place of a model's file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from partwise.core.errors import InputError
from partwise.core.wording import some

_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z][^\0]*")
_REFUSALS = (401, 403, 407, 511)  # A page with 404 or 502 may well be a mirror's own.
_CAUSE = "A proxy, or a network that wants you to sign in, is probably in the way."


@contextmanager
def naming_web_pages(name: str, *, kind: str, other_way: str) -> Iterator[None]:
    """Around downloading and opening the model `name`: if a web page made that fail, say so.

    Pages in Hugging Face's cache are removed, since it would never download those files again.
    """
    try:
        yield
    except Exception as error:
        if (folder := Path(name).expanduser()).is_dir():
            if not (pages := _pages_in(folder)):
                raise
            message = f"{folder} has a web page in place of {some([page.name for page in pages])}."
            advice = "Download the model again, on another network if need be."
            raise InputError(f"{message} {_CAUSE} {advice}", kind=kind) from error
        cause = _foreign_answer(error)
        if removed := _remove_cached_pages(name):
            cause = f"a web page came in place of {some(removed)}, and was discarded"
        if cause is None:
            raise
        raise InputError(
            f"'{name}' could not be downloaded: {cause}. {_CAUSE} Sign in to the network with a "
            "browser, or ask its administrator to allow Hugging Face, and try again.",
            other_way,
            kind=kind,
        ) from error


def _pages_in(folder: Path) -> list[Path]:
    pages = []
    for path in sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]):
        with suppress(OSError), path.open("rb") as file:
            if _MARKUP.fullmatch(file.read(1024)):
                pages.append(path)
    return pages


def _remove_cached_pages(name: str) -> list[str]:
    from huggingface_hub import constants

    removed = []
    repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    for snapshot in repository.glob("snapshots/*"):
        for page in _pages_in(snapshot):
            # Weights mark a download as whole, so their links go too. Their content stays cached.
            for path in (page.resolve(), page, *snapshot.glob("*.safetensors*")):
                path.unlink(missing_ok=True)
            removed.append(page.name)
    return removed


def _foreign_answer(error: BaseException | None) -> str | None:
    """What the Hub's client refused before it reached the cache, if that wasn't the Hub's."""
    from huggingface_hub.errors import FileMetadataError, HfHubHTTPError

    while error is not None:
        if isinstance(error, FileMetadataError):
            return "the answer was not Hugging Face's, but most likely a web page"
        if isinstance(error, OSError) and str(error).startswith("Consistency check failed"):
            return "something of another size came in place of a file, most likely a web page"
        if isinstance(error, HfHubHTTPError):
            status, headers = error.response.status_code, error.response.headers
            if status in _REFUSALS and "html" in headers.get("content-type", ""):
                return f"a web page refused it, with status {status}"
        error = error.__cause__
    return None
