"""Gathering what the report shows, while the training data are still at hand."""

from collections.abc import Sequence

import numpy as np
import torch

from partwise.api import explaining
from partwise.api.assembly import describe, portraits
from partwise.api.exemplars import Sightings, reasons
from partwise.api.fitting import Scored
from partwise.data import Images
from partwise.errors import ImageError
from partwise.method import Classifier
from partwise.registry import method_named
from partwise.report import Mistake, Report, report_page
from partwise.store.folder import Contents
from partwise.views import Chart, Figure

MISTAKES_SHOWN = 6
MISTAKE_SIDE = 480
GAP_BINS = 25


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
        figures=[*([_gap_histogram(outcome)] if outcome else []), *figures],
        mistakes=_mistakes(contents, classifier, outcome, images) if outcome and images else None,
    )
    return report_page(report).encode()


def _gap_histogram(outcome: Scored) -> Chart:
    second, first = np.partition(outcome.scores, -2, axis=1)[:, -2:].T
    gaps, right = first - second, outcome.scores.argmax(axis=1) == outcome.labels
    edges = np.linspace(0, max(float(gaps.max()), 1e-6), GAP_BINS + 1)
    series = {
        f"{name} ({mask.sum():,})": np.histogram(gaps[mask], edges)[0] / mask.sum()
        for name, mask in (("right answers", right), ("wrong answers", ~right))
        if mask.any()
    }
    return Chart(
        "The gap of right and wrong answers",
        "The gap is the winner's score minus the runner-up's. The further apart the two "
        "histograms lie, the better a small gap warns of a mistake.",
        "gap",
        "share of those answers",
        (edges[:-1] + edges[1:]) / 2,
        series,
        steps=True,
    )


@torch.no_grad()
def _mistakes(
    contents: Contents, classifier: Classifier, outcome: Scored, images: Images
) -> list[Mistake]:
    """The wrong answers that lost by most, each explained against its true class.

    Out-of-fold mistakes were made by other fits; those that the final model doesn't repeat are
    left out, since it can only explain itself.
    """
    config, shown = contents.config, portraits(contents, classifier)
    losses = (
        outcome.scores.max(axis=1) - outcome.scores[np.arange(len(outcome.labels)), outcome.labels]
    )
    mistakes: list[Mistake] = []
    for position in np.argsort(-losses, kind="stable")[: np.count_nonzero(losses)]:
        example = outcome.examples[position : position + 1]
        (reading,) = classifier.read(example.read())
        if reading.scores.argmax() == example.labels[0]:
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
        mistakes.append(
            Mistake(truth, explaining.explanation(config, shown, subject, reading, truth))
        )
        if len(mistakes) == MISTAKES_SHOWN:
            break
    return mistakes
