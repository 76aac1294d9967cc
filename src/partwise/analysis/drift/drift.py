"""`partwise drift`: whether a batch differs from the training images, and how."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from partwise.analysis.drift.differences import Difference, find_differences, paired_samples
from partwise.analysis.drift.results import Drift, DriftCause
from partwise.analysis.unlabelled import named, read_images
from partwise.core.errors import InputError
from partwise.core.examples import having
from partwise.core.figures import Chart
from partwise.core.processes import ProcessGroup
from partwise.core.wording import argument, counted
from partwise.inference.inputs import Pending
from partwise.report.illustration import thumbnail
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.appearance import Measure, appearance
from partwise.training.diagnostics.profile import Profile, Sample

EXAMPLES = 6
FEW_IMAGES = 20
BINS = 20
CLASSES_SHOWN = 12


def drift(
    bundle: ModelBundle, images: Sequence[Pending], processes: ProcessGroup, *, skip_bad: bool
) -> Drift:
    if (training := Profile.from_tensors(bundle.history.profile)) is None:
        raise InputError(
            "This model is from an earlier release, and keeps nothing to compare a batch with. "
            f"Train on its data with {argument('from_model')} for one that does.",
            kind="no_reference",
        )
    images = named(images)
    scored = read_images(bundle, images, processes, skip_bad=skip_bad, describe=appearance)
    images = [images[position] for position in scored.positions]
    distinct = len(set(scored.keys))
    batch = Profile.of_batch(bundle.decision, scored.described, scored.outputs, distinct)
    found = find_differences(training, batch, bundle.config.classes)
    return Drift(
        model_id=bundle.config.model_id,
        images=len(images),
        drifted=bool(found),
        summary=_summary(found, training, batch),
        causes=tuple(_cause(difference, images) for difference in found),
        skipped=scored.failures,
        _draw=partial(_page, bundle, training, batch, found, images),
    )


def _cause(found: Difference, images: Sequence[Pending]) -> DriftCause:
    paths = tuple(images[index].path or "" for index in found.images[:EXAMPLES])
    return DriftCause(found.kind, found.message, found.training, found.batch, found.p_value, paths)


def _summary(found: Sequence[Difference], training: Profile, batch: Profile) -> str:
    subject = f"This batch of {counted(len(batch.labels.values), 'image')}"
    if found:
        return f"{subject} differs from the training images."
    summary = f"{subject} shows no clear difference from the training images."
    if min(batch.labels.separate, training.labels.separate) < FEW_IMAGES:
        summary += f" Drift may be missed with under {FEW_IMAGES} new or held-out training images."
    return summary


def _page(
    bundle: ModelBundle,
    training: Profile,
    batch: Profile,
    found: Sequence[Difference],
    images: Sequence[Pending],
    result: Drift,
) -> str:
    config = bundle.config
    charts = {
        measure: _chart(measure, usual, now)
        for measure, usual, now in paired_samples(training, batch)
        if usual.values.any() or now.values.any()  # Grey images have no colour.
    }
    causes = []
    for difference in found:
        examples = (images[index] for index in difference.images[:EXAMPLES])
        pictures = [(image.path, thumbnail(image, config.preprocessing)) for image in examples]
        causes.append((difference, difference.measure and charts.get(difference.measure), pictures))
    changed, labels = {difference.measure for difference in found}, range(len(config.classes))
    usual = np.array([having(training.labels.values, label).mean() for label in labels])
    now = np.array([having(batch.labels.values, label).mean() for label in labels])
    order = np.argsort(-abs(now - usual), kind="stable")[:CLASSES_SHOWN]
    return render(
        "analysis/drift/drift.html",
        drift=result,
        causes=causes,
        unchanged=[chart for measure, chart in charts.items() if measure not in changed],
        mix=[(config.classes[label], usual[label], now[label]) for label in order],
        classes=len(config.classes),
    )


def _chart(measure: Measure, training: Sample, batch: Sample) -> Chart:
    samples = {"this batch": batch.values, "training images": training.values}
    edges = np.histogram_bin_edges(np.concatenate(list(samples.values())).astype(float), BINS)
    series = {name: 100 * np.histogram(x, edges)[0] / len(x) for name, x in samples.items()}
    middles, title = (edges[:-1] + edges[1:]) / 2, measure.name.capitalize()
    return Chart(title, measure.meaning, measure.name, "images, in %", middles, series, steps=True)
