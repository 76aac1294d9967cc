"""Which raw values of deep images mean black and white.

One range serves the whole data set. Stretching each image by itself would erase brightness,
which may be the very signal to classify.
"""

import numpy as np

from partwise.data.picture import ValueRange

_SIXTEEN_BITS: ValueRange = (0.0, 65535.0)
_UNIT: ValueRange = (0.0, 1.0)
_USUAL_WHITES = (255.0, 1023.0, 4095.0, 16383.0, 65535.0)  # 8, 10, 12, 14 and 16 bits
_TOLERATED_OVERSHOOT = 0.1


def own_range(is_float: bool) -> ValueRange:
    """The range of a deep image's type, for want of a chosen one."""
    return _UNIT if is_float else _SIXTEEN_BITS


def choose_range(extremes: np.ndarray, is_float: np.ndarray) -> ValueRange | None:
    """Choose from each deep image's darkest and brightest value (N × 2)."""
    if not len(extremes):
        return None
    if is_float.any() and not is_float.all():
        of_floats = _covering(extremes[is_float], is_float=True)
        if (of_floats, _covering(extremes[~is_float], is_float=False)) == (_UNIT, _SIXTEEN_BITS):
            return None  # No one range suits both, and each type's own does.
    return _covering(extremes, is_float=bool(is_float.any()))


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
    black, white = chosen or own_range(is_float)
    span = white - black
    margin = _TOLERATED_OVERSHOOT * span
    # A range chosen from the data rightly leaves some images dark. An assumed one may be wrong.
    too_dark = black + span / (256 if chosen else 16)
    if darkest < black - margin or brightest > white + margin:
        effect = "is clipped"
    elif darkest < brightest < too_dark:
        effect = "turns almost black"
    else:
        return None
    return (
        f"has values from {darkest:g} to {brightest:g}, so it {effect} in the range {black:g} to "
        f"{white:g}. Convert it to that range, or train with --range LO HI."
    )
