"""Finding, by the pixels, a plain background that the images of all classes have.

A backbone's cell on such a background still knows the lighting, and what lies elsewhere. Whatever
reads it can be accurate for the wrong reason.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from partwise.backbones.grid import Size
from partwise.core.examples import Examples

BLANK = 0.18  # The variation inside a cell, against that of its whole image.
SHADOW = 0.25  # A blank cell that is further from the background's colour is something else.
LEAST_OF_EDGE = 0.75  # in a class's typical image. A background surrounds its subject.
SPECK_CELLS = 2
LEAST_DUSTY = 0.1  # of each class's images. Specks that some class lacks may be the defects.
SAME_COLOUR = 0.1  # in each channel


def shared_background(examples: Examples, cells: Size) -> Tensor | None:
    """Which cells are background (N × rows × columns), if all classes have the same one."""
    blank, colours = examples.collect(8, lambda batch: _backdrop(batch.pixels[batch.rows], cells))
    members = [examples.has(label) for label in examples.classes()]
    on_edge = blank[:, _edge(cells)].float().mean(1)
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


def _backdrop(pixels: Tensor, cells: Size) -> tuple[Tensor, Tensor]:
    """The blank cells that reach the image's edge and have its colour, and that (N × channels).

    Other blank areas are part of the subject, and a faint mark on them may tell the class.
    """
    means = F.adaptive_avg_pool2d(pixels, cells)
    variances = (F.adaptive_avg_pool2d(pixels.square(), cells) - means.square()).mean(1)
    blank = (variances < BLANK**2 * pixels.var((2, 3)).mean(1)[:, None, None]).numpy()
    outside = ~torch.from_numpy(np.stack([ndimage.binary_fill_holes(~image) for image in blank]))
    colours = (
        means.where((outside & _edge(cells))[:, None], torch.nan).flatten(2).nanmedian(2).values
    )
    return outside & ((means - colours[:, :, None, None]).abs().amax(1) <= SHADOW), colours


def _edge(cells: Size) -> Tensor:
    edge = torch.ones(cells, dtype=torch.bool)
    edge[1:-1, 1:-1] = False
    return edge
