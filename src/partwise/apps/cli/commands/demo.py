from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.apps.cli import options
from partwise.apps.cli.printing import print_outcome, say
from partwise.core.errors import bad_setting


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("partwise-demo"),
    washers: Annotated[
        bool, Option("--washers", help="Instead, learn from good washers, and outline a defect.")
    ] = False,
    slides: Annotated[
        bool, Option("--slides", help="Instead, learn from patches of tissue, and map a slide.")
    ] = False,
    digits: Annotated[
        bool,
        Option("--digits", help="Instead, learn handwritten digits. Needs the demo extra."),
    ] = False,
    epochs: options.Epochs = None,
    device: options.Device = "auto",
    force: options.Force = False,
    _verbose: options.Verbose = False,
    json: options.Json = False,
) -> None:
    """Draw birds of four species, train on them, and explain a new one.

    Every demo but --digits downloads a pretrained network the first time.
    """
    from partwise.apps.demo.run import run_demo

    flags = {"washers": washers, "slides": slides, "digits": digits}
    name, *others = [name for name, is_given in flags.items() if is_given] or ["birds"]
    if others:
        raise bad_setting("--washers, --slides and --digits are separate demos. Give only one.")
    model, paths = run_demo(name, out, epochs=epochs, device=device, force=force)
    if json:
        print_outcome(model.info, json, **paths)
    else:
        print_outcome(model.info, json, images=paths[name])
        say()
        say(f"Open {paths['explanation']} in a browser, to see the model explain a new image.")
