"""From a network's reading of an image to predictions and explanations in the user's terms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL.Image import Image
from torch import Tensor

from partwise.api.assessing import Assessed, Seen
from partwise.cbc import ClassProbabilities
from partwise.method import Region
from partwise.results import Box, Evidence, Explanation, Prediction
from partwise.store.config import Config
from partwise.trust.calibration import confidences
from partwise.views import Illustrations, Portrait

NAMED_IN_A_SENTENCE = 3
NEGLIGIBLE_SHARE = 0.1
_CLASS_PROBABILITIES = ClassProbabilities()


@dataclass(frozen=True)
class Subject:
    """An image that is ready for the network."""

    path: str | None
    size: tuple[int, int]
    pixels: Tensor
    display: Image | None


def prediction(config: Config, path: str | None, seen: Seen) -> Prediction:
    scores = seen.reading.scores
    values, shares = scores.tolist(), _CLASS_PROBABILITIES(scores[None])[0].tolist()
    first, second = scores.argsort(descending=True, stable=True)[:2].tolist()
    reasons = Assessed(scores[None].numpy(), np.array([seen.familiarity])).reasons(config)
    return Prediction(
        path=path,
        model_id=config.model_id,
        label=config.classes[first],
        confidence=float(confidences(np.array([values]), config.calibration.temperature)[0]),
        scores=dict(zip(config.classes, values, strict=True)),
        class_probabilities=dict(zip(config.classes, shares, strict=True)),
        runner_up=config.classes[second],
        gap=values[first] - values[second],
        rejected=None if reasons is None else bool(reasons[0]),
        reject_reason=None if reasons is None else str(reasons[0]) or None,
        certified_radius=seen.radius,
    )


def explanation(
    config: Config,
    portraits: Mapping[int, Portrait],
    subject: Subject,
    seen: Seen,
    against: str | None,
) -> Explanation:
    """Against the class that was asked for or, if that is the label itself, the runner-up."""
    predicted, reading = prediction(config, subject.path, seen), seen.reading
    if against is None or against == predicted.label:
        against = predicted.runner_up
    label, rival = config.classes.index(predicted.label), config.classes.index(against)
    evidence = tuple(
        Evidence(
            id=term.id,
            name=portraits[term.id].name,
            kind=term.kind,
            value=term.value,
            contribution=term.contribution,
            box=_box(term.region, subject.size) if term.region else None,
        )
        for term in sorted(reading.terms(label, rival), key=lambda term: -abs(term.contribution))
    )
    illustrations = None
    if subject.display is not None:
        figures = partial(reading.figures, subject.pixels, label, rival)
        illustrations = Illustrations(subject.display, subject.size, portraits, figures)
    return Explanation(
        **vars(predicted),
        against=against,
        margin=predicted.scores[predicted.label] - predicted.scores[against],
        sentence=sentence(predicted.label, against, evidence),
        evidence=evidence,
        _illustrations=illustrations,
    )


def sentence(label: str, against: str, evidence: Sequence[Evidence]) -> str:
    """The strongest reasons for the label, and the strongest one against it, if that matters."""
    largest = max((abs(item.contribution) for item in evidence), default=0)
    notable = [item for item in evidence if abs(item.contribution) > NEGLIGIBLE_SHARE * largest]
    reasons = [item for item in notable if item.contribution > 0][:NAMED_IN_A_SENTENCE]
    doubts = [item for item in notable if item.contribution < 0][:1]
    if not reasons:
        return f"This is “{label}” rather than “{against}”, but nothing in it clearly decides that."
    although = f", although {_clauses(doubts)}" if doubts else ""
    if doubts and doubts[0].kind == "concept":  # It is the rival's value that is large.
        although = f", although “{doubts[0].name}” speaks for “{against}”"
    return (
        f"This is “{label}” rather than “{against}” mainly because {_clauses(reasons)}{although}."
    )


def _clauses(items: Sequence[Evidence]) -> str:
    names: dict[str, list[str]] = {}
    for item in items:
        names.setdefault(item.state, []).append(f"“{item.name}”")
    # The comma keeps "a is absent and b and c are present" from being misread.
    return (", and " if len(items) > 2 else " and ").join(
        f"{', '.join(first)} and {last} are {kind}" if first else f"{last} is {kind}"
        for kind, (*first, last) in names.items()
    )


def _box(region: Region, size: tuple[int, int]) -> Box:
    """The smallest box of whole pixels that holds a region, and never an empty one."""

    def span(start: float, end: float, side: int) -> tuple[int, int]:
        # Rounded first, so that float32's last digit doesn't add a pixel.
        first = min(math.floor(round(start * side, 2)), side - 1)
        return first, max(math.ceil(round(end * side, 2)), first + 1)

    left, right = span(region[0], region[2], size[0])
    top, bottom = span(region[1], region[3], size[1])
    return left, top, right, bottom
