"""The service's public routes. Their schemas are those of the results that they answer with."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Query, Request, UploadFile
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from partwise import __version__
from partwise.apps.server.responses import ErrorReply, json_response
from partwise.apps.server.uploads import Uploads
from partwise.core.results import Explanation, Prediction
from partwise.core.wording import quoted
from partwise.inference.predictor import Predictor
from partwise.inference.tiles.options import parse_tile
from partwise.inference.tiles.results import TiledExplanation, TiledPrediction

MOST_TILES = 10_000  # Each has its place in the reply, and tiled requests wait for one another.
TILE_FIELDS = ("tile", "overlap", "normal", "keep_blank", "false_alarms")

Against = Annotated[str | None, Form(description="The class to compare the label with.")]

_REFUSALS = {
    403: "The Host or Origin header is not allowed.",
    408: "The upload stalled.",
    413: "The upload is too large, or has too many tiles.",
    422: "A field is missing, unknown or repeated, or the image can't be read.",
    503: "The server is stopping, or out of memory.",
}


@dataclass(frozen=True)
class Health:
    """`model_id` is that of the answers, and `version` is partwise's."""

    status: Literal["ok"]
    model_id: str
    version: str


def _tiling_in(place: Callable[..., Any]) -> Any:
    """The `TILE_FIELDS` that are given in a form, or in a query."""

    async def given(
        tile: Annotated[
            str | None,
            place(description="Classify tiles of N or HxW pixels. auto is the training size."),
        ] = None,
        overlap: Annotated[
            float | None, place(description="The overlap of tiles, in pixels or (below 1) a share.")
        ] = None,
        normal: Annotated[
            str | None, place(description="The good class. A tile of any other class is flagged.")
        ] = None,
        keep_blank: Annotated[bool | None, place(description="Classify blank tiles too.")] = None,
        false_alarms: Annotated[
            float | None, place(description="The share of good whole images that may be flagged.")
        ] = None,
    ) -> dict[str, Any]:
        values = (parse_tile(tile or None), overlap, normal or None, keep_blank, false_alarms)
        return {name: x for name, x in zip(TILE_FIELDS, values, strict=True) if x is not None}

    return Depends(given)


async def _tiling(
    form: Annotated[dict[str, Any], _tiling_in(Form)],
    query: Annotated[dict[str, Any], _tiling_in(Query)],
) -> dict[str, Any]:
    return (given := form | query) and given | {"max_tiles": MOST_TILES}


Tiling = Annotated[dict[str, Any], Depends(_tiling)]


def service_routes(model: Predictor, uploads: Uploads) -> APIRouter:
    router = APIRouter()
    predicted = uploads.batched(lambda images: model.predict(images))

    @router.post(
        "/predict",
        dependencies=[_only("file")],
        **_replies(Prediction | TiledPrediction, *_REFUSALS),
    )
    async def predict(file: UploadFile, tiling: Tiling) -> Response:
        """Label one image. The answer is a line of `partwise predict --json`."""
        if tiling:
            (prediction,) = await uploads.handle_slow(file, partial(model.predict, **tiling))
        else:
            prediction = await predicted(file)
        return json_response(_named(prediction, file.filename).to_dict())

    @router.post(
        "/explain",
        dependencies=[_only("file", "against")],
        **_replies(Explanation | TiledExplanation, *_REFUSALS),
    )
    async def explain(file: UploadFile, tiling: Tiling, against: Against = None) -> Response:
        """Explain one image. The answer is a line of `partwise explain --json`."""
        explained = partial(model.explain_each, against=against or None, pictures=False)
        handle = uploads.handle_slow if tiling else uploads.handle
        why = await handle(file, lambda image: next(explained([image], **tiling)))
        assert isinstance(why, Explanation)
        return json_response(_named(why, file.filename).to_dict())

    @router.get("/health", **_replies(Health, 403))
    async def health() -> Health:
        """Say that the model is loaded. This doesn't wait behind the images being answered."""
        return Health("ok", model.model_id, __version__)

    return router


def _named(result: Prediction, path: str | None) -> Prediction:
    if isinstance(result, TiledPrediction):
        result = replace(result, regions=tuple(replace(x, path=path) for x in result.regions))
    return replace(result, path=path)


def _only(*fields: str) -> Any:
    """FastAPI would ignore a misspelt field or parameter, and all but the last of several."""

    async def check(request: Request) -> None:
        form, query = await request.form(), request.query_params
        places = (("field", form, (*fields, *TILE_FIELDS)), ("query parameter", query, TILE_FIELDS))
        for noun, given, names in places:
            if unknown := [name for name in given if name not in names]:
                known = f"{request.url.path} takes only {quoted(names, len(names))}"
                raise HTTPException(422, f"Unknown {noun} {quoted(unknown)}: {known}.")
        sent = Counter(name for given in (form, query) for name, _ in given.multi_items())
        if repeated := [name for name, times in sent.items() if times > 1]:
            raise HTTPException(422, f"Send {quoted(repeated)} only once in a request.")

    return Depends(check)


def _replies(answer: object, *refusals: int) -> dict[str, Any]:
    return {
        "response_model": answer,
        "response_description": "The answer.",
        "responses": {
            status: {"model": ErrorReply, "description": _REFUSALS[status]} for status in refusals
        },
    }
