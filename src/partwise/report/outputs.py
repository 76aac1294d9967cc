"""Pages on disk, and folders of overlays."""

import io
from itertools import count
from pathlib import Path

from partwise.console import log
from partwise.errors import InputError
from partwise.files import write_atomically
from partwise.report.overlay import overlay
from partwise.report.pages import explanations_page
from partwise.results import Explanation, Failure

_LONGEST_STEM = 50  # In characters, of up to four bytes each, within a limit of 255 bytes.


class Outputs:
    """Replaces earlier explanations, and nothing else unless forced to."""

    def __init__(self, out: Path, *, force: bool) -> None:
        self.out = out
        self._is_page = out.suffix.lower() in (".html", ".htm") and not out.is_dir()
        self._results: list[Explanation | Failure] = []
        self._names: set[str] = set()
        if self._is_page:
            require_page_replaceable(out, "explanation", force=force)
        elif out.is_file() or (not out.exists() and out.suffix.lower() in (".png", ".jpg", ".pdf")):
            raise _refusal(f"--out is a page ending in .html or a folder for overlays, not {out}.")

    def add(self, result: Explanation | Failure) -> None:
        if self._is_page:
            self._results.append(result)
        elif isinstance(result, Explanation):
            encoded = io.BytesIO()
            overlay(result).save(encoded, "PNG")
            self.out.mkdir(parents=True, exist_ok=True)
            write_atomically(self.out / self._name_for(result), encoded.getvalue(), durable=False)

    def finish(self) -> None:
        if self._is_page:
            write_page(self.out, explanations_page(self._results))
        elif self._names:
            log.info("Wrote %s", self.out)

    def _name_for(self, explanation: Explanation) -> str:
        """Never an input's own name, and apart from namesakes in other folders."""
        stem = Path(explanation.path or "image").stem[:_LONGEST_STEM]
        names = (f"{stem}{f'-{turn}' if turn > 1 else ''}.explained.png" for turn in count(1))
        name = next(name for name in names if name.casefold() not in self._names)
        self._names.add(name.casefold())
        return name


def require_page_replaceable(out: Path, kind: str, *, force: bool) -> None:
    """A page replaces an earlier one of its kind, and any other file only if forced to."""
    if out.is_dir():
        raise _refusal(f"{out} is a folder. Give --out a page ending in .html.")
    if (
        out.exists()
        and not force
        and f'class="brand">partwise {kind}'.encode() not in out.read_bytes()
    ):
        raise _refusal(f"{out} exists and is not a page of {kind}s. Pass --force.")


def write_page(out: Path, page: str) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, page.encode())
    log.info("Wrote %s", out)


def _refusal(message: str) -> InputError:
    return InputError(message, kind="destination")
