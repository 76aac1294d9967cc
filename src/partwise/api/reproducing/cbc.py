"""The CBC paper's experiments."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from partwise.api.model import Model
from partwise.api.studying import open_study
from partwise.api.training import train
from partwise.cbc import CBC, experiments
from partwise.cbc.experiments import ABLATION, Experiment
from partwise.console import log
from partwise.errors import InputError, TrainingError
from partwise.files import write_atomically
from partwise.report import figure_page
from partwise.results import Result
from partwise.views import Plate, Tile
from partwise.wording import percent, setting_text


@dataclass(frozen=True)
class Variant(Result):
    """One cell of the ablation grid. Its figures are None if training diverged."""

    settings: str
    accuracy: float | None
    mean_gap: float | None


@dataclass(frozen=True)
class Reproduction(Result):
    experiment: str
    schedule: str
    epochs: int
    seed: int
    seconds: float
    scored_on: str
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
    page: str | None
    variants: tuple[Variant, ...] = ()


@dataclass(frozen=True)
class Run:
    experiment: Experiment
    data: Path
    out: Path | None
    paper_schedule: bool
    settings: Mapping[str, Any]
    seed: int
    force: bool

    def single(self, *, baseline: bool) -> Reproduction:
        started = time.perf_counter()
        model = self._train({}, self.out, baseline=baseline)
        return self._summary(model, started, self.out and self.out / "report.html")

    def ablation(self, *, full_grid: bool) -> Reproduction:
        """Each variant gets a model folder, and one page shows all their components."""
        started, out = time.perf_counter(), self.out or Path(ABLATION)
        models: dict[str, Model | None] = {}
        for variant in experiments.ablation_variants(full_grid=full_grid):
            title = " ".join(f"{key}={setting_text(value)}" for key, value in variant.items())
            title = title or "standard"
            log.info("Variant: %s", title)
            try:
                models[title] = self._train(variant, out / title.replace(" ", "+"), baseline=False)
            except TrainingError as error:
                if not models:
                    raise
                log.warning("%s", error)
                models[title] = None
        variants = tuple(_variant(title, model) for title, model in models.items())
        page = out / "ablation.html"
        write_atomically(page, figure_page(_plate(variants, list(models.values()))).encode())
        assert models["standard"] is not None
        return replace(self._summary(models["standard"], started, page), variants=variants)

    def _train(self, variant: Mapping[str, Any], out: Path | None, *, baseline: bool) -> Model:
        return train(
            self.data,
            out,
            recipe=self.experiment.name + ("-paper" if self.paper_schedule else ""),
            settings={**self.settings, **variant},
            seed=self.seed,
            baseline=baseline,
            force=self.force,
        )

    def _summary(self, model: Model, started: float, page: Path | None) -> Reproduction:
        info, metrics, reasoning = model.info, model.metrics, _network(model).reasoning
        if metrics is None:
            raise InputError("These data are too few to score a model on.", kind="no_images")
        strong_positive, strong_negative = experiments.strong_counts(reasoning)
        with open_study(model._contents, self.data) as study:
            by_absence = experiments.won_by_absence(_network(model), study.unseen)
        return Reproduction(
            experiment=self.experiment.name,
            schedule="paper" if self.paper_schedule else "fast",
            epochs=info.epochs,
            seed=self.seed,
            seconds=time.perf_counter() - started,
            scored_on=info.scored_on,
            accuracy=metrics.accuracy,
            top5_accuracy=metrics.top5_accuracy,
            paper_accuracy=self.experiment.paper_accuracy,
            paper_measure="top-5 on ImageNet" if self.experiment.top5 else "accuracy",
            mean_gap=metrics.mean_gap,
            baseline=info.baseline,
            baseline_accuracy=info.baseline_accuracy,
            paper_baseline_accuracy=self.experiment.paper_baseline_accuracy,
            negative_classes=tuple(compress(model.classes, by_absence)),
            strong_positive_per_class=strong_positive,
            strong_negative_per_class=strong_negative,
            page=None if page is None else str(page),
        )


def _network(model: Model) -> CBC:
    network = model.network
    assert isinstance(network, CBC)
    return network


def _variant(title: str, model: Model | None) -> Variant:
    if model is None or model.metrics is None:
        return Variant(title, None, None)
    return Variant(title, model.metrics.accuracy, model.metrics.mean_gap)


def _plate(variants: tuple[Variant, ...], models: list[Model | None]) -> Plate:
    rows: list[tuple[str, list[Tile]]] = []
    for variant, model in zip(variants, models, strict=True):
        if model is None:
            rows.append((f"{variant.settings}: diverged", []))
            continue
        figures = f"{percent(variant.accuracy)}, gap {variant.mean_gap or 0:.2f}"
        components = _network(model).components
        pictures = components.values.detach()[: None if components.space == "input" else 0]
        rows.append((f"{variant.settings}: {figures}", [Tile(one.numpy()) for one in pictures]))
    return Plate(
        "The ablation study",
        "Each row shows the components of one variant, with its accuracy and its mean gap on right "
        "answers. The paper had people rate such pictures; here they are left to the reader.",
        [""] * max(len(tiles) for _, tiles in rows),
        rows,
    )
