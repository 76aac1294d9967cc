"""Arguments and options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

import partwise
from partwise.apps.cli.running import show_details
from partwise.core.boxes import size_in
from partwise.core.errors import bad_setting

# Headings in --help. An option without one is listed first, under "Options".
READING = "Reading the data"
ABSTAINING = "Handing unsure images to a person"
INSPECTION = "Finding defects"
MODEL = "Choosing the model yourself"
TILES = "Mapping a large image by tiles"

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="Labelled images: a folder for each class, a table of paths and labels, an annotated "
        "data set, IDX files or an .npz.",
    ),
]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that `train` wrote.")]
ModelOrFile = Annotated[
    Path, Argument(metavar="MODEL", help="A folder that `train` wrote, or an exported FILE.onnx.")
]
Inputs = Annotated[
    list[Path],
    # An unreadable file gets its own error row, so it must not be refused here.
    Argument(metavar="INPUT...", readable=False, help="Images, or folders of them at any depth."),
]

Page = Annotated[Path, Option(metavar="PAGE.html", help="The web page to write.")]
OptionalPage = Annotated[
    Path | None, Option(metavar="PAGE.html", help="Also write a web page, with pictures.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs to read.")]
Force = Annotated[bool, Option("--force", help="Replace what is already at --out.")]
Verbose = Annotated[
    bool,
    Option(
        "--verbose",
        callback=show_details,
        help="Also print the details of each step, such as the views that were tried.",
    ),
]
Epochs = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Passes over the training images. By default, chosen from their number.",
        rich_help_panel=MODEL,
    ),
]
Seed = Annotated[
    int,
    Option(
        metavar="N",
        min=0,
        help="Fixes the random choices. On one CPU, the same seed gives the same result.",
    ),
]
Device = Annotated[
    str,
    Option(
        metavar="NAME",
        help="Where to compute: cpu, cuda, cuda:N, mps, or auto for a GPU if one works.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change one of the recipe's settings, such as learning_rate=0.01. Repeat it for "
        "several.",
        rich_help_panel=MODEL,
    ),
]

# Text, since as a Path the empty one, which unsets a model's own, would be the working directory.
Test = Annotated[
    str | None,
    Option(
        metavar="DATA",
        help="Labelled images to measure the model on, if the training data have no test split.",
        rich_help_panel=READING,
    ),
]
TrainingData = Annotated[
    Path | None,
    Option(
        "--data",
        metavar="DATA",
        help="The model's training data, if they have moved or the model is private.",
        rich_help_panel=READING,
    ),
]
SkipBad = Annotated[
    bool,
    Option(
        "--skip-bad",
        help="Leave out unreadable images, instead of stopping.",
        rich_help_panel=READING,
    ),
]
Range = Annotated[
    tuple[float, float] | None,
    Option(
        "--range",
        metavar="LO HI",
        help="The values to read as black and as white, in images deeper than 8 bits. By default, "
        "chosen from the images.",
        rich_help_panel=READING,
    ),
]
MultiLabel = Annotated[
    bool,
    Option(
        "--multi-label",
        help="An image may have any number of labels, or none.",
        rich_help_panel=READING,
    ),
]
Masks = Annotated[
    str | None,
    Option(
        metavar="DIR|FILE|COLUMN",
        help="Masks or boxes that show where in each image its class is: a folder of masks, a "
        "file of annotations, or a column of the table.",
        rich_help_panel=READING,
    ),
]
Roi = Annotated[
    str | None,
    Option(
        metavar="MASK.png|L,T,R,B",
        help="The region of interest, outside which the model ignores everything: a mask that is "
        "white inside it, or its left, top, right and bottom in pixels. `none` removes it.",
        rich_help_panel=READING,
    ),
]

RejectRate = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="Hand over about this share of ordinary images: those that the model is least sure "
        "of. A new model hands over about 0.05, or more if many answers are doubtful.",
        rich_help_panel=ABSTAINING,
    ),
]
MaxError = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="Instead of --reject-rate, hand over enough images that at most this share of the "
        "remaining answers is wrong.",
        rich_help_panel=ABSTAINING,
    ),
]
Positive = Annotated[
    str | None,
    Option(
        metavar="CLASS",
        help="The class that must not be missed, for --min-recall, --miss-cost or --false-alarms.",
        rich_help_panel=ABSTAINING,
    ),
]
MinRecall = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="Find or hand over at least this share of the --positive class, such as 0.95.",
        rich_help_panel=ABSTAINING,
    ),
]

Normal = Annotated[
    str | None,
    Option(
        metavar="CLASS",
        help="The class of good parts, which may be the only class. Images unlike it get the "
        "label `unusual`, so new kinds of defect are found too.",
        rich_help_panel=INSPECTION,
    ),
]
FalseAlarms = Annotated[
    float | None,
    Option(
        metavar="RATE",
        help="Set the threshold so that this share of good parts is flagged. With a normal class, "
        "a new model has 0.05.",
        rich_help_panel=INSPECTION,
    ),
]
MissCost = Annotated[
    float | None,
    Option(
        metavar="N",
        help="Instead of --false-alarms, set the threshold for the least cost, where one missed "
        "defect costs as much as N false alarms.",
        rich_help_panel=INSPECTION,
    ),
]
DefectShare = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="With --miss-cost, the share of parts that are defective in production.",
        rich_help_panel=INSPECTION,
    ),
]
MmPerPixel = Annotated[
    float | None,
    Option(
        metavar="X",
        help="The side of one pixel in mm, so that defects' areas are also given in mm².",
        rich_help_panel=INSPECTION,
    ),
]

Tile = Annotated[
    str | None,
    Option(
        metavar="[N|HxW]",
        help="Cut each image into tiles of this size in pixels, and label every tile. Without a "
        "value, a tile has the training images' size.",
        rich_help_panel=TILES,
    ),
]
Overlap = Annotated[
    float,
    Option(
        metavar="PIXELS",
        help="How far tiles overlap, so that something on a border lies whole in one tile. A "
        "value below 1 is a share of the tile.",
        rich_help_panel=TILES,
    ),
]
TileNormal = Annotated[
    str | None,
    Option(
        metavar="CLASS",
        help="The class that is harmless. A region of any other class can flag the whole image.",
        rich_help_panel=TILES,
    ),
]
TileFalseAlarms = Annotated[
    float | None,
    Option(
        metavar="RATE",
        help="The share of good whole images that may be flagged. By default, the model's own "
        "rate, or else 0.05.",
        rich_help_panel=TILES,
    ),
]
KeepBlank = Annotated[
    bool,
    Option(
        "--keep-blank",
        help="Also label tiles of blank background, which are otherwise skipped.",
        rich_help_panel=TILES,
    ),
]
GeoJson = Annotated[
    Path | None,
    Option(
        metavar="FILE.geojson|DIR",
        help="Write the regions as GeoJSON, which QuPath opens. For several images, give a folder.",
        rich_help_panel=TILES,
    ),
]

Table: TypeAlias = "partwise.TableOptions | None"
TABLE_FLAGS = {
    "images": Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="The folder that a table's paths start from, if partwise doesn't find it.",
            rich_help_panel=READING,
        ),
    ],
    "path_column": Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The table's column of image paths, if partwise doesn't recognise it.",
            rich_help_panel=READING,
        ),
    ],
    "label_column": Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The table's column of labels, if partwise doesn't recognise it.",
            rich_help_panel=READING,
        ),
    ],
    "group_pattern": Annotated[
        str | None,
        Option(
            metavar="REGEX",
            help="A regular expression whose first parentheses match the patient or part in a "
            "file's name. A group's images are never split between training and validation.",
            rich_help_panel=READING,
        ),
    ],
    "encoding": Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The table's text encoding, such as cp1251, if it isn't UTF-8.",
            rich_help_panel=READING,
        ),
    ],
    "labels_from": Annotated[
        str | None,
        Option(
            metavar="WHAT",
            help="Where the labels are, if partwise guesses wrong: folders, subfolders, names (of "
            "the files) or annotations.",
            rich_help_panel=READING,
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
