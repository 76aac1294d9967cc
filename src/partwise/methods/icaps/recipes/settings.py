"""Every setting of iCaps.

The comments and docstrings among the fields become docs/reference/settings.md.
"""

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

    # The view
    depth: Count | None = None
    """The backbone's block whose features are read. Setting it asks for a backbone. By default,
    training chooses it: see docs/how-it-works/views.md."""
    draw: bool | None = None
    """Whether there is a generator. By default, only small images that train from scratch get one,
    and its drawings are shown unless they are blurs. `true`, which every recipe but `default` sets,
    always shows them."""
    drawing_side: Annotated[int, Field(ge=8, le=128)] = 64
    """The drawings' longer side in pixels. Setting it asks for a backbone and a generator."""

    # The networks
    concepts: Size = 4
    """The most concepts that the model may have: the size of c. `default` raises it with the number
    of classes. With `factor_weight=0`, there are exactly this many."""
    residuals: Size = 8
    """The size of the residual r, which holds all that an image shows besides its concepts."""
    classifier: Literal["small", "full", "cnn"] = "small"
    """The classifier C_C: a small capsule network, the paper's DeepCaps (`full`) or a CNN. Setting
    it asks for training from scratch."""
    width: Size = 16
    """Scales the number of filters in the other networks."""
    encoder: bool = True
    """Whether there is an encoder E. Without one, r is 0."""

    # The weights of the paper's losses
    margin_weight: Positive = LossWeights.margin
    """L_M, the classifier's margin loss."""
    reconstruction_weight: Positive = LossWeights.reconstruction
    """L_recon, the squared error of a redrawn image."""
    kl_weight: NonNegative = 0.3
    """L_KL, which keeps r near a standard normal. Here and below, 0 leaves a loss out."""
    concept_weight: NonNegative = LossWeights.concept
    """L_concept, which separates the classes' mean concepts."""
    real_class_weight: NonNegative = LossWeights.real_class
    """L_C_G, the critic's classification loss, on real images."""
    swap_class_weight: NonNegative = 8.0
    """L_C_G on drawn images."""
    class_similarity_weight: NonNegative = LossWeights.class_similarity
    """L_CS, which keeps an image's class when it is drawn with another r."""
    residual_similarity_weight: NonNegative = LossWeights.residual_similarity
    """L_RS, which makes an image drawn with some r encode to that r again."""
    contrast_weight: NonNegative = LossWeights.contrast
    """L_CR, which makes each concept's change recognisable."""
    adversarial_weight: NonNegative = LossWeights.adversarial
    """L_G, the generator's adversarial loss."""
    critic_weight: NonNegative = LossWeights.critic
    """L_D_G, the critic's adversarial loss."""
    penalty_weight: NonNegative = LossWeights.penalty
    """L_LGP, the critic's gradient penalty."""

    # Departures from the paper
    factor_weight: NonNegative = LossWeights.factor
    """How firmly the concepts follow independent factors of the images. On a backbone, any weight
    above 0 reads the concepts from patterns in its features."""
    factor_spread: Share = 0.21
    """A concept's standard deviation within a class, as a share of the distance between the closest
    classes. It is up to half as much again where concepts go unused."""
    separation_weight: NonNegative = 0.0
    """A hinge loss that keeps the classes' mean concepts apart. It is of use only with
    `factor_weight=0`. Try 200."""
    class_distance: Annotated[float, Field(gt=0, lt=2)] = 1.1
    """How far apart that loss keeps them."""
    encoder_sees_concepts: bool = True
    """Give c to the encoder, which then needn't encode the class again."""
    matching_weight: NonNegative = LossWeights.matching
    """A loss that gives r the same distribution in each class, and no correlation with c."""
    matching_delay: Share = 0.0
    """The share of the generator's training that passes before that loss starts."""
    marks_weight: NonNegative = LossWeights.marks
    """A loss that keeps small marks in a redrawn image, which the squared error averages away."""
    critic_sees_traversals: bool = True
    """Show the critic the drawings in which one concept changes, so that the generator can't signal
    the change with a watermark."""
    classes_from_real_only: bool = True
    """Train C_G on real images alone, so that it shares no private code with the generator."""
    two_class_batches: bool = False
    """Fill each batch from two classes, as the paper does."""
    classifier_first: Share = 0.6
    """The share of training in which the classifier trains alone. On a backbone, it is 0.3."""
    alternate: bool = False
    """Update the networks in turn, as the paper does. That is several times slower."""
    fade_in: Share = 0.15
    """The share of the generator's training over which the losses that need it fade in."""

    # Training
    epochs: Count = 6
    """The number of passes over the training images: from 3 to 60 in `default`, and more for fewer
    images. On a backbone they are the generator's, and unused without one."""
    batch_size: Annotated[int, Field(ge=2)] = 64
    """The number of images in a step."""
    learning_rate: Positive = 0.002
    """Adam's learning rate."""
    drawing_rate: Positive = 1.0
    """The share of the learning rate that the encoder and the generator get."""
    balance: Annotated[float, Field(ge=0, le=1)] = 0.5
    """At 0 every image weighs the same, and at 1 every class does."""
    shift: NonNegative = 2.0
    """While the classifier trains alone, augment by random shifts of up to this many pixels. A
    backbone's features are never augmented."""
    rotation: NonNegative = 10.0
    """Likewise, by random rotations of up to this many degrees."""
    zoom: Share = 0.1
    """Likewise, by random zooms of up to this share of each side."""
    flip: bool = False
    """Likewise, by mirroring."""
    augment_drawing: bool = False
    """Keep augmenting once the generator trains too, as `default` does under 1,000 images."""

    # Validation
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """Without a validation split or folds, hold out this share of the images."""
    cross_validate: bool = False
    """Without a generator, calibrate on four folds and train on every image, as `default` does for
    up to 2,000 photographs."""
    baseline: Literal["cnn", "capsules"] = "cnn"
    """The black box that `--baseline` trains from scratch."""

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
    def has_epochs(self) -> bool:
        return self.has_generator or not self.reads_patterns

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
        return text + f", for {self.epochs} epochs" * self.has_epochs
