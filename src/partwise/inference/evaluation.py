"""`evaluate` streams its images as `predict` does, so it needs no disk and gives those answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from partwise.core.console import log
from partwise.core.notices import log_notices
from partwise.core.outputs import Outputs
from partwise.core.results import Failure, Metrics, Prediction
from partwise.data.dataset import Dataset
from partwise.data.duplicates import digest, image_keys
from partwise.data.large.overview import IN_TILES
from partwise.data.notices import require_usable
from partwise.data.picture import Picture
from partwise.decision.base import Decision
from partwise.inference.answer_table import AnswerTable
from partwise.inference.engine import Engine, InputImage
from partwise.inference.inputs import Pending
from partwise.inference.sensitivity import with_made_up_defects
from partwise.inference.streaming import stream
from partwise.inference.tiles.metrics import WholeImage, measure_whole_images
from partwise.inference.tiles.tiler import Tiler

T = TypeVar("T")


def evaluate(
    decision: Decision,
    engine: Engine,
    dataset: Dataset,
    trained: np.ndarray | None = None,
    *,
    skip_bad: bool,
    warn_of: Callable[[InputImage], object],
    tiler: Tiler | None = None,
    table: AnswerTable | None = None,
) -> Metrics:
    """`trained` holds the keys of the images that the model has learned from, if known."""
    split = dataset.evaluation_split
    rows = dataset.rows(split)
    labels = dataset.labels_for(decision.classes, rows)
    which = f"{len(rows):,} images" if split == "train" else f"the {len(rows):,} {split} images"
    log.info("Evaluating on %s from the %s", which, dataset.layout)
    require_usable(dataset.problems, skip_bad=False)
    log_notices(dataset.problems)

    def read_noting_digest(image: Pending) -> Picture:
        picture = image.decode()
        digests.append(digest(picture))
        return picture

    def checked(image: InputImage, outputs: Outputs) -> Outputs:
        warn_of(image)
        return outputs

    digests: list[bytes] = []
    limit = IN_TILES if tiler else engine.reduce_above
    images = [Pending.from_set(dataset.images, row, limit) for row in rows.tolist()]
    if trained is not None:
        images = [Pending(image.path, partial(read_noting_digest, image)) for image in images]
    results: Sequence[Outputs | WholeImage | Failure]
    if tiler:
        wholes = tiler.predict_each(images, "keep")
        results = [x if isinstance(x, Failure) else WholeImage.of(x, decision) for x in wholes]
    else:
        answers = stream(engine, images, engine.predict, "Evaluating", "keep")
        results = [x if isinstance(x, Failure) else checked(*x) for x in answers]
    keys = image_keys(np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 16))
    if trained is not None and (seen := np.isin(keys, trained).sum()):
        log.warning(
            "The model was trained on at least %d of these images, so the figures are too "
            "optimistic. Evaluate on images that it has never seen.",
            seen,
        )
    read = np.array([not isinstance(result, Failure) for result in results])
    failures = tuple(_those(Failure, results))
    problems = [replace(failure.error, kind="unreadable") for failure in failures]
    require_usable(problems, skip_bad=skip_bad, any_readable=bool(read.any()))
    known = (labels[read], *dataset.groups_and_kinds(rows[read]))
    if tiler:
        metrics = measure_whole_images(decision, _those(WholeImage, results), *known)
    else:
        metrics = decision.metrics(Outputs.join(_those(Outputs, results)), *known)
        tested = rows[read].tolist()
        metrics = with_made_up_defects(metrics, decision, engine, dataset.images, tested)
    if table:
        truths = decision.as_answers(labels)
        for row, truth, result in zip(rows.tolist(), truths, results, strict=True):
            answer, more = _for_table(decision, result, dataset.images.name(row), truth)
            table.add(answer, dataset.given_label_of(row), **more)
        table.write()
    return replace(metrics, skipped=failures)


def _those(kind: type[T], results: Sequence[object]) -> list[T]:
    return [result for result in results if isinstance(result, kind)]


def _for_table(
    decision: Decision, result: Outputs | WholeImage | Failure, path: str, truth: np.ndarray
) -> tuple[Prediction | Failure, dict[str, object]]:
    """An image's answer, and the cells that the answer doesn't have."""
    if isinstance(result, Failure):
        return result, {}
    answer: Prediction
    more: dict[str, object] = {}
    if isinstance(result, WholeImage):
        answer, more["regions"] = result.result, result.regions
    else:
        answer = decision.prediction(result, path, model_id="")
    given = np.isin(decision.classes, answer.labels)
    return answer, more | {"correct": decision.agrees(given[None], truth[None]).item()}
