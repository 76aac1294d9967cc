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


def serve(workbench: Workbench, access: Access, port: int, announce: Callable[[str], None]) -> None:
    """Run until interrupted. `announce` gets the address once it accepts connections."""
    is_v6 = ":" in access.host
    try:
        family = socket.AF_INET6 if is_v6 else socket.AF_INET
        listener = socket.create_server((access.host, port), family=family)
    except OSError as error:
        place = f"{access.host}, port {port}"
        message = f"Can't listen on {place} ({error.strerror}). Try another {argument('port')}."
        raise InputError(message, kind="address") from error
    if not access.is_local:
        edits = f"edits are off without {argument('token')}"
        if access.token:
            edits = "edits need the token"
        log.warning("Anyone who can reach this address can see the training crops; %s.", edits)
    with listener:
        app = create_app(workbench, access, is_stopping=lambda: server.should_exit)
        config = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=SECONDS_TO_FINISH
        )
        server: uvicorn.Server = uvicorn.Server(config)
        host = f"[{access.host}]" if is_v6 else access.host
        announce(f"http://{host}:{listener.getsockname()[1]}")
        with spelled(as_keyword):  # Errors go to HTTP clients, so they name keywords, not flags.
            server.run([listener])
