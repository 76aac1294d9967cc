"""Two-sample tests for drift. A difference must be significant, and large enough to matter."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import fisher_exact, mannwhitneyu

from partwise.core.examples import having
from partwise.core.wording import percent, some
from partwise.data.camera import Camera, CameraChange, CameraRange
from partwise.decision.abstention import UNFAMILIAR
from partwise.training.diagnostics.appearance import APPEARANCE, FAMILIARITY, Change, Measure
from partwise.training.diagnostics.profile import Profile, Sample

FALSE_ALARMS = 0.02  # The false positive rate, at most, for a batch like the training images.
# Bonferroni's correction: each change has two tests, and the mix of classes counts as two more. The
# model's limit on familiarity is the last.
ALPHA = FALSE_ALARMS / (2 * (2 * len(APPEARANCE) + 1) + 3)
LEAST_SHIFT = 0.7  # The AUC between the batch and the training images. 0.5 is no shift.
TAIL, LEAST_IN_TAIL = 0.02, 0.1
LEAST_CHANGE_OF_MIX = 0.1
MOST_DIGITS = 5


@dataclass(frozen=True)
class Difference:
    """`images` are those of the batch that show it, as positions, the most telling first."""

    kind: str
    message: str
    training: float
    batch: float
    p_value: float
    images: np.ndarray
    measure: Measure | None = None
    is_new: bool = False  # whether hardly any training image was like those
    is_beyond_limit: bool = False  # whether the model itself holds them unfamiliar


def find_differences(training: Profile, batch: Profile, classes: Sequence[str]) -> list[Difference]:
    """In the images' look, and in the mix of classes."""
    found = [*_of_mix(training.labels, batch.labels, classes)]
    for measure, usual, now in paired_samples(training, batch):
        for sign, change in ((-1, measure.lower), (1, measure.higher)):
            if change and (difference := _of_measure(measure, change, sign, usual, now)):
                found.append(difference)
    return found


def camera_changes(
    usual: CameraRange, cameras: Sequence[Camera], training: Profile, batch: Profile
) -> Iterator[Difference]:
    """These are facts of the files, so they are named whatever their p-value."""
    changes = {camera: usual.changes(camera) for camera in set(cameras)}
    by_kind: dict[str, dict[int, CameraChange]] = {}
    for position, camera in enumerate(cameras):
        for change in changes[camera]:
            by_kind.setdefault(change.kind, {})[position] = change
    for kind, changed in by_kind.items():
        if (share := len(changed) / len(cameras)) < LEAST_IN_TAIL:
            continue
        counts = Counter(change.now for change in changed.values())
        now = some([text for text, _ in counts.most_common()])
        before = next(iter(changed.values())).before
        message = (
            f"{_so_many(len(changed), len(cameras))} {now}. Every training image was {before}."
        )
        never = Sample(np.array(0), training.appearance.separate)
        p_value = shares_differ(never, Sample(np.array(share), batch.appearance.separate), "less")
        yield Difference(kind, message, 0, share, p_value, np.array(list(changed)), is_new=True)


def unfamiliar_images(training: Sample, batch: Sample, limit: float) -> Iterator[Difference]:
    """More images below the model's own limit on familiarity than chance allows, or all of them."""
    usual, now = (Sample(x.values < limit, x.separate) for x in (training, batch))
    p_value, shares = shares_differ(usual, now, "less"), (usual.values.mean(), now.values.mean())
    is_all = now.values.all() and batch.separate > 1
    if is_all or (p_value < ALPHA and shares[1] >= LEAST_IN_TAIL):
        images = np.argsort(batch.values, kind="stable")[: now.values.sum()]
        typical, least = _apart(float(np.median(batch.values[images])), limit)
        message = (
            f"{_so_many(len(images), len(now.values))} unlike the training images. Their "
            f"familiarity (similarity to the training images) is typically {typical}, and the "
            f"model counts anything under {least} as unfamiliar."
        )
        medians = float(np.median(training.values)), float(np.median(batch.values))
        yield Difference(
            UNFAMILIAR, message, *medians, p_value, images, FAMILIARITY, is_beyond_limit=True
        )


def paired_samples(training: Profile, batch: Profile) -> Iterator[tuple[Measure, Sample, Sample]]:
    for index in range(training.appearance.values.shape[1]):
        yield APPEARANCE[index], training.appearance.column(index), batch.appearance.column(index)
    yield FAMILIARITY, training.familiarity, batch.familiarity


def _of_measure(
    measure: Measure, change: Change, sign: int, training: Sample, batch: Sample
) -> Difference | None:
    """Either the whole batch has shifted, or a part of it lies beyond the training images."""
    usual, now = sign * training.values, sign * batch.values
    medians = float(np.median(training.values)), float(np.median(batch.values))
    least = measure.least * (abs(medians[0]) if measure.relative else 1)
    order = np.argsort(-now, kind="stable")

    limit = max(float(np.quantile(usual, 1 - TAIL)), sign * medians[0] + least)
    beyond = now > limit

    # Mann and Whitney's test, at the samples' effective sizes.
    shift = float(mannwhitneyu(now, usual, method="asymptotic").statistic) / (len(now) * len(usual))
    m, n = training.separate, batch.separate
    p_value = float(ndtr((0.5 - shift) / math.sqrt((m + n + 1) / (12 * m * n))))
    if p_value < ALPHA and shift >= LEAST_SHIFT and sign * (medians[1] - medians[0]) > least:
        before, typical = _apart(*medians)
        message = (
            f"The images are {change.words}: their {measure.name} is typically {typical}, "
            f"against {before} in training."
        )
        return Difference(
            change.kind, message, *medians, p_value, order, measure, beyond.mean() > 0.5
        )

    p_value = shares_differ(Sample(usual > limit, m), Sample(beyond, n), "less")
    if p_value < ALPHA and beyond.mean() >= LEAST_IN_TAIL:
        message = (
            f"{_so_many(beyond.sum(), len(now))} {change.words}: their {measure.name} is "
            f"{'above' if sign > 0 else 'below'} {_apart(sign * limit, medians[0])[0]}, as it is "
            f"for {percent(float((usual > limit).mean()))} of the training images."
        )
        images = order[: beyond.sum()]
        return Difference(change.kind, message, *medians, p_value, images, measure, is_new=True)
    return None


def _of_mix(training: Sample, batch: Sample, classes: Sequence[str]) -> Iterator[Difference]:
    """The class whose share of the answers has changed most clearly, if any has."""
    found = []
    for label, name in enumerate(classes):
        usual = Sample(having(training.values, label), training.separate)
        now = Sample(having(batch.values, label), batch.separate)
        shares = float(usual.values.mean()), float(now.values.mean())
        if abs(shares[1] - shares[0]) < LEAST_CHANGE_OF_MIX:
            continue
        if (p_value := shares_differ(usual, now, "two-sided")) < 2 * ALPHA / len(classes):
            message = (
                f"The mix of classes differs: {percent(shares[1])} of the images are read as "
                f"'{name}', against {percent(shares[0])} in training."
            )
            images = np.argsort(~now.values, kind="stable")  # A mix belongs to the whole batch.
            found.append(Difference("class_mix", message, *shares, p_value, images))
    # Where one class grows at another's cost, report the class that grew.
    yield from sorted(found, key=lambda mix: (mix.batch < mix.training, mix.p_value))[:1]


def _so_many(count: int, of: int) -> str:
    if count == of:
        return "The image is" if of == 1 else f"All {of:,} images are"
    return f"{count:,} of the {of:,} images {'is' if count == 1 else 'are'}"


def _apart(first: float, second: float) -> tuple[str, str]:
    """With as many decimals as it takes to tell them apart, and from a rounded 1."""
    for digits in range(2, MOST_DIGITS + 1):
        if len({round(x, digits) for x in (first, second, 1.0)}) == len({first, second, 1.0}):
            break
    return f"{first:.{digits}f}", f"{second:.{digits}f}"


def shares_differ(first: Sample, second: Sample, alternative: str) -> float:
    """Fisher's exact test of two samples of events, at their effective sizes."""
    hits = [round(sample.values.mean() * sample.separate) for sample in (first, second)]
    table = [hits, [first.separate - hits[0], second.separate - hits[1]]]
    return float(fisher_exact(table, alternative).pvalue)
