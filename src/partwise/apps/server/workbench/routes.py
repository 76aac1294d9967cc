"""The routes under /workbench, which serve the page. Those that change the state answer with it."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, Form, Header, UploadFile
from fastapi.responses import HTMLResponse, Response
from pydantic import BaseModel

from partwise.analysis.generation.generate import redrawn
from partwise.apps.server.guards import Access
from partwise.apps.server.responses import json_response, png_response
from partwise.apps.server.uploads import Uploads
from partwise.apps.server.workbench import Workbench, drafting
from partwise.apps.server.workbench.changes import EditOptions, Staged
from partwise.apps.server.workbench.labelling import Labelling
from partwise.apps.server.workbench.messages import for_page
from partwise.apps.server.workbench.queueing import Queue
from partwise.apps.server.workbench.region import Stroke, stage_region
from partwise.apps.server.workbench.session import Session
from partwise.apps.server.workbench.views import model_view, state_view
from partwise.core.errors import InputError
from partwise.data.decoding import decode
from partwise.inference.predictor import DISPLAY_SIDE
from partwise.model import bundle_of

# A field of the JSON body.
Text = Annotated[str, Body(embed=True)]


class VersionedRequest(BaseModel):
    """`version` is the state that the page showed. A stale one gets the request refused."""

    version: str | None = None


class ApplyRequest(VersionedRequest, EditOptions):
    """Without changes of its own, it applies the staged ones."""


class StageRequest(BaseModel):
    change: Staged


class RegionRequest(BaseModel):
    stroke: Stroke | None = None


class UndoRequest(VersionedRequest):
    step: str


class SaveRequest(VersionedRequest):
    name: str
    without_staged: bool = False


class LabelRequest(BaseModel):
    """`replaces` is the label that the page showed for this image, if any."""

    path: str
    label: str
    replaces: str | None = None
    adds_class: bool = False


def workbench_routes(workbench: Workbench, access: Access, uploads: Uploads) -> APIRouter:
    def require_editor(authorization: Annotated[str, Header()] = "") -> None:
        access.require_editor(authorization)

    worded = [Depends(_worded_for_page)]
    router = APIRouter(prefix="/workbench", dependencies=worded, include_in_schema=False)
    labelling = Labelling(session := Session(workbench))
    router.include_router(_viewing(session, labelling, access, uploads))
    for routes in (_editing(session, labelling), _reviewing(session, labelling, uploads)):
        router.include_router(routes, dependencies=[Depends(require_editor)])
    return router


async def _worded_for_page() -> AsyncIterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(for_page(str(error)), kind=error.kind) from error


def _state(session: Session, labelling: Labelling, status: int = 200, **more: str) -> Response:
    return json_response(state_view(session, labelling) | more, status)


def _viewing(session: Session, labelling: Labelling, access: Access, uploads: Uploads) -> APIRouter:
    router, served = APIRouter(), session.served

    @router.get("/state")
    def state(known: str = "") -> Response:
        labelling.refresh()
        if known == session.state.version and not session.state.job.running:
            return Response(status_code=204)
        return _state(session, labelling)

    @router.get("/job")
    def job() -> Response:
        return json_response(vars(session.state.job))

    @router.get("/model")
    def model() -> Response:
        now = session.state
        edits = [step.model.edits[-1].to_dict() for step in now.steps if not step.comparison]
        return json_response(
            model_view(session.draft(now), served)
            | {"name": session.workbench.folder.name, "needs_token": access.token is not None}
            | {"edits": edits, "draft": session.draft_id(now)}
        )

    @router.post("/view")
    async def view(file: UploadFile, against: Annotated[str, Form()] = "") -> Response:
        """The served model's explanation and, if there is a draft, the draft's."""

        def explained(image: bytes) -> Response:
            draft, whys = session.draft(session.state), []
            if draft is not served:  # The class to compare with may be new in the draft.
                rival = against if against in served.classes else ""
                whys.append(served.explain(image, against=rival or None))
            whys.append(draft.explain(image, against=against or None))
            return json_response([{**why.to_dict(), "html": why._repr_html_()} for why in whys])

        return await uploads.handle(file, explained)

    @router.post("/upright")
    async def upright(file: UploadFile) -> Response:
        """The image as the model reads it. Browsers lack some formats, and rotate differently."""

        def shown(image: bytes) -> Response:
            preprocessing = bundle_of(served).config.preprocessing
            picture = decode(image, reduce_above=preprocessing.reduce_above)
            size = "{},{}".format(*picture.size)
            return png_response(preprocessing.display(picture, DISPLAY_SIDE), {"Image-Size": size})

        return await uploads.handle(file, shown)

    @router.post("/draw")
    async def draw(
        file: UploadFile,
        concepts: Annotated[list[float], Form()],
        moved: Annotated[int | None, Form()] = None,
    ) -> Response:
        bundle = bundle_of(session.draft(session.state))
        return await uploads.handle(
            file, lambda raw: png_response(redrawn(bundle, raw, concepts, moved))
        )

    return router


def _editing(session: Session, labelling: Labelling) -> APIRouter:
    """The routes that change the draft, which need the token."""
    router, state = APIRouter(), partial(_state, session, labelling)

    @router.post("/stage")
    def stage(request: StageRequest) -> Response:
        drafting.stage(session, request.change)
        return state()

    @router.post("/region")
    def region(request: RegionRequest) -> Response:
        stage_region(session, request.stroke)
        return state()

    @router.post("/withdraw")
    def withdraw(key: Text) -> Response:
        drafting.withdraw(session, key)
        return state()

    @router.post("/apply")
    def apply(request: ApplyRequest) -> Response:
        drafting.apply(session, request.version, tuple(request.changes()))
        return state(202)

    @router.post("/cancel")
    def cancel() -> Response:
        session.cancel()
        return state()

    @router.post("/undo")
    def undo(request: UndoRequest) -> Response:
        drafting.undo(session, request.version, request.step)
        return state(202)

    @router.post("/discard")
    def discard(request: VersionedRequest | None = None) -> Response:
        drafting.discard(session, request.version if request else None)
        return state()

    @router.post("/save")
    def save(request: SaveRequest) -> Response:
        return state(model=drafting.save(session, **request.model_dump()))

    return router


def _reviewing(session: Session, labelling: Labelling, uploads: Uploads) -> APIRouter:
    """These need the token too. An image is named in the body, as not every path fits a URL."""
    router, queue = APIRouter(prefix="/review"), Queue(session)
    state = partial(_state, session, labelling)

    @router.post("/find")
    def find(source: Annotated[Literal["doubts", "new"], Body(embed=True)]) -> Response:
        labelling.refresh()
        queue.find_new() if source == "new" else queue.find_doubts()
        return state(202)

    @router.post("/image")
    async def image(file: UploadFile) -> Response:
        path = await uploads.handle(file, partial(queue.add, file.filename or ""))
        return json_response({"path": path})

    @router.post("/picture")
    def picture(path: Text) -> Response:
        preprocessing = bundle_of(session.served).config.preprocessing
        return png_response(preprocessing.display(queue.image(path).decode(), DISPLAY_SIDE))

    @router.post("/explanation")
    def explanation(path: Text) -> Response:
        model, item = session.draft(session.state), queue.item(path)
        rival = item.suggested if item.suggested in model.classes else None
        why = model.explain(queue.as_input(path), against=rival)
        return json_response({"html": why._repr_html_()})

    @router.post("/label")
    def label(request: LabelRequest) -> Response:
        path = queue.item(request.path).path
        labelling.give(path, request.label, request.replaces, adds_class=request.adds_class)
        return state()

    @router.post("/undo")
    def undo(path: Text, label: Text) -> Response:
        labelling.take_back(path, label)
        queue.bring_back(path)
        return state()

    @router.post("/learn")
    def learn(request: VersionedRequest) -> Response:
        labelling.learn(request.version)
        return state(202)

    @router.get("/comparison")
    def comparison(step: str) -> Response:
        for applied in session.state.steps:
            if applied.id == step and applied.comparison:
                return HTMLResponse(applied.comparison.to_html())
        raise InputError("That step has been undone.", kind="stale")

    return router
