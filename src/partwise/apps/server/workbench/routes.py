"""The routes under /workbench, which serve the page. Those that change the state answer with it."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Header, UploadFile
from fastapi.responses import HTMLResponse, Response
from pydantic import BaseModel, ConfigDict

from partwise.analysis.generation.generate import redrawn
from partwise.apps.server.guards import Access
from partwise.apps.server.responses import json_response, png_response
from partwise.apps.server.uploads import Uploads
from partwise.apps.server.workbench import Workbench, drafting
from partwise.apps.server.workbench.changes import (
    Add,
    Ban,
    Change,
    Hold,
    Keep,
    Name,
    Staged,
    Switch,
)
from partwise.apps.server.workbench.labelling import Labelling
from partwise.apps.server.workbench.overview import overview
from partwise.apps.server.workbench.session import Session
from partwise.apps.server.workbench.views import state_view
from partwise.core.errors import InputError
from partwise.data.decoding import decode
from partwise.inference.predictor import DISPLAY_SIDE
from partwise.model import bundle_of
from partwise.report.drawing import data_uri
from partwise.report.explanations import shortened


class VersionedRequest(BaseModel):
    """`version` is that of the state from which the user decided."""

    version: str | None = None


class ApplyRequest(VersionedRequest):
    """Without changes of its own, it applies the staged ones."""

    model_config = ConfigDict(extra="forbid")

    names: dict[int, str] = {}
    ban: list[int] = []
    hold: list[tuple[str, int, str]] = []
    add: list[Add] = []
    keep: int | None = None
    merge: bool = False
    anchor: bool = False

    def changes(self) -> Iterator[Change]:
        yield from (Name(part=part, name=name) for part, name in self.names.items())
        yield from (Ban(part=part) for part in self.ban)
        yield from (Hold(label=label, part=part, state=state) for label, part, state in self.hold)
        yield from self.add
        yield from [] if self.keep is None else [Keep(count=self.keep)]
        yield from [Switch(kind="merge")] * self.merge + [Switch(kind="anchor")] * self.anchor


class StageRequest(BaseModel):
    change: Staged


class WithdrawRequest(BaseModel):
    key: str


class UndoRequest(VersionedRequest):
    step: str


class SaveRequest(VersionedRequest):
    name: str
    without_staged: bool = False


class FindRequest(BaseModel):
    source: Literal["doubts", "new"]


class LabelRequest(BaseModel):
    path: str
    label: str


def workbench_routes(workbench: Workbench, access: Access, uploads: Uploads) -> APIRouter:
    def require_editor(authorization: Annotated[str, Header()] = "") -> None:
        access.require_editor(authorization)

    session, router = Session(workbench), APIRouter(prefix="/workbench", include_in_schema=False)
    labelling, guarded = Labelling(session), [Depends(require_editor)]
    router.include_router(_viewing(session, labelling, access, uploads))
    router.include_router(_drafting(session, labelling), dependencies=guarded)
    # These show whole training images, so even reading them takes the token.
    router.include_router(_reviewing(session, labelling, uploads), dependencies=guarded)
    return router


def _viewing(session: Session, labelling: Labelling, access: Access, uploads: Uploads) -> APIRouter:
    router, served = APIRouter(), session.served

    @router.get("/state")
    def state(known: str = "") -> Response:
        if known == session.state.version and not session.state.job.running:
            return Response(status_code=204)
        return json_response(state_view(session, labelling))

    @router.get("/job")
    def job() -> Response:
        return json_response(vars(session.state.job))

    @router.get("/model")
    def model() -> Response:
        now = session.state
        edits = [step.model.edits[-1].to_dict() for step in now.steps if not step.comparison]
        return json_response(
            overview(session.draft(now), served)
            | {"name": session.workbench.folder.name, "needs_token": access.token is not None}
            | {"edits": edits, "draft": session.draft_id(now)}
        )

    @router.post("/view")
    async def view(file: UploadFile, against: Annotated[str, Form()] = "") -> Response:
        """The served model's explanation and, if there is a draft, the draft's."""

        def explained(image: bytes) -> Response:
            *old, new = dict.fromkeys((served, session.draft(session.state)))
            rivals = [against if against in one.classes else "" for one in old]  # It may be new.
            pairs = zip((*old, new), (*rivals, against), strict=True)
            whys = [one.explain(image, against=rival or None) for one, rival in pairs]
            return json_response([{**why.to_dict(), "html": why._repr_html_()} for why in whys])

        return await uploads.handle(file, explained)

    @router.post("/upright")
    async def upright(file: UploadFile) -> Response:
        """As the model reads it: a browser can't show every format, and may turn it otherwise."""

        def shown(image: bytes) -> Response:
            to = bundle_of(served).config.preprocessing
            picture = decode(image, reduce_above=to.reduce_above)
            size = "{},{}".format(*picture.size)
            return png_response(to.display(picture, DISPLAY_SIDE), {"Image-Size": size})

        return await uploads.handle(file, shown)

    @router.post("/draw")
    async def draw(file: UploadFile, concepts: Annotated[list[float], Form()]) -> Response:
        bundle = bundle_of(session.draft(session.state))
        return await uploads.handle(file, lambda one: png_response(redrawn(bundle, one, concepts)))

    return router


def _drafting(session: Session, labelling: Labelling) -> APIRouter:
    router = APIRouter()

    def state(status: int = 200, **more: str) -> Response:
        return json_response(state_view(session, labelling) | more, status)

    @router.post("/stage")
    def stage(request: StageRequest) -> Response:
        drafting.stage(session, request.change)
        return state()

    @router.post("/withdraw")
    def withdraw(request: WithdrawRequest) -> Response:
        drafting.withdraw(session, request.key)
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
    router = APIRouter(prefix="/review")

    def state(status: int = 200) -> Response:
        return json_response(state_view(session, labelling), status)

    @router.post("/find")
    def find(request: FindRequest) -> Response:
        labelling.find_new() if request.source == "new" else labelling.find_doubts()
        return state(202)

    @router.post("/image", status_code=204)
    async def image(file: UploadFile) -> None:
        await uploads.handle(file, lambda one: labelling.add_image(file.filename or "", one))

    @router.get("/item")
    def item(path: str) -> Response:
        model, found = session.draft(session.state), labelling.item(path)
        rival = found.suggested if found.suggested in model.classes else None
        why = model.explain(labelling.image(found), against=rival)
        shown = data_uri(shortened(why).image)
        return json_response({"picture": shown, "html": why._repr_html_()})

    @router.post("/label")
    def label(request: LabelRequest) -> Response:
        labelling.give(request.path, request.label)
        return state()

    @router.post("/undo")
    def undo() -> Response:
        labelling.undo()
        return state()

    @router.post("/learn")
    def learn(request: VersionedRequest) -> Response:
        labelling.learn(request.version)
        return state(202)

    @router.get("/comparison")
    def comparison(step: str) -> Response:
        for one in session.state.steps:
            if one.id == step and one.comparison:
                return HTMLResponse(one.comparison.to_html())
        raise InputError("That step has been undone.", kind="stale")

    return router
