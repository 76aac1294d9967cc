"""The paper's experiments as recipes."""

from typing import Any

PAPER_RECIPES: dict[str, dict[str, Any]] = {"standard": {}}
