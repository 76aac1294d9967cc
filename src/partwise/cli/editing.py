"""The commands that correct a model: edit and serve."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.cli import options
from partwise.cli.printing import print_json, print_table
from partwise.errors import InputError, missing_extra
from partwise.findings import Edit
from partwise.results import Box
from partwise.wording import percent, repair_text, some


def edit(
    model: options.ModelFolder,
    out: Annotated[Path, Option(metavar="NEW", help="The folder for the edited model.")],
    names: Annotated[
        list[str] | None, Option("--name", metavar="ID=TEXT", help="Name a component or concept.")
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
    data: options.TrainingData = None,
    test: options.Test = None,
    images: options.Images = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_pattern: options.GroupPattern = None,
    skip_bad: options.SkipBad = False,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Correct a model, and write the result as a new one."""
    holds, additions = list(map(_parse_hold, hold or ())), list(map(_parse_addition, add or ()))
    edited = partwise.load(model).edit(
        out,
        names=dict(options.parse_pairs(names, "--name", "ID=TEXT")),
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
        data=data,
        test=test,
        table=partwise.TableOptions(images, path_column, label_column, group_pattern),
        skip_bad=skip_bad,
        force=force,
    )
    if json:
        print_json({"model": str(out), **edited.edits[-1].to_dict()})
    else:
        print_table(
            [*_rows(edited.edits[-1], edited.info.components), ("Model", out)], text_columns=2
        )


def serve(
    model: options.ModelFolder,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8765,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that clients reach it by.")
    ] = None,
    token: Annotated[
        str | None,
        Option(metavar="SECRET", envvar="PARTWISE_TOKEN", help="Edits then need this token."),
    ] = None,
    max_upload: Annotated[int, Option(metavar="MB", min=1, help="The largest request.")] = 32,
    data: options.TrainingData = None,
    images: options.Images = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_pattern: options.GroupPattern = None,
    skip_bad: options.SkipBad = False,
    json: options.Json = False,
) -> None:
    """Open the workbench, which is also a small inference service."""
    try:
        from partwise import server
    except ImportError as error:
        raise InputError(missing_extra("serve", "The workbench"), kind="missing_extra") from error

    table = partwise.TableOptions(images, path_column, label_column, group_pattern)
    workbench = server.Workbench(model, data=data, table=table, skip_bad=skip_bad)
    access = server.Access(host, tuple(allow_host or ()), token or None, max_upload * 1_000_000)

    def announce(url: str) -> None:
        if json:
            print_json({"url": url})
        else:
            print(f"The workbench is at {url}\nCtrl-C stops it.", flush=True)

    server.serve(workbench, access, port, announce)


def _parse_hold(text: str) -> tuple[str, str, str]:
    if match := re.fullmatch(r"(.+):\s*#?([0-9]+)\s*=\s*(\w+)", text):
        return match[1], match[2], match[3].lower()
    raise InputError(
        f"--hold takes CLASS:ID=STATE, such as cat:3=absent, not '{text}'.", kind="bad_edit"
    )


def _parse_addition(text: str) -> tuple[str, Path, Box]:
    if match := re.fullmatch(r"(.+?)=(.+)@" + ",".join([r"\s*([0-9]{1,9})"] * 4), text):
        left, top, right, bottom = map(int, match.groups()[2:])
        return match[1], Path(match[2]).expanduser(), (left, top, right, bottom)
    raise InputError(
        "--add takes CLASS=IMAGE@LEFT,TOP,RIGHT,BOTTOM, such as cat=a.jpg@10,20,60,70, "
        f"not '{text}'.",
        kind="bad_edit",
    )


def _rows(entry: Edit, components: int) -> list[tuple[str, str]]:
    before, after = percent(entry.accuracy_before), percent(entry.accuracy_after)
    rows = [
        ("Changes", some(entry.changes, 6)),
        ("Accuracy", f"{before} before and {after} after, on {entry.scored_on} images"),
    ]
    if entry.added or entry.removed:
        rows.append(
            ("Components", f"{components}: {len(entry.removed)} gone, {len(entry.added)} new")
        )
    if repair := entry.repair:
        rows.append(("Ban", repair_text(repair.worked, repair.sway_before, repair.sway_after)))
    return rows
