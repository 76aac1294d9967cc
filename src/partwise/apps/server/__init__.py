"""`partwise serve`: the workbench and the inference service."""

import socket
from collections.abc import Callable

import uvicorn

from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench
from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.wording import argument, as_keyword, spelled

__all__ = ["Access", "Workbench", "create_app", "serve"]

SECONDS_TO_FINISH = 10  # After Ctrl-C, for answers that are being computed or sent.


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        place = f"{host}, port {port}"
        message = f"Can't listen on {place} ({error.strerror}). Try another {argument('port')}."
        raise InputError(message, kind="address") from error
    # Connections inherit this, and asyncio sets it only for listeners that it made. Without it, a
    # reply's body waits 40 ms for the client to acknowledge the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(workbench: Workbench, access: Access, port: int, announce: Callable[[str], None]) -> None:
    """Run until interrupted. `announce` gets the address once it accepts connections."""
    listener = listen(access.host, port)
    if not access.is_local:
        edits = f"Editing is off without {argument('token')}"
        if access.token:
            edits = "Editing needs the token"
        log.warning(
            "Anyone who can reach this address can see parts of your training images. %s.", edits
        )
    with listener:
        app = create_app(workbench, access, is_stopping=lambda: server.should_exit)
        config = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=SECONDS_TO_FINISH
        )
        server: uvicorn.Server = uvicorn.Server(config)
        host = f"[{access.host}]" if listener.family == socket.AF_INET6 else access.host
        announce(f"http://{host}:{listener.getsockname()[1]}")
        with spelled(as_keyword):  # Errors go to HTTP clients, so they name keywords, not flags.
            server.run([listener])
