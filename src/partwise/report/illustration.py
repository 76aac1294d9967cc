"""Gives a torch model's explanation what it needs to draw itself."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from PIL.Image import Image

from partwise.backbones.preprocessing import Preprocessing, as_image
from partwise.core.classifier import Illustrated
from partwise.core.errors import ImageError
from partwise.core.figures import Figure, ImageGrid
from partwise.core.outputs import Kind, Outputs, TileOutputs
from partwise.core.results import Box, Explanation
from partwise.decision.palette import Palette
from partwise.inference.engine import InputImage
from partwise.inference.inputs import Pending
from partwise.report.details import details_of
from partwise.report.explanations import Illustrations
from partwise.report.tiles import in_own_shape, titled_for_tile
from partwise.report.traversals import neighbours
from partwise.store.bundle import ModelBundle

THUMBNAIL_SIDE = 512  # Enough to judge by, once it is enlarged.


def thumbnail(image: Pending, preprocessing: Preprocessing) -> Image | None:
    """None if the image has gone since it was read."""
    with suppress(ImageError):
        return preprocessing.display(image.decode(), THUMBNAIL_SIDE)
    return None


def illustrated(
    bundle: ModelBundle, explanation: Explanation, image: InputImage, outputs: Outputs
) -> Explanation:
    classifier, classes, shown = bundle.engine.classifier, bundle.config.classes, image.display
    assert shown is not None

    def figures() -> list[Figure]:
        if not isinstance(classifier, Illustrated) or bundle.decision.multi_label:
            return []
        label, rival = map(classes.index, (explanation.label, explanation.against))
        seen, given, original = outputs.inputs, image.pixels, shown
        if outputs.tiles is not None:
            tile = _deciding_tile(outputs)
            seen, given, original = tile.outputs.inputs, tile.pixels, as_image(tile.pixels)
        (inputs,), pixels = torch.as_tensor(seen), torch.as_tensor(given)
        drawn = classifier.figures(inputs, pixels, label, rival)
        if outputs.tiles is not None:
            drawn = [_of_tile(figure, tile.box) for figure in drawn]
        real = neighbours(bundle.gallery, explanation, classes) if bundle.gallery else []
        return [*(in_own_shape(figure, pixels.numpy(), original) for figure in drawn), *real]

    details = details_of(explanation, image, outputs, bundle.config.preprocessing.value_range)
    pictures = shown, image.size, bundle.previews, Palette.of(bundle.decision), figures
    illustrations = Illustrations(*pictures, outputs.first_heat, details)
    return replace(explanation, _illustrator=illustrations)


def _deciding_tile(outputs: Outputs) -> TileOutputs:
    """Where the largest term is strongest, even if it is too weak there to be present."""
    assert outputs.tiles is not None
    shares = np.abs(np.asarray(outputs.contributions)) * (outputs.kinds != Kind.THRESHOLD)
    tiles: Sequence[TileOutputs] = outputs.tiles[0]
    return next(tile for tile in tiles if shares.argmax() in tile.terms)


def _of_tile(figure: Figure, box: Box) -> Figure:
    if not isinstance(figure, ImageGrid):
        return figure
    place = "x {0:,} to {2:,}, and y {1:,} to {3:,}".format(*box)
    caption = f"This shows only the tile with the largest contribution, from {place}. "
    return titled_for_tile(replace(figure, caption=caption + figure.caption))
