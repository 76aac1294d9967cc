"""Sharp close-ups of a large image, whose picture on a page is too coarse to show a box."""

from contextlib import suppress

from PIL.Image import Image

from partwise.backbones.preprocessing import Preprocessing
from partwise.core.boxes import size_of
from partwise.core.errors import ImageError
from partwise.core.outputs import Outputs
from partwise.core.results import Box, Explanation
from partwise.data.large.overview import regions_of
from partwise.data.picture import ValueRange
from partwise.inference.engine import InputImage
from partwise.report.crops import window
from partwise.report.short_explanation import DEFECTS_LISTED

SIDE = 384

Detail = tuple[Box, Image]  # a box's surroundings, and their picture


def details_of(
    why: Explanation, image: InputImage, outputs: Outputs, value_range: ValueRange | None
) -> dict[Box, Detail]:
    """By the box of each reason and defect. Only a tiled model's image needs any."""
    if outputs.tiles is None:
        return {}
    tile = size_of(outputs.tiles[0][0].box)
    boxes = [item.box for item in why.evidence if item.box]
    boxes += [defect.box for defect in (why.defects or ())[:DEFECTS_LISTED]]
    found, shown = {}, Preprocessing(1, 1, 3, value_range)
    # Without them the page is only blurred, which is no reason to lose the explanation.
    with suppress(ImageError), regions_of(image.pixels) as source:
        for box in boxes:
            around = window(box, image.size, view=tile)
            part = source.read(around, max(1, max(size_of(around)) / SIDE))
            found[box] = around, shown.display(part, SIDE)
    return found
