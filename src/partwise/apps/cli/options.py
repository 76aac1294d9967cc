"""Arguments and options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

import partwise
from partwise.core.boxes import size_in
from partwise.core.errors import bad_setting

Data = Annotated[
    Path,
    Argument(metavar="DATA", help="Class folders, a table of paths and labels, IDX files or .npz."),
]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that `train` wrote.")]
ModelOrFile = Annotated[
    Path, Argument(metavar="MODEL", help="A folder that `train` wrote, or an exported FILE.onnx.")
]
Inputs = Annotated[
    list[Path],
    # An unreadable file gets its own error row, so it must not be refused here.
    Argument(metavar="INPUT...", readable=False, help="Images, or folders of them."),
]

Page = Annotated[Path, Option(metavar="PAGE.html", help="The page to write.")]
OptionalPage = Annotated[Path | None, Option(metavar="PAGE.html", help="Also write a page.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[bool, Option("--force", help="Replace what is already at --out.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the training images.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same model.")]
Device = Annotated[str, Option(metavar="D", help="cpu, cuda, cuda:1, mps or auto.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change one of the recipe's settings."),
]
# Text, since as a Path the empty one, which unsets a model's own, would be the working directory.
Test = Annotated[str | None, Option(metavar="DATA", help="Test images, if DATA has none.")]
TrainingData = Annotated[
    Path | None, Option("--data", metavar="DATA", help="The training data, if they have moved.")
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable images.")]
Range = Annotated[
    tuple[float, float] | None,
    Option("--range", metavar="LO HI", help="Black and white in images deeper than 8 bits."),
]

RejectRate = Annotated[
    float | None, Option(metavar="SHARE", help="Reject this share of familiar images (0.05).")
]
MaxError = Annotated[
    float | None, Option(metavar="SHARE", help="Reject enough to keep the error under this.")
]
Positive = Annotated[str | None, Option(metavar="CLASS", help="A class that must not be missed.")]
MinRecall = Annotated[
    float | None, Option(metavar="SHARE", help="Label or reject this share of that class.")
]

Normal = Annotated[
    str | None, Option(metavar="CLASS", help="The class of good parts, which may be the only one.")
]
MultiLabel = Annotated[
    bool, Option("--multi-label", help="An image may have any number of labels, or none.")
]
FalseAlarms = Annotated[
    float | None, Option(metavar="RATE", help="The share of good parts to flag (0.05).")
]
MissCost = Annotated[
    float | None, Option(metavar="N", help="Instead, how many false alarms one miss is worth.")
]
DefectShare = Annotated[
    float | None,
    Option(metavar="SHARE", help="With that, the share of defects among parts in use."),
]
Masks = Annotated[
    str | None,
    Option(metavar="DIR|FILE|COLUMN", help="Masks or boxes that show where each class is."),
]
Roi = Annotated[
    str | None,
    Option(metavar="MASK.png|L,T,R,B", help="Nothing outside it counts. `none` drops it."),
]
MmPerPixel = Annotated[
    float | None, Option(metavar="X", help="The side of a pixel, to give areas in mm².")
]

Tile = Annotated[
    str | None,
    Option(metavar="[N|HxW]", help="Answer each tile: by default, of the training images' size."),
]
Overlap = Annotated[float, Option(metavar="PIXELS", help="Between tiles. Below 1, it is a share.")]
TileNormal = Annotated[
    str | None, Option(metavar="CLASS", help="A region of any other class is bad.")
]
TileFalseAlarms = Annotated[
    float | None, Option(metavar="RATE", help="The share of good tiled images to flag.")
]
KeepBlank = Annotated[bool, Option("--keep-blank", help="Don't skip blank background.")]
GeoJson = Annotated[
    Path | None, Option(metavar="FILE.geojson|DIR", help="Write regions for QuPath.")
]

Table: TypeAlias = "partwise.TableOptions | None"
TABLE_FLAGS = {
    "images": Annotated[
        Path | None, Option(metavar="DIR", help="Where a table's paths start from.")
    ],
    "path_column": Annotated[str | None, Option(metavar="NAME", help="A table's column of paths.")],
    "label_column": Annotated[
        str | None, Option(metavar="NAME", help="A table's column of labels.")
    ],
    "group_pattern": Annotated[
        str | None, Option(metavar="REGEX", help="Finds the patient or part in a file's name.")
    ],
    "encoding": Annotated[
        str | None, Option(metavar="NAME", help="A table's code page, such as cp1251.")
    ],
    "labels_from": Annotated[
        str | None,
        Option(
            metavar="WHAT", help="The classes are its folders, subfolders, names or annotations."
        ),
    ],
}


def parse_pairs(pairs: list[str] | None, option: str, form: str) -> list[tuple[str, str]]:
    """Split each of an option's values at its first '='."""
    parsed = []
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise bad_setting(f"{option} takes {form}, not '{pair}'.")
        parsed.append((key.strip(), value.strip()))
    return parsed


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    parsed = parse_pairs(pairs, "--set", "KEY=VALUE")
    return {key.replace("-", "_"): value for key, value in parsed}


def parse_size(text: str | None, flag: str) -> tuple[int, int] | None:
    if text is None:
        return None
    if size := size_in(text):
        return size
    raise bad_setting(
        f"{flag} is one number or HEIGHTxWIDTH, such as 448 or 224x672, not '{text}'."
    )


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `table` parameter with one flag for each field of `TableOptions`."""
    signature = inspect.signature(command)
    if "table" not in signature.parameters:
        return command

    @functools.wraps(command)
    def run(**given: Any) -> None:
        table = partwise.TableOptions(**{name: given.pop(name) for name in TABLE_FLAGS})
        command(**given, table=table)

    parameters = []
    for old in signature.parameters.values():
        flags = TABLE_FLAGS if old.name == "table" else {old.name: old.annotation}
        parameters += [old.replace(name=name, annotation=hint) for name, hint in flags.items()]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    run.__annotations__ = {new.name: new.annotation for new in parameters}
    return run
