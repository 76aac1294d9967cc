"""The networks that a recipe asks for, and what a model folder keeps of them."""

from collections.abc import Mapping
from typing import Self

from torch import Tensor, nn

from partwise.backbones.grid import Grid
from partwise.core.method import Task
from partwise.methods.icaps.nn.classifiers import (
    CapsuleClassifier,
    CellClassifier,
    ConceptClassifier,
    ConvClassifier,
    ImageShape,
)
from partwise.methods.icaps.nn.network import ConceptNetwork, ICaps
from partwise.methods.icaps.nn.patterns import PatternClassifier
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.methods.icaps.statistics import CodeStatistics

_CLASSIFIER = "icaps.classifier."


class SavedState(nn.Module):
    """The attribute names are those of the stored tensors."""

    def __init__(
        self, recipe: ICapsRecipe, task: Task, concepts: int, patterns: PatternClassifier | None
    ) -> None:
        super().__init__()
        classifier, classes = patterns or build_capsules(recipe, task, concepts), len(task.classes)
        self.icaps = ConceptNetwork(classifier, classes, concepts)
        if recipe.has_generator:
            self.icaps = ICaps(
                drawing_shape(recipe, task),
                classes,
                concepts=concepts,
                residuals=recipe.residuals,
                classifier=classifier,
                width=recipe.width,
                encoder=recipe.encoder,
                encoder_sees_concepts=recipe.encoder_sees_concepts,
            )
        self.atlas = CodeStatistics(classes, concepts, self.icaps.residuals)

    @classmethod
    def restored(cls, recipe: ICapsRecipe, task: Task, weights: Mapping[str, Tensor]) -> Self:
        """The weights say how many concepts were found, and which kind of C_C reads them."""
        own = {name.removeprefix(_CLASSIFIER): tensor for name, tensor in weights.items()}
        patterns = None
        if "pooling.patterns" in own:
            grid = Grid.of_backbone(task.image_size, task.input_shape[1:])
            patterns = PatternClassifier.sized_for(own, grid)
        saved = cls(recipe, task, len(weights["atlas.ranges"]), patterns)
        saved.load_state_dict({"atlas.detail": saved.atlas.detail, **weights})
        return saved

    def weights(self) -> dict[str, Tensor]:
        state, kept = self.state_dict().items(), ("icaps.", "atlas.")
        return {name: tensor.contiguous() for name, tensor in state if name.startswith(kept)}

    def forward(self, inputs: Tensor) -> Tensor:
        scores: Tensor = self.icaps(inputs)
        return scores


def drawing_shape(recipe: ICapsRecipe, task: Task) -> ImageShape:
    return (3, *recipe.drawing_size) if task.pretrained else task.input_shape


def build_capsules(recipe: ICapsRecipe, task: Task, concepts: int) -> ConceptClassifier:
    if task.pretrained:
        return CellClassifier(task.input_shape[0], len(task.classes), concepts)
    sizes = (task.input_shape, len(task.classes), concepts)
    if recipe.classifier == "cnn":
        return ConvClassifier(*sizes)
    make = CapsuleClassifier.full if recipe.classifier == "full" else CapsuleClassifier.small
    return make(*sizes)
