from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.apps.cli import options
from partwise.apps.cli.printing import print_outcome


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("partwise-demo"),
    washers: Annotated[
        bool, Option("--washers", help="Instead, learn from good parts alone. Needs a download.")
    ] = False,
    epochs: options.Epochs = None,
    device: options.Device = "auto",
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train on 5,000 handwritten digits, and explain one of them."""
    from partwise.apps.demo.run import run_demo

    model, paths = run_demo(out, washers=washers, epochs=epochs, device=device, force=force)
    print_outcome(model.info, json, **paths)
