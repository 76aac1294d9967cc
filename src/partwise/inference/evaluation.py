"""`evaluate` streams its images as `predict` does, so it needs no disk and gives those answers."""

from dataclasses import replace

import numpy as np

from partwise.core.console import log
from partwise.core.notices import Notice, log_notices
from partwise.core.results import Failure, Metrics
from partwise.data.dataset import Dataset
from partwise.data.notices import require_usable
from partwise.decision.metrics import measure
from partwise.inference.engine import Engine, Outputs
from partwise.inference.inputs import Pending
from partwise.inference.postprocessor import Postprocessor
from partwise.inference.streaming import stream


def evaluate(
    postprocessor: Postprocessor, engine: Engine, dataset: Dataset, *, skip_bad: bool
) -> Metrics:
    dataset = postprocessor.labelled(dataset)
    split = next(name for name in ("test", "validation", "train") if name in dataset.splits)
    rows = dataset.rows(split)
    labels = dataset.labels_for(postprocessor.classes, rows)
    which = f"{len(rows):,} images" if split == "train" else f"the {len(rows):,} {split} images"
    log.info("Evaluating on %s of the %s", which, dataset.layout)
    require_usable(dataset.problems, skip_bad=False)
    log_notices(dataset.problems)

    pending = [Pending.from_set(dataset.images, row, engine.reduce_above) for row in rows.tolist()]
    answers = stream(engine, pending, engine.predict, "Evaluating", "keep")
    results = [one if isinstance(one, Failure) else one[1] for one in answers]
    read = np.array([isinstance(one, Outputs) for one in results])
    failures = tuple(one for one in results if isinstance(one, Failure))
    problems = [Notice("unreadable", one.error.message, severity="error") for one in failures]
    require_usable(problems, skip_bad=skip_bad and bool(read.any()))

    outputs = Outputs.join([one for one in results if isinstance(one, Outputs)])
    metrics = measure(postprocessor, outputs, labels[read], *dataset.groups_and_kinds(rows[read]))
    return replace(metrics, skipped=failures)
