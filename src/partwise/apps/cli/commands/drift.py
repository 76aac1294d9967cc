from typing import Annotated

import typer
from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.outputs import require_page_replaceable, write_file
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.apps.cli.running import Status

DRIFTED = 4  # The same exit status as an audit with concerns.


def drift(
    model: options.ModelFolder,
    inputs: options.Inputs,
    out: options.OptionalPage = None,
    strict: Annotated[
        bool,
        Option(
            "--strict",
            help="Exit with status 4 if the images differ in a way that affects the answers.",
        ),
    ] = False,
    device: options.Device = "auto",
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Say whether new images differ from the training images.

    It names how they differ, such as darker or blurred, and whether that affects the answers. It
    needs no labels and no training data.
    """
    if out:
        require_page_replaceable(out, "drift", force=force)
    result = partwise.load(model, device=device).drift(inputs, skip_bad=True)
    if json:
        print_json(result.to_dict())
    else:
        say(result.headline)
        say(result.summary)
        rows = [(cause.kind, f"{cause.message} {cause.effect}") for cause in result.causes]
        print_table(rows, text_columns=2)
    if out:
        write_file(out, result.to_html())
    if strict and result.drifted:
        raise typer.Exit(DRIFTED)
    if result.skipped:
        raise typer.Exit(Status.PARTLY_DONE)
