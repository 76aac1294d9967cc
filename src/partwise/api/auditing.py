"""`partwise audit`: one page for the person who must sign a model off."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from partwise.api.assessing import Assessed, Assessor, measure_assessed
from partwise.api.studying import Study
from partwise.api.suspecting import find_suspects
from partwise.console import log, track
from partwise.data import Preprocessing, decode, find_images
from partwise.data.names import fold
from partwise.errors import InputError
from partwise.findings import Audit, DoubtfulLabel, Faithfulness, Pointing
from partwise.icaps.bias import check_bias
from partwise.icaps.trained import TrainedICaps
from partwise.method import Examples, Reading
from partwise.report import audit_page, charts
from partwise.results import Info
from partwise.store.config import Config
from partwise.trust import faithfulness
from partwise.trust.calibration import confidences
from partwise.views import AuditPictures, Tile

LEAKS = ("leak", "group_leak", "conflicting_labels", "look_alikes")
DOUBTED_FROM = 0.8  # The confidence in another class at which a label is in doubt.
DOUBTS_SHOWN = 16
MOST_TRAINING_IMAGES = 20_000
HIDDEN_IMAGES = 100


def audit(
    config: Config, info: Info, assessor: Assessor, study: Study, masks: Path | None
) -> Audit:
    unseen, dataset, classifier = study.unseen, study.dataset, assessor.classifier
    mask_files = None if masks is None else _mask_files(masks, study)
    training = (study.training or unseen).sample(MOST_TRAINING_IMAGES)
    found = assessor.of_examples(unseen, "Scoring")
    labels, temperature = unseen.labels.numpy(), config.calibration.temperature
    groups = None if dataset.groups is None else dataset.groups[unseen.rows]

    doubts = dict(_doubts(config, study, unseen, found))
    if study.is_held_out and study.training:
        doubts |= _doubts(
            config, study, training, assessor.of_examples(training, "Checking labels")
        )
    doubted = sorted(doubts, key=lambda row: -doubts[row].confidence)
    # Test images must not steer the list of suspects, on which a user will act.
    suspects = find_suspects(
        config, classifier, study.training, study.survey.clusters, dataset.groups
    )
    bias = None
    if isinstance(classifier, TrainedICaps):
        bias = tuple(check_bias(classifier.network, training, dataset.columns))
    right = unseen[found.scores.argmax(axis=1) == labels]
    result = Audit(
        model_id=config.model_id,
        scored_on=study.unseen_split,
        metrics=measure_assessed(config, found, labels, groups),
        leaks=tuple(one.message for one in study.survey.problems if one.kind in LEAKS),
        doubtful_labels=tuple(doubts[row] for row in doubted),
        faithfulness=_faithfulness(assessor, unseen),
        pointing=None if mask_files is None else _pointing(assessor, right, mask_files),
        suspects=tuple(one.suspect for one in suspects),
        bias=bias,
    )
    pictures = AuditPictures(
        charts=charts.trust_charts(found.scores, labels, confidences(found.scores, temperature)),
        doubted=[Tile(unseen.pixels[np.array([row])][0].numpy()) for row in doubted[:DOUBTS_SHOWN]],
        suspects={one.suspect.id: one.crops for one in suspects},
    )
    return replace(result, _page=audit_page(result, info, dataset.layout, pictures))


def _doubts(
    config: Config, study: Study, examples: Examples, found: Assessed
) -> Iterator[tuple[int, DoubtfulLabel]]:
    given, labels = found.scores.argmax(axis=1), examples.labels.numpy()
    confidence = confidences(found.scores, config.calibration.temperature)
    for index in np.flatnonzero((given != labels) & (confidence >= DOUBTED_FROM)):
        row = int(examples.rows[index])
        doubt = DoubtfulLabel(
            path=study.dataset.images.name(row),
            split=str(study.dataset.splits[row]),
            label=config.classes[labels[index]],
            read_as=config.classes[given[index]],
            confidence=float(confidence[index]),
        )
        yield row, doubt


@torch.no_grad()
def _readings(assessor: Assessor, examples: Examples) -> Iterator[tuple[np.ndarray, Reading]]:
    for batch in examples.chunks(16):
        yield from zip(batch.rows[:, None], assessor.classifier.read(batch.read()), strict=True)


def _faithfulness(assessor: Assessor, unseen: Examples) -> Faithfulness:
    sample = unseen.sample(HIDDEN_IMAGES)
    images = (
        (sample.pixels[row][0], reading.scores, faithfulness.top_regions(reading))
        for row, reading in track(_readings(assessor, sample), "Hiding evidence", len(sample))
    )
    return faithfulness.measure_faithfulness(assessor.scores, images)


def _pointing(assessor: Assessor, right: Examples, masks: dict[int, Path]) -> Pointing:
    def mask(path: Path) -> np.ndarray:
        picture = decode(path)
        width, height = picture.size
        values = Preprocessing(height, width, 1)(picture)[0].numpy()
        return np.asarray(values > values.max() / 2)  # Some tools write 1 for white.

    masked = right[np.isin(right.rows, list(masks))]
    return faithfulness.measure_pointing(
        (next(iter(faithfulness.top_regions(reading)), None), mask(masks[row.item()]))
        for row, reading in _readings(assessor, masked)
    )


def _mask_files(folder: Path, study: Study) -> dict[int, Path]:
    """Each unseen image's mask: CLASS/STEM.png, or the only one with its stem."""
    if not folder.is_dir():
        raise InputError(f"--masks {folder} is not a folder. Check the path.", kind="not_found")
    by_stem: dict[str, list[Path]] = {}
    for file in find_images([folder]):
        by_stem.setdefault(fold(file.stem), []).append(file)
    dataset, rows, found = study.dataset, study.unseen.rows.tolist(), {}
    for row in rows:
        namesakes = by_stem.get(fold(Path(dataset.images.name(row)).stem), [])
        if mask := _of_class(namesakes, dataset.classes[dataset.labels[row]], dataset.classes):
            found[row] = mask
    if not found:
        example = Path(dataset.images.name(rows[0])).stem
        raise InputError(
            f"No mask in {folder} matches an image. Name each like CLASS/{example}.png.",
            kind="not_found",
        )
    if len(found) < len(rows):
        log.warning("%d of %d images have no mask.", len(rows) - len(found), len(rows))
    return found


def _of_class(files: list[Path], own: str, classes: Sequence[str]) -> Path | None:
    in_class = [file for file in files if fold(file.parent.name) == fold(own)]
    loose = [file for file in files if fold(file.parent.name) not in map(fold, classes)]
    return next(iter(in_class), loose[0] if len(loose) == 1 else None)
