"""The service's public routes. Their schemas are those of the results that they answer with."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Request, UploadFile
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from partwise import __version__
from partwise.apps.server.responses import ErrorReply, json_response
from partwise.apps.server.uploads import Uploads
from partwise.core.results import Explanation, Prediction
from partwise.core.wording import quoted
from partwise.inference.predictor import Predictor

Against = Annotated[str | None, Form(description="The class to compare the label with.")]

_REFUSALS = {
    403: "The Host or Origin header is foreign.",
    408: "The upload stalled.",
    413: "The upload is too large.",
    422: "A field is missing, unknown or repeated, or the image can't be read.",
    503: "The server is stopping, or out of memory.",
}


@dataclass(frozen=True)
class Health:
    """`model_id` is that of the answers, and `version` is partwise's."""

    status: Literal["ok"]
    model_id: str
    version: str


def service_routes(model: Predictor, uploads: Uploads) -> APIRouter:
    router = APIRouter()
    predicted = uploads.batched(lambda images: model.predict(images))

    @router.post("/predict", dependencies=[_only("file")], **_replies(Prediction, *_REFUSALS))
    async def predict(file: UploadFile) -> Response:
        """Label one image. The answer is a line of `partwise predict --json`."""
        prediction = await predicted(file)
        return json_response(replace(prediction, path=file.filename).to_dict())

    @router.post(
        "/explain", dependencies=[_only("file", "against")], **_replies(Explanation, *_REFUSALS)
    )
    async def explain(file: UploadFile, against: Against = None) -> Response:
        """Explain one image. The answer is a line of `partwise explain --json`."""
        explained = partial(model.explain_each, against=against or None, pictures=False)
        why = await uploads.handle(file, lambda image: next(explained([image])))
        return json_response(replace(why, path=file.filename).to_dict())

    @router.get("/health", **_replies(Health, 403))
    async def health() -> Health:
        """Say that the model is loaded. This doesn't wait behind the images being answered."""
        return Health("ok", model.model_id, __version__)

    return router


def _only(*names: str) -> Any:
    """FastAPI would ignore a misspelt field, and all but the last of several files."""

    async def check(request: Request) -> None:
        form = await request.form()
        if unknown := [name for name in form if name not in names]:
            known = f"{request.url.path} takes only {quoted(names)}"
            raise HTTPException(422, f"Unknown field {quoted(unknown)}: {known}.")
        if repeated := [name for name in form if len(form.getlist(name)) > 1]:
            raise HTTPException(422, f"Send {quoted(repeated)} only once in a request.")

    return Depends(check)


def _replies(answer: type, *refusals: int) -> dict[str, Any]:
    return {
        "response_model": answer,
        "response_description": "The answer.",
        "responses": {
            status: {"model": ErrorReply, "description": _REFUSALS[status]} for status in refusals
        },
    }
