"""Choosing a word for each shared part, component or concept, from the crops that a model keeps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from PIL.Image import Image
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from partwise.core.errors import bad_edit
from partwise.core.naming import is_valid_name, shared_parts_of, with_shared
from partwise.core.outputs import Part
from partwise.data.names import casefold
from partwise.report.crops import CROPS, cells
from partwise.store.bundle import ModelBundle
from partwise.training.naming.concepts import concept_names
from partwise.training.naming.siglip import Siglip
from partwise.training.naming.words import VOCABULARY, Words, read_words, subject_of

MOST_CROPS = 16  # of a shared part
MIDDLE = 0.7  # of a crop's side. With more, the words describe the surroundings.
COMMON_SHARE = 0.8  # of a word's mean cosine, which is taken off. Some words match any crop well.
AMONG_BEST = 3  # A crop agrees with a word that is among its best few.
LEAST_AGREEMENT = 0.5  # of the crops
LEAST_FOR_A_LATER_CHOICE = 0.75  # where the best word went to something else


class Suggestions(NamedTuple):
    components: dict[int, str]  # both by id
    shared_parts: dict[int, str]


@dataclass(frozen=True)
class _Nameable:
    """A shared part, or a free component with its owner."""

    id: int
    owner: str | None
    crops: list[Image]
    is_open: bool  # unless the user has named it


def suggest_names(bundle: ModelBundle, parts: Sequence[Part], words: Words | None) -> Suggestions:
    """`parts` are the bundle's, with any names that the same edit gives."""
    given = None if words is None else read_words(words)
    if bundle.crops and any(preview.span for preview in bundle.previews.values()):
        return _without_clashes(_for_concepts(bundle, parts, given), parts)
    if not (things := list(_nameables(bundle, parts))):
        raise bad_edit(
            "Names are suggested from crops of the training images, and this model keeps none: "
            "it is private, or has no components. Give names yourself instead."
        )
    siglip, suggestions = Siglip(), Suggestions({}, {})
    every = [crop for thing in things for crop in thing.crops]
    # Whole crops give the subject, since their surroundings show most of it.
    subject = subject_of(siglip, siglip.of_images(every[:: math.ceil(len(every) / MOST_CROPS)]))
    crops = siglip.of_images(list(map(_middle, every)))
    choices = given or VOCABULARY[subject]
    prompts = [f"a close-up photo of the {word} of a {subject}" for word in choices]
    cosines = crops @ siglip.of_texts(prompts).T
    by_thing = (cosines - COMMON_SHARE * cosines.mean(0)).split([len(x.crops) for x in things])

    taken = _taken(bundle, parts)
    for owner in dict.fromkeys(thing.owner for thing in things):
        group = [at for at, thing in enumerate(things) if thing.owner == owner]
        names = choices if owner is None else [f"{word} of {owner}" for word in choices]
        found = suggestions.shared_parts if owner is None else suggestions.components
        for place, word in assign_words([by_thing[at] for at in group]).items():
            thing, name = things[group[place]], names[word]
            if thing.is_open and is_valid_name(name) and casefold(name) not in taken:
                found[thing.id] = name
                taken.add(casefold(name))
    return _without_clashes(suggestions, parts)


def _for_concepts(
    bundle: ModelBundle, parts: Sequence[Part], given: Sequence[str] | None
) -> Suggestions:
    taken, found = _taken(bundle, parts), {}
    concepts = [part for part in parts if part.named_by != "user"]
    for concept, names in concept_names(bundle, concepts, given) if concepts else ():
        free = (name for name in names if is_valid_name(name) and casefold(name) not in taken)
        if name := next(free, None):
            found[concept.id] = name
            taken.add(casefold(name))
    return Suggestions(found, {})


def _taken(bundle: ModelBundle, parts: Sequence[Part]) -> set[str]:
    by_user = [named.name for named in with_shared(parts) if named.named_by == "user"]
    return set(map(casefold, (*bundle.config.classes, *by_user)))


def assign_words(scores: Sequence[Tensor]) -> dict[int, int]:
    """From each thing's crops × words, a word for those that are sure, and no word twice."""
    means = torch.stack([of_thing.mean(0) for of_thing in scores])
    things, words = linear_sum_assignment(means.numpy(), maximize=True)
    best = max(1, min(AMONG_BEST, means.shape[1] // 3))

    def is_sure(thing: int, word: int) -> bool:
        agreement = (scores[thing].topk(best).indices == word).any(1).float().mean()
        is_first = word == means[thing].argmax()
        return bool(agreement >= (LEAST_AGREEMENT if is_first else LEAST_FOR_A_LATER_CHOICE))

    pairs = zip(things.tolist(), words.tolist(), strict=True)
    return {thing: word for thing, word in pairs if is_sure(thing, word)}


def _without_clashes(suggestions: Suggestions, parts: Sequence[Part]) -> Suggestions:
    """An earlier suggestion that isn't replaced keeps its name, so nothing else may take it."""

    def kept(found: dict[int, str], current: dict[int, str]) -> dict[int, str]:
        staying = {casefold(name) for id, name in current.items() if id not in found}
        clear = {id: name for id, name in found.items() if casefold(name) not in staying}
        return found if clear == found else kept(clear, current)

    current = ({x.id: x.name for x in side} for side in (parts, shared_parts_of(parts)))
    return Suggestions(*map(kept, suggestions, current))


def _nameables(bundle: ModelBundle, parts: Sequence[Part]) -> Iterator[_Nameable]:
    def crops_of(components: Sequence[Part]) -> list[Image]:
        strips = [cells(bundle.crops[x.id]) for x in components if x.id in bundle.crops]
        step = max(1, len(strips) // MOST_CROPS)
        found = [strip[place] for place in range(CROPS) for strip in strips[::step]]
        return found[:MOST_CROPS]

    for shared in shared_parts_of(parts):
        if crops := crops_of([part for part in parts if part.shared == shared]):
            yield _Nameable(shared.id, None, crops, shared.named_by != "user")
    for part in parts:
        owner = bundle.previews[part.id].owner
        if owner and not (part.shared or part.whole_image) and (crops := crops_of([part])):
            yield _Nameable(part.id, owner, crops, part.named_by != "user")


def _middle(crop: Image) -> Image:
    margin = round(crop.width * (1 - MIDDLE) / 2)
    return crop.crop((margin, margin, crop.width - margin, crop.height - margin))
