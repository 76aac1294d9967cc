"""The models that a CBC trained from scratch is compared with."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.core.examples import Examples
from partwise.core.learner import Stage
from partwise.core.method import Task
from partwise.methods.cbc.nn.detection import EPSILON
from partwise.methods.cbc.nn.extractors import Standardize
from partwise.methods.cbc.nn.losses import signed_gap
from partwise.methods.cbc.nn.network import projection
from partwise.methods.cbc.recipes import architecture
from partwise.methods.cbc.recipes.settings import CBCRecipe
from partwise.methods.cbc.training.learner import component_count
from partwise.methods.cbc.training.starts import class_mean

NAMES = {
    "softmax": "the same extractor with a softmax head",
    "cnn": "the equivalent CNN",
    "glvq": "GLVQ with one prototype per class",
}
# With no unit filters or cosine to bound its activations, a CNN can't take a CBC's peak rate.
HIGHEST_SOFTMAX_RATE = 0.003


class GLVQ(nn.Module):
    """Generalized Learning Vector Quantization: scores are −‖x − prototype‖², one per class."""

    def __init__(self, prototypes: Tensor) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(prototypes.detach().clone())

    def forward(self, images: Tensor) -> Tensor:
        return -torch.cdist(images.flatten(1), self.prototypes.flatten(1)).square()

    @staticmethod
    def loss(scores: Tensor, labels: Tensor) -> Tensor:
        """The mean of (d⁺ − d⁻)/(d⁺ + d⁻), for the right and the nearest wrong prototype."""
        difference = signed_gap(scores, labels)
        right = -scores.gather(1, labels[:, None]).squeeze(1)
        return (difference / (2 * right - difference + EPSILON)).mean()

    @torch.no_grad()
    def project_(self) -> None:
        self.prototypes.clamp_(0, 1)


class CBCBaseline:
    """Trains for the recipe's epochs, with its augmentation and schedule."""

    def __init__(self, recipe: CBCRecipe, task: Task) -> None:
        self.recipe, self.task = recipe, task
        self.network: nn.Module
        if recipe.baseline == "glvq":
            self.network = GLVQ(torch.zeros(len(task.classes), *task.input_shape))
        elif recipe.baseline == "cnn":
            self.network = _equivalent_cnn(recipe, task)
        else:
            self.network = _softmax_head(recipe, task)

    @torch.no_grad()
    def start(self, examples: Examples) -> None:
        if isinstance(self.network, GLVQ):
            for label, prototype in enumerate(self.network.prototypes):
                prototype.copy_(class_mean(examples.of_class(label), nn.Identity()))

    def stages(self, examples: Examples) -> Sequence[Stage]:
        recipe = self.recipe
        weights = examples.class_weights(len(self.task.classes), recipe.balance)

        def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
            if not self.task.multi_label:
                return F.cross_entropy(scores, labels, weights.to(scores.device))
            each = weights.to(scores.device).gather(0, labels.long())
            return F.binary_cross_entropy_with_logits(scores, labels.float(), each / each.mean())

        def augment(images: Tensor, epoch: int) -> Tensor:
            if recipe.clean_finish and epoch == recipe.epochs - 1:
                return images
            return recipe.jitter(images)

        rate = recipe.baseline_rate or min(recipe.learning_rate, HIGHEST_SOFTMAX_RATE)
        stage = Stage(
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            optimizer=torch.optim.Adam(self.network.parameters(), rate, fused=True),
            schedule=recipe.schedule,
            loss=GLVQ.loss if isinstance(self.network, GLVQ) else cross_entropy,
            augment=augment,
            after_step=projection(self.network),
            mixed_precision=recipe.mixed_precision,
        )
        return [stage]


def _softmax_head(recipe: CBCRecipe, task: Task) -> nn.Module:
    extractor, depth = architecture.build_extractor(recipe, task)
    rows, columns = architecture.measure(recipe, task).cells
    head = nn.Linear(depth * rows * columns, len(task.classes))
    return nn.Sequential(_preparation(recipe), extractor, nn.Flatten(), head)


def _equivalent_cnn(recipe: CBCRecipe, task: Task) -> nn.Module:
    """Sec. E.3: the non-standard extractor, a convolution for detection, a layer for reasoning."""
    batch_norm = recipe.batch_norm or True
    non_standard = replace(recipe, activation="relu", unit_filters=False, batch_norm=batch_norm)
    extractor, depth = architecture.build_extractor(non_standard, task)
    geometry, count = architecture.measure(recipe, task), component_count(recipe, task)
    rows, columns = geometry.pooled
    return nn.Sequential(
        _preparation(recipe),
        extractor,
        nn.Conv2d(depth, count, geometry.component_cells),
        nn.ReLU(),
        nn.MaxPool2d(geometry.detections if recipe.pooling == "global" else recipe.pooling),
        nn.Flatten(),
        nn.Linear(count * rows * columns, len(task.classes)),
    )


def _preparation(recipe: CBCRecipe) -> nn.Module:
    return Standardize() if recipe.standardize else nn.Identity()
