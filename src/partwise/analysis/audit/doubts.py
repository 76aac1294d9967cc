"""Labels that may be wrong."""

from collections.abc import Iterator

import numpy as np

from partwise.analysis.audit.results import DoubtfulLabel
from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.core.outputs import Outputs
from partwise.data.dataset import Dataset
from partwise.decision.base import Decision
from partwise.store.bundle import ModelBundle
from partwise.store.history import image_keys
from partwise.training.diagnostics.opinions import opinions_on

DOUBTED_FROM = 0.8  # The confidence in another class at which a label is in doubt.


def find_doubts(
    bundle: ModelBundle, data: PreparedData, unseen: Outputs
) -> dict[int, DoubtfulLabel]:
    """By row: the confident mistakes on new images, and then the labels that `review` lists."""
    is_new = ~bundle.history.knows(image_keys(data.survey.digests))
    if data.unseen_split != "train":
        is_new = data.dataset.splits == "test"
    tested = _doubts(bundle.decision, data.dataset, data.unseen, unseen)
    doubts = dict(
        sorted((one for one in tested if is_new[one[0]]), key=lambda one: -one[1].confidence)
    )
    for row, one in opinions_on(bundle, data, ~is_new).items():
        if one.disputes:
            path, split = data.dataset.images.name(row), str(data.dataset.splits[row])
            doubts[row] = DoubtfulLabel(path, split, one.label, one.suggested, one.confidence)
    return doubts


def _doubts(
    decision: Decision, dataset: Dataset, examples: Examples, outputs: Outputs
) -> Iterator[tuple[int, DoubtfulLabel]]:
    given, labels = decision.answers(outputs.scores), examples.labels.numpy()
    confidence = decision.confidences(outputs.scores)
    for index in np.flatnonzero(
        ~decision.is_right(outputs.scores, labels) & (confidence >= DOUBTED_FROM)
    ):
        row = int(examples.rows[index])
        doubt = DoubtfulLabel(
            path=dataset.images.name(row),
            split=str(dataset.splits[row]),
            label=decision.name_of(decision.as_answers(labels[[index]])[0]),
            read_as=decision.name_of(given[index]),
            confidence=float(confidence[index]),
        )
        yield row, doubt
