"""What keeps other web pages, and oversized requests, away from a local server."""

import ipaddress
import re
import secrets
from dataclasses import asdict, dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from partwise.apps.server.responses import Cause, ErrorReply
from partwise.apps.server.uploads import Uploads
from partwise.core.files import human_size

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_KINDS = {
    401: "token",
    403: "forbidden",
    404: "not_found",
    408: "timeout",
    409: "busy",
    413: "too_large",
    503: "stopping",
}


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    other_names: tuple[str, ...] = ()
    token: str | None = None
    max_bytes: int = 32_000_000

    @property
    def is_local(self) -> bool:
        """Other names mean a proxy, through which others can reach even a loopback address."""
        return _is_loopback(self.host) and not self.other_names

    def allows_host(self, host_header: str) -> bool:
        """Stops DNS rebinding: another site can point its name here, but not an IP address."""
        if (match := _HOST.fullmatch(host_header.lower())) is None:
            return False
        name = match[1] or match[2]
        bound = _address(self.host)
        if bound is not None and bound.is_unspecified and _address(name) is not None:
            return True
        return _is_loopback(name) or name in map(str.lower, (self.host, *self.other_names))

    def require_editor(self, authorization: str) -> None:
        if self.token is not None:
            if not secrets.compare_digest(authorization.encode(), f"Bearer {self.token}".encode()):
                raise HTTPException(
                    401, "To edit, enter the token that the server was started with."
                )
        elif not self.is_local:
            raise HTTPException(
                403, "To allow edits on this address, start the server with --token."
            )


class Guard:
    """ASGI middleware, so that a body is counted while it arrives and never read whole."""

    def __init__(self, app: ASGIApp, access: Access, uploads: Uploads) -> None:
        self.app, self.access, self.uploads = app, access, uploads
        limit = human_size(access.max_bytes)
        self.too_large = f"The upload is over {limit}. Start the server with a larger --max-upload."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if problem := self._refusal(Headers(scope=scope)):
            return await http_error(problem)(scope, receive, send)
        received, receive = 0, self.uploads.timed(receive)

        async def receive_counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.access.max_bytes:
                raise HTTPException(413, self.too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        return await self.app(scope, receive_counting, send_with_headers)

    def _refusal(self, headers: Headers) -> HTTPException | None:
        host, length = headers.get("host", ""), headers.get("content-length", "")
        if not self.access.allows_host(host):
            remedy = "To allow that name, start the server with --allow-host."
            return HTTPException(403, f"The request's Host header is not allowed. {remedy}")
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return HTTPException(403, "Requests from another site (Origin) are refused.")
        if length.isdecimal() and int(length) > self.access.max_bytes:
            return HTTPException(413, self.too_large)
        return None


def error_response(status: int, kind: str, message: str) -> JSONResponse:
    text = message.encode(errors="backslashreplace").decode()
    return JSONResponse(asdict(ErrorReply(Cause(kind, text))), status)


def http_error(error: HTTPException) -> JSONResponse:
    kind = _KINDS.get(error.status_code, "bad_request")
    response = error_response(error.status_code, kind, error.detail)
    response.headers.update(error.headers or {})
    return response


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return name == "localhost" if address is None else address.is_loopback
