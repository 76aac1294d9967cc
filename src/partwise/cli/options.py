"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from partwise.errors import InputError

Data = Annotated[
    Path,
    Argument(metavar="DATA", help="Class folders, a table of paths and labels, IDX files or .npz."),
]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that `train` wrote.")]
Inputs = Annotated[
    list[Path],
    # An unreadable file gets its own error row, so it must not be refused here.
    Argument(metavar="INPUT...", readable=False, help="Images, or folders of them."),
]

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[bool, Option("--force", help="Replace what is already at --out.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the training images.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same model.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change one of the recipe's settings."),
]
Test = Annotated[Path | None, Option(metavar="DATA", help="Test images, if DATA has none.")]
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

Images = Annotated[Path | None, Option(metavar="DIR", help="Where a table's paths start from.")]
PathColumn = Annotated[str | None, Option(metavar="NAME", help="A table's column of paths.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="A table's column of labels.")]
GroupPattern = Annotated[
    str | None, Option(metavar="REGEX", help="Finds the patient or part in a file's name.")
]


def parse_pairs(pairs: list[str] | None, option: str, form: str) -> list[tuple[str, str]]:
    """Split each of an option's values at its first '='."""
    parsed = []
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{option} takes {form}, not '{pair}'.", kind="bad_setting")
        parsed.append((key.strip(), value.strip()))
    return parsed
