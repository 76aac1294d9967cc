"""What the paper reports for each experiment, and the measurements that only a CBC has."""

import copy
from dataclasses import dataclass

import torch

from partwise.core.examples import Examples
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.reasoning import Reasoning

STRONG = 0.75  # The z of Sec. 4.2.


@dataclass(frozen=True)
class Experiment:
    """Its recipe has the same name. Accuracies are the paper's means over three runs."""

    name: str
    data: str
    about: str
    paper_accuracy: float
    paper_baseline_accuracy: float | None = None
    top5: bool = False  # whether the paper's figure is top-5 accuracy


ABLATION = "cbc-ablation"

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (
        Experiment("cbc-mnist-10", "MNIST", "10 full-size components", 0.9927),
        Experiment("cbc-mnist-9", "MNIST", "9 components, so negative reasoning", 0.9932),
        Experiment("cbc-mnist-8", "MNIST", "8 components, so negative reasoning", 0.9907),
        Experiment("cbc-mnist-identity", "MNIST", "no extractor, margin 0.3", 0.835, 0.817),
        Experiment(
            "cbc-mnist-identity-low-margin", "MNIST", "no extractor, margin 0.1", 0.895, 0.817
        ),
        Experiment("cbc-mnist-alpha", "MNIST", "8 patches, trained pixel probabilities", 0.9733),
        Experiment("cbc-mnist-uniform", "MNIST", "8 patches, uniform pixel probabilities", 0.9733),
        Experiment("cbc-gtsrb", "GTSRB", "43 full-size components", 0.972, 0.975),
        Experiment("cbc-cifar10", "CIFAR-10", "10 full-size components", 0.772, 0.799),
        Experiment("cbc-imagenet", "any", "the ImageNet recipe, on ResNet-50", 0.824, top5=True),
        Experiment(ABLATION, "MNIST", "each switch of the ablation study", 0.9927),
    )
}


@torch.no_grad()
def won_by_absence(network: CBC, examples: Examples) -> list[bool]:
    """For each class, whether it loses most of its right answers without its negative reasoning."""
    stripped = copy.deepcopy(network)
    stripped.reasoning.b.zero_()
    whole, without = network.fold(), stripped.fold()
    right, kept = torch.zeros(2, len(network.reasoning.a))
    for inputs, labels in examples.batches(64):
        features, own = whole.extractor(inputs), labels[:, None]
        hypotheses = whole.classify(features)
        weakened = hypotheses.scatter(1, own, without.classify(features).gather(1, own))
        wins = hypotheses.argmax(1) == labels
        right.index_add_(0, labels, wins.float())
        kept.index_add_(0, labels, (wins & (weakened.argmax(1) == labels)).float())
    return [bool(lost) for lost in kept < right / 2]


@torch.no_grad()
def strong_counts(reasoning: Reasoning) -> tuple[float, float]:
    """Components per class with a strong r⁺ anywhere, and with a strong r⁻."""
    positive, negative = (
        float((kind.amax((1, 3, 4)) > STRONG).sum(1).float().mean())
        for kind in (reasoning.positive, reasoning.negative)
    )
    return positive, negative
