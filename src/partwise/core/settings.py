"""What all methods' recipes share: the types of settings, and the user's changes to them."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import Field, ValidationError

from partwise.core.errors import bad_setting
from partwise.core.method import DataProfile
from partwise.core.schemas import type_adapter

R = TypeVar("R")

Count = Annotated[int, Field(ge=1, le=100_000)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]


def settable_keys(recipe_type: type) -> tuple[str, ...]:
    """A recipe's fields, except those that `train` has an argument for."""
    keys = (field.name for field in fields(recipe_type))
    return tuple(key for key in keys if key not in ("name", "image_size", "backbone"))


def size_within(profile: DataProfile, shortest: int, longest: int) -> tuple[int, int]:
    """The images' size, shrunk to a side of at most `longest`, then raised to `shortest`."""
    size = (profile.height, profile.width)
    height, width = (max(shortest, round(side * min(1, longest / max(size)))) for side in size)
    return height, width


def with_overrides(recipe: R, overrides: Mapping[str, Any], settable: Collection[str]) -> R:
    """A validated copy of a dataclass. Values may be of their own type, or text from a shell."""
    hints = get_type_hints(type(recipe))
    values = dict(vars(recipe))
    for key, value in overrides.items():
        if key not in settable:
            close = difflib.get_close_matches(key, settable, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(settable)}."
            raise bad_setting(f"There is no setting '{key}'. {hint}")
        values[key] = _parsed(value, hints[key])
    try:
        return type_adapter(type(recipe)).validate_python(values)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        wanted = (issue["msg"] for issue in error.errors() if issue["loc"][0] == key)
        reasons = " or ".join(reason[0].lower() + reason[1:] for reason in wanted)
        raise bad_setting(
            f"{key}={overrides.get(key, values[key])} is not valid: {reasons}."
        ) from None


def _parsed(value: Any, hint: Any) -> Any:
    if get_origin(hint) is tuple and isinstance(value, str | int | float):
        return str(value).split(",")
    if isinstance(value, str) and value.lower() == "none" and type(None) in get_args(hint):
        return None
    return str(value) if hasattr(value, "__fspath__") else value
