"""report.json: what the report shows that only the training data could tell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from partwise.core.errors import ImageError
from partwise.core.figures import Figure, ImageGrid, Reason
from partwise.core.results import Explanation, Result
from partwise.data.dataset import Dataset
from partwise.data.images import Images
from partwise.decision.palette import Palette
from partwise.inference.inputs import Pending
from partwise.report.charts import trade_off, trust_charts
from partwise.report.drawing import data_uri
from partwise.report.exemplars import Exemplars, reasons
from partwise.report.illustration import thumbnail
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.calibration import Calibrated, Outcome
from partwise.training.diagnostics.opinions import Opinion
from partwise.training.fitting import Scored
from partwise.training.report.cases import Case
from partwise.training.report.galleries import Galleries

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
    typical: list[list[float]]  # classes × concepts: the usual value in each class
    charts: str  # HTML, as is all other text
    figures: str
    mistakes: list[Mistake] | None  # None if the user's images are left out
    beside: dict[int, str] = field(default_factory=dict)  # image grids, by the part that they show
    is_drawn: bool = True  # whether those are drawings, or else training images
    doubts: str = ""
    trade_off: str = ""
    unwarned: str = ""  # the mistakes that were not handed over
    handed_over: str = ""
    parts: str = ""  # good ones, and faint defects


def gather(
    bundle: ModelBundle,
    exemplars: Sequence[Exemplars],
    figures: Sequence[Figure],
    model: Calibrated,
    outcome: Outcome,
    dataset: Dataset | None,
    opinions: Mapping[int, Opinion],
) -> ReportData:
    """Without the `dataset`, the report shows and names no image. `opinions` are by row."""
    decision, scored, charts, curve = bundle.decision, outcome.scored, [], []
    if scored and (metrics := outcome.metrics):
        charts = trust_charts(decision, scored.scores, scored.labels)
        curve = trade_off(decision, scored.scores, scored.labels, metrics.operating_points)
    beside = {
        figure.part: render("bare_plate.html", figure=figure)
        for figure in figures
        if isinstance(figure, ImageGrid) and figure.part is not None
    }
    general = [figure for figure in figures if getattr(figure, "part", None) is None]
    reasoning = reasons(bundle.engine.classifier, exemplars)
    labels = range(0 if reasoning else len(decision.train_classes))
    pairs = list(zip(bundle.config.parts, exemplars, strict=True))
    data = ReportData(
        reasons=reasoning,
        typical=[
            [
                part.typical[label] if part.typical else found.medians(label)[0]
                for part, found in pairs
            ]
            for label in labels
        ],
        charts=render("figure_list.html", shown=charts),
        figures=render("figure_list.html", shown=general, palette=Palette.of(decision)),
        beside=beside,
        is_drawn=bundle.gallery is None,
        doubts=_doubts(bundle, opinions, dataset.images) if dataset and opinions else "",
        trade_off=render("figure_list.html", shown=curve),
        mistakes=None,
    )
    if dataset is None or scored is None or outcome.outputs is None:
        return data
    tested, parts = Galleries(bundle, dataset, scored.examples, outcome.outputs), ""
    if decision.normal is not None and model.unseen:  # Those images set the threshold.
        parts = Galleries(bundle, dataset, model.unseen, model.outputs).good() + tested.found()
    mistakes = _mistakes(bundle, scored, tested.cases.mistakes, dataset.images)
    return replace(
        data,
        mistakes=list(islice(mistakes, MISTAKES_SHOWN)),
        unwarned=tested.mistakes(),
        handed_over=tested.handed_over(),
        parts=parts,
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


def _mistakes(
    bundle: ModelBundle, scored: Scored, cases: Sequence[Case], images: Images
) -> Iterator[Mistake]:
    """These wrong answers, each explained against its true class.

    Out-of-fold mistakes were made by other fits; those that the final model doesn't repeat are
    left out, since it can only explain itself.
    """
    config, engine = bundle.config, bundle.engine
    for case in cases:
        example, rival = scored.examples[case.position : case.position + 1], case.rival
        row, scores = int(example.rows[0]), engine.classifier.module(example.read()).numpy()
        truth = config.decision.as_answers(example.labels.numpy())
        if config.decision.losses(scores, truth)[0, rival] <= 0:
            continue
        try:
            picture = images.read(row, engine.reduce_above)
        except ImageError:  # Removed while training ran, which is no reason to lose the model.
            continue
        image = bundle.image_engine.prepare(images.name(row), picture, None)
        why = config.explanation(image.path, bundle.image_engine.explain([image], rival), rival)
        _, shown = data_uri(config.preprocessing.display(picture, MISTAKE_SIDE)).split(",")
        why = why.per_label.get(config.classes[rival], why)
        yield Mistake(
            why.against if config.decision.multi_label else case.truth, why, shown, picture.size
        )
