"""The command that ships a model as one file."""

from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.cli import options
from partwise.cli.printing import print_json, print_table
from partwise.files import human_size
from partwise.wording import counted


def export(
    model: options.ModelFolder,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    check: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Also compare the two on these images.")
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Write one ONNX file that preprocesses, predicts, rejects and explains."""
    done = partwise.load(model).export(out, check=check or (), force=force)
    if json:
        print_json(done.to_dict())
        return
    rows = [
        ("Compared on", counted(done.images_checked, "image")),
        ("Scores", f"within {done.score_difference:.1e}"),
        ("Contributions", f"within {done.contribution_difference:.1e}"),
        ("Labels changed", done.labels_changed),
        ("File", f"{done.path} ({human_size(done.bytes)})"),
    ]
    print_table(rows, text_columns=2)
