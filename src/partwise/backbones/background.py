"""Finding, by the pixels, a plain background that the images of all classes have.

A backbone's cell on such a background still knows the lighting, and what lies elsewhere. Whatever
reads it can be accurate for the wrong reason.
"""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from partwise.backbones.grid import Size
from partwise.backbones.preprocessing import GREY
from partwise.core.examples import Examples

BLANK = 0.18  # The variation inside a cell, against that of its whole image.
SHADOW = 0.25  # A blank cell that is further from the background's colour is something else.
LEAST_OF_EDGE = 0.75  # in a class's typical image. A background surrounds its subject.
SPECK_CELLS = 2
LEAST_DUSTY = 0.1  # of each class's images. Specks that some class lacks may be the defects.
SAME_COLOUR = 0.1  # in each channel


def shared_background(examples: Examples, cells: Size) -> Tensor | None:
    """Which cells are background (N × rows × columns), if all classes have the same one.

    What lies outside a region of interest always is, and the region's edge stands for the image's.
    """
    inside, hidden = _region(examples, cells)
    if hidden.all():
        return None
    if (plain := _plain_surround(examples, inside, hidden)) is not None:
        return plain | hidden
    return hidden.repeat(len(examples), 1, 1) if hidden.any() else None


def has_plain_background(examples: Examples, cells: Size) -> bool:
    inside, hidden = _region(examples, cells)
    plain = None if hidden.all() else _plain_surround(examples, inside, hidden)
    return plain is not None and bool((plain & ~hidden).any())


def _region(examples: Examples, cells: Size) -> tuple[Tensor, Tensor]:
    """The pixels that the model sees, and the cells with none of them."""
    inside = (examples.pixels[examples.rows[:8]] != GREY).flatten(0, 1).any(0)
    return inside, ~F.adaptive_max_pool2d(inside[None].float(), cells)[0].bool()


def _plain_surround(examples: Examples, inside: Tensor, hidden: Tensor) -> Tensor | None:
    def backdrop(batch: Examples) -> tuple[Tensor, Tensor]:
        return _backdrop(batch.pixels[batch.rows], inside, hidden)

    blank, colours = examples.collect(8, backdrop)
    members = [examples.has(label) for label in examples.classes()]
    on_edge = blank[:, _edge(hidden)].float().mean(1)
    if not members or min(on_edge[rows].median() for rows in members) < LEAST_OF_EDGE:
        return None
    typical = torch.stack([colours[rows].nanmedian(0).values for rows in members])
    if (typical - typical.median(0).values).abs().max() > SAME_COLOUR:
        return None
    specks = ~blank & (
        F.avg_pool2d((~blank)[:, None].float(), 3, 1, 1)[:, 0] * 9 < SPECK_CELLS + 0.5
    )
    if min(specks[rows].any((1, 2)).float().mean() for rows in members) >= LEAST_DUSTY:
        blank = blank | specks
    # An image with nothing else in it has no subject to set a background off from.
    return blank & ~blank.all((1, 2), keepdim=True)


def _backdrop(pixels: Tensor, inside: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """The blank cells that reach the image's edge and have its colour, and that (N × channels).

    Other blank areas are part of the subject, and a faint mark on them may tell the class.
    """

    def cell_means(values: Tensor) -> Tensor:
        pool = partial(F.adaptive_avg_pool2d, output_size=(hidden.shape[0], hidden.shape[1]))
        return pool(values * inside) / pool(inside[None].float())

    means = cell_means(pixels)
    variances = (cell_means(pixels.square()) - means.square()).mean(1)
    overall = pixels[:, :, inside].var(2).mean(1)[:, None, None]
    blank = ((variances < BLANK**2 * overall) | hidden).numpy()
    outside = ~torch.from_numpy(np.stack([ndimage.binary_fill_holes(~image) for image in blank]))
    colours = (
        means.where((outside & _edge(hidden))[:, None], torch.nan).flatten(2).nanmedian(2).values
    )
    has_colour = (means - colours[:, :, None, None]).abs().amax(1) <= SHADOW
    return (outside & has_colour) | hidden, colours


def _edge(hidden: Tensor) -> Tensor:
    """The outermost cells that the model sees."""
    seen = ndimage.binary_fill_holes(~hidden.numpy())
    return torch.from_numpy(seen & ~ndimage.binary_erosion(seen))
