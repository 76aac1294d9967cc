"""All six networks of iCaps (Sec. 3), and the steps between an image and its codes."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from partwise.methods.icaps.nn.auxiliaries import ChangeDetector, Critic, Encoder, Generator
from partwise.methods.icaps.nn.classifiers import CapsuleClassifier, ConceptClassifier, ImageShape
from partwise.methods.icaps.nn.flow import ResidualFlow
from partwise.methods.icaps.nn.patterns import PatternClassifier


class Codes(NamedTuple):
    """The `concepts` c (N × L) and the `residuals` r (N × R) of some images."""

    concepts: Tensor
    residuals: Tensor


class ConceptNetwork(nn.Module):
    """C_C alone, from its inputs to scores (N × C). Nothing is drawn, so r is empty."""

    def __init__(
        self, classifier: ConceptClassifier | PatternClassifier, classes: int, concepts: int
    ) -> None:
        super().__init__()
        self.classifier = classifier
        self.classes, self.concepts, self.residuals = classes, concepts, 0

    def forward(self, inputs: Tensor) -> Tensor:
        return self.classifier.scores(inputs)

    def encode(self, images: Tensor, features: Tensor | None = None) -> Codes:
        """The codes at test time. `features` are what C_C reads, if that isn't the images."""
        concepts = self.classifier.concepts_of(images if features is None else features)
        return Codes(concepts, self.residuals_of(images, concepts))

    def residuals_of(self, images: Tensor, concepts: Tensor) -> Tensor:
        return concepts[:, :0]


class ICaps(ConceptNetwork):
    """Images (N × channels × H × W in [0, 1]) to the lengths of the class capsules (N × C).

    Its parts are `classifier` (C_C), `encoder` (E), `generator` (G), `critic` (D_G with C_G) and
    `change_detector` (D_CR). `encode` and `draw` also pass r through `flow`, which is the identity
    until it is fitted.

    Args:
        image_shape: The channels, height and width that E reads and G draws.
        classes: Their number, C.
        concepts: The size of c.
        residuals: The size of r.
        classifier: By default `CapsuleClassifier.small`. With a `CellClassifier`, calling the
            network takes a backbone's features.
        width: Scales the other networks' layers.
        encoder: Whether there is an E. Without one, r is 0.
        encoder_sees_concepts: Give c to E, which the paper doesn't.
    """

    def __init__(
        self,
        image_shape: ImageShape,
        classes: int,
        *,
        concepts: int = 4,
        residuals: int = 8,
        classifier: ConceptClassifier | PatternClassifier | None = None,
        width: int = 16,
        encoder: bool = True,
        encoder_sees_concepts: bool = True,
    ) -> None:
        classifier = classifier or CapsuleClassifier.small(image_shape, classes, concepts)
        super().__init__(classifier, classes, concepts)
        self.image_shape, self.residuals = image_shape, residuals
        seen = concepts if encoder_sees_concepts else 0
        self.encoder = (
            Encoder(image_shape, residuals, concepts=seen, width=width) if encoder else None
        )
        self.generator = Generator(image_shape, concepts, residuals, width=width)
        self.critic = Critic(image_shape, classes, width=width)
        self.change_detector = ChangeDetector(image_shape, concepts, width=width)
        self.flow = ResidualFlow(residuals, concepts)

    def posterior(self, images: Tensor, concepts: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log-variance of r, as G takes it."""
        if self.encoder is None:
            nothing = images.new_zeros(len(images), self.residuals)
            return nothing, nothing
        mean, log_variance = self.encoder(images, concepts)
        return mean, log_variance

    def reduced(self, images: Tensor) -> Tensor:
        """Images of any size as E sees them and G draws them."""
        channels, *size = self.image_shape
        if list(images.shape[2:]) != size:
            images = F.interpolate(images, size, mode="area")
        return images.expand(-1, channels, -1, -1)

    def residuals_of(self, images: Tensor, concepts: Tensor) -> Tensor:
        residuals: Tensor = self.flow(self.posterior(self.reduced(images), concepts)[0], concepts)
        return residuals

    def draw(self, concepts: Tensor, residuals: Tensor) -> Tensor:
        images: Tensor = self.generator(concepts, self.flow.inverse(residuals, concepts))
        return images
