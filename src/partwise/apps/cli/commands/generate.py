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
    out: Annotated[
        Path,
        Option(metavar="DIR", help="A new folder, which gets a folder of images for each class."),
    ],
    count: Annotated[
        int,
        Option(
            metavar="N",
            help="How many images to draw for each class, or for each image in --concepts-from.",
        ),
    ] = 10,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="Draw only this class. Repeat it for several."),
    ] = None,
    concepts: Annotated[
        list[str] | None,
        Option(
            "--concept",
            metavar="ID=VALUE",
            help="Fix a concept, given by its id or name, at this value. Repeat it for several.",
        ),
    ] = None,
    concepts_from: Annotated[
        list[Path] | None,
        Option(
            metavar="INPUT", help="Copy the concepts, and so the class, from this image or folder."
        ),
    ] = None,
    style_from: Annotated[
        list[Path] | None,
        Option(
            metavar="INPUT",
            help="Copy all but the concepts, such as slant or lighting, from this image or folder.",
        ),
    ] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Draw new labelled images with an iCaps model.

    The model must have a generator, as one that `train --method icaps` made from small images has.
    """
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
