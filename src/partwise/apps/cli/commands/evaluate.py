from collections.abc import Mapping, Sequence

import typer

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import metric_rows, print_json, print_table, say
from partwise.apps.cli.processes import is_leader, quieten_followers
from partwise.apps.cli.running import Status
from partwise.core.results import ClassMetrics, Count, GroupMetrics
from partwise.core.wording import percent

CLASS_TITLES = (
    *("images", "found", "missed (95% interval)", "handed to a person"),
    *("sensitivity", "specificity", "precision", "F1", "AUROC"),
)
LABEL_TITLES = ("label", *CLASS_TITLES[:4], "precision", "recall", "F1", "average precision")
GROUP_TITLES = ("images", "accuracy", "handed to a person", "when accepted")


def evaluate(
    model: options.ModelOrFile,
    data: options.Data,
    device: options.Device = "cpu",
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
    json: options.Json = False,
) -> None:
    """Measure a model on labelled images: on their test split, if they have one."""
    quieten_followers()
    loaded = partwise.load(model, device=device, distributed=True)
    metrics = loaded.evaluate(data, table=table, skip_bad=skip_bad)
    if not is_leader():
        return
    if json:
        print_json(metrics.to_dict())
    else:
        print_table(metric_rows(metrics), text_columns=2)
        cells = _label_cells if metrics.multi_label else _class_cells
        classes = {name: cells(one) for name, one in metrics.per_class.items()}
        groups = {name: _group_cells(one) for name, one in metrics.per_group.items()}
        _print_members(LABEL_TITLES if metrics.multi_label else ("class", *CLASS_TITLES), classes)
        _print_members(("group", *GROUP_TITLES), groups)
    if metrics.skipped:
        raise typer.Exit(Status.PARTLY_DONE)


def _class_cells(one: ClassMetrics) -> list[str]:
    found, missed, handed_over = map(_images, (one.found, one.missed, one.handed_over))
    if one.missed:
        missed += f" ({' to '.join(map(percent, one.missed.interval))})"
    shares = (one.sensitivity, one.specificity, one.precision, one.f1, one.auroc)
    return [f"{one.images:,}", found, missed, handed_over, *map(percent, shares)]


def _label_cells(one: ClassMetrics) -> list[str]:
    shares = (one.precision, one.sensitivity, one.f1, one.average_precision)
    return [*_class_cells(one)[:4], *map(percent, shares)]


def _group_cells(one: GroupMetrics) -> list[str]:
    shares = (one.accuracy, one.rejected_share, one.accuracy_when_accepted)
    return [f"{one.images:,}", *map(percent, shares)]


def _images(count: Count | None) -> str:
    return f"{count.images if count else 0:,}"


def _print_members(titles: Sequence[str], members: Mapping[str, Sequence[str]]) -> None:
    if members:
        say()
        print_table([titles, *((name, *cells) for name, cells in members.items())])
