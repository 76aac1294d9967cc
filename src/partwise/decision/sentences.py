"""An explanation in words: its headline, and its reasons in one sentence."""

import re
from collections.abc import Sequence

from partwise.core.results import Evidence, Explanation, Prediction
from partwise.core.wording import confidence_text, rejection_text
from partwise.decision.abstention import UNFAMILIAR

ITEMS_SHOWN = 10
SMALLEST_SHARE_SHOWN = 0.01
NAMED_IN_A_SENTENCE = 3
NEGLIGIBLE_SHARE = 0.1
LEAST_DOUBT = 0.25  # Weaker doubts come from other labels' components, and would only puzzle.
_UNSEEN = ("absent", "threshold")


def headline(prediction: Prediction) -> tuple[str, str]:
    """The answer and its confidence. If the model abstains, the headline says so instead."""
    confidence = f"confidence {confidence_text(prediction.confidence)}"
    if not prediction.rejected:
        return prediction.label, confidence
    guess = f"best guess “{prediction.label}”, {confidence}"
    if prediction.reject_reason == UNFAMILIAR:  # Confidence was fitted on familiar images only.
        guess = f"nearest class “{prediction.label}”, which may mean nothing here"
    return rejection_text(prediction.reject_reason), guess


def main_items(evidence: Sequence[Evidence], least: float = SMALLEST_SHARE_SHOWN) -> list[Evidence]:
    """The items that a page shows. `evidence` must have its largest contribution first."""
    floor = least * abs(evidence[0].contribution) if evidence else 0
    main = [item for item in evidence[:ITEMS_SHOWN] if abs(item.contribution) >= floor]
    return main + [item for item in evidence if item.id < 0 and item not in main]


def sentence(
    label: str, against: str, evidence: Sequence[Evidence], *, is_guess: bool = False
) -> str:
    """The reasons for the label and the strongest doubt, with what is in the image first."""
    opening = f"{'The best guess' if is_guess else 'This'} is “{label}” rather than “{against}”"
    items = main_items(evidence)
    floor = NEGLIGIBLE_SHARE * abs(items[0].contribution) if items else 0
    visible = [item for item in items if item.kind not in _UNSEEN]
    unseen = [item for item in items if item.kind in _UNSEEN]
    seen, doubts = (_strongest(visible, sign, floor) for sign in (1, -1))
    lacking = [item for item in unseen if item.contribution > floor]
    if not seen and not lacking:
        return f"{opening}, but nothing in it clearly decides that."
    if lacking and lacking[0].kind == "threshold" and not seen:
        return f"{opening} because the evidence for “{against}” is too weak to cross the threshold."
    lacking = [item for item in lacking if item.kind != "threshold"]
    if doubts and not seen:
        reasons = _clauses(lacking[:NAMED_IN_A_SENTENCE])
        return f"{opening}, although {_doubt(doubts[0], against)}, mainly because {reasons}."

    seen = seen[: NAMED_IN_A_SENTENCE - bool(lacking)]
    lacking = lacking[: NAMED_IN_A_SENTENCE - len(seen)]
    reasons = f"mainly because {_clauses([*seen, *lacking])}"
    if seen and lacking and seen[0].contribution < lacking[0].contribution:
        reasons = f"because {_clauses(seen)} and, above all, because {_clauses(lacking)}"
    doubts = [item for item in doubts if item.contribution < -floor]
    doubts += [item for item in unseen if item.contribution < -floor and item.kind == "absent"]
    although = f", although {_doubt(doubts[0], against)}" if doubts else ""
    return f"{opening} {reasons}{although}."


def label_sentence(why: Explanation) -> str:
    """For one of several labels, whose two answers are 'rust' and 'no rust'."""
    opening = f"{'The best guess is that this' if why.rejected else 'This'} has {why.label}"
    items = [item for item in main_items(why.evidence) if item.kind != "threshold"]
    largest = abs(items[0].contribution) if items else 0
    items.sort(key=lambda item: item.kind in _UNSEEN)  # What is in the image comes first.
    reasons, doubts = (_strongest(items, sign, NEGLIGIBLE_SHARE * largest) for sign in (1, -1))
    because = _clauses(reasons[:NAMED_IN_A_SENTENCE]) or "its threshold alone decides so"
    doubts = [item for item in doubts if item.contribution < -LEAST_DOUBT * largest]
    return f"{opening}, because {because}{f', although {_clauses(doubts[:1])}' if doubts else ''}."


def _strongest(items: Sequence[Evidence], sign: int, floor: float) -> list[Evidence]:
    """The notable items on one side or, if none is, the largest."""
    on_side = [item for item in items if sign * item.contribution > 0]
    return [item for item in on_side if abs(item.contribution) > floor] or on_side[:1]


def _doubt(item: Evidence, against: str) -> str:
    if item.kind == "concept":  # It is the rival's value that is large.
        return f"{_named(item)} speaks for “{against}”"
    return _clauses([item])


def _clauses(items: Sequence[Evidence]) -> str:
    names: dict[str, list[str]] = {}
    for item in items:
        names.setdefault(item.state, []).append(_named(item))
    # The comma keeps "a is absent and b and c are present" from being misread.
    return (", and " if len(items) > 2 else " and ").join(
        f"{', '.join(first)} and {last} are {state}" if first else f"{last} is {state}"
        for state, (*first, last) in names.items()
    )


def _named(item: Evidence) -> str:
    """The quoted name. Add the id if the name ends in a number that could be mistaken for it."""
    if item.id < 0:
        return f"an {item.name}"
    number = re.search(r" ([0-9]+)$", item.name)
    return f"“{item.name}”" + (f" (#{item.id})" if number and number[1] != str(item.id) else "")
