"""`partwise serve`: the workbench and the inference service."""

import socket
from collections.abc import Callable

import uvicorn

from partwise.console import log
from partwise.errors import InputError
from partwise.server.guards import Access
from partwise.server.routes import create_app
from partwise.server.workbench import Workbench

__all__ = ["Access", "Workbench", "create_app", "serve"]


def serve(workbench: Workbench, access: Access, port: int, announce: Callable[[str], None]) -> None:
    """Run until interrupted. `announce` gets the address once it accepts connections."""
    is_v6 = ":" in access.host
    try:
        family = socket.AF_INET6 if is_v6 else socket.AF_INET
        listener = socket.create_server((access.host, port), family=family)
    except OSError as error:
        message = (
            f"Can't listen on {access.host}, port {port} ({error.strerror}). Try another --port."
        )
        raise InputError(message, kind="address") from error
    if not access.is_local:
        edits = "edits need the token" if access.token else "edits are off without --token"
        log.warning("Anyone who can reach this address can see the training crops; %s.", edits)
    with listener:
        config = uvicorn.Config(create_app(workbench, access), log_level="warning", ws="none")
        announce(
            f"http://{f'[{access.host}]' if is_v6 else access.host}:{listener.getsockname()[1]}"
        )
        uvicorn.Server(config).run([listener])
