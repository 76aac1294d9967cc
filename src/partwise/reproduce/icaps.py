"""The iCaps paper's experiments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from partwise.backbones.preparation import PreparedData
from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.examples import Mapped
from partwise.core.results import Result
from partwise.core.seeding import seeded
from partwise.methods.icaps import measures
from partwise.methods.icaps.classifier import TrainedICaps
from partwise.methods.icaps.columns import ColumnFit
from partwise.methods.icaps.measures import Disentanglement
from partwise.methods.icaps.nn.classifiers import PlainCNN
from partwise.methods.icaps.recipes.settings import Recipe
from partwise.methods.icaps.training import baselines
from partwise.model import Model, bundle_of
from partwise.reproduce.icaps_experiments import Experiment
from partwise.reproduce.run import Block, Reproduction, Request, circumstances, precise
from partwise.trainer import train
from partwise.training.devices import join_processes
from partwise.training.fitting import scored
from partwise.training.loop import fit

JUDGE_SHARE = 1 / 3  # Of the epochs, for a CNN that only judges swaps.


@dataclass(frozen=True)
class Variant(Result):
    name: str
    accuracy: float
    measures: Disentanglement


@dataclass(frozen=True)
class ICapsReproduction(Reproduction):
    accuracy: float
    paper_accuracy: float | None
    measures: Disentanglement
    judge_accuracy: float
    feature_network: str
    baselines: dict[str, float]
    quoted: dict[str, float]  # from the paper, and not measured here
    variants: tuple[Variant, ...]

    def comparison(self) -> Iterator[Block]:
        yield from super().comparison()
        rows: list[tuple[str, ...]] = [
            ("Accuracy", precise(self.accuracy), precise(self.paper_accuracy))
        ]
        rows += [(f"Baseline: {name}", precise(one), "") for name, one in self.baselines.items()]
        rows += [(f"Quoted: {name}", "not run", precise(one)) for name, one in self.quoted.items()]
        yield [("", "here", "paper"), *rows]
        yield ""
        shown = self.variants or (Variant("here", self.accuracy, self.measures),)
        columns = {one.name: _figures(one) for one in shown}
        figures = [
            (name, *(f"{column[name]:.3g}" for column in columns.values()))
            for name in columns[shown[0].name]
        ]
        yield [("", *columns), *figures]
        if self.measures.columns:
            yield ""
            yield "Rank correlations with the table's columns, overall (and within classes):"
            yield _correlations(self.measures.columns)
        yield (f"Swaps are judged by a plain CNN of {precise(self.judge_accuracy)} accuracy.")
        yield (
            f"Fréchet distances use {self.feature_network}, so they are not comparable with FID."
        )


def run(experiment: Experiment, request: Request) -> ICapsReproduction:
    """With variants, each gets a model folder inside `out`."""
    recipe, source, out = experiment.recipe, request.data, request.out
    if request.paper_schedule:
        recipe = "paper" if recipe == "default" else f"{recipe}-paper"

    def trained(name: str, changes: Mapping[str, Any]) -> Model:
        folder = out / name.replace(" ", "-") if out and experiment.variants else out
        return train(
            source,
            folder,
            method="icaps",
            seed=request.seed,
            recipe=None if recipe == "default" else recipe,  # A named one would fix the view.
            settings={**experiment.settings, **request.settings, **changes},
            device=request.device,
            force=request.force,
        )

    standard = trained("standard", {})
    processes = join_processes(request.device)  # Its features are cached.
    with bundle_of(standard).encoded(source, processes=processes) as data:
        if data.unseen_split == "train":
            raise InputError(f"{experiment.name} needs data with a test split.", kind="no_images")
        icaps = _trained(standard)
        small = replace(
            data.everything, inputs=Mapped(data.everything.pixels, icaps.network.reduced)
        )
        pictures = replace(data, everything=small)
        judge = _baseline(standard, pictures, "cnn", 1 if request.baseline else JUDGE_SHARE)
        assert isinstance(judge, PlainCNN)
        judge_accuracy, compared = _accuracy(judge, pictures), {}
        if request.baseline:
            capsules = _baseline(standard, data, "capsules", 1)
            compared = {"cnn": judge_accuracy, "capsules": _accuracy(capsules, data)}

        variants = [_measured("standard", icaps, judge, data)]
        for name, changes in experiment.variants.items():
            log.info("Variant: %s", name)
            variants.append(_measured(name, _trained(trained(name, changes)), judge, data))
        info = standard.info
        page = Path(info.model, "report.html") if info.model else None
        return ICapsReproduction(
            **circumstances(experiment.name, request, info, page),
            accuracy=variants[0].accuracy,
            paper_accuracy=experiment.paper_accuracy,
            measures=variants[0].measures,
            judge_accuracy=judge_accuracy,
            feature_network=measures.FEATURE_NETWORK,
            baselines={baselines.NAMES[kind]: one for kind, one in compared.items()},
            quoted=experiment.quoted,
            variants=tuple(variants) if experiment.variants else (),
        )


def _baseline(model: Model, data: PreparedData, kind: Any, share_of_epochs: float) -> nn.Module:
    recipe, task = bundle_of(model).recipe, bundle_of(model).config.task
    assert isinstance(recipe, Recipe)
    own = replace(recipe, baseline=kind, epochs=max(1, round(recipe.epochs * share_of_epochs)))
    seed = (model.info.seed, f"Training {baselines.NAMES[kind]}")
    make = partial(baselines.Baseline, own, task)
    return fit(make, data.training, title="Baseline", seed=seed).network


def _trained(model: Model) -> TrainedICaps:
    icaps = bundle_of(model).new_classifier()
    assert isinstance(icaps, TrainedICaps)
    return icaps


def _measured(name: str, icaps: TrainedICaps, judge: PlainCNN, data: PreparedData) -> Variant:
    with seeded("measures"):
        found = measures.measure(
            icaps.network, icaps.statistics, judge, data.training, data.unseen, data.dataset.columns
        )
    return Variant(name, _accuracy(icaps.module, data), found)


def _figures(variant: Variant) -> dict[str, float]:
    found = {"accuracy": variant.accuracy, **vars(variant.measures)}
    figures = {name.replace("_", " "): one for name, one in found.items() if name != "columns"}
    for column in variant.measures.columns:
        figures[f"{column.name}: best rank correlation"] = max(column.correlations)
        figures[f"{column.name}: variance from c"] = column.from_concepts
        figures[f"{column.name}: variance from r"] = column.from_residual
        if column.accuracy_from_concepts is not None:
            figures[f"{column.name}: accuracy from c"] = column.accuracy_from_concepts
    return figures


def _correlations(columns: Sequence[ColumnFit]) -> Block:
    rows = [
        (
            one.name,
            *map("{:.2f} ({:.2f})".format, one.correlations, one.correlations_within_classes),
        )
        for one in columns
    ]
    return [("", *(f"#{part}" for part in range(len(columns[0].correlations)))), *rows]


def _accuracy(network: nn.Module, data: PreparedData) -> float:
    return scored(network, data.unseen, "Testing").accuracy
