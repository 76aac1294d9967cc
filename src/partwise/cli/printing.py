"""Results on standard output, where a user's text stays text."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from partwise.console import printable
from partwise.results import Explanation, Failure, Info, Metrics, Prediction
from partwise.wording import confidence_text, counted, percent, rejection_text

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
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
EVIDENCE_SHOWN = 10


def say(text: str = "") -> None:
    print(printable(text))


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, allow_nan=False), flush=True)


def print_table(rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the figures after them right."""
    cells = [[printable(str(cell)).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell + gap if index < text_columns else gap + cell
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            for gap in [" " * (width - cell_len(cell))]
        )
        print("  ".join(padded).rstrip())


class PredictionCsv:
    def __init__(self, *, raw: bool, certified: bool) -> None:
        self._raw, self._columns = raw, CSV_COLUMNS + ("certified_radius",) * certified
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._writer.writerow(self._columns)

    def write(self, result: Prediction | Failure) -> None:
        fields = dict(vars(result))
        if isinstance(result, Failure):
            fields["error"] = result.error.message
        self._writer.writerow(self._cell(fields.get(column)) for column in self._columns)

    def _cell(self, value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return f"{value:.6f}"
        if not isinstance(value, str) or self._raw:
            return value
        is_formula = value.lstrip().startswith(_FORMULA_STARTS)
        return f"'{printable(value)}" if is_formula else printable(value)


def accuracy_rows(scored: Info | Metrics, images: str) -> list[tuple[str, str]]:
    if scored.accuracy_interval is None:
        return [("Accuracy", "not measured: there were too few images to hold any out")]
    low, high = map(percent, scored.accuracy_interval)
    rows = [
        ("Accuracy", f"{percent(scored.accuracy)} (95% interval {low} to {high}) on {images}"),
        ("Balanced accuracy", percent(scored.balanced_accuracy)),
    ]
    if scored.rejected_share is not None:
        rest = f", and {percent(scored.accuracy_when_accepted)} of the rest are right"
        rows.append(
            ("Rejected", percent(scored.rejected_share) + rest * (scored.rejected_share < 1))
        )
    return rows


def metric_rows(metrics: Metrics) -> list[tuple[str, str]]:
    rows = accuracy_rows(metrics, counted(metrics.images, "image"))
    rows.append(("Calibration error", percent(metrics.calibration_error)))
    if metrics.certified_accuracy:
        shares = metrics.certified_accuracy.items()
        rows.append(("Certified", ", ".join(f"{percent(v)} at radius {k}" for k, v in shares)))
    return rows


def score_rows(info: Info) -> list[tuple[str, str]]:
    baseline = "not fitted; --baseline trains one, which doubles the time"
    if info.baseline is not None:
        baseline = f"{percent(info.baseline_accuracy)} by {info.baseline}"
    scores = accuracy_rows(info, f"{info.scored_images:,} {info.scored_on} images")
    return [*scores[:2], ("Black-box baseline", baseline), *scores[2:]]


def print_explanation(explanation: Explanation) -> None:
    confidence = confidence_text(explanation.confidence)
    say(f"{explanation.path}: {explanation.label}, confidence {confidence}")
    if explanation.reject_reason:
        say(rejection_text(explanation.reject_reason))
    say(explanation.sentence)
    shown, folded = explanation.evidence[:EVIDENCE_SHOWN], explanation.evidence[EVIDENCE_SHOWN:]
    rows = [("  id", "component", "is", "box", "detection", "contribution")]
    if shown and shown[0].kind == "concept":
        rows = [("  id", "concept", "is", "", "value", "contribution")]
    for item in shown:
        box = ",".join(map(str, item.box or ()))
        figures = (f"{item.value:.2f}", f"{item.contribution:+.4f}")
        rows.append((f"  {item.id}", item.name, item.state, box, *figures))
    if folded:
        others = sum(item.contribution for item in folded)
        rows.append(("", f"{len(folded)} more", "", "", "", f"{others:+.4f}"))
    rows.append(("", "gap", "", "", "", f"{explanation.margin:+.4f}"))
    print_table(rows, text_columns=4)
    say()
