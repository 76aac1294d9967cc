"""Two-sample tests for drift. A difference must be significant, and large enough to matter."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import fisher_exact, mannwhitneyu

from partwise.core.examples import having
from partwise.core.wording import counted, percent
from partwise.training.diagnostics.appearance import APPEARANCE, FAMILIARITY, Change, Measure
from partwise.training.diagnostics.profile import Profile, Sample

FALSE_ALARMS = 0.02  # The false positive rate, at most, for a batch like the training images.
# Bonferroni's correction: each change has two tests, and the mix of classes counts as two more.
ALPHA = FALSE_ALARMS / (2 * (2 * len(APPEARANCE) + 1) + 2)
LEAST_SHIFT = 0.7  # The AUC between the batch and the training images. 0.5 is no shift.
TAIL, LEAST_IN_TAIL = 0.02, 0.1
LEAST_CHANGE_OF_MIX = 0.1


@dataclass(frozen=True)
class Difference:
    """`images` are positions in the batch, the most telling first. The mix has no `measure`."""

    kind: str
    message: str
    training: float
    batch: float
    p_value: float
    images: np.ndarray
    measure: Measure | None = None


def find_differences(training: Profile, batch: Profile, classes: Sequence[str]) -> list[Difference]:
    """The smallest p-value first."""
    found = [*_of_mix(training.labels, batch.labels, classes)]
    for measure, usual, now in paired_samples(training, batch):
        for sign, change in ((-1, measure.lower), (1, measure.higher)):
            if change and (difference := _of_measure(measure, change, sign, usual, now)):
                found.append(difference)
    return sorted(found, key=lambda difference: difference.p_value)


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

    # Mann and Whitney's test, at the samples' effective sizes.
    shift = float(mannwhitneyu(now, usual, method="asymptotic").statistic) / (len(now) * len(usual))
    m, n = training.separate, batch.separate
    p_value = float(ndtr((0.5 - shift) / math.sqrt((m + n + 1) / (12 * m * n))))
    if p_value < ALPHA and shift >= LEAST_SHIFT and sign * (medians[1] - medians[0]) > least:
        message = (
            f"The images are {change.words}: their {measure.name} is typically {medians[1]:.2f}, "
            f"against {medians[0]:.2f} in training."
        )
        return Difference(change.kind, message, *medians, p_value, order, measure)

    limit = max(float(np.quantile(usual, 1 - TAIL)), sign * medians[0] + least)
    beyond = now > limit
    p_value = _shares_differ(Sample(usual > limit, m), Sample(beyond, n), "less")
    if p_value < ALPHA and beyond.mean() >= LEAST_IN_TAIL:
        message = (
            f"{beyond.sum():,} of the {counted(len(now), 'image')} are {change.words}: their "
            f"{measure.name} is {'above' if sign > 0 else 'below'} {sign * limit:.2f}, as it is "
            f"for {percent(float((usual > limit).mean()))} of the training images."
        )
        return Difference(change.kind, message, *medians, p_value, order[: beyond.sum()], measure)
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
        if (p_value := _shares_differ(usual, now, "two-sided")) < 2 * ALPHA / len(classes):
            message = (
                f"The mix of classes differs: {percent(shares[1])} of the images are read as "
                f"'{name}', against {percent(shares[0])} in training."
            )
            images = np.flatnonzero(now.values)
            found.append(Difference("class_mix", message, *shares, p_value, images))
    # Where one class grows at another's cost, report the class that grew.
    yield from sorted(found, key=lambda mix: (mix.batch < mix.training, mix.p_value))[:1]


def _shares_differ(first: Sample, second: Sample, alternative: str) -> float:
    """Fisher's exact test of two samples of events, at their effective sizes."""
    hits = [round(sample.values.mean() * sample.separate) for sample in (first, second)]
    table = [hits, [first.separate - hits[0], second.separate - hits[1]]]
    return float(fisher_exact(table, alternative).pvalue)
