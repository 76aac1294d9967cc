from collections import deque
from collections.abc import Iterator
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.outputs import GeoJsonFiles
from partwise.apps.cli.printing import print_csv_row, print_json
from partwise.apps.cli.running import is_leader, noting_failures, quieten_followers
from partwise.core.results import Failure, Prediction
from partwise.core.spreadsheets import cell
from partwise.inference.tiles.options import parse_tile
from partwise.inference.tiles.results import TiledPrediction

ANSWER_COLUMNS = ("label", "confidence", "runner_up", "gap", "rejected", "reject_reason")
FAMILIARITY_COLUMNS = ("plausible", "familiarity", "unusualness")
REGION_COLUMNS = ("region", "left", "top", "right", "bottom", "shares", "blank_tiles")
DEFECT_COLUMNS = ("decision", "defects", "largest_area", "largest_area_mm2")


def predict(
    model: options.ModelOrFile,
    inputs: options.Inputs,
    watch: Annotated[
        bool,
        Option(
            "--watch",
            help="Keep running, and print a row for each new image that arrives in the folders. "
            "Ctrl-C stops it.",
        ),
    ] = False,
    raw_csv: Annotated[
        bool,
        Option(
            "--raw-csv",
            help="Write names exactly. Otherwise a cell that a spreadsheet would run as a formula "
            "starts with an apostrophe.",
        ),
    ] = False,
    device: options.Device = "cpu",
    json: options.Json = False,
    tile: options.Tile = None,
    overlap: options.Overlap = 0,
    normal: options.TileNormal = None,
    false_alarms: options.TileFalseAlarms = None,
    keep_blank: options.KeepBlank = False,
    geojson: options.GeoJson = None,
) -> None:
    """Label images, and print a row of CSV for each.

    A row has the label, its confidence, and whether a person should decide instead (the column
    `rejected`). An unreadable image gets a row with its error, and the exit status is then 3.
    """
    quieten_followers()
    files = geojson and GeoJsonFiles(geojson, inputs, tile)
    loaded = partwise.load(model, device=device, distributed=True)
    results = loaded.predict_each(
        inputs,
        on_error="keep",
        watch=watch,
        tile=parse_tile(tile),
        overlap=overlap,
        normal=normal,
        false_alarms=false_alarms,
        keep_blank=keep_blank,
    )
    if not is_leader():
        deque(results, maxlen=0)  # Iterating makes this process compute its share.
        return
    columns = ["path", *ANSWER_COLUMNS, "error"]
    columns += ["certified_radius"] * loaded.is_certified
    columns += FAMILIARITY_COLUMNS
    columns += REGION_COLUMNS * bool(tile)
    columns += ["labels", "uncertain"] * loaded.multi_label
    columns += DEFECT_COLUMNS * loaded.has_threshold
    columns += ["discounted", "p_value"] * bool(tile)
    if not json:
        print_csv_row(columns)
    with noting_failures() as note:
        for result in results:
            note(result)
            if files:
                files.add(result)
            if json:
                print_json(result.to_dict())
            else:
                for row in _csv_rows(result):
                    print_csv_row(cell(row.get(column), raw=raw_csv) for column in columns)


def _csv_rows(result: Prediction | Failure) -> Iterator[dict[str, object]]:
    """One row for an image. A tiled image's is followed by one for each region."""
    if isinstance(result, Failure):
        yield {"path": result.path, "error": result.error.message}
    elif isinstance(result, TiledPrediction):
        shares = tuple(f"{label}={share:.6f}" for label, share in result.shares.items() if share)
        whole = ("whole", 0, 0, *result.size, shares, result.blank_tiles)
        yield _fields(result) | dict(zip(REGION_COLUMNS, whole, strict=True))
        for index, region in enumerate(result.regions):
            yield _fields(region) | dict(zip(REGION_COLUMNS, (index, *region.box), strict=False))
    else:
        yield _fields(result)


def _fields(result: Prediction) -> dict[str, object]:
    """With the defects' count and the largest one's area, in place of their list."""
    if result.defects is None:
        return vars(result)
    largest = max(result.defects, key=lambda defect: defect.area, default=None)
    return vars(result) | {
        "defects": len(result.defects),
        "largest_area": largest and largest.area,
        "largest_area_mm2": largest and largest.area_mm2,
    }
