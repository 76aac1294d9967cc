"""The recipes and the keys of `--set`, as the source describes them."""

import inspect
import re
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from partwise.core.settings import settable_keys
from partwise.core.wording import setting_text
from partwise.methods.cbc.recipes import defaults as cbc
from partwise.methods.icaps.recipes import defaults as icaps

__all__ = ["cbc", "icaps", "keys_by_heading"]

TYPES = {
    "boolean": "`true`, `false`",
    "null": "`none`",
    "integer": "a whole number",
    "number": "a number",
    "array": "numbers",
    "string": "a path",
}


@dataclass(frozen=True)
class Key:
    name: str
    values: str
    default: str
    meaning: str


def keys_by_heading(recipe: type) -> dict[str, list[Key]]:
    """A comment on a line of its own among the recipe's fields is a heading."""
    commented = re.findall(r"^    # (.+)\n    (\w+):", inspect.getsource(recipe), re.MULTILINE)
    headings = {first_key: heading for heading, first_key in commented}
    # pydantic takes a config only for a type around the dataclass.
    adapter = TypeAdapter(list[recipe], config=ConfigDict(use_attribute_docstrings=True))
    schemas = adapter.json_schema()["$defs"][recipe.__name__]["properties"]

    groups: dict[str, list[Key]] = {}
    for name in settable_keys(recipe):
        if name in headings:
            keys = groups[headings[name]] = []
        schema = schemas[name]
        keys.append(
            Key(name, _values(schema), setting_text(schema["default"]), schema["description"])
        )
    return groups


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", ".join(map(_values, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        choices = schema.get("enum") or [schema["const"]]
        return ", ".join(f"`{setting_text(choice)}`" for choice in choices)
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is None:
        return TYPES[schema["type"]]
    start = f"above {low}" if "exclusiveMinimum" in schema else f"from {low}"
    if high is None or high > 1000:  # A limit that large only catches typing mistakes.
        return f"{TYPES[schema['type']]} {start}"
    end = f"and under {high}" if "exclusiveMaximum" in schema else f"up to {high}"
    return f"{TYPES[schema['type']]} {start} {end}"
