"""The iCaps paper's experiments."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from partwise.api.assembly import recipe_and_task, restore_classifier
from partwise.api.fitting import scored
from partwise.api.model import Model
from partwise.api.studying import Study, open_study
from partwise.api.training import train
from partwise.console import log
from partwise.errors import InputError
from partwise.icaps import baselines, measures
from partwise.icaps.classifiers import PlainCNN
from partwise.icaps.experiments import Experiment
from partwise.icaps.measures import Disentanglement
from partwise.icaps.settings import Recipe
from partwise.icaps.trained import TrainedICaps
from partwise.results import Result
from partwise.training.loop import fit, seeded

VARIANT_EPOCHS = 2  # On the fast schedule, so that a whole ablation takes minutes.
JUDGE_SHARE = 1 / 3  # Of the epochs, for a CNN that only judges swaps.


@dataclass(frozen=True)
class Variant(Result):
    name: str
    accuracy: float
    measures: Disentanglement


@dataclass(frozen=True)
class Reproduction(Result):
    experiment: str
    schedule: str
    epochs: int
    seed: int
    seconds: float
    scored_on: str
    accuracy: float
    paper_accuracy: float | None
    measures: Disentanglement
    judge_accuracy: float
    feature_network: str
    baselines: dict[str, float]
    quoted: dict[str, float]  # from the paper, and not measured here
    page: str | None
    variants: tuple[Variant, ...]


def run(
    experiment: Experiment,
    data: Path,
    out: Path | None,
    *,
    paper_schedule: bool,
    settings: Mapping[str, Any],
    seed: int,
    force: bool,
    baseline: bool,
) -> Reproduction:
    """With variants, each gets a model folder inside `out`."""
    started, recipe = time.perf_counter(), experiment.recipe
    if paper_schedule:
        recipe = "paper" if recipe == "default" else f"{recipe}-paper"
    elif experiment.variants:
        settings = {"epochs": VARIANT_EPOCHS, **settings}

    def trained(name: str, changes: Mapping[str, Any]) -> Model:
        folder = out / name.replace(" ", "-") if out and experiment.variants else out
        changed = {**settings, **changes}
        return train(
            data, folder, method="icaps", recipe=recipe, settings=changed, seed=seed, force=force
        )

    standard = trained("standard", {})
    with ExitStack() as stack:
        study = stack.enter_context(open_study(standard._contents, data))
        if not study.is_held_out:
            raise InputError(f"{experiment.name} needs data with a test split.", kind="no_images")
        judge = _baseline(standard, study, "cnn", 1 if baseline else JUDGE_SHARE)
        assert isinstance(judge, PlainCNN)
        compared: dict[str, nn.Module] = {}
        if baseline:
            compared = {"cnn": judge, "capsules": _baseline(standard, study, "capsules", 1)}

        variants = [_measured("standard", standard, judge, study)]
        for name, changes in experiment.variants.items():
            log.info("Variant: %s", name)
            variants.append(_measured(name, trained(name, changes), judge, study))
        info = standard.info
        return Reproduction(
            experiment=experiment.name,
            schedule="paper" if paper_schedule else "fast",
            epochs=info.epochs,
            seed=seed,
            scored_on=study.unseen_split,
            accuracy=variants[0].accuracy,
            paper_accuracy=experiment.paper_accuracy,
            measures=variants[0].measures,
            judge_accuracy=_accuracy(judge, study),
            feature_network=measures.FEATURE_NETWORK,
            baselines={baselines.NAMES[k]: _accuracy(one, study) for k, one in compared.items()},
            quoted=experiment.quoted,
            page=info.model and str(Path(info.model, "report.html")),
            variants=tuple(variants) if experiment.variants else (),
            seconds=time.perf_counter() - started,
        )


def _baseline(model: Model, study: Study, kind: Any, share_of_epochs: float) -> nn.Module:
    recipe, task = recipe_and_task(model._contents.config)
    assert isinstance(recipe, Recipe)
    own = replace(recipe, baseline=kind, epochs=max(1, round(recipe.epochs * share_of_epochs)))
    name = f"Training {baselines.NAMES[kind]}"
    return fit(
        lambda: baselines.Baseline(own, task), study.training, name=name, seed=model.info.seed
    ).network


def _measured(name: str, model: Model, judge: PlainCNN, study: Study) -> Variant:
    icaps = restore_classifier(model._contents)
    assert isinstance(icaps, TrainedICaps)
    with seeded("measures"):
        found = measures.measure(icaps.network, icaps.atlas, judge, study.training, study.unseen)
    return Variant(name, _accuracy(icaps.module, study), found)


def _accuracy(network: nn.Module, study: Study) -> float:
    return scored(network, study.unseen, "Testing").accuracy
