"""Ceilings on the size of the input, so that a mistake is refused before it exhausts memory."""

import os
from dataclasses import dataclass, fields
from typing import Self

from partwise.core.errors import bad_setting


@dataclass(frozen=True)
class Limits:
    """Each is raised through the environment variable of its name, as in PARTWISE_MAX_PIXELS."""

    max_pixels: int = 300_000_000
    max_classes: int = 25_000
    max_folder_depth: int = 64
    max_table_rows: int = 10_000_000
    max_table_bytes: int = 2_000_000_000
    max_array_bytes: int = 16_000_000_000

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**{field.name: _read(field.name, field.default) for field in fields(cls)})

    def describe(self, limit: str) -> str:
        """The end of a refusal: the limit, and how to raise it."""
        return f"the limit is {getattr(self, limit):,} (set {_variable(limit)} to raise it)"


def _variable(limit: str) -> str:
    return f"PARTWISE_{limit.upper()}"


def _read(limit: str, default: object) -> int:
    text = os.environ.get(_variable(limit), "").strip() or str(default)
    if not text.replace("_", "").isdecimal() or not text.strip("0_"):
        remedy = "Set it to a positive whole number, or unset it."
        raise bad_setting(f"{_variable(limit)} is '{text}'. {remedy}")
    return int(text.replace("_", ""))
