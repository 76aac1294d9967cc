"""Gathering what the report shows, while the training data are still at hand."""

from collections.abc import Sequence

import numpy as np

from partwise.api import explaining
from partwise.api.assembly import describe, portraits
from partwise.api.assessing import Assessor
from partwise.api.exemplars import Sightings, reasons
from partwise.api.fitting import Scored
from partwise.data import Images
from partwise.errors import ImageError
from partwise.method import Classifier
from partwise.registry import method_named
from partwise.report import Mistake, Report, report_page
from partwise.report.charts import trust_charts
from partwise.store.folder import Contents
from partwise.trust.calibration import confidences
from partwise.views import Chart, Figure

MISTAKES_SHOWN = 6
MISTAKE_SIDE = 480


def render_report(
    contents: Contents,
    classifier: Classifier,
    sightings: Sightings,
    figures: Sequence[Figure],
    outcome: Scored | None,
    images: Images | None,
) -> bytes:
    """Without `images`, the report shows and names none of the user's."""
    method = method_named(contents.config.method)
    report = Report(
        info=describe(contents.config, contents.scorecard, None),
        method=method.title,
        part=method.part,
        metrics=contents.scorecard.metrics,
        calibrated_on=contents.config.calibration.fitted_on,
        portraits=portraits(contents, classifier),
        reasons=reasons(classifier, sightings),
        typical=sightings.typical(len(contents.config.classes)).numpy(),
        suspects=contents.scorecard.suspects,
        charts=_charts(contents, outcome) if outcome else [],
        figures=figures,
        mistakes=_mistakes(contents, classifier, outcome, images) if outcome and images else None,
    )
    return report_page(report).encode()


def _charts(contents: Contents, outcome: Scored) -> list[Chart]:
    confidence = confidences(outcome.scores, contents.config.calibration.temperature)
    return trust_charts(outcome.scores, outcome.labels, confidence)


def _mistakes(
    contents: Contents, classifier: Classifier, outcome: Scored, images: Images
) -> list[Mistake]:
    """The wrong answers that lost by most, each explained against its true class.

    Out-of-fold mistakes were made by other fits; those that the final model doesn't repeat are
    left out, since it can only explain itself.
    """
    config, shown = contents.config, portraits(contents, classifier)
    assessor = Assessor(classifier, contents.backbone, contents.references)
    losses = (
        outcome.scores.max(axis=1) - outcome.scores[np.arange(len(outcome.labels)), outcome.labels]
    )
    mistakes: list[Mistake] = []
    for position in np.argsort(-losses, kind="stable")[: np.count_nonzero(losses)]:
        example = outcome.examples[position : position + 1]
        if classifier.module(example.read()).argmax() == example.labels[0]:
            continue
        row = int(example.rows[0])
        try:
            picture = images.read(row, config.preprocessing.reduce_above)
        except ImageError:  # Removed while training ran, which is no reason to lose the model.
            continue
        subject = explaining.Subject(
            images.name(row),
            picture.size,
            example.pixels[example.rows][0],
            config.preprocessing.display(picture, MISTAKE_SIDE),
        )
        truth = config.classes[int(example.labels[0])]
        (seen,) = assessor.read(subject.pixels[None])
        mistakes.append(Mistake(truth, explaining.explanation(config, shown, subject, seen, truth)))
        if len(mistakes) == MISTAKES_SHOWN:
            break
    return mistakes
