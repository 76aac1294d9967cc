"""What one edit asks for, checked against the model before any long step."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from partwise.cbc.editing import STATES
from partwise.data import ImageLike, decode
from partwise.data.names import class_named, fold
from partwise.errors import InputError
from partwise.method import Region
from partwise.results import Box
from partwise.store.config import Config, Policy

LONGEST_NAME = 80

Hold = tuple[str, int | str, str]  # a class, a component, and a state
Addition = tuple[str, ImageLike, Box]  # a class, an image, and a box on it


@dataclass(frozen=True)
class Drawn:
    label: int
    pixels: Tensor
    region: Region


@dataclass(frozen=True)
class Changes:
    """Components are ids, and classes are indices."""

    names: Mapping[int, str]
    bans: Sequence[int]
    holds: Sequence[tuple[int, int, str]]
    additions: Sequence[Drawn]
    keep: int | None
    merge: bool
    anchor: bool
    policy: Policy | None

    @property
    def reshapes(self) -> bool:
        return any((self.bans, self.holds, self.additions, self.keep, self.merge, self.anchor))

    def describe(self, classes: Sequence[str]) -> tuple[str, ...]:
        lines = [f"named #{part} “{name}”" for part, name in self.names.items()]
        lines += [f"banned #{part}" for part in self.bans]
        lines += [f"added a component to “{classes[one.label]}”" for one in self.additions]
        lines += [f"set #{part} to {state} in “{classes[c]}”" for c, part, state in self.holds]
        lines += ["merged duplicates"] * self.merge
        lines += [f"kept {self.keep} components"] * bool(self.keep)
        lines += ["anchored the components to training patches"] * self.anchor
        lines += ["changed the reject rule"] * bool(self.policy)
        return tuple(lines)


def checked_changes(
    config: Config,
    *,
    names: Mapping[int, str] | Mapping[str, str],
    ban: Iterable[int | str],
    hold: Iterable[Hold],
    add: Iterable[Addition],
    keep: int | None,
    merge: bool,
    anchor: bool,
    policy: Policy | None,
) -> Changes:
    def label(name: str) -> int:
        return config.classes.index(class_named(str(name), config.classes))

    changes = Changes(
        names=_checked_names(config, names),
        bans=sorted(
            {config.part(key).id for key in ([ban] if isinstance(ban, str | int) else ban)}
        ),
        holds=[(label(name), config.part(key).id, state) for name, key, state in hold],
        additions=[_drawn(config, label(name), image, box) for name, image, box in add],
        keep=keep,
        merge=merge,
        anchor=anchor,
        policy=policy,
    )
    if keep is not None and keep < 1:
        raise refusal(f"--keep must be at least 1, not {keep}.")
    if not changes.describe(config.classes):
        raise refusal("There is nothing to change. `partwise edit --help` lists the edits.")
    if changes.reshapes and config.method != "cbc":
        raise refusal("An iCaps model's concepts can be named, but not banned, held or pruned.")
    for _, part, state in changes.holds:
        if state not in (*STATES, "free"):
            raise refusal(f"A hold is {', '.join(STATES)} or free, not '{state}'.")
        if part in changes.bans:
            raise refusal(f"#{part} can't be both banned and held.")
    return changes


def refusal(message: str) -> InputError:
    return InputError(message, kind="bad_edit")


def _checked_names(config: Config, names: Mapping[int, str] | Mapping[str, str]) -> dict[int, str]:
    given = {config.part(key).id: str(name).strip() for key, name in names.items()}
    taken = {fold(name): "a class" for name in config.classes}
    taken |= {fold(part.name): f"#{part.id}" for part in config.parts if part.id not in given}
    for part, name in given.items():
        is_text = not any(unicodedata.category(char) in ("Cc", "Cs") for char in name)
        if not (is_text and 0 < len(name) <= LONGEST_NAME):
            raise refusal(
                f"The name of #{part} must be one line of 1 to {LONGEST_NAME} characters."
            )
        if fold(name) in taken:
            raise refusal(f"'{name}' already names {taken[fold(name)]}. Choose another name.")
        taken[fold(name)] = f"#{part}"
    return given


def _drawn(config: Config, label: int, image: ImageLike, box: Box) -> Drawn:
    picture = decode(image, reduce_above=config.preprocessing.reduce_above)
    width, height = picture.size
    if len(box) != 4 or not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
        raise refusal(
            f"The box {','.join(map(str, box))} isn't left, top, right and bottom inside an image "
            f"of {width} by {height} pixels."
        )
    region = (box[0] / width, box[1] / height, box[2] / width, box[3] / height)
    return Drawn(label, config.preprocessing(picture), region)
