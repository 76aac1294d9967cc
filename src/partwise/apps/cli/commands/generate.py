from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.core.errors import bad_setting
from partwise.core.wording import counted


def generate(
    model: options.ModelFolder,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for a folder per class.")],
    count: Annotated[int, Option(metavar="N", help="Images for each class or donor.")] = 10,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Only this class.")
    ] = None,
    concepts: Annotated[
        list[str] | None, Option("--concept", metavar="ID=VALUE", help="Hold a concept here.")
    ] = None,
    concepts_from: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Take the concepts from these images.")
    ] = None,
    style_from: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Take all the rest from these images.")
    ] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Draw new labelled images with an iCaps model."""
    fixed = {}
    for part, value in options.parse_pairs(concepts, "--concept", "ID=VALUE"):
        try:
            fixed[part] = float(value)
        except ValueError:
            raise bad_setting(f"--concept {part} needs a number, not '{value}'.") from None
    written = partwise.load(model).generate(
        count,
        out=out,
        classes=classes or None,
        concepts=fixed,
        concepts_from=concepts_from or None,
        style_from=style_from or None,
        seed=seed,
    )
    if json:
        for image in written:
            print_json(image.to_dict())
        return
    agreed = Counter(image.label for image in written if image.read_as == image.label)
    totals = Counter(image.label for image in written)
    rows = [(name, total, agreed[name]) for name, total in totals.items()]
    print_table([("class", "images", "read as that class"), *rows])
    say(f"Wrote {counted(len(written), 'image')} to {out}")
