"""Pages and figures on disk, and folders of overlays."""

import io
from collections.abc import Iterable
from itertools import count, islice
from pathlib import Path
from typing import Protocol

from PIL.Image import Image

from partwise.core.console import log
from partwise.core.errors import bad_destination
from partwise.core.files import write_atomically
from partwise.core.results import Explanation, Failure

_LONGEST_STEM = 50  # In characters, of up to four bytes each, within a limit of 255 bytes.


class Output(Protocol):
    """Replaces earlier explanations, and nothing else unless forced to."""

    def add(self, result: Explanation | Failure) -> None: ...

    def finish(self) -> None: ...


def output_for(
    out: Path, inputs: Iterable[str | Path], *, force: bool, masks: bool = False
) -> Output:
    """A page, a figure or a folder, by the name. Refuses before any work is done."""
    suffix = "" if out.is_dir() else out.suffix.lower()
    if suffix in (".html", ".htm"):
        require_page_replaceable(out, "explanation", force=force)
        return _Page(out)
    if suffix in (".pdf", ".svg"):
        return _Figure(out, inputs, force=force)
    if out.is_file() or suffix in (".png", ".jpg", ".jpeg"):
        raise bad_destination(
            "--out is a page ending in .html, a figure ending in .pdf or .svg, or a folder for "
            f"overlays, not {out}."
        )
    return _Overlays(out, masks=masks)


class _Page:
    def __init__(self, out: Path) -> None:
        from partwise.report.explanations_page import ExplanationsPage

        self._out, self._page = out, ExplanationsPage()

    def add(self, result: Explanation | Failure) -> None:
        from partwise.report.explanations import shortened

        if isinstance(result, Failure):
            self._page.failures.append(result)
        else:
            self._page.add(shortened(result))

    def finish(self) -> None:
        if not self._page.entries:
            _note_unwritten(self._out)
            return
        write_page(self._out, self._page.html())
        if len(self._page.entries) > (explained := len(self._page.articles)):
            log.warning(
                "The page explains the first %d images, and only lists the others. For a picture "
                "of each, give --out a folder.",
                explained,
            )


class _Figure:
    def __init__(self, out: Path, inputs: Iterable[str | Path], *, force: bool) -> None:
        from partwise.data.files import find_images
        from partwise.report.paper_figure import CREATOR

        if len(list(islice(find_images(inputs), 2))) > 1:
            raise bad_destination(
                f"A figure such as {out} shows one image. For several, give --out a page ending "
                "in .html, or a folder."
            )
        if out.exists() and not force and CREATOR.encode() not in out.read_bytes():
            raise bad_destination(f"{out} exists and is not an explanation. Pass --force.")
        self._out, self._content = out, b""

    def add(self, result: Explanation | Failure) -> None:
        from partwise.report.paper_figure import figure_file

        if isinstance(result, Explanation):
            self._content = figure_file(result.to_figure(), self._out.suffix[1:].lower())

    def finish(self) -> None:
        if self._content:
            _write(self._out, self._content)
        else:
            _note_unwritten(self._out)


class _Overlays:
    def __init__(self, out: Path, *, masks: bool) -> None:
        self._out, self._masks = out, masks
        self._names: set[str] = set()

    def add(self, result: Explanation | Failure) -> None:
        if isinstance(result, Explanation):
            stem = self._stem_for(result)
            if self._masks:
                self._save(result.to_mask(), f"{stem}.mask.png")
            self._save(result.to_image(), f"{stem}.explained.png")

    def finish(self) -> None:
        if self._names:
            log.info("Wrote %s", self._out)
        else:
            _note_unwritten(self._out)

    def _save(self, image: Image, name: str) -> None:
        image.save(encoded := io.BytesIO(), "PNG")
        self._out.mkdir(parents=True, exist_ok=True)
        write_atomically(self._out / name, encoded.getvalue(), durable=False)

    def _stem_for(self, explanation: Explanation) -> str:
        """Apart from namesakes in other folders."""
        stem = Path(explanation.path or "image").stem[:_LONGEST_STEM]
        names = (f"{stem}{f'-{turn}' if turn > 1 else ''}" for turn in count(1))
        name = next(name for name in names if name.casefold() not in self._names)
        self._names.add(name.casefold())
        return name


def require_page_replaceable(out: Path, kind: str, *, force: bool) -> None:
    """A page replaces an earlier one of its kind, and any other file only if forced to."""
    if out.is_dir():
        raise bad_destination(f"{out} is a folder. Give --out a page ending in .html.")
    if (
        out.exists()
        and not force
        and f'class="brand">partwise {kind}'.encode() not in out.read_bytes()
    ):
        raise bad_destination(f"{out} exists and is not a page of {kind}s. Pass --force.")


def write_page(out: Path, page: str) -> None:
    _write(out, page.encode())


def _write(out: Path, content: bytes) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    log.info("Wrote %s", out)


def _note_unwritten(out: Path) -> None:
    log.warning("No image was explained, so nothing was written to %s.", out)
