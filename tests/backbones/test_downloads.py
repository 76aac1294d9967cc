"""Downloads by the Hub's real client, from a local stand-in for the Hub and what is in its way."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants
from support import refused, write_backbone, write_naming_model

from partwise.backbones.backbone import CONFIG, PREPROCESSOR, PROCESSOR, WEIGHTS
from partwise.backbones.loading import _download, fetch_backbone
from partwise.training.naming.siglip import MODEL_VARIABLE, Siglip

NAME = "someone/model"
PAGE = b"\n<!DOCTYPE html><html><title>Guest network</title><body>Please sign in.</body></html>"
HTML = {"Content-Type": "text/html"}
MEAN = (0.1, 0.2, 0.3)


class Hub(BaseHTTPRequestHandler):
    """Serves `server.folder`, except that `server.obstacle` may answer for `server.blocked`."""

    def answer(self):
        name, server = self.path.rpartition("/")[2], self.server
        status, headers, body = 404, dict(server.not_found), b""
        if (file := server.folder / name).is_file():
            status, body = 200, file.read_bytes()
            headers = {"ETag": f'"{hashlib.sha1(body).hexdigest()}"', "X-Repo-Commit": "a" * 40}
        if name == server.blocked:
            status, headers, body = server.obstacle(self.command, headers, body)
        self.send_response(status)
        for header, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_GET(self):
        self.answer()

    def do_HEAD(self):
        self.answer()

    def log_message(self, *_):
        pass


def portal(_method, _headers, _body):
    return 200, HTML, PAGE


def refusal(_method, _headers, _body):
    return 403, HTML, PAGE


def filter_of_downloads(method, headers, body):
    return (200, headers, body) if method == "HEAD" else (200, HTML, PAGE)


def rewriting_proxy(_method, headers, _body):
    """The Hub's headers pass, so the client caches the page."""
    return 200, headers | HTML, PAGE


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.blocked = write_backbone(tmp_path / "published"), None
        server.not_found = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "a" * 40}
        processor = {"image_processor": {"image_mean": MEAN, "image_std": 0.5}}
        (server.folder / PROCESSOR).write_text(json.dumps(processor))
        (server.folder / PREPROCESSOR).write_text("{}")
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def cached_pages(tmp_path):
    files = filter(lambda path: path.is_file(), (tmp_path / "cache").rglob("*"))
    return [file for file in files if file.read_bytes() == PAGE]


@pytest.mark.parametrize("file", [CONFIG, PROCESSOR, WEIGHTS])
@pytest.mark.parametrize("obstacle", [portal, refusal, filter_of_downloads, rewriting_proxy])
def test_a_web_page_is_named_and_trying_again_works(hub, tmp_path, obstacle, file):
    hub.obstacle, hub.blocked = obstacle, file
    for _ in range(2):
        with refused("backbone", NAME, "proxy", "hf download"):
            fetch_backbone(NAME)
        assert not cached_pages(tmp_path)
    hub.blocked = None
    assert fetch_backbone(NAME).normalisation.mean == MEAN


def test_the_naming_model_recovers_from_a_web_page_too(hub, tmp_path, monkeypatch):
    monkeypatch.setenv(MODEL_VARIABLE, NAME)
    hub.folder = write_naming_model(tmp_path / "siglip")
    hub.obstacle, hub.blocked = rewriting_proxy, "tokenizer.json"
    with refused("naming_model", "tokenizer.json", "proxy"):
        Siglip()
    hub.blocked = None
    assert len(Siglip().of_texts(["wing"])) == 1


@pytest.mark.parametrize("file", [CONFIG, WEIGHTS])
def test_a_web_page_in_the_users_folder_is_named_and_left_there(tmp_path, file):
    (write_backbone(tmp_path) / file).write_bytes(PAGE)
    with refused("backbone", tmp_path, file, "proxy"):
        fetch_backbone(str(tmp_path))
    assert (tmp_path / file).read_bytes() == PAGE


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_mirror_need_not_say_why_it_lacks_a_file(hub, is_sharded):
    hub.not_found = HTML
    (hub.folder / PROCESSOR).unlink()
    if is_sharded:
        (hub.folder / WEIGHTS).rename(hub.folder / "shard")
        (hub.folder / f"{WEIGHTS}.index.json").write_text('{"weight_map": {"tensor": "shard"}}')
    assert {file.name for file in _download(NAME).iterdir()} == {
        file.name for file in hub.folder.iterdir()
    }
