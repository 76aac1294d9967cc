from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.outputs import PAGE_SUFFIXES, require_page_replaceable, write_file
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.apps.cli.running import Status
from partwise.core.console import log
from partwise.core.errors import bad_destination


def review(
    model: options.ModelFolder,
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="[INPUT...]", readable=False, help="New, unlabelled images, or folders of them."
        ),
    ] = None,
    limit: Annotated[
        int | None,
        Option(
            metavar="N",
            help="How many images to list. By default, all doubtful labels, or 20 new images.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="TABLE.csv|PAGE.html",
            help="Also write a table to fill in for `train --corrections`, or a web page with the "
            "pictures.",
        ),
    ] = None,
    device: options.Device = "auto",
    force: options.Force = False,
    json: options.Json = False,
    data: options.TrainingData = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
) -> None:
    """Find wrong labels, or the images to label next.

    Without INPUT, it lists the training images whose labels the model doubts. With INPUT, it lists
    the new images that the model would learn most from.
    """
    from partwise.analysis.review.tables import require_replaceable

    is_page = out is not None and out.suffix.lower() in PAGE_SUFFIXES
    if out and is_page:
        require_page_replaceable(out, "review", force=force)
    elif out and out.suffix.lower() == ".csv":
        require_replaceable(out, force=force)
    elif out:
        raise bad_destination(f"--out is a table ending in .csv or a page in .html, not {out}.")
    result = partwise.load(model, device=device).review(
        inputs or None, limit=limit, data=data, table=table, skip_bad=skip_bad or bool(inputs)
    )
    if json:
        for item in result.items:
            print_json(item.to_dict())
    else:
        say(result.summary)
        rows = [(item.path, item.label or item.reason, item.message) for item in result.items]
        titles = ("image", "reason" if inputs else "labelled", "why")
        print_table([titles, *rows] if rows else [], text_columns=3)
    if out and is_page:
        write_file(out, result.to_html())
    elif out:
        result.to_csv(out, force=force)
        log.info("Wrote %s. Fill in its column 'label', and train with --corrections.", out)
    if result.skipped:
        raise typer.Exit(Status.PARTLY_DONE)
