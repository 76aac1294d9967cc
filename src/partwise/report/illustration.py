"""Gives a torch model's explanation what it needs to draw itself."""

from contextlib import suppress
from dataclasses import replace

import torch
from PIL.Image import Image

from partwise.backbones.preprocessing import Preprocessing
from partwise.core.classifier import Illustrated
from partwise.core.errors import ImageError
from partwise.core.figures import Figure
from partwise.core.outputs import Outputs
from partwise.core.results import Explanation
from partwise.inference.engine import InputImage
from partwise.inference.inputs import Pending
from partwise.report.explanations import Illustrations
from partwise.report.tiles import in_own_shape
from partwise.store.bundle import ModelBundle

THUMBNAIL_SIDE = 256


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
        (inputs,), pixels = torch.as_tensor(outputs.inputs), torch.as_tensor(image.pixels)
        drawn = classifier.figures(inputs, pixels, label, rival)
        return [in_own_shape(figure, pixels.numpy(), shown) for figure in drawn]

    illustrations = Illustrations(shown, image.size, bundle.previews, figures, outputs.first_heat)
    return replace(explanation, _illustrator=illustrations)
