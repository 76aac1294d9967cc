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
from partwise.training.retraining.summary import before_and_after, notes

NAMING, COMPONENTS = "Naming", "Changing the components"


def edit(
    model: options.ModelFolder,
    out: Annotated[Path, Option(metavar="NEW", help="The folder to save the edited model in.")],
    device: options.Device = "auto",
    force: options.Force = False,
    _verbose: options.Verbose = False,
    json: options.Json = False,
    names: Annotated[
        list[str] | None,
        Option(
            "--name",
            metavar="ID=TEXT",
            help="Name a component or concept by its id, or a shared part by its present name. "
            "Repeat it for several.",
            rich_help_panel=NAMING,
        ),
    ] = None,
    auto_name: Annotated[
        bool,
        Option(
            "--auto-name",
            help="Let the image-text model SigLIP suggest names for whatever you haven't named. "
            "The first use downloads it (813 MB).",
            rich_help_panel=NAMING,
        ),
    ] = False,
    words: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Suggest names from this file, which has one on each line.",
            rich_help_panel=NAMING,
        ),
    ] = None,
    ban: Annotated[
        list[str] | None,
        Option(
            metavar="ID",
            help="Stop what this component detects, such as a watermark, from deciding the class. "
            "Repeat it for several.",
            rich_help_panel=COMPONENTS,
        ),
    ] = None,
    keep: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Keep only N components in all, for shorter explanations.",
            rich_help_panel=COMPONENTS,
        ),
    ] = None,
    merge: Annotated[
        bool,
        Option(
            "--merge",
            help="Merge components that detect nearly the same thing.",
            rich_help_panel=COMPONENTS,
        ),
    ] = False,
    hold: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS:ID=STATE",
            help="Fix what a class expects of a component: present, absent, or indefinite for "
            "neither. `free` lets training decide again.",
            rich_help_panel=COMPONENTS,
        ),
    ] = None,
    add: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS=IMAGE@L,T,R,B",
            help="Make a new component for a class from a box on an image: its left, top, right "
            "and bottom in pixels.",
            rich_help_panel=COMPONENTS,
        ),
    ] = None,
    anchor: Annotated[
        bool,
        Option(
            "--anchor",
            help="Replace each component by the most similar patch of a training image. It may "
            "cost accuracy.",
            rich_help_panel=COMPONENTS,
        ),
    ] = False,
    reject_rate: options.RejectRate = None,
    max_error: options.MaxError = None,
    positive: options.Positive = None,
    min_recall: options.MinRecall = None,
    false_alarms: options.FalseAlarms = None,
    miss_cost: options.MissCost = None,
    defect_share: options.DefectShare = None,
    mm_per_pixel: options.MmPerPixel = None,
    data: options.TrainingData = None,
    test: options.Test = None,
    roi: options.Roi = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
) -> None:
    """Correct a model's reasoning, names or thresholds.

    The result is saved as a new model, and MODEL stays as it is. A component is something that the
    model looks for; the report and `explain` show each one's id. Most edits read the training data
    again, and print the figures before and after.
    """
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
    print_operating_points(info)
    if lines := list(notes(entry)):  # Its setbacks have been logged as warnings.
        say()
        for line in lines:
            say(line)
