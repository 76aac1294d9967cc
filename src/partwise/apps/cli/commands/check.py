from collections import Counter

import typer

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.apps.cli.running import Status
from partwise.core.wording import some

PROBLEMS_PER_KIND = 10


def check(
    data: options.Data,
    json: options.Json = False,
    test: options.Test = None,
    multi_label: options.MultiLabel = False,
    masks: options.Masks = None,
    value_range: options.Range = None,
    table: options.Table = None,
    normal: options.Normal = None,
) -> None:
    """Find problems in labelled images before training.

    It reads every image, counts each class, and lists unreadable files, duplicates, and test images
    that are also training images. It exits with status 3 if a problem would stop training.
    """
    findings = partwise.check(
        data,
        test=test,
        table=table,
        value_range=value_range,
        normal=normal,
        multi_label=multi_label,
        masks=masks,
    )
    if json:
        print_json(findings.to_dict())
    else:
        _print_findings(findings)
    if any(problem.is_error for problem in findings.problems):
        raise typer.Exit(Status.PARTLY_DONE)


def _print_findings(findings: "partwise.Findings") -> None:
    def most_common(counts: dict[str, int]) -> str:
        return some([f"{name} ({count:,})" for name, count in counts.items()], 5)

    rows = [
        ("Layout", findings.layout),
        ("Images", f"{findings.images:,} readable"),
        ("Sizes", most_common(findings.sizes)),
        ("Modes", most_common(findings.modes)),
    ]
    if findings.groups:
        rows.append(("Groups", f"{len(findings.groups):,}: {most_common(findings.groups)}"))
    if findings.value_range is not None:
        rows.append(("Range", "{:g} to {:g} in deep images".format(*findings.value_range)))
    print_table([row for row in rows if row[1]], text_columns=2)
    say()
    columns = findings.splits | ({"marked": findings.marked} if findings.marked else {})
    counts = (
        (name, *(f"{column[name]:,}" for column in columns.values())) for name in findings.classes
    )
    print_table([("class", *columns), *counts])
    say()

    seen = Counter[str]()
    for problem in sorted(findings.problems, key=lambda problem: not problem.is_error):
        seen[problem.kind] += 1
        if seen[problem.kind] <= PROBLEMS_PER_KIND:
            say(f"{'Stops training' if problem.is_error else 'Warning'}: {problem.message}")
    for kind, count in seen.items():
        if count > PROBLEMS_PER_KIND:
            say(f"{count - PROBLEMS_PER_KIND:,} more of the kind '{kind}'. --json lists them all.")
    if not findings.problems:
        say("No problems found.")
