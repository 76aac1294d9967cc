"""report.json: what the report shows that only the training data could tell."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from partwise.core.errors import ImageError
from partwise.core.figures import Figure, ImageGrid, Reason
from partwise.core.results import Explanation, Result
from partwise.data.images import Images
from partwise.decision.detection import trade_off
from partwise.inference.engine import InputImage
from partwise.inference.postprocessor import Postprocessor
from partwise.report.charts import trust_charts
from partwise.report.drawing import data_uri
from partwise.report.exemplars import Exemplars, reasons
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.store.config import dump_json
from partwise.training.fitting import Scored

MISTAKES_SHOWN = 6
MISTAKE_SIDE = 768


class Mistake(NamedTuple):
    truth: str
    explanation: Explanation
    image: str  # a file, in base 64
    size: tuple[int, int]


@dataclass(frozen=True)
class ReportData(Result):
    """With these, a rename can draw the report again."""

    reasons: list[list[Reason]]  # for each class, most important first; none for concepts
    typical: list[list[float]]  # classes × parts: the median value on a class's training images
    charts: str  # These two are drawn already.
    figures: str
    mistakes: list[Mistake] | None  # None if the user's images are left out
    beside: dict[int, str] = field(default_factory=dict)  # drawn plates, by the part they show
    doubts: str = ""  # drawn too
    trade_off: str = ""  # drawn too

    def dump(self) -> bytes:
        return dump_json(self.to_dict())

    @classmethod
    def parse(cls, content: bytes) -> "ReportData":
        return TypeAdapter(cls).validate_python(json.loads(content))


def gather(
    bundle: ModelBundle,
    exemplars: Exemplars,
    figures: Sequence[Figure],
    outcome: Scored | None,
    images: Images | None,
) -> ReportData:
    """Without `images`, the report shows and names none of the user's."""
    config, charts, curve = bundle.config, [], []
    if outcome:
        charts = trust_charts(config, outcome.scores, outcome.labels)
        curve = trade_off(config.alarm, outcome.scores, outcome.labels) if config.alarm else []
    mistakes = _mistakes(bundle, outcome, images) if outcome and images else None
    own = {one.part: one for one in figures if isinstance(one, ImageGrid) and one.part is not None}
    general = [one for one in figures if not isinstance(one, ImageGrid) or one.part is None]
    return ReportData(
        reasons=reasons(bundle.engine.classifier, exemplars),
        typical=exemplars.typical(len(config.train_classes)).tolist(),
        charts=render("figure_list.html", shown=charts),
        figures=render("figure_list.html", shown=general),
        beside={part: render("bare_plate.html", figure=plate) for part, plate in own.items()},
        trade_off=render("figure_list.html", shown=curve),
        mistakes=None if mistakes is None else list(islice(mistakes, MISTAKES_SHOWN)),
    )


def _mistakes(bundle: ModelBundle, outcome: Scored, images: Images) -> Iterator[Mistake]:
    """The wrong answers that lost by most, each explained against its true class.

    Out-of-fold mistakes were made by other fits; those that the final model doesn't repeat are
    left out, since it can only explain itself.
    """
    config, engine = bundle.config, bundle.engine
    for position, rival in _worst_first(config, outcome.scores, outcome.labels):
        example = outcome.examples[position : position + 1]
        row, scores = int(example.rows[0]), engine.classifier.module(example.read()).numpy()
        if (0, rival) not in _worst_first(config, scores, example.labels.numpy()):
            continue
        try:
            picture = images.read(row, engine.reduce_above)
        except ImageError:  # Removed while training ran, which is no reason to lose the model.
            continue
        image = InputImage(images.name(row), picture.size, example.pixels[example.rows][0])
        why = config.explanation(image.path, engine.explain([image], rival), rival)
        _, shown = data_uri(config.preprocessing.display(picture, MISTAKE_SIDE)).split(",")
        why = why.per_label.get(config.classes[rival], why)
        yield Mistake(why.against, why, shown, picture.size)


def _worst_first(
    postprocessor: Postprocessor, scores: np.ndarray, labels: np.ndarray
) -> list[tuple[int, int]]:
    """Each mistake's position, with its true class or else the label that is wrong."""
    if postprocessor.labelling:
        losses = postprocessor.labelling.leads(scores) * (1 - 2 * labels)
        positions, classes = np.nonzero(losses > 0)
        losses = losses[positions, classes]
    else:
        losses = scores.max(axis=1) - scores[np.arange(len(scores)), labels]
        (positions,) = np.nonzero(losses)
        classes, losses = labels[positions], losses[positions]
    order = np.argsort(-losses, kind="stable")
    return list(zip(positions[order].tolist(), classes[order].tolist(), strict=True))
