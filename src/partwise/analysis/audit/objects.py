"""Which classes show something for a box to point at. Good parts show nothing."""

from collections import Counter
from collections.abc import Collection, Sequence

from partwise.analysis.audit.boxes import Boxed
from partwise.analysis.audit.faithfulness import FEWEST_PER_CLASS
from partwise.data.names import flawless_names
from partwise.decision.base import Decision


def boxless_classes(answers: Sequence[Boxed], classes: Sequence[str]) -> list[str]:
    """Those that the model often gives, but too seldom with a box to test."""
    given = Counter(answer.counts_as for answer in answers)
    boxed = Counter(answer.counts_as for answer in answers if answer.regions)
    return [
        name
        for label, name in enumerate(classes)
        if given[label] >= FEWEST_PER_CLASS > boxed[label] and 2 * boxed[label] < given[label]
    ]


def classes_without_object(
    decision: Decision, tested: Collection[str], masked: Collection[str], boxless: Collection[str]
) -> set[str]:
    """By the surest sign that there is: the user's word, the masks, the names, or the boxes."""
    if decision.targets.normal is not None:
        return {decision.targets.normal}
    with_object = {*masked, *decision.flagged_classes}
    named = set(flawless_names(decision.classes)) - with_object
    if decision.multi_label:
        return named
    if masked and len(bare := set(tested) - with_object) == 1:
        return bare
    # Of any name and in any language, one class can be known by lacking what the others show.
    return named or (set(boxless) - with_object if len(boxless) == 1 else set())
