"""Signs that a component detects a shortcut, such as a sticker, a ruler or one hospital's scanner.

Each test takes the places or crops where a component fires, and gives its strength from 0 to 1.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

NEAR = 0.08  # Of the image's side.
BORDER = 0.12  # Two of a backbone's 16 cells. Three would be most of the image.
FLAT = 0.04
IDENTICAL = 0.12  # The difference between two crops, against the variation inside one.
BLANK = 0.15  # The variation inside a crop, against that of its whole image.
FEWEST_GROUPS = 3


def fixed_place(centres: Tensor) -> float:
    """The largest share of the centres (N × 2) that lie around one of them."""
    return float((torch.cdist(centres, centres) <= NEAR).float().mean(1).max())


def on_border(centres: Tensor) -> float:
    return float((torch.minimum(centres, 1 - centres).amin(1) <= BORDER).float().mean())


def identical_pixels(crops: Tensor) -> float:
    """The share of the crops (N × channels × h × w) whose middle recurs in most of the others.

    The middle is looked for anywhere in another crop, since a sticker needn't lie on the grid.
    """
    count, _, height, width = crops.shape
    rows, columns = max(2, height // 2), max(2, width // 2)
    top, left = (height - rows) // 2, (width - columns) // 2
    middles = crops[:, :, top : top + rows, left : left + columns].contiguous()
    energy = F.conv2d(crops.square(), torch.ones_like(middles[:1]))
    squares = energy - 2 * F.conv2d(crops, middles) + middles.square().sum((1, 2, 3))[:, None, None]
    differences = (squares.amin((2, 3)).clamp_min(0) / middles[0].numel()).sqrt()
    # Two flat patches, such as black background, are alike without being the same thing.
    variation = _variation(middles)
    recurs = (differences < IDENTICAL * variation) & ~torch.eye(count, dtype=torch.bool)
    return float(((recurs.sum(0) >= (count - 1) / 3) & (variation > FLAT)).float().mean())


def blank(crops: Tensor, images: Tensor) -> float:
    """The share of the crops that show next to nothing, though their images do."""
    return float((_variation(crops) < BLANK * _variation(images)).float().mean())


def _variation(pictures: Tensor) -> Tensor:
    return pictures.var((2, 3), correction=0).mean(1).sqrt()


def one_group(firing: np.ndarray, of_class: np.ndarray) -> tuple[float, str]:
    """How far the firing images' commonest group exceeds its share of their class, and its name."""
    named = firing[firing != ""]
    if not len(named) or len(np.unique(of_class)) < FEWEST_GROUPS:
        return 0.0, ""
    names, counts = np.unique(named, return_counts=True)
    name = str(names[counts.argmax()])
    share, expected = counts.max() / len(firing), (of_class == name).mean()
    return float(share if expected <= share / 2 else 0), name
