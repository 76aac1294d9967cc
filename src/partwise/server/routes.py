"""The routes. /predict and /explain are public; those under /workbench serve the page alone."""

import io
import json
from dataclasses import asdict, replace
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Form, Header, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from PIL import Image
from pydantic import Base64Bytes, BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from partwise import __version__
from partwise.api.model import Model
from partwise.api.overview import overview, redrawn
from partwise.api.streaming import DISPLAY_SIDE
from partwise.data import decode
from partwise.errors import InputError
from partwise.report.pages import routes_page, stylesheet
from partwise.results import Explanation, Prediction
from partwise.server.guards import Access, Guard, error_response, http_error
from partwise.server.workbench import Workbench

STATIC = {"workbench.js": "text/javascript", "workbench.css": "text/css"}
Against = Annotated[str | None, Form(description="The class to compare the label with.")]


class Drawing(BaseModel):
    label: str
    image: Base64Bytes
    box: tuple[int, int, int, int]


class EditRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    names: dict[int, str] = {}
    ban: list[int] = []
    hold: list[tuple[str, int, str]] = []
    add: list[Drawing] = []
    keep: int | None = None
    merge: bool = False
    anchor: bool = False


class SaveRequest(BaseModel):
    name: str


def create_app(workbench: Workbench, access: Access) -> FastAPI:
    # FastAPI's own docs page loads its scripts from the network, so /docs is ours.
    app = FastAPI(title="partwise", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, access=access)
    app.include_router(_service(workbench.served))
    app.include_router(_viewing(workbench, access), prefix="/workbench", include_in_schema=False)
    app.include_router(_editing(workbench, access), prefix="/workbench", include_in_schema=False)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return HTMLResponse(_static("workbench.html"))

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:
        return HTMLResponse(routes_page(app.openapi()))

    @app.get("/static/{name}", include_in_schema=False)
    def static(name: str) -> Response:
        if name == "style.css":
            return Response(stylesheet(), media_type="text/css")
        if name not in STATIC:
            raise HTTPException(404, "There is no such file.")
        return Response(_static(name), media_type=STATIC[name])

    @app.exception_handler(InputError)
    def refused(_request: Request, error: InputError) -> Response:
        status = {"busy": 409, "too_large": 413}.get(error.kind, 422)
        return error_response(status, error.kind, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(_request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return error_response(422, "bad_request", f"{first['loc'][-1]}: {first['msg']}.")

    @app.exception_handler(HTTPException)
    def failed(_request: Request, error: HTTPException) -> Response:
        return http_error(error)

    return app


def _service(model: Model) -> APIRouter:
    router = APIRouter()

    @router.post("/predict", responses=_answers(Prediction))
    def predict(file: UploadFile) -> Response:
        """Label one image. The answer is a line of `partwise predict --json`."""
        (prediction,) = model.predict([file.file.read()])
        return _json(replace(prediction, path=file.filename).to_dict())

    @router.post("/explain", responses=_answers(Explanation))
    def explain(file: UploadFile, against: Against = None) -> Response:
        """Explain one image. The answer is a line of `partwise explain --json`."""
        (why,) = model.explain_each([file.file.read()], against=against or None, pictures=False)
        return _json(replace(why, path=file.filename).to_dict())

    return router


def _viewing(workbench: Workbench, access: Access) -> APIRouter:
    router = APIRouter()

    @router.get("/model")
    def model() -> Response:
        latest, known = workbench.latest, len(workbench.served.edits)
        return _json(
            overview(latest)
            | {"name": workbench.folder.name, "needs_token": access.token is not None}
            | {"edits": [edit.to_dict() for edit in latest.edits[known:]]}
        )

    @router.post("/view")
    def view(file: UploadFile, against: Against = None) -> Response:
        """The served model's explanation and, if there is a draft, the draft's."""
        image, models = file.file.read(), filter(None, (workbench.served, workbench.draft))
        whys = [model.explain(image, against=against or None) for model in models]
        return _json([{**why.to_dict(), "html": why._repr_html_()} for why in whys])

    @router.post("/upright")
    def upright(file: UploadFile) -> Response:
        """As the model reads it: a browser can't show every format, and may turn it otherwise."""
        picture = decode(file.file.read())
        shown = workbench.served._config.preprocessing.display(picture, DISPLAY_SIDE)
        return _png(shown, {"Image-Size": "{},{}".format(*picture.size)})

    @router.post("/draw")
    def draw(file: UploadFile, concepts: Annotated[list[float], Form()]) -> Response:
        return _png(redrawn(workbench.latest, file.file.read(), concepts))

    @router.get("/job")
    def job() -> Response:
        return _json(asdict(workbench.job))

    return router


def _editing(workbench: Workbench, access: Access) -> APIRouter:
    def require_editor(authorization: Annotated[str, Header()] = "") -> None:
        access.require_editor(authorization)

    router = APIRouter(dependencies=[Depends(require_editor)])

    @router.post("/apply", status_code=202)
    def apply(request: EditRequest) -> None:
        drawn = [(one.label, one.image, one.box) for one in request.add]
        workbench.start(**request.model_dump(exclude={"add"}), add=drawn)

    @router.post("/discard")
    def discard() -> None:
        workbench.discard()

    @router.post("/save")
    def save(request: SaveRequest) -> Response:
        return _json({"model": str(workbench.save(request.name))})

    return router


def _answers(result: type) -> dict[int | str, dict[str, Any]]:
    names = ", ".join(name for name in result.__dataclass_fields__ if name[0] != "_")  # type: ignore[attr-defined]
    return {
        200: {"description": f"An object with {names}."},
        413: {"description": "The upload is too large."},
        422: {"description": "The request or its image can't be read. `error` has the cause."},
    }


def _json(document: object) -> Response:
    # ASCII escapes, as on the command line: a name that isn't valid Unicode can't be UTF-8.
    return Response(json.dumps(document, allow_nan=False), media_type="application/json")


def _png(image: Image.Image, headers: dict[str, str] | None = None) -> Response:
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return Response(encoded.getvalue(), headers=headers, media_type="image/png")


def _static(name: str) -> bytes:
    return (files("partwise.server") / "static" / name).read_bytes()
