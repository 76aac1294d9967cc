"""Augmentation, a batch at a time. Random numbers are drawn on the CPU, whatever the device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def jitter(
    images: Tensor, *, shift: float, rotation: float, flip: bool, zoom: float = 0.0
) -> Tensor:
    """Shift (± pixels), rotate (± degrees), scale each axis (± a share), and mirror half."""
    count, _, height, width = images.shape
    if flip:
        mirrored = (torch.rand(count, 1, 1, 1) < 0.5).to(images.device)
        images = torch.where(mirrored, images.flip(3), images)
    if not (shift or rotation or zoom):
        return images
    turn, across, down = torch.rand(3, count) * 2 - 1
    angle = turn * math.radians(rotation)
    # Whole pixels, as a fractional shift would blur training images and not test images.
    across, down = (across * (shift + 0.499)).round(), (down * (shift + 0.499)).round()
    # The grid spans [−1, 1] on both axes, so a rigid rotation has to undo the aspect ratio.
    rows = (
        (angle.cos(), -angle.sin() * height / width, 2 * across / width),
        (angle.sin() * width / height, angle.cos(), 2 * down / height),
    )
    affine = torch.stack([torch.stack(row, 1) for row in rows], 1).to(images.device)
    if zoom:
        affine[:, :, :2] *= 1 + zoom * (torch.rand(count, 1, 2) * 2 - 1).to(images.device)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def drop_patches(features: Tensor, share: float) -> Tensor:
    """Keep a random part of each image's cells, as one column: N × D × kept × 1.

    Components then learn from more than an image's single best match, and a step costs less.
    """
    patches = features.flatten(2).transpose(1, 2)
    count, length, _ = patches.shape
    kept = torch.rand(count, length).argsort(1)[:, : max(1, round(length * (1 - share)))]
    return patches[torch.arange(count)[:, None], kept].transpose(1, 2)[..., None]
