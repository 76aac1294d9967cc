from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json
from partwise.core.errors import requiring_extra


def serve(
    model: options.ModelOrFile,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8765,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that clients reach it by.")
    ] = None,
    token: Annotated[
        str | None,
        Option(metavar="SECRET", envvar="PARTWISE_TOKEN", help="Edits then need this token."),
    ] = None,
    max_upload: Annotated[int, Option(metavar="MB", min=1, help="The largest request.")] = 32,
    review: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Unlabelled images for the Review tab.")
    ] = None,
    data: options.TrainingData = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
    device: Annotated[
        str, Option(metavar="D", help="Where to compute. With auto, predictions stay on the CPU.")
    ] = "auto",
    json: options.Json = False,
) -> None:
    """Open the workbench, which is also a small inference service."""
    with requiring_extra("serve", "The workbench"):
        from partwise.apps import server

    workbench = server.Workbench(
        model, data=data, table=table, skip_bad=skip_bad, device=device, review=review or ()
    )
    access = server.Access(host, tuple(allow_host or ()), token or None, max_upload * 1_000_000)

    def announce(url: str) -> None:
        if json:
            print_json({"url": url})
        else:
            offered = "service" if model.is_file() else "workbench"
            print(f"The {offered} is at {url}\nCtrl-C stops it.", flush=True)

    server.serve(workbench, access, port, announce)
