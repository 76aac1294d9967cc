"""report.json: what the report shows that only the training data could tell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from partwise.core.errors import ImageError
from partwise.core.figures import Figure, ImageGrid, Reason
from partwise.core.results import Explanation, Result
from partwise.data.images import Images
from partwise.decision.base import Decision
from partwise.inference.inputs import Pending
from partwise.report.charts import trade_off, trust_charts
from partwise.report.drawing import data_uri
from partwise.report.exemplars import Exemplars, reasons
from partwise.report.illustration import thumbnail
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.opinions import Opinion
from partwise.training.fitting import Scored

MISTAKES_SHOWN, DOUBTS_SHOWN = 6, 12
MISTAKE_SIDE = 768


class Mistake(NamedTuple):
    truth: str
    explanation: Explanation
    image: str  # a file, in base 64
    size: tuple[int, int]


@dataclass(frozen=True)
class ReportData(Result):
    """Saved with the model, so that renaming a part can draw the report again without data."""

    reasons: list[list[Reason]]  # for each class, most important first; none for concepts
    typical: list[list[float]]  # classes × concepts: the median on a class's training images
    charts: str  # HTML, as are `figures`, `beside`, `doubts` and `trade_off`
    figures: str
    mistakes: list[Mistake] | None  # None if the user's images are left out
    beside: dict[int, str] = field(default_factory=dict)  # image grids, by the part that they show
    doubts: str = ""
    trade_off: str = ""


def gather(
    bundle: ModelBundle,
    exemplars: Sequence[Exemplars],
    figures: Sequence[Figure],
    outcome: Scored | None,
    images: Images | None,
    opinions: Mapping[int, Opinion],
) -> ReportData:
    """Without `images`, the report shows and names none of the user's. `opinions` are by row."""
    decision, charts, curve = bundle.decision, [], []
    if outcome and (metrics := bundle.scorecard.metrics):
        charts = trust_charts(decision, outcome.scores, outcome.labels)
        curve = trade_off(decision, outcome.scores, outcome.labels, metrics.operating_points)
    mistakes = _mistakes(bundle, outcome, images) if outcome and images else None
    beside = {
        figure.part: render("bare_plate.html", figure=figure)
        for figure in figures
        if isinstance(figure, ImageGrid) and figure.part is not None
    }
    general = [figure for figure in figures if getattr(figure, "part", None) is None]
    reasoning = reasons(bundle.engine.classifier, exemplars)
    labels = range(0 if reasoning else len(decision.train_classes))
    return ReportData(
        reasons=reasoning,
        typical=[[part.medians(label)[0] for part in exemplars] for label in labels],
        charts=render("figure_list.html", shown=charts),
        figures=render("figure_list.html", shown=general),
        beside=beside,
        doubts=_doubts(bundle, opinions, images) if images and opinions else "",
        trade_off=render("figure_list.html", shown=curve),
        mistakes=None if mistakes is None else list(islice(mistakes, MISTAKES_SHOWN)),
    )


def _doubts(bundle: ModelBundle, opinions: Mapping[int, Opinion], images: Images) -> str:
    """The section that shows the first of the labels that `review` lists."""
    disputed = {row: opinion for row, opinion in opinions.items() if opinion.disputes}
    shown = [
        (opinion, thumbnail(Pending(None, partial(images.read, row)), bundle.config.preprocessing))
        for row, opinion in islice(disputed.items(), DOUBTS_SHOWN)
    ]
    return render(
        "training/report/doubts_section.html",
        checked=bundle.decision.images,
        disputed=len(disputed),
        most=DOUBTS_SHOWN,
        is_whole=bundle.decision.fitted_on == "out-of-fold",
        shown=shown,
    )


def _mistakes(bundle: ModelBundle, outcome: Scored, images: Images) -> Iterator[Mistake]:
    """The wrong answers that lost by most, each explained against its true class.

    Out-of-fold mistakes were made by other fits; those that the final model doesn't repeat are
    left out, since it can only explain itself.
    """
    config, engine = bundle.config, bundle.engine
    for position, rival in _worst_first(config.decision, outcome.scores, outcome.labels):
        example = outcome.examples[position : position + 1]
        row, scores = int(example.rows[0]), engine.classifier.module(example.read()).numpy()
        if (0, rival) not in _worst_first(config.decision, scores, example.labels.numpy()):
            continue
        try:
            picture = images.read(row, engine.reduce_above)
        except ImageError:  # Removed while training ran, which is no reason to lose the model.
            continue
        image = bundle.image_engine.prepare(images.name(row), picture, None)
        why = config.explanation(image.path, bundle.image_engine.explain([image], rival), rival)
        _, shown = data_uri(config.preprocessing.display(picture, MISTAKE_SIDE)).split(",")
        why = why.per_label.get(config.classes[rival], why)
        yield Mistake(why.against, why, shown, picture.size)


def _worst_first(
    decision: Decision, scores: np.ndarray, labels: np.ndarray
) -> list[tuple[int, int]]:
    """Each mistake's position, with its true class or else the label that is wrong."""
    losses = decision.losses(scores, decision.as_answers(labels))
    positions, classes = np.nonzero(losses > 0)
    order = np.argsort(-losses[positions, classes], kind="stable")
    return list(zip(positions[order].tolist(), classes[order].tolist(), strict=True))
