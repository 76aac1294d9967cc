"""The changes that a user can stage. A change replaces an earlier one with the same `key`."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from partwise.core.results import Box
from partwise.core.wording import counted
from partwise.data.dataset import Correction
from partwise.data.roi import Roi

SwitchName = Literal["merge", "anchor", "auto_name"]
SWITCHES: dict[SwitchName, str] = {
    "merge": "Merge duplicates",
    "anchor": "Anchor to training patches",
    "auto_name": "Suggest names",
}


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


class NameShared(_Change):
    """A shared part's name, which holds for every class."""

    kind: Literal["name_shared"] = "name_shared"
    shared: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind} {self.shared}"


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
    kind: SwitchName


class Region(_Change):
    """A new region of interest. None lets the whole image count."""

    kind: Literal["region"] = "region"
    roi: Roi | None


class Learn(_Change):
    """Retraining on the user's labels. It is never staged, but always a step of its own."""

    kind: Literal["learn"] = "learn"
    labels: dict[str, str]
    groups: dict[str, str] = {}

    def corrections(self) -> list[Correction]:
        return [Correction(x, label, self.groups.get(x, "")) for x, label in self.labels.items()]


Staged = Annotated[
    Name | NameShared | Ban | Hold | Add | Keep | Switch, Field(discriminator="kind")
]
Change = Name | NameShared | Ban | Hold | Add | Keep | Switch | Region | Learn


class EditOptions(BaseModel):
    """Several changes at once, in the form of `Model.edit`'s arguments."""

    model_config = ConfigDict(extra="forbid")

    names: dict[int, str] = {}
    ban: list[int] = []
    hold: list[tuple[str, int, str]] = []
    add: list[Add] = []
    keep: int | None = None
    merge: bool = False
    anchor: bool = False
    auto_name: bool = False

    def changes(self) -> Iterator[Change]:
        yield from (Name(part=part, name=name) for part, name in self.names.items())
        yield from (Ban(part=part) for part in self.ban)
        yield from (Hold(label=label, part=part, state=state) for label, part, state in self.hold)
        yield from self.add
        yield from [] if self.keep is None else [Keep(count=self.keep)]
        yield from (Switch(kind=kind) for kind in SWITCHES if getattr(self, kind))


def edit_arguments(changes: Sequence[Change]) -> dict[str, Any]:
    """The keyword arguments with which `Model.edit` makes these changes."""
    names = {name.part: name.name for name in changes if isinstance(name, Name)}
    shared = {name.shared: name.name for name in changes if isinstance(name, NameShared)}
    return {
        "names": names | shared,
        "ban": [ban.part for ban in changes if isinstance(ban, Ban)],
        "hold": [(hold.label, hold.part, hold.state) for hold in changes if isinstance(hold, Hold)],
        "add": [(add.label, add.image, add.box) for add in changes if isinstance(add, Add)],
        "keep": next((keep.count for keep in changes if isinstance(keep, Keep)), None),
        "roi": next((x.roi or "none" for x in changes if isinstance(x, Region)), None),
        **{switch.kind: True for switch in changes if isinstance(switch, Switch)},
    }


def parts_in(changes: Iterable[Change]) -> set[int]:
    return {change.part for change in changes if isinstance(change, PartChange)}


def describe(changes: Sequence[Change], names: Mapping[int, str]) -> list[str]:
    """A line of text for each change. `names` has the parts' names before the changes."""
    renamed = {**names, **edit_arguments(changes)["names"]}
    return [_line(change, renamed) for change in changes]


def _line(change: Change, names: Mapping[int, str]) -> str:
    def called(part: int) -> str:
        return f"#{part} “{names[part]}”" if part in names else f"#{part}"

    match change:
        case Name():
            return f"Name #{change.part} “{change.name}”"
        case NameShared():
            verb = "Confirm" if change.name == change.shared else f"Name “{change.shared}”"
            return f"{verb} “{change.name}” for every class"
        case Ban():
            return f"Ban {called(change.part)}"
        case Hold(state="free"):
            return f"Let go of {called(change.part)} for “{change.label}”"
        case Hold():
            return f"Hold {called(change.part)} {change.state} for “{change.label}”"
        case Add():
            return (
                f"Add a component for “{change.label}”, from box {','.join(map(str, change.box))}"
            )
        case Keep():
            return f"Keep {counted(change.count, 'component')}"
        case Switch():
            return SWITCHES[change.kind]
        case Region(roi=Roi() as roi):
            return f"Look only at a region of {roi.share:.0%} of the image"
        case Region():
            return "Look at the whole image"
        case Learn():
            return f"Learn from {counted(len(change.labels), 'label')}"
