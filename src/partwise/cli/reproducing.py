"""The command that reruns the papers' experiments."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from partwise.cli import options
from partwise.cli.printing import print_json, print_table, say
from partwise.cli.training import parse_settings
from partwise.errors import InputError
from partwise.wording import percent, some

if TYPE_CHECKING:
    from partwise.api.reproducing import Reproduction


def reproduce(
    experiment: Annotated[
        str | None, Argument(metavar="[EXPERIMENT]", help="Leave it out to list them.")
    ] = None,
    data: Annotated[Path | None, Option("--data", metavar="DATA", help="Its data set.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the model and its report.")
    ] = None,
    paper_schedule: Annotated[
        bool, Option("--paper-schedule", help="Train as the paper did: hours to days on a CPU.")
    ] = False,
    baseline: Annotated[bool, Option(help="Also train the paper's comparison.")] = True,
    full_grid: Annotated[
        bool, Option("--full-grid", help="In the ablation, try all 96 combinations.")
    ] = False,
    settings: options.Settings = None,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """List the paper's experiments, or run one and compare."""
    from partwise.api.reproducing import Run, experiment_named
    from partwise.cbc.experiments import ABLATION

    if experiment is None:
        _list_experiments(json)
        return
    chosen = experiment_named(experiment)
    if data is None:
        needed = "labelled images" if chosen.top5 else f"a copy of {chosen.data}"
        raise InputError(f"{experiment} needs --data, with {needed}.", kind="no_images")
    if full_grid and experiment != ABLATION:
        raise InputError(f"--full-grid applies only to {ABLATION}.", kind="bad_setting")
    overrides = {**parse_settings(settings), **({} if epochs is None else {"epochs": epochs})}
    run = Run(chosen, data, out, paper_schedule, overrides, seed, force)
    if experiment == ABLATION:
        result = run.ablation(full_grid=full_grid)
    else:
        result = run.single(baseline=baseline)
    if json:
        print_json(result.to_dict())
    else:
        _print_reproduction(result)


def _list_experiments(json: bool) -> None:
    from partwise.cbc.experiments import EXPERIMENTS

    if json:
        print_json({"experiments": [asdict(one) for one in EXPERIMENTS.values()]})
        return
    rows = [
        (one.name, one.data, one.about, f"{'top-5 ' * one.top5}{one.paper_accuracy:.2%}")
        for one in EXPERIMENTS.values()
    ]
    print_table([("experiment", "data", "what", "paper"), *rows], text_columns=3)


def _print_reproduction(result: "Reproduction") -> None:
    def precise(share: float | None) -> str:
        return percent(None) if share is None else f"{share:.2%}"

    def gap(value: float | None) -> str:
        return percent(None) if value is None else f"{value:.2f}"

    say(
        f"{result.experiment}: {result.schedule} schedule, {result.epochs} epochs, seed "
        f"{result.seed}, {result.seconds:.0f} s, scored on {result.scored_on} images"
    )
    rows = [("", "here", "paper")]
    if result.paper_measure == "accuracy":
        rows.append(("Accuracy", precise(result.accuracy), precise(result.paper_accuracy)))
    else:
        theirs = f"{precise(result.paper_accuracy)} on ImageNet"
        rows.append(("Accuracy", precise(result.accuracy), precise(None)))
        rows.append(("Top-5 accuracy", precise(result.top5_accuracy), theirs))
    if result.baseline is not None:
        figures = (result.baseline_accuracy, result.paper_baseline_accuracy)
        rows.append((f"Baseline: {result.baseline}", *map(precise, figures)))  # type: ignore[arg-type]
    print_table(rows)
    say(f"Mean gap of right answers: {gap(result.mean_gap)}")
    say(f"Classes led by negative reasoning: {some(result.negative_classes, 10) or 'none'}")
    say(
        f"Strong components per class: {result.strong_positive_per_class:.1f} positive, "
        f"{result.strong_negative_per_class:.1f} negative"
    )
    if result.variants:
        say()
        grid = [(one.settings, precise(one.accuracy), gap(one.mean_gap)) for one in result.variants]
        print_table([("variant", "accuracy", "gap"), *grid])
    if result.page is not None:
        say(f"Pictures: {result.page}")
