"""Every setting of iCaps. docs/reference/settings.md explains each one."""

from dataclasses import dataclass, fields
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from partwise.core.augmentation import jitter
from partwise.core.settings import Count, NonNegative, Positive, Share
from partwise.methods.icaps.nn.objective import LossWeights

FOLDS = 4

Size = Annotated[int, Field(ge=1, le=128)]


@dataclass(frozen=True)
class ICapsRecipe:
    """The default recipe, before `defaults.choose` scales it to the data."""

    whiten: ClassVar[bool] = False
    finetuning: ClassVar[None] = None

    name: str
    image_size: tuple[int, int]
    backbone: str | None = None
    depth: Count | None = None
    draw: bool | None = None
    drawing_side: Annotated[int, Field(ge=8, le=128)] = 64

    concepts: Size = 4
    residuals: Size = 8
    classifier: Literal["small", "full", "cnn"] = "small"
    width: Size = 16
    encoder: bool = True

    margin_weight: Positive = LossWeights.margin
    reconstruction_weight: Positive = LossWeights.reconstruction
    kl_weight: NonNegative = 0.3
    concept_weight: NonNegative = LossWeights.concept
    real_class_weight: NonNegative = LossWeights.real_class
    swap_class_weight: NonNegative = 8.0
    class_similarity_weight: NonNegative = LossWeights.class_similarity
    residual_similarity_weight: NonNegative = LossWeights.residual_similarity
    contrast_weight: NonNegative = LossWeights.contrast
    adversarial_weight: NonNegative = LossWeights.adversarial
    critic_weight: NonNegative = LossWeights.critic
    penalty_weight: NonNegative = LossWeights.penalty

    # Departures from the paper.
    factor_weight: NonNegative = LossWeights.factor
    factor_spread: Share = 0.21
    separation_weight: NonNegative = 0.0
    class_distance: Annotated[float, Field(gt=0, lt=2)] = 1.1
    encoder_sees_concepts: bool = True
    matching_weight: NonNegative = LossWeights.matching
    matching_delay: Share = 0.0
    marks_weight: NonNegative = LossWeights.marks
    critic_sees_traversals: bool = True
    classes_from_real_only: bool = True
    two_class_batches: bool = False
    classifier_first: Share = 0.6
    alternate: bool = False
    fade_in: Share = 0.15

    epochs: Count = 6
    batch_size: Annotated[int, Field(ge=2)] = 64
    learning_rate: Positive = 0.002
    drawing_rate: Positive = 1.0
    balance: Annotated[float, Field(ge=0, le=1)] = 0.5
    shift: NonNegative = 2.0
    rotation: NonNegative = 10.0
    zoom: Share = 0.1
    flip: bool = False
    augment_drawing: bool = False
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    cross_validate: bool = False
    baseline: Literal["cnn", "capsules"] = "cnn"

    @property
    def folds(self) -> int:
        """A generator is too slow to train for each fold."""
        return FOLDS if self.cross_validate and not self.has_generator else 1

    @property
    def has_generator(self) -> bool:
        return self.draw is not False

    @property
    def reads_patterns(self) -> bool:
        """Whether C_C is fitted to the factors outright. Otherwise it is capsules, and trains."""
        return bool(self.backbone and self.factor_weight)

    @property
    def loss_weights(self) -> LossWeights:
        names = (field.name for field in fields(LossWeights))
        return LossWeights(**{name: getattr(self, f"{name}_weight") for name in names})

    @property
    def drawing_size(self) -> tuple[int, int]:
        """From scratch, G draws all that C_C sees."""
        shrink = min(1, self.drawing_side / max(self.image_size)) if self.backbone else 1
        height, width = (max(1, round(side * shrink)) for side in self.image_size)
        return height, width

    def jitter(self, images: Tensor) -> Tensor:
        return jitter(
            images, shift=self.shift, rotation=self.rotation, flip=self.flip, zoom=self.zoom
        )

    def describe(self) -> str:
        text = (
            f"{self.name}: iCaps with {'up to ' * bool(self.factor_weight)}{self.concepts} concepts"
        )
        text += f" and {self.residuals} residuals" * self.has_generator
        text += f", on {self.backbone}" if self.backbone else ","
        text += " at {}x{} px".format(*self.image_size)
        if self.backbone and self.has_generator:
            text += ", drawing at {}x{} px".format(*self.drawing_size)
        return text + f", for {self.epochs} epochs" * (
            self.has_generator or not self.reads_patterns
        )
