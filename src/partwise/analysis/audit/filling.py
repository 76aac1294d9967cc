"""What takes the place of a hidden box."""

from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2

from partwise.backbones.grid import region_index
from partwise.core.classifier import Region
from partwise.core.examples import Examples

DONORS = 24
RIM = 6  # The pixels around a box by which a patch is chosen, and over which it fades out.

Fill = Callable[[Tensor, Iterable[Region], int], Tensor]
"""From pixels (channels × H × W), regions of them and their row, to a copy with those hidden."""


def mean_colour(pixels: Tensor, regions: Iterable[Region], _row: int) -> Tensor:
    hidden, colour = pixels.clone(), pixels.mean((1, 2), keepdim=True)
    for region in regions:
        hidden[region_index(region, pixels.shape[1:])] = colour
    return hidden


class NormalPatches:
    """Fills a box with the patch of a good part that best continues what lies around the box.

    To a model that knows what is normal, a flat patch is one more defect.
    """

    def __init__(self, donors: Tensor, rows: np.ndarray, clusters: np.ndarray) -> None:
        """`clusters` are indexed by rows, so that no image is mended with a copy of itself."""
        self._donors, self._rows, self._clusters = donors, rows, clusters
        grey = donors.mean(1)
        self._spectra, self._spectra_of_squares = rfft2(grey), rfft2(grey.square())

    @classmethod
    def sampled_from(cls, good_parts: Examples, clusters: np.ndarray) -> Self:
        donors = good_parts.in_tiles().sample(DONORS)
        return cls(donors.pixels[donors.rows], donors.rows, clusters)

    def __call__(self, pixels: Tensor, regions: Iterable[Region], row: int) -> Tensor:
        is_itself = torch.from_numpy(self._clusters[self._rows] == self._clusters[row])
        if is_itself.all():
            return mean_colour(pixels, regions, row)
        hidden, boxes = pixels.clone(), [region_index(box, pixels.shape[1:]) for box in regions]
        is_known = torch.ones_like(pixels[:1])
        for box in boxes:
            is_known[box] = 0
        for box in boxes:
            window, opacity = _around(box, pixels)
            patch = self._best_patch(hidden[window], is_known[window][0], is_itself)
            hidden[window], is_known[box] = hidden[window].lerp(patch, opacity), 1
        return hidden

    def _best_patch(self, target: Tensor, is_known: Tensor, is_excluded: Tensor) -> Tensor:
        """With the least squared difference over the known pixels, once their means are equal."""
        size, (height, width) = self._donors.shape[2:], is_known.shape
        grey, known = target.mean(0) * is_known, is_known.sum().clamp_min(1)
        mask, values = (rfft2(kernel, size).conj() for kernel in (is_known, grey))
        # Sums over the known pixels for every donor and place at once, up to a constant.
        squares = irfft2(self._spectra_of_squares * mask - 2 * self._spectra * values, size)
        offsets = irfft2(self._spectra * mask, size) - grey.sum()
        errors = squares - offsets.square() / known
        errors = errors[:, : size[0] - height + 1, : size[1] - width + 1]
        errors[is_excluded] = torch.inf
        donor, top, left = np.unravel_index(int(errors.argmin()), errors.shape)
        patch = self._donors[donor, :, top : top + height, left : left + width]
        # The median, since a defect may reach into the rim.
        shift = (target - patch).where(is_known > 0, torch.nan).flatten(1).nanmedian(1).values
        return (patch + shift.nan_to_num()[:, None, None]).clamp(0, 1)


def _around(box: tuple[slice, ...], pixels: Tensor) -> tuple[tuple[slice, ...], Tensor]:
    """The box with its rim, and an opacity that is 1 in the box and falls across the rim."""
    window, ramps = [slice(None)], []
    for side, length in zip(box[1:], pixels.shape[1:], strict=True):
        window.append(slice(max(0, side.start - RIM), min(length, side.stop + RIM)))
        places = torch.arange(window[-1].start, window[-1].stop)
        outside = (places - places.clamp(side.start, side.stop - 1)).abs()
        ramps.append(1 - outside / (RIM + 1))
    return tuple(window), torch.outer(*ramps)
