"""`evaluate` streams its images as `predict` does, so it needs no disk and gives those answers."""

from dataclasses import replace
from functools import partial

import numpy as np

from partwise.core.console import log
from partwise.core.notices import log_notices
from partwise.core.outputs import Outputs
from partwise.core.results import Failure, Metrics
from partwise.data.dataset import Dataset
from partwise.data.duplicates import digest, image_keys
from partwise.data.notices import require_usable
from partwise.data.picture import Picture
from partwise.decision.base import Decision
from partwise.inference.engine import Engine
from partwise.inference.inputs import Pending
from partwise.inference.sensitivity import with_made_up_defects
from partwise.inference.streaming import stream


def evaluate(
    decision: Decision,
    engine: Engine,
    dataset: Dataset,
    trained: np.ndarray | None = None,
    *,
    skip_bad: bool,
) -> Metrics:
    """`trained` holds the keys of the images that the model has learned from, if known."""
    split = dataset.evaluation_split
    rows = dataset.rows(split)
    labels = dataset.labels_for(decision.classes, rows)
    which = f"{len(rows):,} images" if split == "train" else f"the {len(rows):,} {split} images"
    log.info("Evaluating on %s of the %s", which, dataset.layout)
    require_usable(dataset.problems, skip_bad=False)
    log_notices(dataset.problems)

    def read_noting_digest(image: Pending) -> Picture:
        picture = image.decode()
        digests.append(digest(picture))
        return picture

    digests: list[bytes] = []
    images = [Pending.from_set(dataset.images, row, engine.reduce_above) for row in rows.tolist()]
    if trained is not None:
        images = [Pending(image.path, partial(read_noting_digest, image)) for image in images]
    answers = stream(engine, images, engine.predict, "Evaluating", "keep")
    results = [answer if isinstance(answer, Failure) else answer[1] for answer in answers]
    keys = image_keys(np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 16))
    if trained is not None and (seen := np.isin(keys, trained).sum()):
        log.warning(
            "The model trained on at least %d of these images, so these figures flatter it.", seen
        )
    read = np.array([isinstance(result, Outputs) for result in results])
    failures = tuple(result for result in results if isinstance(result, Failure))
    problems = [replace(failure.error, kind="unreadable") for failure in failures]
    require_usable(problems, skip_bad=skip_bad and bool(read.any()))
    outputs = Outputs.join([result for result in results if isinstance(result, Outputs)])
    metrics = decision.metrics(outputs, labels[read], *dataset.groups_and_kinds(rows[read]))
    tested = rows[read].tolist()
    metrics = with_made_up_defects(metrics, decision, engine, dataset.images, tested)
    return replace(metrics, skipped=failures)
