"""Labels that may be wrong."""

from collections.abc import Iterator

import numpy as np

from partwise.analysis.audit.results import DoubtfulLabel
from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.data.dataset import Dataset
from partwise.inference.engine import Outputs
from partwise.inference.postprocessor import Postprocessor
from partwise.store.bundle import ModelBundle, image_keys
from partwise.training.diagnostics.opinions import opinions_on

DOUBTED_FROM = 0.8  # The confidence in another class at which a label is in doubt.


def find_doubts(
    bundle: ModelBundle, data: PreparedData, unseen: Outputs
) -> dict[int, DoubtfulLabel]:
    """By row: the confident mistakes on new images, and then the labels that `review` lists."""
    is_new = ~bundle.knows(image_keys(data.survey.digests))
    if data.unseen_split != "train":
        is_new = data.dataset.splits == "test"
    tested = _doubts(bundle.config, data.dataset, data.unseen, unseen)
    doubts = dict(
        sorted((one for one in tested if is_new[one[0]]), key=lambda one: -one[1].confidence)
    )
    if bundle.config.multi_label:
        return doubts
    for row, one in opinions_on(bundle, data, ~is_new).items():
        if one.disputes:
            path, split = data.dataset.images.name(row), str(data.dataset.splits[row])
            doubts[row] = DoubtfulLabel(path, split, one.label, one.suggested, one.confidence)
    return doubts


def _doubts(
    postprocessor: Postprocessor, dataset: Dataset, examples: Examples, outputs: Outputs
) -> Iterator[tuple[int, DoubtfulLabel]]:
    given, labels = postprocessor.answers(outputs.scores), examples.labels.numpy()
    confidence = postprocessor.confidences(outputs)
    for index in np.flatnonzero(
        ~postprocessor.right(outputs.scores, labels) & (confidence >= DOUBTED_FROM)
    ):
        row = int(examples.rows[index])
        doubt = DoubtfulLabel(
            path=dataset.images.name(row),
            split=str(dataset.splits[row]),
            label=postprocessor.name_of(labels[index]),
            read_as=postprocessor.name_of(given[index]),
            confidence=float(confidence[index]),
        )
        yield row, doubt
