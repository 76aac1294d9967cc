import sys
from collections import deque
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options, regions
from partwise.apps.cli.printing import print_csv_row, print_json
from partwise.apps.cli.processes import is_leader, quieten_followers
from partwise.apps.cli.running import noting_failures
from partwise.core.results import Failure, Prediction
from partwise.core.spreadsheets import defused
from partwise.inference.tiles.results import TiledPrediction

CSV_COLUMNS = (
    "path",
    "label",
    "confidence",
    "runner_up",
    "gap",
    "rejected",
    "reject_reason",
    "error",
)
LATER_COLUMNS = ("plausible", "familiarity", "unusualness")  # after any `certified_radius`
LABEL_COLUMNS = ("labels", "uncertain")


def predict(
    model: options.ModelOrFile,
    inputs: options.Inputs,
    watch: Annotated[
        bool, Option("--watch", help="Go on, with a row for each new image in the folders.")
    ] = False,
    tile: regions.Tile = None,
    overlap: regions.Overlap = 0,
    normal: regions.Normal = None,
    keep_blank: regions.KeepBlank = False,
    geojson: regions.GeoJson = None,
    device: options.Device = "cpu",
    raw_csv: Annotated[
        bool, Option("--raw-csv", help="Don't defuse cells that a spreadsheet would run.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Label images, as CSV with a row for each."""
    quieten_followers()
    files = geojson and regions.GeoJsonFiles(geojson, inputs, tile)
    loaded = partwise.load(model, device=device, distributed=True)
    results = loaded.predict_each(
        inputs,
        on_error="keep",
        watch=watch,
        tile=tile,
        overlap=overlap,
        normal=normal,
        keep_blank=keep_blank,
    )
    if not is_leader():
        deque(results, maxlen=0)  # It computes its share as the results are drawn.
        return
    table = (
        None
        if json
        else PredictionCsv(
            raw=raw_csv,
            certified=loaded.is_certified,
            tiled=bool(tile),
            multi_label=loaded.multi_label,
        )
    )
    with noting_failures() as note:
        for result in results:
            note(result)
            if files:
                files.add(result)
            table.write(result) if table else print_json(result.to_dict())


class PredictionCsv:
    def __init__(self, *, raw: bool, certified: bool, tiled: bool, multi_label: bool) -> None:
        self._raw = raw
        self._columns = CSV_COLUMNS + ("certified_radius",) * certified + LATER_COLUMNS
        self._columns += regions.CSV_COLUMNS * tiled + LABEL_COLUMNS * multi_label
        print_csv_row(self._columns)
        sys.stdout.flush()

    def write(self, result: Prediction | Failure) -> None:
        rows = regions.csv_rows(result) if isinstance(result, TiledPrediction) else [vars(result)]
        if isinstance(result, Failure):
            rows = [{"path": result.path, "error": result.error.message}]
        for fields in rows:
            print_csv_row(self._cell(fields.get(column)) for column in self._columns)
        sys.stdout.flush()  # A program at the end of a pipe may be waiting for this row.

    def _cell(self, value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return f"{value:.6f}"
        if isinstance(value, tuple):
            value = "|".join(value)
        if not isinstance(value, str) or self._raw:
            return value
        return defused(value)
