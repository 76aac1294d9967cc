"""The commands and their options, under the headings that `--help` gives them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from typer.main import get_command

from partwise.apps.cli import app


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    usage: str
    parameters: dict[str, dict[str, str]]  # Under each heading, each parameter's help.


def by_task() -> dict[str, list[Command]]:
    tasks = defaultdict(list)
    for command in get_command(app).commands.values():
        tasks[command.rich_help_panel].append(_described(command))
    return tasks


def _described(command: Any) -> Command:
    """The usage has the arguments, and only the options that are required."""
    context = command.context_class(command)
    usage, parameters = ["partwise", command.name], defaultdict(dict)
    for parameter in command.params:
        if not (record := parameter.get_help_record(context)):
            continue
        is_argument = parameter.param_type_name == "argument"
        name = parameter.metavar if is_argument else record[0]
        heading = parameter.rich_help_panel or ("Arguments" if is_argument else "Options")
        parameters[heading][name] = _with_flags_as_code(record[1])
        if is_argument or parameter.required:
            usage.append(name)
    description = _with_flags_as_code(command.help)
    return Command(command.name, description, " ".join([*usage, "[OPTIONS]"]), parameters)


def _with_flags_as_code(text: str) -> str:
    return re.sub(r"`([^`]+)`|(--\w[\w-]*)", r"`\1\2`", text)
