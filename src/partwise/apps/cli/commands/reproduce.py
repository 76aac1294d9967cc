from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json, print_table, say


def reproduce(
    experiment: Annotated[
        str | None,
        Argument(metavar="[EXPERIMENT]", help="The experiment to run. Leave it out to list them."),
    ] = None,
    data: Annotated[
        Path | None,
        Option("--data", metavar="DATA", help="The experiment's data set, which the list names."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep the trained model and its report in this folder."),
    ] = None,
    paper_schedule: Annotated[
        bool,
        Option(
            "--paper-schedule",
            help="Train for as long as the paper did, which takes hours to days on a CPU.",
        ),
    ] = False,
    baseline: Annotated[
        bool, Option(help="Also train the ordinary classifier that the paper compares with.")
    ] = True,
    full_grid: Annotated[
        bool,
        Option("--full-grid", help="In CBC's ablation study, try all 96 combinations of settings."),
    ] = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    force: options.Force = False,
    _verbose: options.Verbose = False,
    json: options.Json = False,
    settings: options.Settings = None,
    epochs: options.Epochs = None,
) -> None:
    """Run an experiment of the CBC or iCaps paper.

    It prints the result beside the paper's.
    """
    from partwise.reproduce import catalogue
    from partwise.reproduce.run import Request

    if experiment is None:
        _list_experiments(json)
        return
    source = catalogue.data_for(experiment, data, seed)
    overrides = options.parse_settings(settings) | ({} if epochs is None else {"epochs": epochs})
    request = Request(
        source, out, paper_schedule, overrides, seed, force, baseline, full_grid, device
    )
    result = catalogue.reproduce(experiment, request)
    if json:
        print_json(result.to_dict())
        return
    for block in result.comparison():
        say(block) if isinstance(block, str) else print_table(block)
    if result.page is not None:
        say(f"Pictures: {result.page}")


def _list_experiments(json: bool) -> None:
    from partwise.reproduce.catalogue import EXPERIMENTS
    from partwise.reproduce.run import precise

    if json:
        print_json({"experiments": list(map(asdict, EXPERIMENTS.values()))})
        return
    rows = [("experiment", "data", "what", "paper")]
    for entry in EXPERIMENTS.values():
        measure = "top-5 " if getattr(entry, "top5", False) else ""
        rows.append((entry.name, entry.data, entry.about, measure + precise(entry.paper_accuracy)))
    print_table(rows, text_columns=3)
