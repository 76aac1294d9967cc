"""The files that commands write: pages, figures, overlays and GeoJSON."""

import io
import json
from collections.abc import Sequence
from itertools import count, islice
from pathlib import Path
from typing import Protocol

from PIL.Image import Image

from partwise.core.console import log
from partwise.core.errors import bad_destination, bad_setting
from partwise.core.files import write_atomically
from partwise.core.results import Explanation, Failure, Prediction
from partwise.inference.tiles.results import CREATOR, TiledPrediction

PAGE_SUFFIXES, FIGURE_SUFFIXES = (".html", ".htm"), (".pdf", ".svg")
_FORCE = "Give --out another name, or replace it with --force."
_LONGEST_STEM = 50  # In characters, of up to four bytes each, within a limit of 255 bytes.


class Output(Protocol):
    """Where explanations go. It overwrites earlier ones, but other files only with --force."""

    def add(self, result: Explanation | Failure) -> None: ...

    def finish(self) -> None: ...


def output_for(
    out: Path, inputs: Sequence[Path], *, tile: str | None, force: bool, masks: bool
) -> Output:
    """The output that the suffix of `out` asks for. Each checks its path before any work."""
    suffix = _suffix(out)
    if suffix == ".geojson":
        return GeoJsonFiles(out, inputs, tile)
    if suffix in PAGE_SUFFIXES:
        return _Page(out, tiled=bool(tile), force=force)
    if suffix in FIGURE_SUFFIXES:
        return _Figure(out, inputs, force=force)
    if out.is_file() or suffix in (".png", ".jpg", ".jpeg"):
        raise bad_destination(
            "--out is a page ending in .html, a figure ending in .pdf or .svg, or a folder for "
            f"overlays, not {out}."
        )
    return _Overlays(out, masks=masks)


def require_mask_folder(out: Path | None, tile: str | None) -> None:
    if out is None or tile or _suffix(out) in (*PAGE_SUFFIXES, *FIGURE_SUFFIXES, ".geojson"):
        raise bad_destination(
            "--masks writes a PNG for each whole image. Give --out a folder, and no --tile."
        )


class _Page:
    def __init__(self, out: Path, *, tiled: bool, force: bool) -> None:
        from partwise.report.explanations_page import ExplanationsPage
        from partwise.report.regions.page import RegionsPage

        require_page_replaceable(out, "explanation", force=force)
        self._out, self._images = out, 0
        self._page = RegionsPage() if tiled else ExplanationsPage()

    def add(self, result: Explanation | Failure) -> None:
        from partwise.report.explanations import shortened
        from partwise.report.regions.illustrations import mapped
        from partwise.report.regions.page import RegionsPage

        if isinstance(result, Failure):
            self._page.failures.append(result)
            return
        self._images += 1
        if isinstance(self._page, RegionsPage):
            self._page.add(*mapped(result))
        else:
            self._page.add(shortened(result))

    def finish(self) -> None:
        if not self._images:
            _warn_unwritten(self._out)
            return
        write_file(self._out, self._page.html())
        if self._images > (explained := len(self._page.articles)):
            log.warning(
                "The page explains the first %d images, and only lists the others. For a picture "
                "of each, give --out a folder.",
                explained,
            )


class _Figure:
    def __init__(self, out: Path, inputs: Sequence[Path], *, force: bool) -> None:
        from partwise.report import paper_figure

        if _has_several_images(inputs):
            raise bad_destination(
                f"A figure such as {out} shows one image. For several, give --out a page ending "
                "in .html, or a folder."
            )
        if out.exists() and not force and paper_figure.CREATOR.encode() not in out.read_bytes():
            raise bad_destination(f"{out} exists, and isn't an explanation. {_FORCE}")
        self._out, self._content = out, b""

    def add(self, result: Explanation | Failure) -> None:
        from partwise.report.paper_figure import figure_file

        if isinstance(result, Explanation):
            self._content = figure_file(result.to_figure(), self._out.suffix[1:].lower())

    def finish(self) -> None:
        if self._content:
            write_file(self._out, self._content)
        else:
            _warn_unwritten(self._out)


class _Overlays:
    def __init__(self, out: Path, *, masks: bool) -> None:
        self._out, self._masks, self._stems = out, masks, set[str]()

    def add(self, result: Explanation | Failure) -> None:
        if isinstance(result, Explanation):
            stem = _take_stem(result, self._stems)
            if self._masks:
                self._save(result.to_mask(), f"{stem}.mask.png")
            self._save(result.to_image(), f"{stem}.explained.png")

    def finish(self) -> None:
        if self._stems:
            log.info("Wrote %s", self._out)
        else:
            _warn_unwritten(self._out)

    def _save(self, image: Image, name: str) -> None:
        image.save(encoded := io.BytesIO(), "PNG")
        self._out.mkdir(parents=True, exist_ok=True)
        write_atomically(self._out / name, encoded.getvalue(), durable=False)


class GeoJsonFiles:
    """One file for each image. It never replaces another program's, such as drawn annotations."""

    def __init__(self, out: Path, inputs: Sequence[Path], tile: str | None) -> None:
        if tile is None:
            raise bad_setting(
                "GeoJSON holds the regions that a model of small images finds in a large one. "
                "Give --tile too."
            )
        self._out, self._stems = out, set[str]()
        self._is_file = out.is_file() or out.suffix.lower() in (".geojson", ".json")
        if self._is_file and _has_several_images(inputs):
            raise bad_destination(f"{out} holds one image's regions. For several, give a folder.")
        for path in filter(Path.exists, [out] if self._is_file else out.glob("*.regions.geojson")):
            with path.open("rb") as file:
                if CREATOR.encode() not in file.read(100):
                    raise bad_destination(f"{path} exists and isn't partwise's. Give another name.")

    def add(self, result: Prediction | Failure) -> None:
        if isinstance(result, TiledPrediction):
            name = f"{_take_stem(result, self._stems)}.regions.geojson"
            path = self._out if self._is_file else self._out / name
            write_file(path, json.dumps(result.to_geojson()))

    def finish(self) -> None:
        """Each file was written as its image was answered."""


def require_page_replaceable(out: Path, kind: str, *, force: bool) -> None:
    """A page may replace an earlier page of its kind, and any other file only with --force."""
    if out.is_dir():
        raise bad_destination(f"{out} is a folder. Give --out a page ending in .html.")
    heading = f'class="brand">partwise {kind}'.encode()
    if out.exists() and not force and heading not in out.read_bytes():
        raise bad_destination(f"{out} exists, and partwise didn't write it as this page. {_FORCE}")


def write_file(out: Path, content: str | bytes) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content.encode() if isinstance(content, str) else content)
    log.info("Wrote %s", out)


def _suffix(out: Path) -> str:
    return "" if out.is_dir() else out.suffix.lower()


def _has_several_images(inputs: Sequence[Path]) -> bool:
    from partwise.data.files import find_images

    return len(list(islice(find_images(inputs), 2))) > 1


def _take_stem(result: Prediction, taken: set[str]) -> str:
    """The image's stem, numbered if it is `taken`: images in two folders can share a name."""
    stem = Path(result.path or "image").stem[:_LONGEST_STEM]
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _warn_unwritten(out: Path) -> None:
    log.warning("No image was explained, so nothing was written to %s.", out)
