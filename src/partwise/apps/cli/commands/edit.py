import re
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json, print_operating_points, print_table, say
from partwise.core.errors import bad_edit
from partwise.core.results import Box, Edit, Info
from partwise.core.wording import some
from partwise.report.operating_points import threshold_summary
from partwise.training.retraining.summary import before_and_after, remarks


def edit(
    model: options.ModelFolder,
    out: Annotated[Path, Option(metavar="NEW", help="The folder for the edited model.")],
    names: Annotated[
        list[str] | None,
        Option("--name", metavar="ID=TEXT", help="Name a component, concept or shared part."),
    ] = None,
    auto_name: Annotated[
        bool, Option("--auto-name", help="Let SigLIP suggest names. The first use downloads it.")
    ] = False,
    words: Annotated[
        Path | None, Option(metavar="FILE", help="Suggest names from these, one on each line.")
    ] = None,
    ban: Annotated[
        list[str] | None, Option(metavar="ID", help="Stop what it detects from deciding the class.")
    ] = None,
    keep: Annotated[int | None, Option(metavar="N", help="Prune to N components in all.")] = None,
    merge: Annotated[bool, Option("--merge", help="Merge duplicate components.")] = False,
    hold: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS:ID=STATE", help="Hold it at present, absent or indefinite, or free it."
        ),
    ] = None,
    add: Annotated[
        list[str] | None,
        Option(metavar="CLASS=IMAGE@L,T,R,B", help="Make a component from a box on an image."),
    ] = None,
    anchor: Annotated[
        bool, Option("--anchor", help="Make each component a real training patch.")
    ] = False,
    reject_rate: options.RejectRate = None,
    max_error: options.MaxError = None,
    positive: options.Positive = None,
    min_recall: options.MinRecall = None,
    false_alarms: options.FalseAlarms = None,
    miss_cost: options.MissCost = None,
    defect_share: options.DefectShare = None,
    roi: options.Roi = None,
    mm_per_pixel: options.MmPerPixel = None,
    data: options.TrainingData = None,
    test: options.Test = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
    device: options.Device = "auto",
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Correct a model, and write the result as a new one."""
    holds, additions = list(map(_parse_hold, hold or ())), list(map(_parse_addition, add or ()))
    edited = partwise.load(model).edit(
        out,
        names=dict(options.parse_pairs(names, "--name", "ID=TEXT")),
        auto_name=auto_name,
        words=words,
        ban=ban or (),
        keep=keep,
        merge=merge,
        hold=holds,
        add=additions,
        anchor=anchor,
        reject_rate=reject_rate,
        max_error=max_error,
        positive=positive,
        min_recall=min_recall,
        false_alarms=false_alarms,
        miss_cost=miss_cost,
        defect_share=defect_share,
        roi=roi,
        mm_per_pixel=mm_per_pixel,
        data=data,
        test=test,
        table=table,
        skip_bad=skip_bad,
        device=device,
        force=force,
    )
    if json:
        print_json({"model": str(out), **edited.edits[-1].to_dict()})
    else:
        _print_summary(edited.edits[-1], edited.info, out)


def _parse_hold(text: str) -> tuple[str, str, str]:
    if match := re.fullmatch(r"(.+):\s*#?([0-9]+)\s*=\s*(\w+)", text):
        return match[1], match[2], match[3].lower()
    raise bad_edit(f"--hold takes CLASS:ID=STATE, such as cat:3=absent, not '{text}'.")


def _parse_addition(text: str) -> tuple[str, Path, Box]:
    if match := re.fullmatch(r"(.+?)=(.+)@" + ",".join([r"\s*([0-9]{1,9})"] * 4), text):
        left, top, right, bottom = map(int, match.groups()[2:])
        return match[1], Path(match[2]).expanduser(), (left, top, right, bottom)
    raise bad_edit(
        "--add takes CLASS=IMAGE@LEFT,TOP,RIGHT,BOTTOM, such as cat=a.jpg@10,20,60,70, "
        f"not '{text}'."
    )


def _print_summary(entry: Edit, info: Info, out: Path) -> None:
    threshold = [("Threshold", threshold_summary(info))] if info.operating_points else []
    print_table([("Changes", some(entry.changes, 12)), *threshold, ("Model", out)], text_columns=2)
    if entry.before and entry.after:
        say()
        print_table(before_and_after(entry.before, entry.after, entry.scored_on))
    print_operating_points(info.operating_points)
    if lines := list(remarks(entry)):
        say()
        for line in lines:
            say(line)
