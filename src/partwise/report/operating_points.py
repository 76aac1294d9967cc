"""The threshold and its operating points, in the same words for the terminal and for pages."""

from collections.abc import Sequence

from partwise.core.results import DetectionMetrics, Info, OperatingPoint
from partwise.core.wording import Nouns, argument, percent, signed, threshold_text


def threshold_summary(info: Info) -> str:
    """What the threshold is set for, and the false alarms that this brings."""
    set_for = threshold_text(info.false_alarms, info.miss_cost, info.defect_share)
    if (now := next((point for point in info.operating_points if point.current), None)) is None:
        return set_for
    if info.miss_cost is not None:
        set_for += f", so expect {percent(now.expected_false_alarms)} false alarms"
    return f"{set_for} (95% interval {_interval(now)})"


def point_rows(
    points: Sequence[OperatingPoint], detection: DetectionMetrics
) -> list[tuple[str, ...]]:
    """The header, and a row for each point."""
    title = "Made-up defects" if points[0].made_up else Nouns.of(detection.positive).title
    found = f"{title} found"
    header = ("", "False alarms to expect (95% interval)", "False alarms here", found, "Threshold")
    rows = (
        (
            "current" * point.current,
            f"{percent(point.expected_false_alarms)} ({_interval(point)})",
            percent(point.false_alarms),
            percent(point.found),
            signed(point.threshold),
        )
        for point in points
    )
    return [header, *rows]


def how_to_move(points: Sequence[OperatingPoint]) -> str:
    other = next(point for point in reversed(points) if not point.current)
    example = argument("false_alarms", other.expected_false_alarms)
    return f"To switch to another row, run `edit` with that row's expected rate, as in {example}."


def _interval(point: OperatingPoint) -> str:
    return " to ".join(map(percent, point.expected_interval))
