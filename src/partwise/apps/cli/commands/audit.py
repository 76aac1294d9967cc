from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import partwise
from partwise.analysis.audit.results import Audit
from partwise.apps.cli import options
from partwise.apps.cli.outputs import require_page_replaceable, write_file
from partwise.apps.cli.printing import metric_rows, print_json, print_table, say

STRICT_STATUS = {"pass": 0, "concerns": 4, "fail": 5}


def audit(
    model: options.ModelFolder,
    data: options.Data,
    out: options.Page = Path("audit.html"),
    strict: Annotated[
        bool,
        Option(
            "--strict",
            help="Exit with status 4 if the verdict is `concerns`, and 5 if it is `fail`.",
        ),
    ] = False,
    device: options.Device = "cpu",
    force: options.Force = False,
    json: options.Json = False,
    masks: options.Masks = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
) -> None:
    """Check a model before use, and give a verdict.

    It tests the model's answers, confidence and explanations on DATA, and writes one page for the
    person who must sign the model off.
    """
    require_page_replaceable(out, "audit", force=force)
    loaded = partwise.load(model, device=device)
    result = loaded.audit(data, masks=masks, table=table, skip_bad=skip_bad)
    write_file(out, result.to_html())
    if json:
        print_json(result.to_dict() | {"page": str(out)})
    else:
        _print_audit(result)
    if strict:
        raise typer.Exit(STRICT_STATUS[result.verdict])


def _print_audit(result: Audit) -> None:
    say(f"Verdict: {result.verdict}")
    say(result.summary)
    say()
    print_table([(row.verdict, row.title, row.message) for row in result.checks], text_columns=3)
    say()
    print_table(metric_rows(result.metrics), text_columns=2)
