"""Pictures of boxes that hit and of boxes that miss, in each image's own shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation

from partwise.analysis.audit.boxes import Boxed
from partwise.analysis.audit.faithfulness import BOXES, LEAST_DROP, Hiding
from partwise.analysis.audit.masks import Masks, read_mask
from partwise.analysis.audit.pointing import Aim
from partwise.backbones.preparation import PreparedData
from partwise.core.classifier import Region

SIDE = 640
EACH = 3
BOX_COLOUR, MASK_COLOUR = "#00b7ff", "#ffd400"  # Both show on dark and on grey parts.


@dataclass(frozen=True)
class Shot:
    image: Image.Image
    path: str
    is_hit: bool
    caption: str


def picture(data: PreparedData, row: int) -> Image.Image:
    preprocessing = data.encoder.preprocessing
    return preprocessing.display(data.dataset.images.read(row, preprocessing.reduce_above), SIDE)


def hits_and_misses(
    data: PreparedData,
    label: int,
    aims: Sequence[Aim],
    hidings: Sequence[Hiding],
    masks: Masks,
) -> Iterator[Shot]:
    """A few of each, misses first: by the masks if the class has any, and otherwise by hiding."""
    cases: list[tuple[Boxed, bool, str]] = [
        (one.boxed, one.overlaps, _place(one)) for one in aims if one.boxed.label == label
    ]
    by_mask = bool(cases)
    cases = cases or [
        (one.boxed, one.passed, _effect(one)) for one in hidings if one.boxed.label == label
    ]
    for is_hit in (False, True):
        own = [case for case in cases if case[1] == is_hit]
        # Evenly spaced, since neighbouring files are often shots of one object.
        for boxed, _, caption in own[:: max(1, len(own) // EACH)][:EACH]:
            mask = read_mask(masks[boxed.row, label]) if by_mask else None
            image = _marked(
                picture(data, boxed.row), boxed.regions[: 1 if by_mask else BOXES], mask
            )
            yield Shot(image, data.dataset.images.name(boxed.row), is_hit, caption)


def _effect(hiding: Hiding) -> str:
    if not hiding.passed:
        return "hiding these does little" if hiding.drop < LEAST_DROP else "random boxes matter too"
    if hiding.drop > 1:
        return "hiding these changes the label"
    return f"hiding these costs {hiding.drop:.0%} of the gap"


def _place(aim: Aim) -> str:
    if not aim.boxed.regions:
        return "no box"
    return "on the mask" if aim.overlaps else "off the mask"


def _marked(image: Image.Image, regions: Sequence[Region], mask: np.ndarray | None) -> Image.Image:
    scale = SIDE / max(image.size)
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    if mask is not None:
        # Averaged in floats, so that a hairline crack survives the reduction.
        reduced = Image.fromarray(mask.astype(np.float32)).resize(image.size, Image.Resampling.BOX)
        around = binary_dilation(np.asarray(reduced) > 0, iterations=4)
        image.paste(
            MASK_COLOUR, mask=Image.fromarray(binary_dilation(around, iterations=4) ^ around)
        )
    draw = ImageDraw.Draw(image)
    for region in regions:
        draw.rectangle((np.array(region) * np.tile(image.size, 2)).tolist(), None, BOX_COLOUR, 5)
    return image
