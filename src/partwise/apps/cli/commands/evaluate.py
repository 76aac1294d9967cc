from pathlib import Path
from typing import Annotated

import typer

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import (
    metric_rows,
    print_json,
    print_operating_points,
    print_table,
    say,
)
from partwise.apps.cli.running import Status, is_leader, quieten_followers
from partwise.core.results import Metrics
from partwise.core.wording import percent
from partwise.inference.tiles.options import parse_tile

COUNT_TITLES = ("images", "found", "missed (95% interval)", "handed to a person")
CLASS_TITLES = ("class", *COUNT_TITLES, "sensitivity", "specificity", "precision", "F1", "AUROC")
LABEL_TITLES = ("label", *COUNT_TITLES, "precision", "recall", "F1", "average precision")
GROUP_TITLES = ("group", "images", "accuracy", "handed to a person", "accuracy on the rest")


def evaluate(
    model: options.ModelOrFile,
    data: options.Data,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE.csv",
            help="Also write a table with each image's true label and the model's answer.",
        ),
    ] = None,
    device: options.Device = "cpu",
    force: options.Force = False,
    json: options.Json = False,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
    tile: options.Tile = None,
    overlap: options.Overlap = 0,
    normal: options.TileNormal = None,
    false_alarms: options.TileFalseAlarms = None,
    keep_blank: options.KeepBlank = False,
) -> None:
    """Measure a model's accuracy on labelled images.

    It uses the test split if DATA has one, else the validation split, else all images. It gives
    figures for the whole, for each class and for each group.
    """
    quieten_followers()
    loaded = partwise.load(model, device=device, distributed=True)
    metrics = loaded.evaluate(
        data,
        table=table,
        skip_bad=skip_bad,
        out=out if is_leader() else None,
        force=force,
        tile=parse_tile(tile),
        overlap=overlap,
        normal=normal,
        false_alarms=false_alarms,
        keep_blank=keep_blank,
    )
    if not is_leader():
        return
    if json:
        print_json(metrics.to_dict())
    else:
        print_table(metric_rows(metrics), text_columns=2)
        print_operating_points(metrics)
        if loaded.normal is None:  # Otherwise the rows above have every kind of defect.
            _print_classes(metrics)
        _print_groups(metrics)
    if metrics.skipped:
        raise typer.Exit(Status.PARTLY_DONE)


def _print_classes(metrics: Metrics) -> None:
    rows = []
    for name, row in metrics.per_class.items():
        counts = (row.found, row.missed, row.handed_over)
        found, missed, handed_over = (f"{count.images if count else 0:,}" for count in counts)
        if row.missed:
            missed += f" ({' to '.join(map(percent, row.missed.interval))})"
        shares = [row.sensitivity, row.specificity, row.precision, row.f1, row.auroc]
        if metrics.multi_label:
            shares = [row.precision, row.sensitivity, row.f1, row.average_precision]
        rows.append((name, f"{row.images:,}", found, missed, handed_over, *map(percent, shares)))
    say()
    print_table([LABEL_TITLES if metrics.multi_label else CLASS_TITLES, *rows])


def _print_groups(metrics: Metrics) -> None:
    rows = []
    for name, group in metrics.per_group.items():
        shares = (group.accuracy, group.rejected_share, group.accuracy_when_accepted)
        rows.append((name, f"{group.images:,}", *map(percent, shares)))
    if rows:
        say()
        print_table([GROUP_TITLES, *rows])
