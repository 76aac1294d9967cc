"""Which raw values of deep images mean black and white.

One range serves the whole data set. Stretching each image by itself would erase brightness,
which may be the very signal to classify.
"""

from typing import NamedTuple, Self

import numpy as np

from partwise.core.notices import warn
from partwise.core.wording import argument
from partwise.data.picture import Picture, ValueRange
from partwise.data.roi import Roi

_EIGHT_BITS: ValueRange = (0.0, 255.0)
_SIXTEEN_BITS: ValueRange = (0.0, 65535.0)
_UNIT: ValueRange = (0.0, 1.0)
_USUAL_WHITES = (255.0, 1023.0, 4095.0, 16383.0, 65535.0)  # 8, 10, 12, 14 and 16 bits
_TOLERATED_OVERSHOOT = 0.1


class Levels(NamedTuple):
    """Statistics of an image deeper than 8 bits, from which its range is chosen."""

    darkest: float
    brightest: float
    is_float: bool
    looks_8_bit: bool
    """Whether these are 8-bit values in a wider type, as after `astype(np.float32)`."""
    is_whole: bool

    @classmethod
    def of(cls, picture: Picture, roi: Roi | None = None) -> Self:
        pixels, is_float = picture.pixels, picture.pixels.dtype.kind == "f"
        if roi and (inside := roi.stretched(*pixels.shape[:2])).any():
            pixels = pixels[inside]
        extremes = np.array([pixels.min(), pixels.max()], float)
        if picture.is_overview:
            extremes = np.array(picture.unpadded_extremes)
        darkest, brightest = extremes.clip(*picture.unpadded_extremes or extremes).tolist()
        if not is_float:
            may_be_8_bit = picture.depth_is_unknown and brightest <= 255
            return cls(darkest, brightest, False, may_be_8_bit, True)
        # Resizing and noise overshoot a little. Standardised values reach far below zero.
        fits = darkest >= -_TOLERATED_OVERSHOOT * brightest
        fits &= 2 <= brightest <= 255 * (1 + _TOLERATED_OVERSHOOT) and picture.depth_is_unknown
        is_whole = fits and np.array_equal(pixels, pixels.round())
        # The mean tells an image of 0 to 255 from one of 0 to 1 with a few hot pixels.
        return cls(darkest, brightest, True, is_whole or bool(fits and pixels.mean() > 1), is_whole)

    def range(self, chosen: ValueRange | None) -> ValueRange:
        """Black and white for this image, given the range chosen in training."""
        return self._effective_range(chosen) or default_range(self.is_float)

    def misfit(self, chosen: ValueRange | None) -> str | None:
        return misfit(self.darkest, self.brightest, self.is_float, self._effective_range(chosen))

    def _effective_range(self, chosen: ValueRange | None) -> ValueRange | None:
        # With a chosen range, small values are a dark image. But whole numbers over 1 can't be
        # meant for the range 0 to 1.
        is_free = chosen is None or (chosen == _UNIT and self.is_whole and self.brightest > 1)
        return _EIGHT_BITS if self.looks_8_bit and is_free else chosen


def range_of(picture: Picture, chosen: ValueRange | None, roi: Roi | None = None) -> ValueRange:
    """The values of black and white in any picture, given the range chosen in training."""
    return picture.fixed_range or Levels.of(picture, roi).range(chosen)


def checked_range(picture: Picture, chosen: ValueRange | None, roi: Roi | None) -> ValueRange:
    """`range_of`, with a warning if that range spoils the picture."""
    if picture.fixed_range:
        return picture.fixed_range
    levels = Levels.of(picture, roi)
    if effect := levels.misfit(chosen):
        warn("out_of_range", f"In {picture.name}, {effect}")
    return levels.range(chosen)


def default_range(is_float: bool) -> ValueRange:
    """The range of a deep image's type, used when training chose none."""
    return _UNIT if is_float else _SIXTEEN_BITS


def choose_range(levels: np.ndarray) -> ValueRange | None:
    """The data set's range, from an array with a row of `Levels` for each deep image."""
    extremes, (is_float, looks_8_bit) = levels[:, :2], levels[:, 2:4].T.astype(bool)
    of_floats = _covering(extremes[is_float], is_float=True) if is_float.any() else None
    if of_floats in (None, _UNIT) and not is_float.all():
        if looks_8_bit[~is_float].all():
            return of_floats  # The integers are as good as 8-bit images.
        if of_floats and _covering(extremes[~is_float], is_float=False) == _SIXTEEN_BITS:
            return None  # No single range suits both, but each type's default does.
    return _covering(extremes, is_float=bool(is_float.any())) if len(levels) else None


def _covering(extremes: np.ndarray, *, is_float: bool) -> ValueRange:
    darkest, brightest = float(extremes.min()), float(extremes.max())
    if is_float and darkest >= -0.001 and 1 / 16 < brightest <= 1.001:
        return _UNIT
    for white in _USUAL_WHITES:
        if darkest >= 0 and brightest <= white and (not is_float or brightest > white / 4):
            return 0.0, white
    if darkest == brightest:
        return min(darkest, 0.0), max(brightest, 1.0)
    return darkest, brightest


def misfit(
    darkest: float, brightest: float, is_float: bool, chosen: ValueRange | None
) -> str | None:
    """What the range would do to a deep image with these extremes, if it would spoil it."""
    black, white = chosen or default_range(is_float)
    span = white - black
    margin = _TOLERATED_OVERSHOOT * span
    # A range chosen from the data rightly leaves some images dark. An assumed one may be wrong.
    too_dark = black + span / (255 if chosen else 16)
    if darkest < black - margin or brightest > white + margin:
        effect = "is clipped"
    elif darkest < brightest <= too_dark:
        effect = "turns almost black"
    else:
        return None
    return (
        f"the values go from {darkest:g} to {brightest:g}. With {black:g} read as black and "
        f"{white:g} as white, the image {effect}, and detail is lost. Rescale it, or train with a "
        f"{argument('value_range')} that fits it."
    )
