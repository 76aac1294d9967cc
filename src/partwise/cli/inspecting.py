"""The commands that describe data, models and the cache: check, info, evaluate and cache."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Annotated, Any

import typer
from typer import Option

import partwise
from partwise.cli import options
from partwise.cli.printing import metric_rows, print_json, print_table, say, score_rows
from partwise.cli.running import Status
from partwise.console import log
from partwise.files import human_size
from partwise.wording import counted, percent, setting_text, some

PROBLEMS_PER_KIND = 10


def check(
    data: options.Data,
    test: options.Test = None,
    value_range: options.Range = None,
    images: options.Images = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_pattern: options.GroupPattern = None,
    json: options.Json = False,
) -> None:
    """Read every image, and report what would spoil training."""
    table = partwise.TableOptions(images, path_column, label_column, group_pattern)
    findings = partwise.check(data, test=test, table=table, value_range=value_range)
    if json:
        print_json(findings.to_dict())
    else:
        _print_findings(findings)
    if any(problem.fatal for problem in findings.problems):
        raise typer.Exit(Status.PARTLY_DONE)


def info(model: options.ModelFolder, json: options.Json = False) -> None:
    """Say what a model is and how it was made."""
    from partwise.api.model import read_info

    about = read_info(model)
    if json:
        print_json(about.to_dict())
        return
    height, width = about.image_size
    part = "concept" if about.method == "icaps" else "component"
    images = f"{'grey' if about.channels == 1 else 'colour'}, stretched to {height}x{width} px"
    if about.value_range is not None:
        images += "; deep images run from {:g} to {:g}".format(*about.value_range)
    source = f" from {about.data}" if about.data else ""
    rows = [
        ("Model", f"{about.model_id}, in format {about.format_version}"),
        ("Method", f"{about.method}, with {counted(about.components, part)}"),
        ("Classes", f"{len(about.classes)}: {some(about.classes, 12)}"),
        ("Backbone", about.backbone or "none: trained from scratch"),
        ("Images", images),
        ("Recipe", f"{about.recipe}, {counted(about.epochs, 'epoch')}, seed {about.seed}"),
        ("Data", counted(about.training_images, "training image") + source),
        ("Made", f"{about.created}, by partwise {about.partwise_version}"),
        *score_rows(about),
        *(("Warning", warning) for warning in about.warnings),
    ]
    print_table(rows, text_columns=2)
    say("\nSettings: " + " ".join(f"{k}={setting_text(v)}" for k, v in about.settings.items()))


def evaluate(
    model: options.ModelFolder,
    data: options.Data,
    images: options.Images = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_pattern: options.GroupPattern = None,
    skip_bad: options.SkipBad = False,
    json: options.Json = False,
) -> None:
    """Measure a model on labelled images: on their test split, if they have one."""
    table = partwise.TableOptions(images, path_column, label_column, group_pattern)
    metrics = partwise.load(model).evaluate(data, table=table, skip_bad=skip_bad)
    if json:
        print_json(metrics.to_dict())
    else:
        print_table(metric_rows(metrics), text_columns=2)
        titles = ("sensitivity", "specificity", "precision", "F1", "AUROC", "rejected", "missed")
        _print_members("class", titles, metrics.per_class)
        _print_members("group", ("accuracy", "rejected", "when accepted"), metrics.per_group)
    for failure in metrics.skipped:
        log.warning("Skipped an image: %s", failure.error.message)
    if metrics.skipped:
        raise typer.Exit(Status.PARTLY_DONE)


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete the cached features.")] = False,
    json: options.Json = False,
) -> None:
    """Show or clear the cache of backbone features."""
    from partwise.backbones.cache import FeatureCache

    features = FeatureCache.from_environment()
    if clear:
        before = features.usage()
        features.clear()
        log.info("Freed %s.", human_size(before.bytes - features.usage().bytes))
    usage = features.usage()
    if json:
        print_json(usage.to_dict())
        return
    rows = [
        ("Place", f"{usage.path} (PARTWISE_CACHE moves it)"),
        ("Holds", f"the features of {counted(usage.entries, 'image')}, {human_size(usage.bytes)}"),
        ("Cap", f"{human_size(usage.cap_bytes)} (PARTWISE_CACHE_SIZE changes it)"),
    ]
    print_table(rows, text_columns=2)


def _print_members(kind: str, titles: Sequence[str], members: Mapping[str, Any]) -> None:
    """Each member is a count of images, followed by shares."""
    if members:
        rows = [
            (name, f"{one.images:,}", *map(percent, astuple(one)[1:]))
            for name, one in members.items()
        ]
        say()
        print_table([(kind, "images", *titles), *rows])


def _print_findings(findings: "partwise.Findings") -> None:
    def tally(counts: dict[str, int]) -> str:
        return some([f"{name} ({count:,})" for name, count in counts.items()], 5)

    rows = [
        ("Layout", findings.layout),
        ("Images", f"{findings.images:,} readable"),
        ("Sizes", tally(findings.sizes)),
        ("Modes", tally(findings.modes)),
    ]
    if findings.value_range is not None:
        rows.append(("Range", "{:g} to {:g} in deep images".format(*findings.value_range)))
    print_table(rows, text_columns=2)
    say()
    splits = findings.splits
    counts = (
        (name, *(f"{split[name]:,}" for split in splits.values())) for name in findings.classes
    )
    print_table([("class", *splits), *counts])
    say()

    seen = Counter[str]()
    for problem in sorted(findings.problems, key=lambda problem: not problem.fatal):
        seen[problem.kind] += 1
        if seen[problem.kind] <= PROBLEMS_PER_KIND:
            say(f"{'Stops training' if problem.fatal else 'Warning'}: {problem.message}")
    for kind, count in seen.items():
        if count > PROBLEMS_PER_KIND:
            say(f"{count - PROBLEMS_PER_KIND:,} more of kind '{kind}'; --json lists them all.")
    if not findings.problems:
        say("No problems found.")
