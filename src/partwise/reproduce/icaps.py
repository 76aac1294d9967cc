"""The iCaps paper's experiments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from partwise.data.spec import DataRequest
from partwise.methods.icaps import measures
from partwise.methods.icaps.classifier import DrawingICaps, TrainedICaps
from partwise.methods.icaps.measures import Disentanglement
from partwise.methods.icaps.nn.classifiers import PlainCNN
from partwise.methods.icaps.probes import ColumnFit
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.methods.icaps.training import baselines
from partwise.model import Model, bundle_of
from partwise.reproduce.run import Block, Experiment, Reproduction, Request, common_fields, precise
from partwise.trainer import train
from partwise.training.devices import join_processes
from partwise.training.fitting import scored
from partwise.training.loop import fit

GENERATED = "generated"  # in place of a data set's name
PARITY = "icaps-parity"
JUDGE_SHARE = 1 / 3  # Of the epochs, for a CNN that only judges swaps.


@dataclass(frozen=True)
class ICapsExperiment(Experiment):
    recipe: str = "default"
    quoted: dict[str, float] = field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


_QUOTED_ROWS = (
    "Table 1, accuracy of ResNet-18",
    "Table 1, accuracy of DeepCaps",
    "Table 2, label from r of Cycle-VAE",
    "Table 2, label from r of ML-VAE",
    "Table 2, label from r of LORD",
    "Table 2, label from r of iCaps",
)


def _tables(name: str, data: str, accuracy: float, *quoted: float) -> ICapsExperiment:
    rows = dict(zip(_QUOTED_ROWS, quoted, strict=True))
    return ICapsExperiment(name, data, "Tables 1 and 2", accuracy, name, rows)


# Without G nothing trains E, D_G, C_G or D_CR either, which leaves the capsule baseline.
_ABLATIONS: dict[str, dict[str, Any]] = {
    "no E": {"encoder": False},
    "no D_G": {"adversarial_weight": 0, "critic_weight": 0, "penalty_weight": 0},
    "no C_G": {"real_class_weight": 0, "swap_class_weight": 0, "class_similarity_weight": 0},
    "no D_CR": {"contrast_weight": 0},
    "no L_concept": {"concept_weight": 0},
    "CNN for C_C": {"classifier": "cnn"},
    # Only without our own loss do the paper's decide what c holds.
    "no factors": {"factor_weight": 0},
    "no factors or D_CR": {"factor_weight": 0, "contrast_weight": 0},
    "no factors or L_concept": {"factor_weight": 0, "concept_weight": 0},
}
_SIZES: dict[str, dict[str, Any]] = {
    "c of 2": {"concepts": 2},
    "c of 8": {"concepts": 8},
    "r of 4": {"residuals": 4},
    "r of 16": {"residuals": 16},
}

_TABLE = (
    _tables("icaps-mnist", "MNIST", 0.992, 0.992, 0.997, 0.176, 0.717, 0.099, 0.099),
    _tables("icaps-svhn", "SVHN", 0.920, 0.945, 0.971, 0.436, 0.445, 0.163, 0.099),
    _tables("icaps-celeba", "CelebA", 0.984, 0.977, 0.974, 0.793, 0.786, 0.517, 0.501),
    ICapsExperiment(
        PARITY,
        "MNIST",
        "odd or even: is the digit in c?",
        None,
        "icaps-mnist",
        settings={"concepts": 8},
    ),
    ICapsExperiment("icaps-factors", GENERATED, "a concept for each known factor", None),
    ICapsExperiment(
        "icaps-factors-ablation", GENERATED, "each part left out", None, variants=_ABLATIONS
    ),
    ICapsExperiment("icaps-any", "any", "the same measures, on your own data", None),
    ICapsExperiment(
        "icaps-ablation", "MNIST", "each part left out", 0.992, "icaps-mnist", variants=_ABLATIONS
    ),
    ICapsExperiment(
        "icaps-sizes", "MNIST", "other sizes of c and r", 0.992, "icaps-mnist", variants=_SIZES
    ),
)
EXPERIMENTS = {experiment.name: experiment for experiment in _TABLE}


@dataclass(frozen=True)
class ICapsVariant(Result):
    name: str
    accuracy: float
    measures: Disentanglement


@dataclass(frozen=True)
class ICapsReproduction(Reproduction):
    accuracy: float
    paper_accuracy: float | None
    measures: Disentanglement
    judge_accuracy: float | None  # None if the model draws nothing
    feature_network: str
    baselines: dict[str, float]
    quoted: dict[str, float]  # from the paper, and not measured here
    variants: tuple[ICapsVariant, ...]

    def comparison(self) -> Iterator[Block]:
        yield from super().comparison()
        yield [
            ("", "here", "paper"),
            ("Accuracy", precise(self.accuracy), precise(self.paper_accuracy)),
            *((f"Baseline: {name}", precise(value), "") for name, value in self.baselines.items()),
            *((f"Quoted: {row}", "not run", precise(value)) for row, value in self.quoted.items()),
        ]
        yield ""
        shown = self.variants or (ICapsVariant("here", self.accuracy, self.measures),)
        columns = {variant.name: _figures(variant) for variant in shown}
        figures = [
            (
                name,
                *(f"{column[name]:.3g}" if name in column else "" for column in columns.values()),
            )
            for name in columns[shown[0].name]
        ]
        yield [("", *columns), *figures]
        if self.measures.columns:
            yield ""
            yield "Rank correlations with the table's columns, overall (and within classes):"
            yield _correlations(self.measures.columns)
        if self.judge_accuracy is None:
            return
        yield f"Swaps are judged by a plain CNN of {precise(self.judge_accuracy)} accuracy."
        yield f"Fréchet distances use {self.feature_network}, so they are not comparable with FID."


def run(experiment: ICapsExperiment, request: Request) -> ICapsReproduction:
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
            recipe=None if recipe == "default" else recipe,  # A name would rule out a backbone.
            settings={**experiment.settings, **request.settings, **changes},
            device=request.device,
            force=request.force,
        )

    standard = trained("standard", {})
    processes = join_processes(request.device)  # Training has already cached the features.
    with bundle_of(standard).encoded(DataRequest(source), processes) as data:
        if data.unseen_split == "train":
            raise InputError(f"{experiment.name} needs data with a test split.", kind="no_images")
        icaps, judge, judge_accuracy, compared = _trained(standard), None, None, {}
        if isinstance(icaps, DrawingICaps):
            reduced = Mapped(data.everything.pixels, icaps.network.reduced)
            pictures = replace(data, everything=replace(data.everything, inputs=reduced))
            cnn = _baseline(standard, pictures, "cnn", 1 if request.baseline else JUDGE_SHARE)
            assert isinstance(cnn, PlainCNN)
            judge, judge_accuracy = cnn, _accuracy(cnn, pictures)
        if request.baseline and judge_accuracy is not None:
            compared[baselines.NAMES["cnn"]] = judge_accuracy
        if request.baseline:
            capsules = _baseline(standard, data, "capsules", 1)
            compared[baselines.NAMES["capsules"]] = _accuracy(capsules, data)
        scorecard = bundle_of(standard).scorecard
        if scorecard.baseline and scorecard.baseline_accuracy is not None:  # A backbone's probe.
            compared[scorecard.baseline] = scorecard.baseline_accuracy

        variants = [_measured("standard", icaps, judge, data)]
        for name, changes in experiment.variants.items():
            log.info("Variant: %s", name)
            variants.append(_measured(name, _trained(trained(name, changes)), judge, data))
        info = standard.info
        page = Path(info.model, "report.html") if info.model else None
        return ICapsReproduction(
            **common_fields(experiment.name, request, info, page),
            accuracy=variants[0].accuracy,
            paper_accuracy=experiment.paper_accuracy,
            measures=variants[0].measures,
            judge_accuracy=judge_accuracy,
            feature_network=measures.FEATURE_NETWORK,
            baselines=compared,
            quoted=experiment.quoted,
            variants=tuple(variants) if experiment.variants else (),
        )


def _baseline(model: Model, data: PreparedData, kind: Any, share_of_epochs: float) -> nn.Module:
    recipe, task = bundle_of(model).recipe, bundle_of(model).config.task
    assert isinstance(recipe, ICapsRecipe)
    shorter = replace(recipe, baseline=kind, epochs=max(1, round(recipe.epochs * share_of_epochs)))
    seed = (model.info.seed, f"Training {baselines.NAMES[kind]}")
    make = partial(baselines.ICapsBaseline, shorter, task)
    return fit(make, data.training, title="Baseline", seed=seed).network


def _trained(model: Model) -> TrainedICaps:
    icaps = bundle_of(model).new_classifier()
    assert isinstance(icaps, TrainedICaps)
    return icaps


def _measured(
    name: str, icaps: TrainedICaps, judge: PlainCNN | None, data: PreparedData
) -> ICapsVariant:
    with seeded("measures"):
        splits, columns = (data.training, data.unseen), data.dataset.columns
        found = measures.measure(icaps.network, icaps.statistics, judge, *splits, columns)
    return ICapsVariant(name, _accuracy(icaps.module, data), found)


def _figures(variant: ICapsVariant) -> dict[str, float]:
    found = {"accuracy": variant.accuracy, **vars(variant.measures)}
    figures = {name.replace("_", " "): value for name, value in found.items() if name != "columns"}
    for column in variant.measures.columns:
        figures[f"{column.name}: best rank correlation"] = max(column.correlations)
        figures[f"{column.name}: variance from c"] = column.from_concepts
        figures[f"{column.name}: variance from r"] = column.from_residual
        figures[f"{column.name}: accuracy from c"] = column.accuracy_from_concepts
    return {name: value for name, value in figures.items() if value is not None}


def _correlations(columns: Sequence[ColumnFit]) -> Block:
    cell = "{:.2f} ({:.2f})".format
    rows = [(c.name, *map(cell, c.correlations, c.correlations_within_classes)) for c in columns]
    return [("", *(f"#{part}" for part in range(len(columns[0].correlations)))), *rows]


def _accuracy(network: nn.Module, data: PreparedData) -> float:
    found = scored(network, data.unseen, "Testing")
    return float((found.scores.argmax(axis=1) == found.labels).mean())
