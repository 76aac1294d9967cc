"""What `predict` and `explain` take, print and write with --tile."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.apps.cli.outputs import Output, output_for, require_page_replaceable, write_page
from partwise.apps.cli.printing import print_table, say
from partwise.core.console import log
from partwise.core.errors import bad_destination, bad_setting
from partwise.core.results import Explanation, Failure, Prediction
from partwise.inference.tiles.results import CREATOR, TiledPrediction

Tile = Annotated[
    int | None,
    Option(metavar="PIXELS", help="Answer each tile of this side."),
]
Overlap = Annotated[
    float,
    Option(metavar="PIXELS", help="Between tiles. Below 1, it is a share."),
]
Normal = Annotated[
    str | None,
    Option(metavar="CLASS", help="One region of any other class decides."),
]
KeepBlank = Annotated[bool, Option("--keep-blank", help="Don't skip blank background.")]
GeoJson = Annotated[
    Path | None,
    Option(metavar="FILE.geojson|DIR", help="Write regions for QuPath."),
]

CSV_COLUMNS = ("region", "left", "top", "right", "bottom", "shares", "blank_tiles")
_LONGEST_STEM = 50


def csv_rows(result: TiledPrediction) -> Iterator[dict[str, object]]:
    """The whole image, and then each region."""
    shares = tuple(f"{label}={share:.6f}" for label, share in result.shares.items() if share)
    whole = ("whole", 0, 0, *result.size, shares, result.blank_tiles)
    yield vars(result) | dict(zip(CSV_COLUMNS, whole, strict=True))
    for index, region in enumerate(result.regions):
        yield vars(region) | dict(zip(CSV_COLUMNS, (index, *region.box), strict=False))


def print_regions(result: TiledPrediction) -> None:
    from partwise.report.regions.legend import legend, tiling_text, whole_headline

    say(f"{result.path}: {'. '.join(whole_headline(result))}")
    say(f"{tiling_text(result)}:")
    rows = [(f"  {row.name}", row.tiles, row.share) for row in legend(result)]
    print_table([("  class", "tiles", "area"), *rows])
    say()


def outputs_for(
    out: Path | None,
    geojson: Path | None,
    inputs: Sequence[Path],
    *,
    tile: int | None,
    force: bool,
    masks: bool,
) -> list[Output]:
    """Those of `explain`. It refuses before any work is done."""
    suffix = "" if out is None or out.is_dir() else out.suffix.lower()
    if masks and (out is None or tile or suffix in (".html", ".htm", ".pdf", ".svg", ".geojson")):
        raise bad_destination(
            "--masks writes a PNG for each whole image. Give --out a folder, and no --tile."
        )
    outputs: list[Output] = [GeoJsonFiles(geojson, inputs, tile)] if geojson else []
    if out is None:
        return outputs
    if suffix == ".geojson":
        return [*outputs, GeoJsonFiles(out, inputs, tile)]
    if tile and suffix in (".html", ".htm"):
        return [*outputs, _Maps(out, force=force)]
    return [*outputs, output_for(out, inputs, force=force, masks=masks)]


class _Maps:
    def __init__(self, out: Path, *, force: bool) -> None:
        from partwise.report.regions.page import RegionsPage

        require_page_replaceable(out, "explanation", force=force)
        self._out, self._page = out, RegionsPage()

    def add(self, result: Explanation | Failure) -> None:
        from partwise.report.regions.illustrations import mapped

        if isinstance(result, Failure):
            self._page.failures.append(result)
        else:
            self._page.add(*mapped(result))

    def finish(self) -> None:
        if self._page.maps:
            write_page(self._out, self._page.html())
        else:
            log.warning("No image was explained, so nothing was written to %s.", self._out)


class GeoJsonFiles:
    """One file for each image. It never replaces another program's, such as drawn annotations."""

    def __init__(self, out: Path, inputs: Sequence[Path], tile: int | None) -> None:
        from partwise.data.files import find_images

        if tile is None:
            raise bad_setting("GeoJSON holds the regions of a large image. Give --tile too.")
        self._out, self._names = out, set[str]()
        self._is_file = out.is_file() or out.suffix.lower() in (".geojson", ".json")
        if self._is_file and len(list(islice(find_images(inputs), 2))) > 1:
            raise bad_destination(f"{out} holds one image's regions. For several, give a folder.")
        for path in filter(Path.exists, [out] if self._is_file else out.glob("*.regions.geojson")):
            with path.open("rb") as file:
                if CREATOR.encode() not in file.read(100):
                    raise bad_destination(f"{path} exists and isn't partwise's. Give another name.")

    def add(self, result: Prediction | Failure) -> None:
        if isinstance(result, TiledPrediction):
            path = self._out if self._is_file else self._out / self._name_for(result)
            write_page(path, json.dumps(result.to_geojson()))

    def finish(self) -> None:
        """Each file was written as its image was answered."""

    def _name_for(self, result: Prediction) -> str:
        stem = Path(result.path or "image").stem[:_LONGEST_STEM]
        names = (f"{stem}{f'-{turn}' if turn > 1 else ''}.regions.geojson" for turn in count(1))
        name = next(name for name in names if name.casefold() not in self._names)
        self._names.add(name.casefold())
        return name
