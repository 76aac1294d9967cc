"""Both tests of the boxes for each class, with pictures of some hits and misses."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation

from partwise.analysis.audit.boxes import top_boxes
from partwise.analysis.audit.faithfulness import (
    LEAST_DROP,
    Occlusion,
    hide_boxes,
    measure_faithfulness,
    sample_by_label,
)
from partwise.analysis.audit.filling import Fill, NormalPatches, mean_colour
from partwise.analysis.audit.objects import boxless_classes, classes_without_object
from partwise.analysis.audit.pointing import MaskMatch, aim, measure_pointing
from partwise.analysis.audit.results import Faithfulness, Pointing
from partwise.backbones.preparation import PreparedData
from partwise.core.classifier import Region
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.data.marks import Mark
from partwise.decision.base import Decision
from partwise.store.bundle import ModelBundle

SIDE = 640
EXAMPLES_EACH = 3
BOX_COLOUR, MASK_COLOUR = "#00b7ff", "#ffd400"  # Both show on dark and on grey parts.
CLASSES_SHOWN = 8

Masks = Mapping[tuple[int, int], Mark]  # by an image's row and one of its labels


@dataclass(frozen=True)
class BoxExample:
    image: Image.Image
    path: str
    is_hit: bool
    badge: str
    caption: str


@dataclass(frozen=True)
class BoxTests:
    faithfulness: Faithfulness
    pointing: Pointing | None
    judged: list[str]  # the classes that have something to point at
    boxless: list[str]  # those of them that the model gives without a box
    masked: list[str]  # the classes that have a mask with something on it
    examples: dict[str, list[BoxExample]]  # of the classes with the weakest boxes, weakest first
    notices: list[Notice]


def run_box_tests(bundle: ModelBundle, data: PreparedData, unseen: Examples) -> BoxTests:
    config, engine, classes = bundle.config, bundle.engine, bundle.config.classes
    decision = config.decision
    images = list(top_boxes(engine.classifier, decision, unseen))
    given = {(boxed.row, boxed.counts_as): boxed for boxed in images}
    masks = _masks(data, unseen, classes)
    matches = [
        aim(given[answer], mark.draw(), _cells(unseen, answer[0], config.input_shape[1:]))
        for answer, mark in masks.items()
        if answer in given
    ]
    masked = [classes[label] for label in sorted({label for _, label in masks})]
    pointing = measure_pointing(matches, classes, data.dataset.groups) if masks else None

    tested = [classes[label] for label in unseen.classes()]
    boxless = boxless_classes(images, classes)
    unjudged = classes_without_object(decision, tested, masked, boxless)
    fill = _fill(decision, data, unseen)
    occlusions = hide_boxes(engine.scores_with, unseen, sample_by_label(images), decision, fill)
    faithfulness = measure_faithfulness(occlusions, classes, unjudged)

    def box_quality(name: str) -> tuple[float, bool, float]:
        hidden, pointed = faithfulness.per_class[name], pointing and pointing.per_class.get(name)
        overlap = pointed.overlap.share if pointed and pointed.overlap else 1
        return overlap, bool(hidden.passed), hidden.evidence_drop or 0

    # No image need be `unusual`, so the model has to prove that label only if one is.
    expected = {*decision.train_classes, *tested} - unjudged or set(classes) - unjudged
    judged = [name for name in classes if name in expected]
    shown = sorted(
        (name for name in faithfulness.per_class if name not in unjudged), key=box_quality
    )
    examples = {
        name: list(hits_and_misses(data, classes.index(name), matches, occlusions, masks))
        for name in shown[:CLASSES_SHOWN]
    }
    notices = list(_unmasked(unseen, masks, classes, unjudged))
    boxless = [name for name in boxless if name in expected]
    return BoxTests(faithfulness, pointing, judged, boxless, masked, examples, notices)


def _fill(decision: Decision, data: PreparedData, unseen: Examples) -> Fill:
    if decision.normal is None:
        return mean_colour
    # Without any good part, the defective ones will do: most of each is normal.
    good_parts = data.readable.of_class(decision.normal) or unseen
    return NormalPatches.sampled_from(good_parts, data.clusters)


def _cells(examples: Examples, row: int, of_tile: Sequence[int]) -> list[float]:
    """The rows and columns of cells that would cover an image."""
    left, top, right, bottom = examples.in_image(row, (0, 0, 1, 1))
    return [of_tile[0] / (bottom - top), of_tile[1] / (right - left)]


def _masks(data: PreparedData, unseen: Examples, classes: Sequence[str]) -> Masks:
    dataset, rows, found = data.dataset, unseen.rows.tolist(), {}
    for at, label in unseen.mask(len(classes)).nonzero().tolist():
        mark = dataset.marks[rows[at]] if dataset.marks else None
        if mark := mark.of(classes[label]) if mark and dataset.multi_label else mark:
            found[rows[at], label] = mark
    return found


def _unmasked(
    unseen: Examples, masks: Masks, classes: Sequence[str], unjudged: Collection[str]
) -> Iterator[Notice]:
    has_object = [name not in unjudged for name in classes]
    needing = unseen.rows[unseen.mask(len(classes)).numpy()[:, has_object].any(axis=1)]
    if masks and (without := len(set(needing.tolist()) - {row for row, _ in masks})):
        message = (
            f"{without:,} of {len(needing):,} images have no mask, so the place of their boxes "
            "was not checked."
        )
        yield Notice("no_mask", message, severity="minor")


def display_image(data: PreparedData, row: int) -> Image.Image:
    preprocessing = data.encoder.preprocessing
    return preprocessing.display(data.dataset.images.read(row, preprocessing.reduce_above), SIDE)


def hits_and_misses(
    data: PreparedData,
    label: int,
    matches: Sequence[MaskMatch],
    occlusions: Sequence[Occlusion],
    masks: Masks,
) -> Iterator[BoxExample]:
    """A few of each, misses first: by the masks if the class has any, otherwise by occlusion."""
    cases = [(match.boxed, match.overlaps, _place(match)) for match in matches]
    if not (by_mask := any(match.boxed.counts_as == label for match in matches)):
        cases = [(test.boxed, test.passed, _effect(test)) for test in occlusions]
    for is_hit in (False, True):
        alike = [case for case in cases if case[0].counts_as == label and case[1] == is_hit]
        # Evenly spaced, since neighbouring files often show the same object.
        for boxed, _, words in alike[:: max(1, len(alike) // EXAMPLES_EACH)][:EXAMPLES_EACH]:
            mask = masks[boxed.row, label].draw() if by_mask else None
            regions = boxed.regions[:1] if by_mask else boxed.regions
            image = _marked(display_image(data, boxed.row), regions, mask)
            yield BoxExample(image, data.dataset.images.name(boxed.row), is_hit, *words)


def _effect(test: Occlusion) -> tuple[str, str]:
    """A badge and a caption."""
    if not test.passed and test.drop < LEAST_DROP:
        return "weak boxes", "hiding them hardly affects the answer"
    if not test.passed:
        return "weak boxes", "not much better than random boxes"
    if test.drop > 1:
        return "boxes matter", "hiding them changes the answer"
    return "boxes matter", f"hiding them costs {test.drop:.0%} of the lead"


def _place(match: MaskMatch) -> tuple[str, str]:
    if not match.boxed.regions:
        return "no box", ""
    return "on the mask" if match.overlaps else "off the mask", ""


def _marked(image: Image.Image, regions: Sequence[Region], mask: np.ndarray | None) -> Image.Image:
    scale = SIDE / max(image.size)
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    if mask is not None:
        # Averaged in floats, so that a hairline crack survives the reduction.
        reduced = Image.fromarray(mask.astype(np.float32)).resize(image.size, Image.Resampling.BOX)
        around = binary_dilation(np.asarray(reduced) > 0, iterations=4)
        outline = binary_dilation(around, iterations=4) ^ around
        image.paste(MASK_COLOUR, mask=Image.fromarray(outline))
    draw = ImageDraw.Draw(image)
    for region in regions:
        draw.rectangle((np.array(region) * np.tile(image.size, 2)).tolist(), None, BOX_COLOUR, 5)
    return image
