"""What components and shared parts are called, and by whom."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

from partwise.core.figures import ComponentPreview
from partwise.core.outputs import NamedBy, Part, SharedPart

LONGEST_NAME = 80


def is_valid_name(name: str) -> bool:
    is_text = not any(unicodedata.category(char) in ("Cc", "Cs") for char in name)
    return is_text and 0 < len(name) <= LONGEST_NAME


def as_end(phrase: str) -> str:
    """A phrase for one end of a concept, such as 'ready-to-eat', that can't be read as two."""
    words = phrase.split()
    return "-".join(words) if "to" in words else phrase


def ends_of(suggested: str) -> list[str]:
    """Of a concept's suggested name: its low and its high end, or else the whole name."""
    return suggested.split(" to ")


def shared_parts_of(parts: Sequence[Part]) -> list[SharedPart]:
    return sorted({part.shared for part in parts if part.shared}, key=lambda shared: shared.id)


def with_shared(parts: Sequence[Part]) -> list[Part | SharedPart]:
    """All that has a name."""
    return [*parts, *shared_parts_of(parts)]


def named_parts(previews: Sequence[ComponentPreview], earlier: Sequence[Part]) -> tuple[Part, ...]:
    """A network's parts. Those of an `earlier` model keep their names, which no new one takes."""
    known, taken = {part.id: part for part in earlier}, {part.name for part in earlier}
    shared_by_id = {shared.id: shared for shared in shared_parts_of(earlier)}

    def named(preview: ComponentPreview) -> Part:
        if part := known.get(preview.id):
            owner = part.owner or preview.owner
            return replace(
                part, whole_image=preview.whole_image, owner=owner, typical=preview.typical
            )
        name, shared = preview.name, None
        if (index := preview.shared_part) is not None:
            shared = shared_by_id.get(index, SharedPart(index, f"part {ascii_uppercase[index]}"))
            name = _look_name(shared, preview.owner)
        name = f"{name} {preview.id}" if name in taken else name
        named_by = shared.named_by if shared else "default"
        return Part(
            preview.id, name, preview.whole_image, preview.owner, named_by, shared, preview.typical
        )

    return tuple(map(named, previews))


def renamed(
    parts: Sequence[Part], names: Mapping[int, str], shared: Mapping[int, str], by: NamedBy
) -> tuple[Part, ...]:
    """`names` go by the id of a component, and `shared` by that of a shared part.

    Each class's look of a shared part follows the part's name, unless it has one of its own.
    """

    def with_name(part: Part) -> Part:
        if (old := part.shared) and old.id in shared:
            new = SharedPart(old.id, shared[old.id], by)
            part = replace(part, shared=new)
            if part.name == _look_name(old, part.owner):
                part = replace(part, name=_look_name(new, part.owner), named_by=by)
        return replace(part, name=names[part.id], named_by=by) if part.id in names else part

    return tuple(map(with_name, parts))


def _look_name(shared: SharedPart, owner: str | None) -> str:
    return f"{shared.name} of {owner}"
