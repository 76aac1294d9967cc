"""The app: the service's public routes, and the workbench's page."""

from collections.abc import Callable
from importlib.resources import files

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from starlette.exceptions import HTTPException

from partwise import __version__
from partwise.apps.server.guards import Access, Guard, error_response, http_error
from partwise.apps.server.service import service_routes
from partwise.apps.server.uploads import Uploads
from partwise.apps.server.workbench import Workbench
from partwise.core.errors import InputError, exhausted_memory
from partwise.report.pages import render

STATIC = files("partwise.apps.server") / "static"
MEDIA_TYPES = {"js": "text/javascript", "css": "text/css"}


def create_app(
    workbench: Workbench, access: Access, is_stopping: Callable[[], bool] = lambda: False
) -> FastAPI:
    # FastAPI's own docs page loads its scripts from the network, so /docs is ours.
    app = FastAPI(title="partwise", version=__version__, docs_url=None, redoc_url=None)
    uploads = Uploads(is_stopping)
    app.add_middleware(Guard, access=access, uploads=uploads)
    app.include_router(service_routes(workbench.served, uploads))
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
        return error_response(500, "disk", f"The server couldn't read or write a file: {error}")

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
