"""Which kinds of component the labels and the user's settings leave open."""

from contextlib import suppress
from typing import Protocol, runtime_checkable

from partwise.core.errors import InputError
from partwise.core.method import SharesParts
from partwise.data.names import flawless_names
from partwise.methods import method_named
from partwise.training.plan import Planner

SMOOTHING = 5  # cells a side


@runtime_checkable
class Pretrainable(Protocol):
    """A method that can read a backbone, at the block that its setting `depth` names."""

    default_backbone: str


def with_shared_parts(planner: Planner) -> tuple[Planner | None, str]:
    """A planner for shared parts, or else the reason that there is none to tell the user."""
    method = method_named(planner.method_name)
    if not isinstance(method, SharesParts):
        return None, ""
    if planner.profile.multi_label:
        return None, "an image may have several labels"
    if planner.profile.has_marks:
        return None, "the masks say where to look"
    if flawless := flawless_names(planner.classes):
        return None, f"what sets an image apart from '{flawless[0]}' may lie anywhere"
    with suppress(InputError):
        sharing = planner.with_options(recipe=method.parts_recipe)
        if getattr(sharing.recipe(), "shared_parts", 0):
            return sharing, ""
    return None, "the options rule out shared parts"


def may_smooth(planner: Planner) -> bool:
    settings = planner.options.settings
    try:
        planner.with_options(settings={**settings, "smoothing": SMOOTHING}).recipe()
    except InputError:
        return False
    return "smoothing" not in settings
