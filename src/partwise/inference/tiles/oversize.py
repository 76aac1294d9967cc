"""The warning for a large image that is answered whole."""

from math import prod, sqrt

from partwise.core.console import log
from partwise.core.wording import argument
from partwise.inference.engine import InputImage
from partwise.inference.postprocessor import TrainingSize

TIMES_TYPICAL, TIMES_LARGEST = 3, 1.5  # by the side of a square of the same area


class OversizeWarning:
    """Given once, since a folder has either none of those images or many."""

    def __init__(self, trained_on: TrainingSize | None) -> None:
        self._trained_on = trained_on

    def check(self, image: InputImage) -> None:
        if self._trained_on is None:
            return
        side, typical = sqrt(prod(image.size)), self._trained_on.typical
        if side >= max(TIMES_TYPICAL * typical, TIMES_LARGEST * self._trained_on.largest):
            self._trained_on = None
            log.warning(
                "%s is %s × %s pixels, %.0f times as large a side as the training images. It is "
                "shrunk whole, so what is in one part of it may be lost. If it shows more than "
                "they do, and not the same in more detail, pass %s.",
                *(image.path or "An image", *(f"{one:,}" for one in image.size), side / typical),
                argument("tile", typical),
            )
