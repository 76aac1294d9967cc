"""The app: the service's public routes, and the workbench's page."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Form, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from starlette.exceptions import HTTPException

from partwise import __version__
from partwise.apps.server.guards import Access, Guard, error_response, http_error
from partwise.apps.server.responses import json_response
from partwise.apps.server.uploads import Uploads
from partwise.apps.server.workbench import Workbench
from partwise.core.errors import InputError, exhausted_memory
from partwise.core.results import Explanation, Prediction
from partwise.inference.predictor import Predictor
from partwise.report.pages import render

STATIC = files("partwise.apps.server") / "static"
MEDIA_TYPES = {"js": "text/javascript", "css": "text/css"}
Against = Annotated[str | None, Form(description="The class to compare the label with.")]


def create_app(
    workbench: Workbench, access: Access, is_stopping: Callable[[], bool] = lambda: False
) -> FastAPI:
    # FastAPI's own docs page loads its scripts from the network, so /docs is ours.
    app = FastAPI(title="partwise", version=__version__, docs_url=None, redoc_url=None)
    uploads = Uploads(is_stopping)
    app.add_middleware(Guard, access=access, uploads=uploads)
    app.include_router(_service(workbench.served, uploads))
    # An ONNX file has nothing to browse or edit, and so gets the service alone.
    if has_workbench := hasattr(workbench.served, "edit"):
        from partwise.apps.server.workbench.routes import workbench_routes  # This imports torch.

        app.include_router(workbench_routes(workbench, access, uploads))

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return HTMLResponse((STATIC / "workbench.html").read_bytes()) if has_workbench else docs()

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:
        return HTMLResponse(render("apps/server/routes.html", schema=app.openapi()))

    @app.get("/static/{name}", include_in_schema=False)
    def static(name: str) -> Response:
        if name == "style.css":
            return Response(render("style.css"), media_type="text/css")
        media_type = MEDIA_TYPES.get(name.rpartition(".")[2])
        if media_type is None or name not in {file.name for file in STATIC.iterdir()}:
            raise HTTPException(404, "There is no such file.")
        return Response((STATIC / name).read_bytes(), media_type=media_type)

    @app.exception_handler(InputError)
    def refused(_request: Request, error: InputError) -> Response:
        status = {"busy": 409, "stale": 409, "too_large": 413}.get(error.kind, 422)
        return error_response(status, error.kind, str(error))

    @app.exception_handler(OSError)
    def unwritable(_request: Request, error: OSError) -> Response:
        return error_response(500, "disk", f"The server's disk failed: {error}")

    @app.exception_handler(RequestValidationError)
    def malformed(_request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return error_response(422, "bad_request", f"{first['loc'][-1]}: {first['msg']}.")

    @app.exception_handler(MemoryError)
    @app.exception_handler(RuntimeError)
    def exhausted(_request: Request, error: Exception) -> Response:
        if (memory := exhausted_memory(error)) is None:
            raise error
        return error_response(503, "out_of_memory", f"The server is out of {memory}. Try later.")

    @app.exception_handler(HTTPException)
    def failed(_request: Request, error: HTTPException) -> Response:
        return http_error(error)

    return app


def _service(model: Predictor, uploads: Uploads) -> APIRouter:
    router = APIRouter()

    @router.post("/predict", responses=_answers(Prediction))
    async def predict(file: UploadFile) -> Response:
        """Label one image. The answer is a line of `partwise predict --json`."""
        (prediction,) = await uploads.handle(file, lambda image: model.predict([image]))
        return json_response(replace(prediction, path=file.filename).to_dict())

    @router.post("/explain", responses=_answers(Explanation))
    async def explain(file: UploadFile, against: Against = None) -> Response:
        """Explain one image. The answer is a line of `partwise explain --json`."""
        explained = partial(model.explain_each, against=against or None, pictures=False)
        why = await uploads.handle(file, lambda image: next(explained([image])))
        return json_response(replace(why, path=file.filename).to_dict())

    return router


def _answers(result: type[Prediction]) -> dict[int | str, dict[str, Any]]:
    names = ", ".join(field.name for field in fields(result) if field.name[0] != "_")
    return {
        200: {"description": f"An object with {names}."},
        413: {"description": "The upload is too large."},
        422: {"description": "The request or its image can't be read. `error` has the cause."},
    }
