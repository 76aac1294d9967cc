"""What one edit asks for, checked against the model before any long step."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from partwise.backbones.tiling import cut
from partwise.core.boxes import size_of
from partwise.core.errors import bad_edit
from partwise.core.method import STATES, Drawn, Editable, PartChanges
from partwise.core.naming import LONGEST_NAME, is_valid_name, renamed, shared_parts_of, with_shared
from partwise.core.outputs import Part
from partwise.core.results import Box
from partwise.core.wording import argument, recall_text, threshold_text
from partwise.data.decoding import ImageLike
from partwise.data.large.overview import read_input
from partwise.data.names import casefold
from partwise.data.normal import UNUSUAL
from partwise.data.roi import is_removal
from partwise.decision.base import Decision
from partwise.decision.kinds import new_decision
from partwise.decision.targets import Targets
from partwise.store.bundle import ModelBundle
from partwise.store.config import Config
from partwise.training.job import Job
from partwise.training.naming.suggestions import suggest_names
from partwise.training.naming.words import Words

Hold = tuple[str, int | str, str]  # a class, a component, and a state
Addition = tuple[str, ImageLike, Box]  # a class, an image, and a box on it


@dataclass(frozen=True)
class Changes:
    names: Mapping[int, str]  # that the user gave to components
    named: tuple[Part, ...]  # all of the model's, as they are called now
    parts: PartChanges
    lines: tuple[str, ...]  # all of the edit in words, for its log


def checked_changes(
    bundle: ModelBundle,
    *,
    names: Mapping[int, str] | Mapping[str, str],
    auto_name: bool,
    words: Words | None,
    ban: Iterable[int | str],
    hold: Iterable[Hold],
    add: Iterable[Addition],
    keep: int | None,
    merge: bool,
    anchor: bool,
    job: Job,
) -> Changes:
    config, decision = bundle.config, bundle.decision
    keys = [ban] if isinstance(ban, str | int) else ban
    bans = sorted({part for key in keys for part in _components_of(config, key)})
    holds = [(decision.index(name), config.part(key).id, state) for name, key, state in hold]
    additions = [_drawn(config, decision.index(name), image, box) for name, image, box in add]
    parts = PartChanges(bans, holds, additions, keep, merge, anchor)
    given, shared = _checked_names(config, names)
    lines = _name_lines(config.parts, given, shared)
    lines += [*_part_lines(parts, config.classes), *_target_lines(decision, job.targets)]
    lines += _image_lines(config, job)
    suggests = auto_name or words is not None
    if keep is not None and keep < 1:
        raise bad_edit(f"{argument('keep')} must be at least 1, not {keep}.")
    if not lines and not suggests:
        raise bad_edit(
            f"There is nothing to change. Ask for an edit, such as {argument('ban')} or "
            f"{argument('keep')}."
        )
    method = bundle.method
    if parts and not isinstance(method, Editable):
        raise bad_edit(f"This model's {method.part}s can be named, but not banned, held or pruned.")
    if parts and not config.parts:
        raise bad_edit(
            "This model has seen only good parts, so it has no components to edit. It gets some "
            "if you train it again with defective images."
        )
    if job.roi is not None and (bans or additions or (given and not isinstance(method, Editable))):
        raise bad_edit(
            f"With a new region of interest, the model learns its {method.part}s again, and their "
            "ids may change. Change the region in an edit of its own, and then name, ban or add "
            f"{method.part}s."
        )
    labels = [label for label, _, _ in holds] + [drawn.label for drawn in additions]
    if len(decision.train_classes) in labels:
        raise bad_edit(
            f"'{UNUSUAL}' is the label for anything unlike the good parts, so it has no "
            "components to hold or add."
        )
    for _, part, state in holds:
        if state not in (*STATES, "free"):
            raise bad_edit(f"A hold's state is {', '.join(STATES)} or free, not '{state}'.")
        if part in bans:
            raise bad_edit(f"#{part} can't be both banned and held.")
    named = renamed(bundle.parts, given, shared, "user")
    _require_distinct(named, config.parts)
    if suggests:  # Last, since it may download a model.
        suggested = suggest_names(bundle, named, words)
        lines += _name_lines(named, *suggested, suggested=True) or ["found no name to suggest"]
        named = renamed(named, *suggested, "model")
        unnamed = (shared for shared in shared_parts_of(named) if shared.named_by == "default")
        lines += [f"found no sure name for “{shared.name}”" for shared in unnamed]
    return Changes(given, named, parts, tuple(lines))


def _components_of(config: Config, key: int | str) -> list[int]:
    """A shared part's name stands for every class's look of it."""
    if (shared := config.shared_part(key)) is None:
        return [config.part(key).id]
    return [part.id for part in config.parts if part.shared == shared]


def _name_lines(
    parts: Sequence[Part],
    names: Mapping[int, str],
    shared: Mapping[int, str],
    *,
    suggested: bool = False,
) -> list[str]:
    old = {part.id: part.name for part in shared_parts_of(parts)}
    same = [] if suggested else [name for part, name in shared.items() if name == old[part]]
    pairs = [(f"“{old[part]}”", name) for part, name in shared.items() if name not in same]
    pairs += [(f"#{part}", name) for part, name in names.items()]
    return [f"confirmed “{name}”" for name in same] + [
        f"suggested “{name}” for {x}" if suggested else f"named {x} “{name}”" for x, name in pairs
    ]


def _part_lines(parts: PartChanges, classes: Sequence[str]) -> list[str]:
    lines = [f"banned #{part}" for part in parts.bans]
    lines += [f"added a component to “{classes[drawn.label]}”" for drawn in parts.additions]
    lines += [f"set #{part} to {state} in “{classes[c]}”" for c, part, state in parts.holds]
    lines += ["merged duplicates"] * parts.merge
    lines += [f"kept {parts.keep} components"] * bool(parts.keep)
    return lines + ["anchored the components to training patches"] * parts.anchor


def _target_lines(decision: Decision, asked: Targets) -> Iterator[str]:
    old, classes, multi_label = decision.targets, decision.classes, decision.multi_label
    new = new_decision(
        classes, multi_label=multi_label, normal=old.normal, asked=asked, earlier=old
    ).targets
    names_class = asked.names_class_alone
    if asked.sets_rate or asked.min_recall is not None or (names_class and new.positive):
        recall = f", so that {recall_text(new.positive, new.min_recall)}" if new.positive else ""
        yield f"changed which images are handed to a person{recall}"
    if asked.sets_threshold or asked.defect_share or (names_class and new.alarm_class):
        now = threshold_text(new.false_alarms, new.miss_cost, new.defect_share)
        yield f"moved the threshold, now {now}"


def _image_lines(config: Config, job: Job) -> Iterator[str]:
    if job.roi is not None:
        has_roi = config.preprocessing.roi is not None
        if not is_removal(job.roi):
            yield f"{'changed the' if has_roi else 'set a'} region of interest"
        elif has_roi:
            yield "removed the region of interest"
    if job.mm_per_pixel is not None:
        yield f"set a pixel's side to {job.mm_per_pixel:g} mm"


def _checked_names(
    config: Config, names: Mapping[int, str] | Mapping[str, str]
) -> tuple[dict[int, str], dict[int, str]]:
    """The new names of components, and those of shared parts, both by id."""
    given = {
        config.shared_part(key) or config.part(key): str(x).strip() for key, x in names.items()
    }
    everything = with_shared(config.parts)
    called = {x: f"#{x.id}" if isinstance(x, Part) else f"'{x.name}'" for x in everything}
    taken = {casefold(name): "a class" for name in config.classes}
    taken |= {
        casefold(part.name): called[part] if isinstance(part, Part) else "a shared part"
        for part in everything
        if part not in given
    }
    for part, name in given.items():
        if not is_valid_name(name):
            raise bad_edit(
                f"The name of {called[part]} must be one line of 1 to {LONGEST_NAME} characters."
            )
        if not isinstance(part, Part) and name.removeprefix("#").isdigit():
            raise bad_edit(f"'{name}' would be taken for a component's id. Choose another name.")
        if casefold(name) in taken:
            raise bad_edit(
                f"'{name}' already names {taken[casefold(name)]}. Choose another name, or rename "
                "both in one edit."
            )
        taken[casefold(name)] = called[part]
    of_components = {part.id: name for part, name in given.items() if isinstance(part, Part)}
    return of_components, {x.id: name for x, name in given.items() if not isinstance(x, Part)}


def _require_distinct(named: Sequence[Part], old: Sequence[Part]) -> None:
    """A shared part's new name also changes its looks' names, which may be in use."""
    counts = Counter(casefold(part.name) for part in named)
    for part, before in zip(named, old, strict=True):
        if part.name != before.name and counts[casefold(part.name)] > 1:
            raise bad_edit(f"Two components would be called '{part.name}'. Choose another name.")


def _drawn(config: Config, label: int, image: ImageLike, box: Box) -> Drawn:
    to = config.preprocessing
    picture = read_input(image, to.reduce_above)
    width, height = picture.size
    if len(box) != 4 or not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
        raise bad_edit(
            f"The box {','.join(map(str, box))} isn't left, top, right and bottom inside an image "
            f"of {width} by {height} pixels."
        )
    frame = (0, 0, width, height)
    if to.tiles:
        with cut(picture, to.tiles, to.value_range, to.roi) as tiled:
            frame = tiled.nearest(box)
            picture = tiled.read(frame)
    region = (np.subtract(box, frame[:2] * 2) / (size_of(frame) * 2)).clip(0, 1)
    return Drawn(label, torch.from_numpy(to(picture)), tuple(region.tolist()))
