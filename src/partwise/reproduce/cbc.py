"""The CBC paper's experiments."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from partwise.core.console import log
from partwise.core.errors import InputError, TrainingError
from partwise.core.examples import Examples
from partwise.core.files import write_atomically
from partwise.core.wording import some
from partwise.data.spec import DataRequest
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.reasoning import Reasoning
from partwise.model import Model, bundle_of
from partwise.reproduce import cbc_ablation as ablation
from partwise.reproduce.cbc_ablation import AblationFinding, CBCVariant
from partwise.reproduce.run import Block, Experiment, Reproduction, Request, common_fields, precise
from partwise.trainer import train

STRONG = 0.75  # The z of Sec. 4.2.


@dataclass(frozen=True)
class CBCExperiment(Experiment):
    """Trains the recipe of the same name. Accuracies are the paper's means over three runs."""

    paper_accuracy: float
    paper_baseline_accuracy: float | None = None
    top5: bool = False  # whether the paper's figure is top-5 accuracy


ABLATION = "cbc-ablation"
_TABLE = (
    CBCExperiment("cbc-mnist-10", "MNIST", "10 full-size components", 0.9927),
    CBCExperiment("cbc-mnist-9", "MNIST", "9 components, so negative reasoning", 0.9932),
    CBCExperiment("cbc-mnist-8", "MNIST", "8 components, so negative reasoning", 0.9907),
    CBCExperiment("cbc-mnist-identity", "MNIST", "no extractor, margin 0.3", 0.835, 0.817),
    CBCExperiment(
        "cbc-mnist-identity-low-margin", "MNIST", "no extractor, margin 0.1", 0.895, 0.817
    ),
    CBCExperiment("cbc-mnist-alpha", "MNIST", "8 patches, trained pixel probabilities", 0.9733),
    CBCExperiment("cbc-mnist-uniform", "MNIST", "8 patches, uniform pixel probabilities", 0.9733),
    CBCExperiment("cbc-gtsrb", "GTSRB", "43 full-size components", 0.972, 0.975),
    CBCExperiment("cbc-cifar10", "CIFAR-10", "10 full-size components", 0.772, 0.799),
    CBCExperiment("cbc-imagenet", "any", "the ImageNet recipe, on ResNet-50", 0.824, top5=True),
    CBCExperiment(ABLATION, "MNIST", "each switch of the ablation study", 0.9927),
)
EXPERIMENTS = {experiment.name: experiment for experiment in _TABLE}


@dataclass(frozen=True)
class CBCReproduction(Reproduction):
    accuracy: float
    top5_accuracy: float | None
    paper_accuracy: float
    paper_measure: str
    mean_gap: float | None
    baseline: str | None
    baseline_accuracy: float | None
    paper_baseline_accuracy: float | None
    negative_classes: tuple[str, ...]  # those that lose without their negative reasoning
    strong_positive_per_class: float
    strong_negative_per_class: float
    variants: tuple[CBCVariant, ...] = ()
    findings: tuple[AblationFinding, ...] = ()

    def comparison(self) -> Iterator[Block]:
        yield from super().comparison()
        rows: list[tuple[str, ...]] = [("", "here", "paper")]
        if self.paper_measure == "accuracy":
            rows.append(("Accuracy", precise(self.accuracy), precise(self.paper_accuracy)))
        else:
            theirs = f"{precise(self.paper_accuracy)} on ImageNet"
            rows.append(("Accuracy", precise(self.accuracy), precise(None)))
            rows.append(("Top-5 accuracy", precise(self.top5_accuracy), theirs))
        if self.baseline is not None:
            figures = (self.baseline_accuracy, self.paper_baseline_accuracy)
            rows.append((f"Baseline: {self.baseline}", *map(precise, figures)))
        yield rows
        yield f"Mean gap of right answers: {ablation.figure(self.mean_gap)}"
        yield f"Classes won by negative reasoning: {some(self.negative_classes, 10) or 'none'}"
        yield (
            f"Strong components per class: {self.strong_positive_per_class:.1f} positive, "
            f"{self.strong_negative_per_class:.1f} negative"
        )
        for table in ablation.tables(self.variants, self.findings) if self.variants else ():
            yield ""
            yield [tuple(row) for row in (table.header, *table.rows)]


def run(experiment: CBCExperiment, request: Request) -> CBCReproduction:
    if experiment.name == ABLATION:
        return _ablate(experiment, request)
    model = _trained(experiment, request, {})
    with bundle_of(model).encoded(DataRequest(request.data)) as data:
        page = request.out and request.out / "report.html"
        return _summary(experiment, request, model, data.unseen, page)


def _trained(experiment: CBCExperiment, request: Request, variant: Mapping[str, Any]) -> Model:
    return train(
        request.data,
        request.out,
        recipe=experiment.name + ("-paper" if request.paper_schedule else ""),
        settings={**request.settings, **variant},
        seed=request.seed,
        baseline=request.baseline,
        device=request.device,
        force=request.force,
    )


def _ablate(experiment: CBCExperiment, request: Request) -> CBCReproduction:
    """Each variant gets a model folder, and one page shows all their components."""
    out, models = request.out or Path(ABLATION), dict[str, Model | None]()
    for variant in ablation.variants(full_grid=request.full_grid):
        log.info("Variant: %s", title := ablation.title(variant))
        variant_request = replace(request, out=out / title.replace(" ", "+"), baseline=False)
        try:
            models[title] = _trained(experiment, variant_request, variant)
        except TrainingError as error:
            if not models:
                raise
            log.warning("%s", error)
            models[title] = None
    return _compare(experiment, request, models, out / "ablation.html")


def _compare(
    experiment: CBCExperiment, request: Request, models: Mapping[str, Model | None], page: Path
) -> CBCReproduction:
    standard = models[ablation.STANDARD]
    assert standard is not None
    pictures = {
        title: components.values.detach()
        for title, model in models.items()
        if model is not None and (components := _network(model).components).space == "input"
    }
    with bundle_of(standard).encoded(DataRequest(request.data)) as data:
        summary = _summary(experiment, request, standard, data.unseen, page)
        likenesses = {
            title: ablation.likeness(values, data.training)
            for title, values in pictures.items()
            if data.training and values.shape[1:] == data.training[:1].read().shape[1:]
        }
    variants = tuple(_variant(title, models[title], likenesses.get(title)) for title in models)
    findings = tuple(ablation.findings(likenesses))
    write_atomically(page, ablation.page(variants, findings, pictures).encode())
    return replace(summary, variants=variants, findings=findings)


def _summary(
    experiment: CBCExperiment, request: Request, model: Model, unseen: Examples, page: Path | None
) -> CBCReproduction:
    info, metrics, network = model.info, model.metrics, _network(model)
    if metrics is None:
        raise InputError("These data are too few to score a model on.", kind="no_images")
    strong_positive, strong_negative = strong_counts(network.reasoning)
    by_absence = won_by_absence(network, unseen)
    return CBCReproduction(
        **common_fields(experiment.name, request, info, page),
        accuracy=metrics.accuracy,
        top5_accuracy=metrics.top5_accuracy,
        paper_accuracy=experiment.paper_accuracy,
        paper_measure="top-5 on ImageNet" if experiment.top5 else "accuracy",
        mean_gap=metrics.mean_gap,
        baseline=info.baseline,
        baseline_accuracy=info.baseline_accuracy,
        paper_baseline_accuracy=experiment.paper_baseline_accuracy,
        negative_classes=tuple(compress(model.classes, by_absence)),
        strong_positive_per_class=strong_positive,
        strong_negative_per_class=strong_negative,
    )


def _network(model: Model) -> CBC:
    network = model.network
    assert isinstance(network, CBC)
    return network


def _variant(title: str, model: Model | None, likeness: Tensor | None) -> CBCVariant:
    if model is None or model.metrics is None:
        return CBCVariant(title, None, None)
    mean = None if likeness is None else float(likeness.mean())
    return CBCVariant(title, model.metrics.accuracy, model.metrics.mean_gap, mean)


@torch.no_grad()
def won_by_absence(network: CBC, examples: Examples) -> list[bool]:
    """For each class, whether it loses most of its right answers without its negative reasoning."""
    stripped = copy.deepcopy(network)
    stripped.reasoning.b.zero_()
    whole, without = network.fold(), stripped.fold()
    right, kept = torch.zeros(2, len(network.reasoning.a))
    for inputs, labels in examples.batches(64):
        features, column = whole.extractor(inputs), labels[:, None]
        hypotheses = whole.classify(features)
        weakened = hypotheses.scatter(1, column, without.classify(features).gather(1, column))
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
