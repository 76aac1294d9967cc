from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

import partwise
from partwise.analysis.compare.results import Comparison
from partwise.apps.cli import options
from partwise.apps.cli.outputs import require_page_replaceable, write_file
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.apps.cli.running import Status
from partwise.core.wording import percent

MOST_LISTED = 5


def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The folder of the model in use.")],
    new: Annotated[
        Path, Argument(metavar="NEW", help="The folder of the model that would replace it.")
    ],
    data: options.Data,
    out: options.OptionalPage = None,
    device: options.Device = "auto",
    force: options.Force = False,
    json: options.Json = False,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
) -> None:
    """Show what a new model fixed and broke.

    It scores both models on the same images, which are the test split if DATA has one, and says
    whether the difference could be chance.
    """
    if out:
        require_page_replaceable(out, "comparison", force=force)
    first, second = (partwise.load(folder, device=device) for folder in (old, new))
    result = first.compare(second, data, table=table, skip_bad=skip_bad)
    if json:
        print_json(result.to_dict())
    else:
        _print_comparison(result)
    if out:
        write_file(out, result.to_html())
    if result.skipped:
        raise typer.Exit(Status.PARTLY_DONE)


def _print_comparison(result: Comparison) -> None:
    say(result.summary)
    say()
    accuracies = map(percent, (result.old_accuracy, result.new_accuracy))
    rejected = map(percent, (result.old_rejected_share, result.new_rejected_share))
    rows: list[tuple[object, ...]] = [
        ("", "images", "old", "new", "broken", "fixed"),
        ("Accuracy", result.images, *accuracies, len(result.broken), len(result.fixed)),
    ]
    for name, change in result.per_class.items():
        old, new = percent(change.old_accuracy), percent(change.new_accuracy)
        rows.append((f"  {name}", change.images, old, new, change.broken, change.fixed))
    print_table([*rows, ("Handed to a person", "", *rejected)])
    if result.broken or result.fixed:
        say()
    for title, paths in (("Broken", result.broken), ("Fixed", result.fixed)):
        for path in paths[:MOST_LISTED]:
            say(f"{title}: {path}")
        if more := len(paths[MOST_LISTED:]):
            say(f"{title}: {more:,} more; --json lists all")
