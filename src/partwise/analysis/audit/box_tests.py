"""Both tests of the boxes, for each class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from partwise.analysis.audit.boxes import label_boxes, top_boxes, with_threshold
from partwise.analysis.audit.faithfulness import hide_boxes, measure_faithfulness, sample_by_label
from partwise.analysis.audit.masks import read_mask
from partwise.analysis.audit.pictures import Shot, hits_and_misses
from partwise.analysis.audit.pointing import aim, measure_pointing
from partwise.analysis.audit.results import Faithfulness, Pointing
from partwise.backbones.preparation import PreparedData
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.data.names import NORMAL_NAMES, casefold
from partwise.store.bundle import ModelBundle
from partwise.store.config import Config

CLASSES_SHOWN = 8


@dataclass(frozen=True)
class BoxTests:
    faithfulness: Faithfulness
    pointing: Pointing | None
    masked: list[str]  # the classes that have a mask with something on it
    shots: dict[str, list[Shot]]  # for the classes with the weakest boxes, the weakest first
    caveats: list[Notice]


def run_box_tests(
    bundle: ModelBundle, data: PreparedData, unseen: Examples, masks: Mapping[int, Path]
) -> BoxTests:
    config, engine, classes = bundle.config, bundle.engine, bundle.config.classes
    if config.labelling:
        images = list(label_boxes(engine.classifier, unseen, config.labelling))
    else:
        images = list(top_boxes(engine.classifier, unseen, config.normal))

    def score(pixels: Tensor) -> Tensor:
        margins = bundle.margins(pixels)
        return with_threshold(margins) if config.labelling else margins

    aims, with_object = [], set()
    for boxed, label in zip(images, unseen.labels.tolist(), strict=True) if masks else ():
        if boxed.row in masks and (mask := read_mask(masks[boxed.row])).any():
            with_object.add(label)
            if boxed.label == label:
                aims.append(aim(boxed, mask, config.input_shape[1:]))
    masked = [classes[label] for label in sorted(with_object)]
    pointing = measure_pointing(aims, classes, data.dataset.groups) if masks else None

    hidings = hide_boxes(score, unseen.pixels, sample_by_label(images), config.normal)
    plain = _without_object(config, unseen, masked)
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
    needing = unseen if config.normal is None else unseen[unseen.labels != config.normal]
    return BoxTests(faithfulness, pointing, masked, shots, list(_unmasked(needing, masks)))


def _without_object(config: Config, unseen: Examples, masked: list[str]) -> set[str]:
    """Classes that are known by what they lack: the only one with no masks, or one so named."""
    if config.normal is not None:
        return {config.classes[config.normal]}
    tested = [config.classes[label] for label in unseen.classes()]
    if masked and len(bare := set(tested) - set(masked)) == 1:
        return bare
    return {name for name in config.classes if casefold(name) in NORMAL_NAMES} - set(masked)


def _unmasked(unseen: Examples, masks: Mapping[int, Path]) -> Iterator[Notice]:
    if masks and (without := len(set(unseen.rows.tolist()) - masks.keys())):
        yield Notice(
            "no_mask", f"{without:,} of {len(unseen):,} images have no mask.", severity="minor"
        )
