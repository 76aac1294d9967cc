"""`partwise drift`: whether a batch differs from the training images, and how."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from partwise.analysis.drift.differences import (
    Difference,
    camera_changes,
    find_differences,
    paired_samples,
    unfamiliar_images,
)
from partwise.analysis.drift.effects import FEW_IMAGES, Effect, Signs
from partwise.analysis.drift.results import Drift, DriftCause, Verdict
from partwise.analysis.unlabelled import named, read_images
from partwise.core.errors import InputError
from partwise.core.examples import having
from partwise.core.figures import Chart
from partwise.core.processes import ProcessGroup
from partwise.core.wording import argument, counted
from partwise.data.camera import Camera
from partwise.decision.abstention import NEVER
from partwise.inference.inputs import Pending
from partwise.report.illustration import thumbnail
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.appearance import FAMILIARITY, Measure, appearance
from partwise.training.diagnostics.profile import Profile, Sample

EXAMPLES = 6
BINS = 20
CLASSES_SHOWN = 12
HEADLINES: dict[Verdict, str] = {
    "all_unfamiliar": "All the images are unfamiliar",
    "drifted": "The batch has drifted",
    "too_few": "Too few images to tell",
    "harmless": "No drift that affects the answers",
    "no_drift": "No drift found",
}


def drift(
    bundle: ModelBundle, images: Sequence[Pending], processes: ProcessGroup, *, skip_bad: bool
) -> Drift:
    if (training := Profile.from_tensors(bundle.history.profile)) is None:
        raise InputError(
            "This model is from an earlier release, and keeps nothing to compare a batch with. "
            f"Train again on its data, giving this model to {argument('from_model')}, and use the "
            "new model.",
            kind="no_reference",
        )
    images = named(images)
    scored = read_images(bundle, images, processes, skip_bad=skip_bad, describe=appearance)
    images = [images[position] for position in scored.positions]
    distinct = len(set(scored.keys))
    batch = Profile.of_batch(bundle.decision, scored.described, scored.outputs, distinct)
    found = _differences(bundle, training, batch, scored.cameras.tolist())
    signs = Signs.of(bundle, training, batch, scored.outputs)
    moved = sum(abs(mix.batch - mix.training) for mix in found if mix.kind == "class_mix")
    judged = [(each, signs.effect(each, moved * len(images))) for each in found]
    judged.sort(key=lambda pair: not pair[1].affects_answers)
    verdict = _verdict(judged, batch)
    return Drift(
        model_id=bundle.config.model_id,
        images=len(images),
        drifted=verdict in ("all_unfamiliar", "drifted"),
        summary=_summary(verdict, training, batch),
        causes=tuple(_cause(*pair, images) for pair in judged),
        skipped=scored.failures,
        verdict=verdict,
        headline=HEADLINES[verdict],
        _draw=partial(_page, bundle, training, batch, [each for each, _ in judged], images),
    )


def _differences(
    bundle: ModelBundle, training: Profile, batch: Profile, cameras: Sequence[Camera]
) -> list[Difference]:
    """The camera's settings first, since they may explain the rest. Then the clearest."""
    config, limit = bundle.config, bundle.decision.abstention.min_familiarity
    if limit == NEVER:  # A model that rejects nothing still has images that it doesn't know.
        limit = float(training.familiarity.values.min())
    limit = min(limit, 1.0)  # as the profiles' familiarity is
    found = find_differences(training, batch, config.classes)
    if unfamiliar := list(unfamiliar_images(training.familiarity, batch.familiarity, limit)):
        found = unfamiliar + [each for each in found if each.measure is not FAMILIARITY]
    of_camera = camera_changes(config.cameras, cameras, training, batch) if config.cameras else ()
    return [*of_camera, *sorted(found, key=lambda difference: difference.p_value)]


def _verdict(judged: Sequence[tuple[Difference, Effect]], batch: Profile) -> Verdict:
    count = len(batch.labels.values)
    if any(found.is_beyond_limit and len(found.images) == count for found, _ in judged):
        return "all_unfamiliar"
    if any(effect.affects_answers for _, effect in judged):
        return "drifted"
    is_open = any(effect.affects_answers is None for _, effect in judged)
    if is_open or batch.labels.separate < FEW_IMAGES:
        return "too_few"
    return "harmless" if judged else "no_drift"


def _cause(found: Difference, effect: Effect, images: Sequence[Pending]) -> DriftCause:
    paths = tuple(images[index].path or "" for index in found.images[:EXAMPLES])
    figures = found.training, found.batch, found.p_value
    return DriftCause(found.kind, found.message, *figures, paths, *effect)


def _summary(verdict: Verdict, training: Profile, batch: Profile) -> str:
    count, separate = len(batch.labels.values), batch.labels.separate
    subject = f"This batch of {counted(count, 'image')}"
    if verdict == "too_few" and separate >= FEW_IMAGES:
        return (
            f"Some of these {count:,} images differ from the training images, but too few to tell "
            "whether the answers are affected."
        )
    if verdict == "too_few":
        held = counted(separate, "image" if separate == count else "distinct image")
        return f"This batch has {held}, too few to detect drift. Use at least {FEW_IMAGES}."
    if verdict == "all_unfamiliar":
        return f"No image in this batch of {count:,} is like the training images."
    if verdict == "drifted":
        return f"{subject} differs from the training images in a way that affects the answers."
    summary = (
        f"{subject} differs from the training images, but the answers seem unaffected."
        if verdict == "harmless"
        else f"{subject} shows no clear difference from the training images."
    )
    if training.labels.separate < FEW_IMAGES:
        summary += (
            f" Drift may be missed, since the model has under {FEW_IMAGES} validation images to "
            "compare with."
        )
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
    for difference, cause in zip(found, result.causes, strict=True):
        examples = (images[index] for index in difference.images[:EXAMPLES])
        pictures = [(image.path, thumbnail(image, config.preprocessing)) for image in examples]
        causes.append((cause, difference.measure and charts.get(difference.measure), pictures))
    changed, labels = {difference.measure for difference in found}, range(len(config.classes))
    usual = np.array([having(training.labels.values, label).mean() for label in labels])
    now = np.array([having(batch.labels.values, label).mean() for label in labels])
    order = np.argsort(-abs(now - usual), kind="stable")[:CLASSES_SHOWN]
    return render(
        "analysis/drift/drift.html",
        drift=result,
        causes=causes,
        few_images=FEW_IMAGES,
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
