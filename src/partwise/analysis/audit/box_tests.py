"""Both tests of the boxes, for each class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from partwise.analysis.audit.boxes import top_boxes
from partwise.analysis.audit.faithfulness import hide_boxes, measure_faithfulness, sample_by_label
from partwise.analysis.audit.masks import Masks, read_mask
from partwise.analysis.audit.pictures import Shot, hits_and_misses
from partwise.analysis.audit.pointing import aim, measure_pointing
from partwise.analysis.audit.results import Faithfulness, Pointing
from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.data.names import is_normal_name
from partwise.decision.base import Decision
from partwise.store.bundle import ModelBundle

CLASSES_SHOWN = 8


@dataclass(frozen=True)
class BoxTests:
    faithfulness: Faithfulness
    pointing: Pointing | None
    judged: list[str]  # the classes that have something to point at
    masked: list[str]  # the classes that have a mask with something on it
    shots: dict[str, list[Shot]]  # for the classes with the weakest boxes, the weakest first
    caveats: list[Notice]


def run_box_tests(
    bundle: ModelBundle, data: PreparedData, unseen: Examples, masks: Masks
) -> BoxTests:
    config, engine, classes = bundle.config, bundle.engine, bundle.config.classes
    images = list(top_boxes(engine.classifier, config.decision, unseen))
    given, aims, with_object = {(boxed.row, boxed.label): boxed for boxed in images}, [], set()
    for (row, label), file in masks.items():
        if (mask := read_mask(file)).any():
            with_object.add(label)
            if boxed := given.get((row, label)):
                aims.append(aim(boxed, mask, config.input_shape[1:]))
    masked = [classes[label] for label in sorted(with_object)]
    pointing = measure_pointing(aims, classes, data.dataset.groups) if masks else None

    hidings = hide_boxes(engine.scores, unseen.pixels, sample_by_label(images), config.decision)
    plain = _without_object(config.decision, unseen, masked)
    faithfulness = measure_faithfulness(hidings, classes, plain)

    def soundness(name: str) -> tuple[float, bool, float]:
        own, pointed = faithfulness.per_class[name], pointing and pointing.per_class.get(name)
        overlap = pointed.overlap.share if pointed and pointed.overlap else 1
        return overlap, bool(own.passed), own.evidence_drop or 0

    shown = sorted((name for name in faithfulness.per_class if name not in plain), key=soundness)
    shots = {
        name: list(hits_and_misses(data, classes.index(name), aims, hidings, masks))
        for name in shown[:CLASSES_SHOWN]
    }
    judged = [name for name in classes if name not in plain]
    notices = _unmasked(config.decision, unseen, masks)
    return BoxTests(faithfulness, pointing, judged, masked, shots, list(notices))


def _without_object(decision: Decision, unseen: Examples, masked: list[str]) -> set[str]:
    """Classes that are known by what they lack: the normal one, or the only one with no masks."""
    if decision.targets.normal is not None:
        return {decision.targets.normal}
    tested = [decision.classes[label] for label in unseen.classes()]
    if masked and not decision.multi_label and len(bare := set(tested) - set(masked)) == 1:
        return bare
    return set(filter(is_normal_name, decision.classes)) - set(masked)


def _unmasked(decision: Decision, unseen: Examples, masks: Masks) -> Iterator[Notice]:
    has_object = np.arange(len(decision.classes)) != decision.normal
    needing = unseen.rows[(decision.as_answers(unseen.labels.numpy()) & has_object).any(axis=1)]
    if masks and (without := len(set(needing.tolist()) - {row for row, _ in masks})):
        message = f"{without:,} of {len(needing):,} images have no mask."
        yield Notice("no_mask", message, severity="minor")
