"""Black and white stickers, in the manner of the stop signs of Sec. E.3."""

import torch
from torch import Tensor

from partwise.analysis.attack.attacks import CLEARANCE, Victim

STICKERS = 4
WIDTH, HEIGHT = 0.25, 0.1  # As shares of the image, so together they cover a tenth at most.
TRIES = 200


@torch.no_grad()
def sticker_attack(victim: Victim, images: Tensor, labels: Tensor, effort: float) -> Tensor:
    """Move one sticker at a time, keeping each move that lowers the true class's lead."""

    def leads(rows: Tensor, stickers: Tensor) -> Tensor:
        logits, true = victim(stuck(images[rows], stickers), labels[rows]), labels[rows, None]
        return logits.gather(1, true).squeeze(1) - logits.scatter(1, true, -torch.inf).amax(1)

    placed = torch.rand(len(images), STICKERS, 3)
    lead = leads(torch.arange(len(images)), placed)
    for turn in range(round(TRIES * effort)):
        rows = (lead > -CLEARANCE).nonzero().flatten()
        if not len(rows):
            break
        moved = placed[rows].clone()
        moved[:, turn % STICKERS] = torch.rand(len(rows), 3)
        better = (tried := leads(rows, moved)) < lead[rows]
        placed[rows[better]], lead[rows[better]] = moved[better], tried[better]
    return stuck(images, placed)


def stuck(images: Tensor, stickers: Tensor) -> Tensor:
    """Each sticker is three numbers from 0 to 1: its top, its left, and black or white."""
    for down, across, shade in stickers.permute(1, 2, 0):
        rows, columns = _band(down, HEIGHT, images.shape[2]), _band(across, WIDTH, images.shape[3])
        covered = (rows[:, :, None] & columns[:, None])[:, None]
        images = torch.where(covered, shade.round()[:, None, None, None], images)
    return images


def _band(places: Tensor, share: float, side: int) -> Tensor:
    length = max(1, int(share * side))
    offsets = torch.arange(side) - (places * (side - length + 1)).floor()[:, None]
    return (offsets >= 0) & (offsets < length)
