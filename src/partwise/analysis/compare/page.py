"""A comparison's page, which explains the changed images under both models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from partwise.analysis.compare.results import Comparison
from partwise.core.errors import ImageError
from partwise.data.names import find_class
from partwise.inference.engine import InputImage
from partwise.inference.inputs import Pending
from partwise.report.explanations import previews_in, shortened
from partwise.report.illustration import illustrated
from partwise.report.pages import render
from partwise.report.short_explanation import ShortExplanation
from partwise.store.bundle import ModelBundle

MOST_EXPLAINED = 6  # of the broken images, and of the fixed
MOST_LISTED = 200
ITEMS_SHOWN = 4
SIDE = 480


class Changed(NamedTuple):
    image: Pending
    truth: str


class _Pair(NamedTuple):
    path: str | None
    truth: str
    old: ShortExplanation
    new: ShortExplanation


def draw_page(
    old: ModelBundle,
    new: ModelBundle,
    fixed: Sequence[Changed],
    broken: Sequence[Changed],
    comparison: Comparison,
) -> str:
    pairs = {
        name: list(islice(_explained(old, new, changed), MOST_EXPLAINED))
        for name, changed in (("broken", broken), ("fixed", fixed))
    }
    shown = [*pairs["broken"], *pairs["fixed"]]
    both = previews_in(pair.old for pair in shown) + previews_in(pair.new for pair in shown)
    previews = {(preview.crops, preview.id, preview.name): preview for preview in both}.values()
    context = {"pairs": pairs, "previews": previews, "most_listed": MOST_LISTED}
    return render(
        "analysis/compare/compare.html",
        comparison=comparison,
        multi_label=new.decision.multi_label,
        normal=new.decision.targets.normal,
        **context,
    )


def _explained(old: ModelBundle, new: ModelBundle, changed: Sequence[Changed]) -> Iterator[_Pair]:
    for image, truth in changed:
        try:
            picture = image.decode()
        except ImageError:  # Removed since it was scored.
            continue
        images = [model.image_engine.prepare(None, picture, SIDE) for model in (old, new)]
        asked = _most_wrong(old, images[0], truth) or _most_wrong(new, images[1], truth)
        yield _Pair(image.path, truth, *map(_explain, (old, new), images, (asked, asked)))


def _most_wrong(model: ModelBundle, image: InputImage, truth: str) -> str | None:
    """The class to explain a mistake against: the true class, or the label with the worst loss."""
    if (right := model.decision.answer_named(truth)) is None:
        return None
    (losses,) = model.decision.losses(model.image_engine.predict([image]).scores, right[None])
    return model.config.classes[losses.argmax()] if losses.max() > 0 else None


def _explain(model: ModelBundle, image: InputImage, asked: str | None) -> ShortExplanation:
    known = asked and find_class(asked, model.config.classes)
    rival = model.decision.index(known) if known else None
    outputs = model.image_engine.explain([image], rival)
    explanation = illustrated(model, model.config.explanation(None, outputs, rival), image, outputs)
    return replace(shortened(explanation).each_label[0], most=ITEMS_SHOWN)
