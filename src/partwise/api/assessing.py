"""A model's scores together with what its reject rule needs, for pixels and for examples."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.method import Classifier, Examples, Reading
from partwise.results import Metrics
from partwise.store.config import Config
from partwise.trust import rejection
from partwise.trust.familiarity import familiarity
from partwise.trust.metrics import measure

BATCH = 64


@dataclass(frozen=True)
class Seen:
    """One image."""

    reading: Reading
    familiarity: float
    radius: float | None


@dataclass(frozen=True)
class Assessed:
    """One row for each image. A model without references finds every image familiar."""

    scores: np.ndarray
    familiar: np.ndarray
    radii: np.ndarray | None = None

    def reasons(self, config: Config) -> np.ndarray | None:
        rule = config.rejection
        return None if rule is None else rejection.reasons(rule, self.scores, self.familiar)


def measure_assessed(
    config: Config, found: Assessed, labels: np.ndarray, groups: np.ndarray | None = None
) -> Metrics:
    temperature, reasons = config.calibration.temperature, found.reasons(config)
    return measure(found.scores, labels, config.classes, temperature, reasons, groups, found.radii)


@dataclass(frozen=True)
class Assessor:
    classifier: Classifier
    backbone: Backbone | None
    references: Tensor | None

    def inputs(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        """The classifier's inputs, and the backbone's embedding if there is a backbone."""
        if self.backbone is None:
            return pixels, None
        features, embeddings = self.backbone.features_and_embedding(pixels)
        return self.backbone.whitening(features), embeddings

    def familiarity(self, embeddings: Tensor) -> Tensor:
        if self.references is None:
            return embeddings.new_ones(len(embeddings))
        return familiarity(embeddings, self.references)

    def of_pixels(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Scores and familiarity, both differentiable."""
        inputs, embeddings = self.inputs(pixels)
        scores, own = self.classifier.assess(inputs)
        return scores, self.familiarity(own if embeddings is None else embeddings)

    def scores(self, pixels: Tensor) -> Tensor:
        scores: Tensor = self.classifier.module(self.inputs(pixels)[0])
        return scores

    @torch.no_grad()
    def read(self, pixels: Tensor) -> list[Seen]:
        inputs, embeddings = self.inputs(pixels)
        readings, radii = self.classifier.read(inputs), self.classifier.certify(inputs)
        if embeddings is None:
            embeddings = torch.stack([reading.embedding for reading in readings])
        familiar = self.familiarity(embeddings).tolist()
        return list(
            map(Seen, readings, familiar, repeat(None) if radii is None else radii.tolist())
        )

    @torch.no_grad()
    def embeddings(self, examples: Examples) -> Tensor:
        if examples.embeddings is not None:
            return torch.from_numpy(examples.embeddings(examples.rows))
        return examples.collect(BATCH, lambda batch: self.classifier.assess(batch.read()))[1]

    @torch.no_grad()
    def of_examples(self, examples: Examples, description: str) -> Assessed:
        def assessed(batch: Examples) -> list[Tensor]:
            scores, own = self.classifier.assess(inputs := batch.read())
            familiar = self.familiarity(self.embeddings(batch) if self.backbone else own)
            radii = self.classifier.certify(inputs)
            return [scores, familiar] if radii is None else [scores, familiar, radii]

        return Assessed(*(one.numpy() for one in examples.collect(BATCH, assessed, description)))
