"""Results on standard output. Control characters and markup in a user's names have no effect."""

import csv
import io
import json
import os
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import rich.table
from rich.console import Console
from rich.text import Text

from partwise.core.console import printable
from partwise.core.results import Count, DetectionMetrics, Info, Metrics
from partwise.core.wording import Nouns, counted, percent, recall_text
from partwise.report.operating_points import how_to_move, point_rows, threshold_summary


def say(text: str = "") -> None:
    print(printable(text))


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, allow_nan=False), flush=True)


def print_csv_row(cells: Iterable[object]) -> None:
    # csv quotes a cell's \r or \n only if that character is in the line terminator.
    csv.writer(row := io.StringIO(), lineterminator="\r\n").writerow(cells)
    print(row.getvalue().removesuffix("\r\n"), flush=True)  # A pipe's reader may be waiting.


def print_table(rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the figures after them right."""
    table = rich.table.Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    if not table.rows:
        return
    for column in table.columns[text_columns:]:
        column.justify = "right"
    for line in Console(width=100_000).render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())


def _with_interval(share: float | None, interval: tuple[float, float]) -> str:
    return f"{percent(share)} (95% interval {percent(interval[0])} to {percent(interval[1])})"


def detection_rows(detection: DetectionMetrics | None) -> list[tuple[str, str]]:
    if detection is None:
        return []

    nouns = Nouns.of(detection.positive)

    def text(count: Count | None, total: int, lacking: str = nouns.positive) -> str:
        if count is None:
            return f"unmeasured: there was no {lacking} to test on"
        return f"{count.images:,} of {total:,}, {_with_interval(count.share, count.interval)}"

    rows = [(f"{nouns.title} found", text(detection.found, detection.defects))]
    if detection.missed:
        missed, handed = text(detection.missed, detection.defects), detection.missed_handed_over
        missed += f"; {handed:,} of them handed to a person" * bool(handed)
        rows.append((f"{nouns.title} missed", missed))
    if detection.made_up:
        estimate = text(detection.made_up_found, detection.made_up)
        rows.append(("Made-up defects found", f"{estimate}; an estimate, as real ones may differ"))
    rows.append(("False alarms", text(detection.false_alarms, detection.normal, nouns.negative)))
    if len(detection.per_kind) > 1:
        kinds = (f"{kind} {found} of {of}" for kind, (found, of) in detection.per_kind.items())
        rows.append(("Found by kind", ", ".join(kinds)))
    if detection.named:
        named = "{:,} of the {:,} found that are of a known kind".format(*detection.named)
        rows.append(("Given their own name", named))
    return rows


def print_operating_points(scored: Info | Metrics) -> None:
    if (points := scored.operating_points) and scored.detection:
        say()
        print_table(point_rows(points, scored.detection))
        say(how_to_move(points))


def accuracy_rows(scored: Info | Metrics, images: str) -> list[tuple[str, str]]:
    if scored.accuracy_interval is None:
        return [("Accuracy", "not measured: there were too few images to hold any out")]
    accuracy = _with_interval(scored.accuracy, scored.accuracy_interval)
    rows = [
        ("Accuracy", f"{accuracy} on {images}"),
        (
            "Balanced accuracy",
            f"{percent(scored.balanced_accuracy)}, with each class counting the same",
        ),
    ]
    if scored.multi_label:
        rows = [
            ("Mean average precision", f"{percent(scored.mean_average_precision)} on {images}"),
            ("Macro F1", percent(scored.macro_f1)),
            ("Every label right", accuracy),
        ]
    if scored.rejected_share is not None:
        handed = f"{percent(scored.rejected_share)} of images"
        if 0 < scored.rejected_share < 1:
            handed += (
                f"; the model is right on {percent(scored.accuracy_when_accepted)} of the rest"
            )
        rows.append(("Handed to a person", handed))
    return rows


def metric_rows(metrics: Metrics) -> list[tuple[str, str]]:
    rows = detection_rows(metrics.detection)
    rows += accuracy_rows(metrics, counted(metrics.images, "image"))
    if metrics.calibrated:
        meaning = "the mean distance between confidence and accuracy"
        rows.append(("Calibration error", f"{percent(metrics.calibration_error)}, {meaning}"))
    if metrics.certified_accuracy:
        shares = metrics.certified_accuracy.items()
        rows.append(("Certified", ", ".join(f"{percent(v)} at radius {k}" for k, v in shares)))
    return rows


def _baseline_rows(info: Info) -> list[tuple[str, str]]:
    if info.baseline is None:
        return []
    figures = percent(info.baseline_accuracy)
    if info.multi_label:
        means = (info.baseline_mean_average_precision, info.baseline_macro_f1)
        figures = "{} and {} macro F1".format(*map(percent, means))
    return [("Black-box baseline", f"{figures}, by an ordinary classifier that gives no reasons")]


def score_rows(info: Info) -> list[tuple[str, str]]:
    images = f"{info.scored_images:,} {info.scored_on} images"
    scores = accuracy_rows(info, images)
    rows = [*scores[:2], *_baseline_rows(info), *scores[2:]]
    if info.max_error is not None:
        rows.append(("Target", f"at most {percent(info.max_error)} of its own answers are wrong"))
    if info.min_recall is not None:
        rows.append(("Target", recall_text(info.positive, info.min_recall)))
    if info.detection is None:
        return rows
    threshold = ("Threshold", threshold_summary(info))
    if not info.components:  # Trained on normal images alone, so accuracy would add nothing.
        also = ", which also set the threshold" * (info.scored_on == "validation")
        rows = [*scores[2:], ("Measured on", images + also)]
    return [*detection_rows(info.detection), threshold, *rows]


def print_outcome(info: Info, json: bool, **more_paths: Path) -> None:
    """The summary of a run, whose warnings have been logged."""
    paths = {"model": info.model, "report": Path(str(info.model), "report.html"), **more_paths}
    places = {name: str(path) for name, path in paths.items()}
    if json:
        print_json(info.to_dict() | places)
    else:
        rows = [(name.capitalize(), place) for name, place in places.items()]
        say()
        print_table([*score_rows(info), *rows], text_columns=2)
        print_operating_points(info)


def print_next_steps(model: Path) -> None:
    folder = subprocess.list2cmdline([model]) if os.name == "nt" else shlex.quote(str(model))
    say()
    say(f"Next, open {model / 'report.html'} in a browser to see what the model learned.")
    say("To label new images, and to see why one gets its label:")
    say(f"  partwise predict {folder} FOLDER")
    say(f"  partwise explain {folder} IMAGE --out why.html")
