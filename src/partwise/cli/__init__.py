"""The `partwise` command: parse, call the API, print.

Commands import the API only when they run, so that `--help` answers without importing torch.
"""

from typing import Annotated

import typer

from partwise import __version__
from partwise.cli import (
    editing,
    examining,
    exporting,
    generating,
    inspecting,
    predicting,
    reproducing,
    training,
)
from partwise.cli.running import guarded, prepare_streams

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for command in (
    training.demo,
    inspecting.check,
    training.train,
    inspecting.info,
    predicting.predict,
    predicting.explain,
    inspecting.evaluate,
    examining.audit,
    examining.attack,
    editing.edit,
    generating.generate,
    editing.serve,
    exporting.export,
    reproducing.reproduce,
    inspecting.cache,
):
    app.command()(guarded(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"partwise {__version__}")
        raise typer.Exit


@app.callback()
def partwise(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Turn a folder of labelled images into a classifier that shows its reasons."""


def main() -> None:
    prepare_streams()
    app(prog_name="partwise")
