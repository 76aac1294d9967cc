"""The routes and their guards."""

import io
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import partwise
from partwise.apps.server import listen
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench


@pytest.fixture
def image(photos):
    return next((photos / "test/ring").iterdir())


@pytest.fixture
def workbench(scratch_model):
    return Workbench(scratch_model)


def client_of(workbench, **access):
    return TestClient(create_app(workbench, Access(**access)), base_url="http://127.0.0.1:8765")


def upload(path):
    return {"file": (path.name, path.read_bytes())}


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_the_answer_is_the_command_lines(run, any_model, image, command):
    answer = client_of(Workbench(any_model)).post(f"/{command}", files=upload(image))
    printed = json.loads(run(command, any_model, image, "--json").stdout)
    assert answer.json() == printed | {"path": image.name}


def test_eight_clients_get_the_answers_of_predict(serve, patch_model, photos):
    paths = sorted(photos.glob("test/*/*"))
    expected = dict(zip(paths, partwise.load(patch_model).predict(paths), strict=True))
    asked = paths * 4
    client = httpx.Client(base_url=serve(patch_model), trust_env=False, timeout=60)
    with client, ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: client.post("/predict", files=upload(path)), asked))
    assert [answer.status_code for answer in answers] == [200] * len(asked)
    for path, answer in zip(asked, answers, strict=True):
        assert answer.json()["label"] == expected[path].label
        assert answer.json()["scores"] == pytest.approx(expected[path].scores, abs=1e-5)


def test_predictions_go_on_during_a_refit(workbench, image, monkeypatch):
    client, release = client_of(workbench), threading.Event()
    monkeypatch.setattr(workbench.served, "edit", lambda **_: release.wait(60) and workbench.served)
    assert client.post("/workbench/apply", json={"keep": 2}).status_code == 202
    assert client.post("/predict", files=upload(image)).json()["label"] == "ring"
    assert client.get("/workbench/job").json()["running"]
    assert client.post("/workbench/apply", json={"keep": 2}).status_code == 409
    assert client.post("/workbench/cancel").status_code == 200
    release.set()


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"files": {"file": ("a.png", b"text")}}, 422, "image"),
        ({"files": {"file": ("a.png", b"")}}, 422, "empty"),
        ({"files": {"photo": ("a.png", b"text")}}, 422, "'photo'"),
        ({}, 422, "file"),
        ({"files": {"file": ("a.png", b"")}, "data": {"against": "x"}}, 422, "'against'"),
        ({"files": {"file": ("a.png", b"")}, "params": {"tiles": 9}}, 422, "'tiles'"),
        ({"files": {"file": ("a.png", b"")}, "data": {"tile": "big"}}, 422, "HEIGHTxWIDTH"),
        ({"files": {"file": ("a.png", b"")}, "data": {"overlap": 4}}, 422, "`overlap`"),
        (
            {"files": {"file": ("a", b"")}, "data": {"tile": 9}, "params": {"tile": 8}},
            422,
            "'tile'",
        ),
        ({"files": [("file", ("a.png", b""))] * 2}, 422, "'file'"),
        ({"files": {"file": ("a.png", bytes(3000))}}, 413, "--max-upload"),
        ({"headers": {"Host": "other.example"}}, 403, "Host"),
        ({"headers": {"Origin": "http://other.example"}}, 403, "Origin"),
        ({"headers": {"Origin": "http://127.0.0.1:9000"}}, 403, "Origin"),
    ],
)
def test_a_refusal_names_its_cause(workbench, sent, status, cause):
    answer = client_of(workbench, max_bytes=2000).post("/predict", **sent)
    assert answer.status_code == status
    assert cause in answer.json()["error"]["message"]


@pytest.mark.parametrize(("command", "place"), [("predict", "params"), ("explain", "data")])
def test_a_large_image_is_tiled_or_else_warned_of_each_time(
    run, workbench, scratch_model, image, tmp_path, monkeypatch, command, place
):
    Image.open(image).resize((112, 112)).save(large := tmp_path / "large.png")
    post = partial(client_of(workbench).post, f"/{command}", files=upload(large))
    for _ in range(2):
        assert [warning["kind"] for warning in post().json()["warnings"]] == ["oversize"]
    monkeypatch.chdir(tmp_path)
    flags = "--tile", "56x112", "--overlap", 0.5, "--keep-blank", "--json"
    printed = json.loads(run(command, scratch_model, large.name, *flags).stdout)
    assert post(**{place: {"tile": "56x112", "overlap": 0.5, "keep_blank": True}}).json() == printed
    assert (len(printed["regions"]), printed["warnings"]) == (3, [])
    assert post(**{place: {"tile": 8, "overlap": 7}}).status_code == 413


def test_a_reply_carries_the_decoders_warning(workbench, image):
    frames = [Image.open(image), Image.open(image).rotate(45)]
    frames[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=frames[1:])
    answer = client_of(workbench).post("/predict", files={"file": ("a.tif", file.getvalue())})
    assert [warning["kind"] for warning in answer.json()["warnings"]] == ["several_frames"]


def test_a_body_that_hides_its_length_is_capped_too(workbench):
    body = iter([b'{"name": "', b"a" * 3000, b'"}'])
    headers = {"Content-Type": "application/json"}
    client = client_of(workbench, max_bytes=2000)
    assert client.post("/workbench/save", content=body, headers=headers).status_code == 413


@pytest.mark.parametrize(
    ("access", "sent", "status"),
    [
        ({}, "", 200),
        ({"host": "0.0.0.0"}, "", 403),
        ({"other_names": ("proxy.example",)}, "", 403),
        ({"host": "0.0.0.0", "token": "right"}, "wrong", 401),
        ({"host": "0.0.0.0", "token": "right"}, "right", 200),
    ],
)
def test_edits_on_another_address_need_the_token(workbench, image, access, sent, status):
    client, headers = client_of(workbench, **access), {"Authorization": f"Bearer {sent}"}
    assert client.post("/workbench/discard", headers=headers).status_code == status
    assert client.post("/predict", files=upload(image)).status_code == 200


def test_no_other_file_is_read_or_written(workbench):
    client = client_of(workbench)
    assert client.get("/static/workbench.js").status_code == 200
    assert client.get("/static/..%2Froutes.py").status_code == 404
    assert client.get("/static/workbench.html").status_code == 404
    refusal = client.post("/workbench/save", json={"name": "../up"}).json()["error"]
    assert refusal["kind"] == "destination"


def test_a_connection_sends_its_reply_without_delay():
    with (
        listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_health_names_the_model_that_answers(workbench, image):
    client = client_of(workbench)
    model_id = client.post("/predict", files=upload(image)).json()["model_id"]
    expected = {"status": "ok", "model_id": model_id, "version": partwise.__version__}
    assert client.get("/health").json() == expected
