"""The `partwise` command: parse, call the API, print.

Commands import the API only when they run, so that `--help` answers without importing torch.
"""

from pkgutil import resolve_name
from typing import Annotated

import typer

from partwise import __version__
from partwise.apps.cli.grouped_help import GroupedCommands, GroupedOptions
from partwise.apps.cli.optional_value import WithBareTile
from partwise.apps.cli.options import with_table_flags
from partwise.apps.cli.running import prepare_streams, with_error_messages

app = typer.Typer(
    cls=GroupedCommands,
    epilog="New here? Run `partwise demo`. For a command's options, run `partwise COMMAND --help`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

# In the order in which a project needs them, which is also their order in --help.
COMMANDS = {
    "Make a model": ("demo", "check", "train", "info"),
    "Use a model": ("predict", "explain", "serve", "export"),
    "Test a model": ("evaluate", "audit", "attack", "compare", "drift"),
    "Improve a model": ("review", "edit"),
    "Other commands": ("generate", "reproduce", "cache"),
}


class _Command(WithBareTile, GroupedOptions):
    pass


for task, names in COMMANDS.items():
    for name in names:
        command = with_table_flags(resolve_name(f"partwise.apps.cli.commands.{name}:{name}"))
        app.command(cls=_Command, rich_help_panel=task)(with_error_messages(command))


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
