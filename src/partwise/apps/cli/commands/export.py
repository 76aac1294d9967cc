from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json, print_table
from partwise.core.files import human_size
from partwise.core.wording import counted, percent


def export(
    model: options.ModelFolder,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    input_size: Annotated[
        str | None,
        Option(
            metavar="N|HxW",
            help="Make the file take one image of exactly this size in pixels, for runtimes that "
            "need a fixed shape.",
        ),
    ] = None,
    check: Annotated[
        list[Path] | None,
        Option(
            metavar="INPUT", help="Also compare the file with the model on this image or folder."
        ),
    ] = None,
    int8: Annotated[
        bool,
        Option(
            "--int8",
            help="Store 8-bit weights, for a smaller file. It is refused if that costs more than "
            "a point of accuracy.",
        ),
    ] = False,
    force: options.Force = False,
    json: options.Json = False,
    data: Annotated[
        Path | None,
        Option(
            "--data",
            metavar="DATA",
            help="Labelled images to measure --int8 on. By default, the data that the model was "
            "trained with.",
            rich_help_panel=options.READING,
        ),
    ] = None,
    table: options.Table = None,
) -> None:
    """Write a model as one ONNX file, to run without torch.

    The file holds the preprocessing, the model, its rule for handing images to a person, and its
    explanations. It is written only if its answers agree with the model's.
    """
    size = options.parse_size(input_size, "--input-size")
    done = partwise.load(model).export(
        out, input_size=size, check=check or (), int8=int8, data=data, table=table, force=force
    )
    if json:
        print_json(done.to_dict())
        return
    rows = [
        ("Compared on", counted(done.images_checked, "image")),
        ("Scores", f"within {done.score_difference:.1e}"),
        ("Contributions", f"within {done.contribution_difference:.1e}"),
        ("Labels changed", done.labels_changed),
        ("Rejections changed", done.rejections_changed),
        ("File", f"{done.path} ({human_size(done.bytes)})"),
    ]
    if int8:
        images = counted(done.scored_images, f"{done.scored_on} image")
        rows[:0] = [
            ("Accuracy of the model", f"{percent(done.accuracy)} on {images}"),
            ("Accuracy in 8 bits", percent(done.int8_accuracy)),
        ]
    print_table(rows, text_columns=2)
