"""Copies of training images that differ only in how they were saved.

Pictures from one fixed camera can be so alike that JPEG or a resize, which no person could see,
moves them further than they lie apart. Limits that are set from their spread must allow for that.
"""

import io
import logging
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from partwise.backbones.preparation import PreparedData
from partwise.backbones.preprocessing import as_image
from partwise.core.console import combined_progress, silenced
from partwise.core.errors import ImageError
from partwise.core.examples import Examples
from partwise.core.processes import Workspace
from partwise.data.decoding import decode

JPEG_QUALITY = 95
MOST_DETAIL = 2  # times the model's size. A larger image is reduced first, to save time.


@dataclass(frozen=True)
class Resaved:
    """Some images or tiles, and a copy of each for each way of saving it: ways × N × …"""

    originals: Examples
    inputs: Tensor  # the backbone's features before whitening, or else the pixels
    embeddings: Tensor | None  # the backbone's


def resaved(data: PreparedData, examples: Examples, count: int) -> Resaved:
    """For about `count` of them, evenly spread. It needs no other process."""
    examples = examples.in_tiles()
    if (is_unaltered := ~np.isin(examples.rows, list(data.altered))).any():
        examples = examples[is_unaltered]
    originals = examples[np.unique(np.arange(count) * len(examples) // count)]
    images = [_original(data, image) for image in originals.chunks(1)]
    # To a model that reads tiles, a resize is another scale.
    ways = (_as_jpeg,) if data.everything.tiles else (_as_jpeg, _doubled)
    copies = [data.encoder.preprocessing(decode(save(image))) for save in ways for image in images]
    pixels, shape = torch.from_numpy(np.stack(copies)), (len(ways), len(images))
    if data.encoder.backbone is None:
        return Resaved(originals, pixels.unflatten(0, shape), None)
    rows, alone = np.arange(len(pixels)), replace(data.workspace.processes, rank=0, size=1)
    with (
        Workspace(alone, data.workspace.new_folder()) as workspace,
        combined_progress("Reading re-saved copies", len(rows)),
        silenced(logging.INFO),
    ):
        features = replace(data, workspace=workspace).features_of_pixels(pixels, rows)
        found = features[rows], torch.from_numpy(features.embeddings(rows))
    return Resaved(originals, *(tensor.unflatten(0, shape) for tensor in found))


def _original(data: PreparedData, image: Examples) -> Image.Image:
    """At its own size, since a model that enlarges a small image enlarges JPEG's blocks too."""
    to = data.encoder.preprocessing
    if not data.everything.tiles:
        with suppress(ImageError):  # Removed since it was read.
            picture = data.dataset.images.read(image.rows.item(), to.reduce_above)
            return to.display(picture, MOST_DETAIL * max(to.height, to.width))
    return as_image(image.pixels[image.rows][0])


def _as_jpeg(image: Image.Image) -> io.BytesIO:
    image.save(file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return file


def _doubled(image: Image.Image) -> Image.Image:
    return image.resize((2 * image.width, 2 * image.height), Image.Resampling.BICUBIC)
