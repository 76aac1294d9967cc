"""A trained iCaps, as the rest of partwise sees it."""

import copy
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from partwise.core.classifier import Choice, Terms
from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview, Figure
from partwise.core.learner import Learner
from partwise.core.notices import Notice
from partwise.core.outputs import Kind
from partwise.methods.icaps import bias, diagnostics, pictures
from partwise.methods.icaps.nn.capsules import length
from partwise.methods.icaps.nn.classifiers import Lengths, longest, selected
from partwise.methods.icaps.nn.network import ICaps
from partwise.methods.icaps.probes import Columns
from partwise.methods.icaps.statistics import CodeStatistics


class TrainedICaps:
    def __init__(self, network: ICaps, statistics: CodeStatistics, classes: Sequence[str]) -> None:
        self.network, self.statistics, self.classes = network.eval(), statistics, classes
        self.module = Lengths(copy.deepcopy(network.classifier)).eval().requires_grad_(False)
        self.encode, self.draw = network.encode, network.draw
        self.sample, self.nearest_class = statistics.sample, statistics.nearest_class
        self.check_bias = partial(bias.check_bias, network)

    def previews(self) -> list[ComponentPreview]:
        """Numbers only: what a concept means is for the user to say."""
        spans = enumerate(self.statistics.ranges.tolist())
        return [ComponentPreview(part, f"concept {part}", span=tuple(span)) for part, span in spans]

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        capsules, embeddings = self._pass(inputs)
        return length(capsules), embeddings

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        capsules, embeddings = self._pass(inputs)
        scores, shares = length(capsules), length_shares(capsules.to(dtype))
        labels, rivals = choose(scores)
        contributions = selected(shares, labels) - selected(shares, rivals)
        kinds = torch.full_like(contributions, int(Kind.CONCEPT), dtype=torch.long)
        return Terms(scores, embeddings, contributions, selected(capsules, labels), kinds, None)

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        concepts = longest(self.module.classifier(inputs))
        return concepts, torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(*concepts.shape, 4)

    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        concepts, target = self._pass(inputs[None])[0][0, label], self.statistics.class_means[rival]
        name = self.classes[rival]
        return [pictures.counterfactual(self.network, pixels, concepts, target, name)]

    def diagnose(
        self,
        training: Examples,
        unseen: Examples,
        learner: Learner | None,
        *,
        show_images: bool,
        columns: Columns,
    ) -> tuple[list[Figure], list[Notice]]:
        return diagnostics.diagnose(
            self.network, self.statistics, self.classes, training, unseen, columns, show_images
        )

    def _pass(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.module.classifier.features(inputs)
        return self.module.classifier.classify(features), features.flatten(1)


def length_shares(capsules: Tensor) -> Tensor:
    """c²/‖c‖, which sums over a capsule's elements to its length."""
    return capsules.square() / length(capsules, keepdim=True)
