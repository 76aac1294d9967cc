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
    from partwise.api.reproducing import cbc, icaps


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
    """List the papers' experiments, or run one and compare."""
    from partwise.api.reproducing import cbc, experiment_named, icaps
    from partwise.cbc.experiments import ABLATION, Experiment

    if experiment is None:
        _list_experiments(json)
        return
    chosen = experiment_named(experiment)
    if data is None:
        needed = "labelled images" if chosen.data == "any" else f"a copy of {chosen.data}"
        raise InputError(f"{experiment} needs --data, with {needed}.", kind="no_images")
    if full_grid and experiment != ABLATION:
        raise InputError(f"--full-grid applies only to {ABLATION}.", kind="bad_setting")
    overrides = {**parse_settings(settings), **({} if epochs is None else {"epochs": epochs})}
    result: cbc.Reproduction | icaps.Reproduction
    if not isinstance(chosen, Experiment):
        result = icaps.run(
            chosen,
            data,
            out,
            paper_schedule=paper_schedule,
            settings=overrides,
            seed=seed,
            force=force,
            baseline=baseline,
        )
    else:
        run = cbc.Run(chosen, data, out, paper_schedule, overrides, seed, force)
        is_grid = experiment == ABLATION
        result = run.ablation(full_grid=full_grid) if is_grid else run.single(baseline=baseline)
    if json:
        print_json(result.to_dict())
        return
    say(
        f"{result.experiment}: {result.schedule} schedule, {result.epochs} epochs, seed "
        f"{result.seed}, {result.seconds:.0f} s, scored on {result.scored_on} images"
    )
    if isinstance(result, cbc.Reproduction):
        _print_cbc(result)
    else:
        _print_icaps(result)
    if result.page is not None:
        say(f"Pictures: {result.page}")


def _list_experiments(json: bool) -> None:
    from partwise.api.reproducing import EXPERIMENTS

    if json:
        print_json({"experiments": [asdict(one) for one in EXPERIMENTS.values()]})
        return
    rows = [
        (one.name, one.data, one.about, measure + precise(one.paper_accuracy))
        for one in EXPERIMENTS.values()
        for measure in ["top-5 " if getattr(one, "top5", False) else ""]
    ]
    print_table([("experiment", "data", "what", "paper"), *rows], text_columns=3)


def precise(share: float | None) -> str:
    return percent(None) if share is None else f"{share:.2%}"


def _print_icaps(result: "icaps.Reproduction") -> None:
    rows = [("Accuracy", precise(result.accuracy), precise(result.paper_accuracy))]
    rows += [(f"Baseline: {name}", precise(one), "") for name, one in result.baselines.items()]
    rows += [(f"Quoted: {name}", "not run", precise(one)) for name, one in result.quoted.items()]
    print_table([("", "here", "paper"), *rows])
    say()
    columns = {
        one.name: {"accuracy": one.accuracy, **vars(one.measures)} for one in result.variants
    }
    columns = columns or {"here": vars(result.measures)}
    figures = [
        (name.replace("_", " "), *(f"{column[name]:.3g}" for column in columns.values()))
        for name in next(iter(columns.values()))
    ]
    print_table([("", *columns), *figures])
    say(f"Swaps are judged by a plain CNN of {precise(result.judge_accuracy)} accuracy.")
    say(f"Fréchet distances use {result.feature_network}, so they are not comparable with FID.")


def _print_cbc(result: "cbc.Reproduction") -> None:
    def gap(value: float | None) -> str:
        return percent(None) if value is None else f"{value:.2f}"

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
    say(f"Classes won by negative reasoning: {some(result.negative_classes, 10) or 'none'}")
    say(
        f"Strong components per class: {result.strong_positive_per_class:.1f} positive, "
        f"{result.strong_negative_per_class:.1f} negative"
    )
    if result.variants:
        say()
        grid = [(one.settings, precise(one.accuracy), gap(one.mean_gap)) for one in result.variants]
        print_table([("variant", "accuracy", "gap"), *grid])
