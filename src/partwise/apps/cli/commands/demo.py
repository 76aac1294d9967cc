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
    from partwise.apps.demo.digits import run_demo
    from partwise.apps.demo.inspection import run_inspection_demo

    if washers:
        done = run_inspection_demo(out, device=device, force=force)
    else:
        done = run_demo(out, epochs=epochs, device=device, force=force)
    data = {"washers" if washers else "digits": done.data}
    print_outcome(done.model.info, json, explanation=done.explanation, **data)
