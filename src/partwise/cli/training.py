"""The commands that make a model: demo and train."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.cli import options
from partwise.cli.printing import print_json, print_table, score_rows
from partwise.errors import InputError
from partwise.results import Info


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("partwise-demo"),
    epochs: options.Epochs = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train on 5,000 handwritten digits, and explain one of them."""
    from partwise.api.demo import run_demo

    done = run_demo(out, epochs=epochs, force=force)
    _print_outcome(done.model.info, json, explanation=done.explanation, digits=done.digits)


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    test: options.Test = None,
    method: Annotated[
        str, Option(metavar="cbc|icaps", help="Reason over parts, or over concepts.")
    ] = "cbc",
    backbone: Annotated[
        str | None,
        Option(metavar="NAME|DIR|none", help="A pretrained extractor, or none to train one."),
    ] = None,
    image_size: Annotated[
        str | None, Option(metavar="N|HxW", help="Raise it to keep small defects visible.")
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="By default, chosen from the images.")
    ] = None,
    settings: options.Settings = None,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    baseline: Annotated[
        bool, Option("--baseline", help="From scratch, also train a black box to compare with.")
    ] = False,
    reject_rate: options.RejectRate = None,
    max_error: options.MaxError = None,
    positive: options.Positive = None,
    min_recall: options.MinRecall = None,
    finetune: Annotated[
        bool, Option("--finetune", help="Also train the backbone's last blocks.")
    ] = False,
    device: Annotated[str, Option(metavar="D", help="cpu, cuda, cuda:1 or mps.")] = "auto",
    value_range: options.Range = None,
    images: options.Images = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_pattern: options.GroupPattern = None,
    skip_bad: options.SkipBad = False,
    private: Annotated[
        bool, Option("--private", help="Keep crops and paths of your images out of the model.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on with an unfinished run, or refuse if it differs.")
    ] = False,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train a classifier, and write it with its report."""
    size, overrides = _parse_size(image_size), parse_settings(settings)
    model = partwise.train(
        data,
        out,
        test=test,
        method=method,
        backbone=backbone,
        image_size=size,
        recipe=recipe,
        settings=overrides,
        epochs=epochs,
        seed=seed,
        baseline=baseline,
        reject_rate=reject_rate,
        max_error=max_error,
        positive=positive,
        min_recall=min_recall,
        finetune=finetune,
        device=device,
        distributed=True,
        value_range=value_range,
        table=partwise.TableOptions(images, path_column, label_column, group_pattern),
        skip_bad=skip_bad,
        private=private,
        resume=resume,
        force=force,
    )
    if os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK", "0") == "0":
        _print_outcome(model.info, json)


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    parsed = options.parse_pairs(pairs, "--set", "KEY=VALUE")
    return {key.replace("-", "_"): value for key, value in parsed}


def _parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if match := re.fullmatch(r"([0-9]{1,9})(?:[xX×]([0-9]{1,9}))?", text.strip()):
        return int(match[1]), int(match[2] or match[1])
    raise InputError(
        f"--image-size is one number or HEIGHTxWIDTH, such as 448 or 224x672, not '{text}'.",
        kind="bad_setting",
    )


def _print_outcome(info: Info, json: bool, **more_paths: Path) -> None:
    paths = {"model": info.model, "report": Path(str(info.model), "report.html"), **more_paths}
    places = {name: str(path) for name, path in paths.items()}
    if json:
        print_json(info.to_dict() | places)
    else:
        rows = [(name.capitalize(), place) for name, place in places.items()]
        print_table([*score_rows(info), *rows], text_columns=2)
