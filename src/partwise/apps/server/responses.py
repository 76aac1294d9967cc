"""The bodies that routes answer with."""

import io
import json
from dataclasses import dataclass

from fastapi.responses import Response
from PIL import Image


@dataclass(frozen=True)
class Cause:
    """`kind` is a word for programs, and `message` a sentence for people."""

    kind: str
    message: str


@dataclass(frozen=True)
class ErrorReply:
    """The body of every refusal."""

    error: Cause


def json_response(document: object, status: int = 200) -> Response:
    # ASCII escapes, as on the command line: a name that isn't valid Unicode can't be UTF-8.
    return Response(json.dumps(document, allow_nan=False), status, media_type="application/json")


def png_response(image: Image.Image, headers: dict[str, str] | None = None) -> Response:
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return Response(encoded.getvalue(), headers=headers, media_type="image/png")
