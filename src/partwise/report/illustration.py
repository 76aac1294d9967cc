"""Gives a torch model's explanation what it needs to draw itself."""

from dataclasses import replace

import torch

from partwise.core.classifier import Illustrated
from partwise.core.figures import Figure
from partwise.core.results import Explanation
from partwise.inference.engine import InputImage, Outputs
from partwise.report.explanations import Illustrations
from partwise.report.tiles import in_own_shape
from partwise.store.bundle import ModelBundle


def illustrated(
    bundle: ModelBundle, explanation: Explanation, image: InputImage, outputs: Outputs
) -> Explanation:
    classifier, classes, shown = bundle.engine.classifier, bundle.config.classes, image.display
    assert shown is not None

    def figures() -> list[Figure]:
        if not isinstance(classifier, Illustrated) or bundle.config.multi_label:
            return []
        label, rival = map(classes.index, (explanation.label, explanation.against))
        drawn = classifier.figures(torch.as_tensor(outputs.inputs)[0], image.pixels, label, rival)
        return [in_own_shape(figure, image.pixels.numpy(), shown) for figure in drawn]

    illustrations = Illustrations(shown, image.size, bundle.previews, figures, outputs.first_heat)
    return replace(explanation, _illustrator=illustrations)
