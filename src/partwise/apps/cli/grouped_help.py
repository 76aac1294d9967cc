"""`--help` as plain text, with a heading for each `rich_help_panel`.

Typer heeds those only when it draws with rich, which boxes the text even in a pipe, and reads
brackets as markup.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

NAME_WIDTH = 22  # A longer option gets a line of its own.

Entry = tuple[str, str, str]  # a heading, a name, and its help


class GroupedOptions(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        entries = []
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                plain = f"{parameter.param_type_name.capitalize()}s"
                entries.append((getattr(parameter, "rich_help_panel", None) or plain, *record))
        _write(entries, formatter)


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        entries = []
        for name, command in self.commands.items():
            assert isinstance(command, TyperCommand)
            summary = (command.help or "").partition("\n")[0]
            entries.append((command.rich_help_panel or "Commands", name, summary))
        _write(entries, formatter)


def _write(entries: Iterable[Entry], formatter: Any) -> None:
    """The headings go in the order of their first entries, and share one column of names."""
    sections = defaultdict(list)
    for heading, name, text in entries:
        sections[heading].append((name, text))
    width = min(NAME_WIDTH, max(len(name) for rows in sections.values() for name, _ in rows))
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl([(name.ljust(width), text) for name, text in rows], col_max=width)
