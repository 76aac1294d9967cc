"""Which names an edited model's parts get, and which of them the user chose."""

from collections.abc import Iterable, Mapping, Sequence

from partwise.core.results import Edit
from partwise.inference.postprocessor import Part


def named_by_user(edits: Iterable[Edit]) -> set[int]:
    return {part for edit in edits for part in edit.named}


def names_after(
    old: Sequence[Part], new: Sequence[Part], given: Mapping[int, str]
) -> dict[int, str]:
    """A part keeps its name. A new one's default ends in its id, which no part has had before.

    Otherwise the successor of a banned "cat part" would be "cat part" too.
    """
    names = {part.id: part.name for part in old} | dict(given)
    taken = set(names.values())
    for part in new:
        default = f"{part.name.removesuffix(f' {part.id}')} {part.id}"
        names.setdefault(part.id, f"component {part.id}" if default in taken else default)
    return names
