"""The commands and their options, under the headings that `--help` gives them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typer.main import get_command

from partwise.apps.cli import app


def by_task() -> dict[str, list[Any]]:
    return _by_heading(get_command(app).commands.values(), default="Commands")


def usage(command: Any) -> str:
    """With only the options that are required."""
    context = command.context_class(command)
    arguments = [
        piece for argument in _arguments(command) for piece in argument.get_usage_pieces(context)
    ]
    required = [name(command, option) for option in _options(command) if option.required]
    return " ".join(["partwise", command.name, *arguments, *required, "[OPTIONS]"])


def parameters(command: Any) -> dict[str, list[Any]]:
    groups = {"Arguments": _arguments(command)} | _by_heading(_options(command), default="Options")
    return {heading: group for heading, group in groups.items() if group}


def name(command: Any, parameter: Any) -> str:
    """Such as `--out MODEL`."""
    return str(parameter.get_help_record(command.context_class(command))[0])


def meaning(command: Any, parameter: Any) -> str:
    """With its default or range, as `--help` has them."""
    return str(parameter.get_help_record(command.context_class(command))[1])


def _arguments(command: Any) -> list[Any]:
    return [parameter for parameter in command.params if parameter.param_type_name == "argument"]


def _options(command: Any) -> list[Any]:
    return [
        parameter
        for parameter in command.params
        if parameter.param_type_name == "option" and not parameter.hidden
    ]


def _by_heading(entries: Iterable[Any], default: str) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.rich_help_panel or default].append(entry)
    return groups
