"""`--tile` may come without a value, which typer can't parse."""

import os
from itertools import takewhile
from typing import Any

from typer.core import TyperCommand

from partwise.core.boxes import size_in
from partwise.core.console import log
from partwise.inference.tiles.options import AS_IN_TRAINING

FLAG = "--tile"


class WithBareTile(TyperCommand):
    """A `--tile` that comes last, or before an option or a path, gets its default value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = list(args)
        for index, word in enumerate(takewhile("--".__ne__, args)):
            if word == FLAG and not (args[index + 1 :] and _is_value(args[index + 1])):
                args[index] = f"{FLAG}={AS_IN_TRAINING}"
        return super().parse_args(ctx, args)


def _is_value(word: str) -> bool:
    """What is neither a size nor a path counts as a value, to be refused as one."""
    if not os.path.lexists(word):
        return not word.startswith(("--", "-h"))
    if is_value := bool(word == AS_IN_TRAINING or size_in(word)):
        log.warning(
            "Taking %s as the tiles' size. For the path of that name, write ./%s.", word, word
        )
    return is_value
