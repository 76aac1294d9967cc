"""An explanation in words: its headline, and its reasons in one sentence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from partwise.core.naming import ends_of
from partwise.core.results import Defect, Evidence, Explanation, Prediction, Rarity
from partwise.core.wording import confidence_text, counted, rejection_text, signed
from partwise.data.normal import UNUSUAL
from partwise.decision.abstention import UNFAMILIAR

ITEMS_SHOWN = 10
SMALLEST_SHARE_SHOWN = 0.01
NAMED_IN_A_SENTENCE = 3
NEGLIGIBLE_SHARE = 0.1
LEAST_DOUBT = 0.25  # Weaker doubts come from other labels' components, and would only puzzle.
SUGGESTED = " (Names include a model's suggestions.)"
_SOME_PATTERNS = ("a pattern", "two patterns", "three patterns")


def headline(prediction: Prediction) -> tuple[str, str]:
    """The answer, and what the model knows of it. If the model abstains, it says that instead."""
    known = [f"confidence {confidence_text(prediction.confidence)}"] * prediction.calibrated
    if prediction.rarity:
        known.append(rarity_text(prediction.rarity))
    # Formats before 4 kept no good parts' scores.
    detail = ", ".join(known) or f"unusualness {signed(prediction.unusualness or 0)}"
    if not prediction.rejected:
        return prediction.label, detail
    guess = f"best guess “{prediction.label}”, {detail}"
    if prediction.reject_reason == UNFAMILIAR:  # Confidence was fitted on familiar images only.
        guess = f"nearest class “{prediction.label}”, which may mean nothing here"
    return rejection_text(prediction.reject_reason), guess


def rarity_text(rarity: Rarity) -> str:
    parts = counted(rarity.normal_images, "good part")
    if not rarity.as_unusual:
        return f"more unusual than all {parts} measured"
    return f"{rarity.as_unusual:,} of {parts} were as unusual"


def by_part(why: Explanation) -> list[Evidence]:
    """The evidence, largest first, with the looks of each shared part as one item.

    That item is the label's own look, under the part's name and with all of their contributions.
    """
    items = [item for item in why.evidence if item.part is None]
    for part in dict.fromkeys(item.part for item in why.evidence if item.part):
        looks = looks_of(why, part)
        item = replace(looks[0], name=part, contribution=sum(x.contribution for x in looks))
        if item.owner != why.label and item.kind != "hidden":  # An edit removed the label's look.
            item = replace(item, kind="present" if item.contribution > 0 else "absent", value=None)
        items.append(item)
    return sorted(items, key=lambda item: -abs(item.contribution))


def looks_of(why: Explanation, part: str | None) -> list[Evidence]:
    """The components that looked at a shared part, the label's first and then the rival's."""
    looks = [item for item in why.evidence if item.part == part and part]
    return sorted(looks, key=lambda item: (item.owner != why.label, item.owner != why.against))


def main_items(evidence: Sequence[Evidence], least: float = SMALLEST_SHARE_SHOWN) -> list[Evidence]:
    """The items that a page shows. `evidence` must have its largest contribution first."""
    floor = least * abs(evidence[0].contribution) if evidence else 0
    main = [x for x in evidence[:ITEMS_SHOWN] if abs(x.contribution) >= floor or x.part]
    return main + [item for item in evidence if item.id < 0 and item not in main]


def sentence(why: Explanation) -> str:
    """The reasons for the label and one doubt, with what is in the image first."""
    opening = f"{_spoken(why.label)} rather than {_spoken(why.against)}"
    opening = f"The best guess is {opening}" if why.rejected else opening
    items = main_items(by_part(why))
    reasons, doubt = _chosen(items, NEGLIGIBLE_SHARE)
    if why.defects:
        return f"{opening}: {_defects_argument(why, reasons)}"
    is_head_start = any(item.kind == "threshold" and item.contribution > 0 for item in items[:1])
    if is_head_start and not any(map(_is_visible, reasons)):
        weak = f"the evidence for {_spoken(why.against)} is too weak to cross the threshold"
        return f"{opening}: {_ended(', and '.join([*_clauses(why, reasons), weak]), reasons)}"
    if not reasons:
        return f"{opening}, but nothing in it clearly decides that."
    return f"{opening}: {_argument(why, reasons, doubt)}"


def label_sentence(why: Explanation) -> str:
    """For one of several labels, whose two answers are 'rust' and 'no rust'."""
    opening = (
        f"{'The best guess is that this' if why.rejected else 'This'} has {_spoken(why.label)}"
    )
    reasons, doubt = _chosen(main_items(why.evidence), LEAST_DOUBT)
    if not reasons:
        return f"{opening}: its threshold alone decides so."
    return f"{opening}: {_argument(why, reasons, doubt)}"


def cited(items: Sequence[Evidence]) -> list[Evidence]:
    """Those of the main items that a sentence may name."""
    reasons, doubt = _chosen(items, NEGLIGIBLE_SHARE)
    return [*reasons, *filter(None, [doubt])]


def _chosen(
    items: Sequence[Evidence], least_doubt: float
) -> tuple[list[Evidence], Evidence | None]:
    """The reasons and the doubt to name. A notable absence keeps a place among them."""
    items = [item for item in items if item.kind not in ("threshold", "hidden")]
    # Any concept lengthens a capsule, but it is a reason only for a class of which it is typical.
    items = [x for x in items if not x.typical or x.is_like_rival == (x.contribution < 0)]
    largest = abs(items[0].contribution) if items else 0
    items.sort(key=lambda item: not _is_visible(item))
    doubt = next((item for item in items if item.contribution < -least_doubt * largest), None)
    notable = [item for item in items if item.contribution > NEGLIGIBLE_SHARE * largest]
    seen = [item for item in notable if _is_visible(item)]
    seen = seen or [item for item in items if _is_visible(item) and item.contribution > 0][:1]
    lacking = [item for item in notable if not _is_visible(item)]
    room = NAMED_IN_A_SENTENCE - (doubt is not None)
    return [*seen[: room - bool(lacking)], *lacking][:room], doubt


def _is_visible(item: Evidence) -> bool:
    return item.kind != "absent" or item.part is not None


def _argument(why: Explanation, reasons: Sequence[Evidence], doubt: Evidence | None) -> str:
    text = ", and ".join(_clauses(why, reasons))
    if doubt is not None:
        text += f", although {_doubt(why, doubt, after=reasons[-1])}"
    return _ended(text, [*reasons, *filter(None, [doubt])])


def _defects_argument(why: Explanation, reasons: Sequence[Evidence]) -> str:
    """The defects, each kind with its own components, and then any other reasons.

    It has no doubt: that the rest of a part looks normal doesn't speak against a defect.
    """
    others, kinds = [item for item in reasons if item.id >= 0], []
    defects = why.defects or ()
    for label in dict.fromkeys(defect.label for defect in defects):
        own = [item for item in others if (item.owner, item.state) == (label, "present")]
        others = [item for item in others if item not in own]
        kinds.append(_regions([defect for defect in defects if defect.label == label], own))
    return _ended(", and ".join(_clauses(why, others, kinds)), reasons)


def _regions(defects: Sequence[Defect], components: Sequence[Evidence]) -> str:
    """'a region (at x 120, y 88) typical of rust (#4)', for defects of one label."""
    label, (x, y), count = defects[0].label, defects[0].centre, len(defects)
    place = "the strongest " * (count > 1) + f"at x {x}, y {y}"
    if label == UNUSUAL:
        return f"{'an unusual region' if count == 1 else f'{count:,} unusual regions'} ({place})"
    regions = "a region" if count == 1 else f"{count:,} regions"
    names = [f"#{item.id}" if item.named_by == "default" else _quoted(item) for item in components]
    cited_names = f" ({', '.join(names)})" if names else ""
    return f"{regions} ({place}) typical of {_spoken(label)}{cited_names}"


def _ended(text: str, items: Sequence[Evidence]) -> str:
    return f"{text}." + SUGGESTED * any(item.named_by == "model" for item in items)


def _clauses(
    why: Explanation, items: Sequence[Evidence], defects: Sequence[str] = ()
) -> Iterator[str]:
    if parts := [item for item in items if item.part]:
        are_alike = all(item.kind == "present" and item.owner == why.label for item in parts)
        yield _resemblance(parts, "like" if are_alike else "more like", why.label)
    if concepts := [item for item in items if item.kind == "concept"]:
        yield _directions(concepts, why.label)
    sides = {
        verb: _things([item for item in items if item.state == state and not item.part])
        for verb, state in (("shows", "present"), ("lacks", "absent"))
    }
    sides["shows"][:0] = defects
    if said := [f"{verb} {_listed(side)}" for verb, side in sides.items() if side]:
        yield f"it {', and '.join(said)}".replace("lacks an unusual", "has no unusual")


def _doubt(why: Explanation, item: Evidence, after: Evidence) -> str:
    if item.is_like_rival:
        return _directions([item], why.against)
    if item.kind == "concept":  # It is the rival's capsule that is long in it.
        return f"{_quoted(item)} speaks for {_spoken(why.against)}"
    if item.part and after.part and item.kind == "absent" and item.owner == why.label:
        return f"{_part_name(item)} " + ("don't" if _is_plural([item]) else "doesn't")
    if item.part:
        return _resemblance([item], "more like", why.against)
    return next(_clauses(why, [item]))


def _directions(concepts: Sequence[Evidence], name: str) -> str:
    """'“rust” is high and it tends towards “dull”, as is typical of stressed'."""
    ends = [end for item in concepts if (end := _end(item))]
    others = [item for item in concepts if not _end(item)]
    said = [
        f"{_listed(names)} {'are' if names[1:] else 'is'} {state}"
        for state in ("high", "low", "high or low")
        if (names := [_quoted(item) for item in others if item.state == state])
    ]
    said += [f"it tends towards {_listed(ends)}"] if ends else []
    is_compared = all(item.typical for item in concepts)
    return " and ".join(said) + f", as is typical of {_spoken(name)}" * is_compared


def _end(concept: Evidence) -> str | None:
    """Of a suggested name such as 'glossy to dull', the end that applies. A user's has no form."""
    ends = ends_of(concept.name)
    if concept.named_by != "model" or len(ends) != 2 or concept.value is None:
        return None
    return f"“{ends[concept.state == 'high']}”"


def _resemblance(parts: Sequence[Evidence], degree: str, name: str) -> str:
    verb = "look" if _is_plural(parts) else "looks"
    return f"{_listed(list(map(_part_name, parts)))} {verb} {degree} the {_spoken(name)}'s"


def _is_plural(parts: Sequence[Evidence]) -> bool:
    return len(parts) > 1 or re.search(r"([^isu]s|feet|teeth)$", parts[0].name) is not None


def _part_name(item: Evidence) -> str:
    return item.name if re.match(r"part [A-Z]$|the ", item.name) else f"the {item.name}"


def _things(items: Sequence[Evidence]) -> list[str]:
    """Components by their names or, while they have none, counted by class."""
    unnamed: dict[str, list[str]] = {}
    names = []
    for item in items:
        if item.named_by == "default" and item.owner is not None:
            unnamed.setdefault(item.owner, []).append(f"#{item.id}")
        else:
            names.append(f"an {item.name}" if item.id < 0 else _quoted(item))
    return names + [
        f"{_SOME_PATTERNS[len(ids) - 1]} typical of {_spoken(owner)} ({', '.join(ids)})"
        for owner, ids in unnamed.items()
    ]


def _quoted(item: Evidence) -> str:
    """The quoted name. Add the id if the name ends in a number that could be mistaken for it."""
    number = re.search(r" ([0-9]+)$", item.name)
    return f"“{item.name}”" + (f" (#{item.id})" if number and number[1] != str(item.id) else "")


def _listed(names: Sequence[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def _spoken(class_name: str) -> str:
    """A folder's name has underscores where a sentence has spaces."""
    return re.sub(r"(?<=[^\W_])_+(?=[^\W_])", " ", class_name)
