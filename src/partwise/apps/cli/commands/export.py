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
        Option(metavar="N|HxW", help="Take one image of this size, for runtimes that need that."),
    ] = None,
    check: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Also compare the two on these images.")
    ] = None,
    int8: Annotated[
        bool, Option("--int8", help="Use 8-bit weights, if that costs at most a point of accuracy.")
    ] = False,
    data: Annotated[
        Path | None,
        Option(
            "--data", metavar="DATA", help="Labelled images for --int8, if not those of training."
        ),
    ] = None,
    table: options.Table = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Write one ONNX file that preprocesses, predicts, rejects and explains."""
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
