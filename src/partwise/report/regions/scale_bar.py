"""A bar of a round length, to go with a picture."""

from math import floor, log10
from typing import NamedTuple, Self

LONGEST = 0.3  # of the picture's width
_MICRONS_IN = {"m": 1e6, "mm": 1e3, "µm": 1.0, "nm": 1e-3}


class ScaleBar(NamedTuple):
    share: float  # of the picture's width
    text: str

    @classmethod
    def of(cls, width: int, microns_per_pixel: float | None) -> Self:
        """For a picture that shows this many of the image's pixels across."""
        whole = width * (microns_per_pixel or 1)
        room = LONGEST * whole if microns_per_pixel else max(LONGEST * whole, 1)
        decade = 10.0 ** floor(log10(room))
        length = decade * max((step for step in (2, 5) if step * decade <= room), default=1)
        if not microns_per_pixel:
            return cls(length / whole, f"{length:,.0f} px")
        unit = next((unit for unit, microns in _MICRONS_IN.items() if length >= microns), "nm")
        return cls(length / whole, f"{length / _MICRONS_IN[unit]:g} {unit}")
