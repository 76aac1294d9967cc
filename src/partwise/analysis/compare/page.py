"""A comparison's page, which explains the changed images under both models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from partwise.analysis.compare.results import Comparison
from partwise.core.errors import ImageError
from partwise.data.names import casefold
from partwise.data.picture import Picture
from partwise.inference.inputs import Pending
from partwise.inference.postprocessor import Postprocessor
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


def label_in(model: Postprocessor, truth: str) -> int | None:
    """The answer that is right for this class: `unusual` for a defect that it has no name for."""
    classes = list(map(casefold, model.classes))
    if casefold(truth) in classes:
        return classes.index(casefold(truth))
    return None if model.normal is None else len(model.train_classes)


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
    both = previews_in(one.old for one in shown) + previews_in(one.new for one in shown)
    previews = {(one.crops, one.id, one.name): one for one in both}.values()
    context = {"pairs": pairs, "previews": previews, "most_listed": MOST_LISTED}
    return render("analysis/compare/compare.html", comparison=comparison, **context)


def _explained(old: ModelBundle, new: ModelBundle, changed: Sequence[Changed]) -> Iterator[_Pair]:
    for image, truth in changed:
        try:
            picture = image.decode()
        except ImageError:  # Removed since it was scored.
            continue
        yield _Pair(image.path, truth, *(_explain(one, picture, truth) for one in (old, new)))


def _explain(model: ModelBundle, picture: Picture, truth: str) -> ShortExplanation:
    """A wrong answer is explained against the true class."""
    rival = label_in(model.config, truth)
    image = model.engine.prepare(None, picture, SIDE)
    outputs = model.engine.explain([image], rival)
    explanation = illustrated(model, model.config.explanation(None, outputs, rival), image, outputs)
    return replace(shortened(explanation), most=ITEMS_SHOWN)
