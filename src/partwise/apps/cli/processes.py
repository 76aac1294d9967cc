"""Under torchrun, all processes compute and one of them prints."""

import logging
import os

from partwise.core.console import log


def is_leader() -> bool:
    return os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK", "0") == "0"


def quieten_followers() -> None:
    """They keep their warnings, which are about images that only they have read."""
    if not is_leader():
        log.setLevel(logging.WARNING)
