"""The commands that answer for images: predict and explain."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from typer import Option

import partwise
from partwise.cli import options
from partwise.cli.printing import PredictionCsv, print_explanation, print_json
from partwise.cli.running import Status
from partwise.console import log
from partwise.results import Explanation, Failure

T = TypeVar("T")


def predict(
    model: options.ModelFolder,
    inputs: options.Inputs,
    raw_csv: Annotated[
        bool, Option("--raw-csv", help="Don't defuse cells that a spreadsheet would run.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Label images, as CSV with a row for each."""
    loaded = partwise.load(model)
    results = loaded.predict_each(inputs, on_error="keep")
    table = None if json else PredictionCsv(raw=raw_csv, certified=loaded.is_certified)
    failures: list[Failure] = []
    for result in _noting(failures, results):
        if table is None:
            print_json(result.to_dict())
        else:
            table.write(result)
    _conclude(failures)


def explain(
    model: options.ModelFolder,
    inputs: options.Inputs,
    against: Annotated[
        str | None, Option(metavar="CLASS", help="The class to compare with the label.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="PAGE.html|DIR", help="Write a page, or a folder of PNG overlays."),
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Say why each image gets its label, and not the runner-up."""
    from partwise.report.outputs import Outputs

    outputs = None if out is None else Outputs(out, force=force)
    results = partwise.load(model).explain_each(
        inputs, against=against, on_error="keep", pictures=outputs is not None
    )
    failures: list[Failure] = []
    for result in _noting(failures, results):
        if outputs is not None:
            outputs.add(result)
        if json:
            print_json(result.to_dict())
        elif isinstance(result, Explanation):
            print_explanation(result)
    if outputs is not None:
        outputs.finish()
    elif not json:
        log.info("To see this with pictures, add --out why.html.")
    _conclude(failures)


def _noting(failures: list[Failure], results: Iterable[T]) -> Iterator[T]:
    for result in results:
        if isinstance(result, Failure):
            log.warning("%s", result.error.message)
            failures.append(result)
        yield result


def _conclude(failures: list[Failure]) -> None:
    if failures:
        raise typer.Exit(Status.PARTLY_DONE)
