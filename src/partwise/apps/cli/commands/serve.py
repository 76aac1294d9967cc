from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json
from partwise.core.errors import requiring_extra

ACCESS = "Who can connect"


def serve(
    model: options.ModelOrFile,
    review: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            help="A folder of unlabelled images to offer in the workbench's Review tab.",
        ),
    ] = None,
    device: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Where to compute: cpu, cuda, cuda:N or mps. With auto, edits use a GPU if one "
            "works, and predictions the CPU.",
        ),
    ] = "auto",
    json: options.Json = False,
    port: Annotated[
        int,
        Option(
            metavar="N",
            min=0,
            max=65535,
            help="The port to listen on. 0 picks a free one.",
            rich_help_panel=ACCESS,
        ),
    ] = 8765,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="The address to listen on. By default, only this machine can connect.",
            rich_help_panel=ACCESS,
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Another host name that clients may use to reach this machine. Repeat it for "
            "several.",
            rich_help_panel=ACCESS,
        ),
    ] = None,
    token: Annotated[
        str | None,
        Option(
            metavar="SECRET",
            envvar="PARTWISE_TOKEN",
            help="A secret that a client must give before it can edit the model.",
            rich_help_panel=ACCESS,
        ),
    ] = None,
    max_upload: Annotated[
        int,
        Option(
            metavar="MB", min=1, help="Refuse a request larger than this.", rich_help_panel=ACCESS
        ),
    ] = 32,
    data: options.TrainingData = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
) -> None:
    """Serve predictions over HTTP, and open the workbench.

    The workbench is a web page for trying images, correcting labels and editing the model. Programs
    send images to /predict and /explain. An exported file is served without the workbench.
    """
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
