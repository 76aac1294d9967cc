"""The CBC paper's experiments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from torch import Tensor

from partwise.core.console import log
from partwise.core.errors import InputError, TrainingError
from partwise.core.examples import Examples
from partwise.core.files import write_atomically
from partwise.core.wording import some
from partwise.methods.cbc.nn.network import CBC
from partwise.model import Model, bundle_of
from partwise.reproduce import cbc_ablation as ablation
from partwise.reproduce import cbc_experiments as experiments
from partwise.reproduce.cbc_ablation import Finding, Variant
from partwise.reproduce.cbc_experiments import ABLATION, Experiment
from partwise.reproduce.run import Block, Reproduction, Request, circumstances, precise
from partwise.trainer import train


@dataclass(frozen=True)
class CBCReproduction(Reproduction):
    accuracy: float
    top5_accuracy: float
    paper_accuracy: float
    paper_measure: str
    mean_gap: float | None
    baseline: str | None
    baseline_accuracy: float | None
    paper_baseline_accuracy: float | None
    negative_classes: tuple[str, ...]  # those that lose without their negative reasoning
    strong_positive_per_class: float
    strong_negative_per_class: float
    variants: tuple[Variant, ...] = ()
    findings: tuple[Finding, ...] = ()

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
        yield (f"Mean gap of right answers: {ablation.figure(self.mean_gap)}")
        yield (f"Classes won by negative reasoning: {some(self.negative_classes, 10) or 'none'}")
        yield (
            f"Strong components per class: {self.strong_positive_per_class:.1f} positive, "
            f"{self.strong_negative_per_class:.1f} negative"
        )
        for table in ablation.tables(self.variants, self.findings) if self.variants else ():
            yield ""
            yield [tuple(row) for row in (table.header, *table.rows)]


def run(experiment: Experiment, request: Request) -> CBCReproduction:
    if experiment.name == ABLATION:
        return _ablate(experiment, request)
    model = _trained(experiment, request, {})
    with bundle_of(model).encoded(request.data) as data:
        page = request.out and request.out / "report.html"
        return _summary(experiment, request, model, data.unseen, page)


def _trained(experiment: Experiment, request: Request, variant: Mapping[str, Any]) -> Model:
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


def _ablate(experiment: Experiment, request: Request) -> CBCReproduction:
    """Each variant gets a model folder, and one page shows all their components."""
    out, models = request.out or Path(ABLATION), dict[str, Model | None]()
    for variant in ablation.variants(full_grid=request.full_grid):
        log.info("Variant: %s", title := ablation.title(variant))
        own = replace(request, out=out / title.replace(" ", "+"), baseline=False)
        try:
            models[title] = _trained(experiment, own, variant)
        except TrainingError as error:
            if not models:
                raise
            log.warning("%s", error)
            models[title] = None
    return _compare(experiment, request, models, out / "ablation.html")


def _compare(
    experiment: Experiment, request: Request, models: Mapping[str, Model | None], page: Path
) -> CBCReproduction:
    standard = models[ablation.STANDARD]
    assert standard is not None
    pictures = {
        title: components.values.detach()
        for title, model in models.items()
        if model is not None and (components := _network(model).components).space == "input"
    }
    with bundle_of(standard).encoded(request.data) as data:
        summary = _summary(experiment, request, standard, data.unseen, page)
        likenesses = {
            title: ablation.likeness(own, data.training)
            for title, own in pictures.items()
            if data.training and own.shape[1:] == data.training[:1].read().shape[1:]
        }
    variants = tuple(_variant(title, one, likenesses.get(title)) for title, one in models.items())
    findings = tuple(ablation.findings(likenesses))
    write_atomically(page, ablation.page(variants, findings, pictures).encode())
    return replace(summary, variants=variants, findings=findings)


def _summary(
    experiment: Experiment, request: Request, model: Model, unseen: Examples, page: Path | None
) -> CBCReproduction:
    info, metrics, network = model.info, model.metrics, _network(model)
    if metrics is None:
        raise InputError("These data are too few to score a model on.", kind="no_images")
    strong_positive, strong_negative = experiments.strong_counts(network.reasoning)
    by_absence = experiments.won_by_absence(network, unseen)
    return CBCReproduction(
        **circumstances(experiment.name, request, info, page),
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


def _variant(title: str, model: Model | None, likeness: Tensor | None) -> Variant:
    if model is None or model.metrics is None:
        return Variant(title, None, None)
    mean = None if likeness is None else float(likeness.mean())
    return Variant(title, model.metrics.accuracy, model.metrics.mean_gap, mean)
