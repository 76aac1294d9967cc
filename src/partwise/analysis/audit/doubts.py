"""Labels that may be wrong."""

import numpy as np

from partwise.analysis.audit.results import DoubtfulLabel
from partwise.backbones.preparation import PreparedData
from partwise.core.outputs import Outputs
from partwise.data.duplicates import image_keys
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.opinions import opinions_on

DOUBTED_FROM = 0.8  # The confidence in another class at which a label is in doubt.


def find_doubts(
    bundle: ModelBundle, data: PreparedData, unseen: Outputs
) -> dict[int, DoubtfulLabel]:
    """By row: the confident mistakes on new images, and then the labels that `review` lists."""
    decision, dataset, scores = bundle.decision, data.dataset, unseen.scores
    is_new = dataset.splits == "test"
    if data.unseen_split == "train":
        is_new = ~bundle.history.knows(image_keys(data.survey.digests))

    def doubt(row: int, label: str, read_as: str, confidence: float) -> DoubtfulLabel:
        path, split = dataset.images.name(row), str(dataset.splits[row])
        return DoubtfulLabel(path, split, label, read_as, confidence)

    rows, labels, doubts = data.unseen.rows, data.unseen.labels.numpy(), {}
    truths, answers = decision.as_answers(labels), decision.answers(scores)
    confidences = decision.confidences(scores)
    is_doubted = is_new[rows] & ~decision.is_right(scores, labels) & (confidences >= DOUBTED_FROM)
    for index in sorted(np.flatnonzero(is_doubted), key=lambda index: -confidences[index]):
        label, read_as = decision.name_of(truths[index]), decision.name_of(answers[index])
        row = int(rows[index])
        doubts[row] = doubt(row, label, read_as, float(confidences[index]))
    for row, opinion in opinions_on(bundle, data, ~is_new).items():
        if opinion.disputes:
            doubts[row] = doubt(row, opinion.label, opinion.suggested, opinion.confidence)
    return doubts
