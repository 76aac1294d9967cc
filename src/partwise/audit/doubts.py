"""Labels that may be wrong."""

from collections.abc import Iterator

import numpy as np

from partwise.audit.results import DoubtfulLabel
from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.data.dataset import Dataset
from partwise.inference.readout import Readout
from partwise.inference.record import Record
from partwise.review.opinions import opinions_on
from partwise.store.contents import Contents, image_keys

DOUBTED_FROM = 0.8  # The confidence in another class at which a label is in doubt.


def find_doubts(contents: Contents, data: PreparedData, unseen: Record) -> dict[int, DoubtfulLabel]:
    """By row: the confident mistakes on new images, and then the labels that `review` lists."""
    is_new = ~contents.knows(image_keys(data.survey.digests))
    if data.unseen_split != "train":
        is_new = data.dataset.splits == "test"
    tested = _doubts(contents.config, data.dataset, data.unseen, unseen)
    doubts = dict(
        sorted((one for one in tested if is_new[one[0]]), key=lambda one: -one[1].confidence)
    )
    if contents.config.multi_label:
        return doubts
    for row, one in opinions_on(contents, data, ~is_new).items():
        if one.disputes:
            path, split = data.dataset.images.name(row), str(data.dataset.splits[row])
            doubts[row] = DoubtfulLabel(path, split, one.label, one.suggested, one.confidence)
    return doubts


def _doubts(
    readout: Readout, dataset: Dataset, examples: Examples, record: Record
) -> Iterator[tuple[int, DoubtfulLabel]]:
    given, labels = readout.answers(record.scores), examples.labels.numpy()
    confidence = readout.confidences(record)
    for index in np.flatnonzero(
        ~readout.right(record.scores, labels) & (confidence >= DOUBTED_FROM)
    ):
        row = int(examples.rows[index])
        doubt = DoubtfulLabel(
            path=dataset.images.name(row),
            split=str(dataset.splits[row]),
            label=readout.name_of(labels[index]),
            read_as=readout.name_of(given[index]),
            confidence=float(confidence[index]),
        )
        yield row, doubt
