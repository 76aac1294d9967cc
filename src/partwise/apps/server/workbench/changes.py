"""The changes that a user can stage. One replaces an earlier one with the same `key`."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from partwise.core.results import Box
from partwise.core.wording import counted


class _Change(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    kind: str

    @property
    def key(self) -> str:
        return self.kind


class PartChange(_Change):
    part: int

    @property
    def key(self) -> str:
        return f"{self.kind} {self.part}"


class Name(PartChange):
    kind: Literal["name"] = "name"
    name: str


class Ban(PartChange):
    kind: Literal["ban"] = "ban"


class Hold(PartChange):
    kind: Literal["hold"] = "hold"
    label: str
    state: str

    @property
    def key(self) -> str:
        return f"hold {self.part} {self.label}"


class Add(_Change):
    kind: Literal["add"] = "add"
    label: str
    image: Base64Bytes
    box: Box

    @cached_property
    def key(self) -> str:
        return f"add {hashlib.sha256(self.image).hexdigest()[:16]} {self.box} {self.label}"


class Keep(_Change):
    kind: Literal["keep"] = "keep"
    count: int


class Switch(_Change):
    kind: Literal["merge", "anchor"]


class Learn(_Change):
    """Never staged: it is a step of its own."""

    kind: Literal["learn"] = "learn"
    labels: dict[str, str]


Staged = Annotated[Name | Ban | Hold | Add | Keep | Switch, Field(discriminator="kind")]
Change = Name | Ban | Hold | Add | Keep | Switch | Learn


def edit_arguments(changes: Sequence[Change]) -> dict[str, Any]:
    """For `Model.edit`."""
    return {
        "names": {one.part: one.name for one in changes if isinstance(one, Name)},
        "ban": [one.part for one in changes if isinstance(one, Ban)],
        "hold": [(one.label, one.part, one.state) for one in changes if isinstance(one, Hold)],
        "add": [(one.label, one.image, one.box) for one in changes if isinstance(one, Add)],
        "keep": next((one.count for one in changes if isinstance(one, Keep)), None),
        **{one.kind: True for one in changes if isinstance(one, Switch)},
    }


def parts_in(changes: Iterable[Change]) -> set[int]:
    return {one.part for one in changes if isinstance(one, PartChange)}


def describe(changes: Sequence[Change], names: Mapping[int, str]) -> list[str]:
    """A line for each. `names` are those that the parts have before them."""
    renamed = {**names, **edit_arguments(changes)["names"]}
    return [_line(change, renamed) for change in changes]


def _line(change: Change, names: Mapping[int, str]) -> str:
    def called(part: int) -> str:
        return f"#{part} “{names[part]}”" if part in names else f"#{part}"

    match change:
        case Name():
            return f"Name #{change.part} “{change.name}”"
        case Ban():
            return f"Ban {called(change.part)}"
        case Hold(state="free"):
            return f"Let go of {called(change.part)} for “{change.label}”"
        case Hold():
            return f"Hold {called(change.part)} {change.state} for “{change.label}”"
        case Add():
            return f"Add a component for “{change.label}”, from {','.join(map(str, change.box))}"
        case Keep():
            return f"Keep {counted(change.count, 'component')}"
        case Switch():
            return "Merge duplicates" if change.kind == "merge" else "Anchor to training patches"
        case Learn():
            return f"Learn from {counted(len(change.labels), 'label')}"
