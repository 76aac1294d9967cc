"""The workbench's state, through its routes."""

import base64
import json
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from support import FIXTURES, assert_mentions, refused, shapes, snapshot, write_classes

import partwise
from partwise.analysis.review.corrections_file import CorrectionsFile
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench, views
from partwise.apps.server.workbench.messages import for_page
from partwise.model import bundle_of

JSON = {"Content-Type": "application/json"}


class Client(TestClient):
    def __init__(self, folder, access=None, **options):
        app = create_app(Workbench(folder, **options), access or Access())
        super().__init__(app, base_url="http://127.0.0.1/workbench")

    def do(self, route, **body):
        """The state once any job has ended."""
        answer = self.post(route, json=body)
        assert answer.is_success, answer.text
        while self.get("job").json()["running"]:
            time.sleep(0.01)
        return self.get("state").json()

    def kind(self, route, **body):
        return self.post(route, json=body).json()["error"]["kind"]

    def queue(self, source="new"):
        return [item["path"] for item in self.do("review/find", source=source)["review"]["items"]]

    def assert_refuses(self, route, kind, *facts, **body):
        error = self.post(route, json=body).json()["error"]
        assert error["kind"] == kind
        assert_mentions(error["message"], *facts)


@pytest.fixture
def folder(scratch_model, tmp_path):
    return shutil.copytree(scratch_model, tmp_path / "model")


@pytest.fixture
def new(tmp_path):
    return write_classes(tmp_path / "new", *shapes(1, seed=40))


@pytest.fixture
def drawn(photos):
    image = base64.b64encode(next((photos / "test/ring").iterdir()).read_bytes()).decode()
    return {"label": "ring", "image": image, "box": [0, 0, 28, 28]}


def test_an_apply_may_bring_its_own_changes_and_no_undo_makes_an_id_mean_another(folder, drawn):
    client = Client(folder)
    (step,) = client.do("apply", add=[drawn], names={0: "stem"})["steps"]
    assert client.get("model").json()["edits"][0]["added"] == [3]
    client.do("apply", names={3: "mine"})
    client.assert_refuses("undo", "bad_edit", "#3", step=step["id"])
    client.do("stage", change={"kind": "ban", "part": 7})
    assert client.get("state").json()["staged"][0]["note"]  # There is no such component.
    assert client.kind("save", name="new") == "not_applied"
    client.do("withdraw", key="ban 7")
    for _ in range(2):
        saved = client.post("save", json={"name": "new"}).json()["model"]
        assert saved == str(folder.with_name("new"))
    assert sorted(path.name for path in folder.parent.iterdir()) == ["model", "new"]


def test_a_drawn_box_outlasts_a_restart_but_not_a_change_of_model(folder, drawn, patch_model):
    staged = Client(folder).do("stage", change={"kind": "add", **drawn})["staged"]
    assert Client(folder).get("state").json()["staged"] == staged
    shutil.rmtree(folder)
    shutil.copytree(patch_model, folder)
    assert Client(folder).get("state").json()["staged"] == []


def test_without_a_place_to_write_edits_go_on_and_labels_are_refused(folder, new, logged):
    folder.with_name("model-workbench").touch()
    client = Client(folder, review=[new])
    assert client.do("stage", change={"kind": "merge"})["staged"]
    assert "model-workbench" in logged.text
    path = client.queue()[0]
    client.assert_refuses("review/label", "disk", "model-workbench", path=path, label="ring")
    assert client.get("state").json()["review"]["labels"] == 0


def test_a_wrong_label_in_arrays_is_found_shown_and_put_right(backbone, tmp_path):
    images, labels = shapes(12)
    np.savez(data := tmp_path / "data.npz", images=images, labels=["ring", *labels[1:]])
    partwise.train(
        data, tmp_path / "model", backbone=backbone, image_size=56, epochs=3, report=False
    )
    client, before = Client(tmp_path / "model"), snapshot(tmp_path / "model")
    (path,) = (path for path in client.queue("doubts") if path.endswith("[0]"))
    assert client.post("review/picture", json={"path": path}).content.startswith(b"\x89PNG")
    assert client.post("review/explanation", json={"path": path}).is_success
    client.do("review/label", path=path, label="cross")
    client.do("review/label", path=path, label="bar", replaces="cross")
    review = client.do("review/undo", path=path, label="bar")["review"]
    assert client.kind("review/undo", path=path, label="bar") == "stale"
    assert [item["given"] for item in review["items"] if item["path"] == path] == ["cross"]
    assert snapshot(tmp_path / "model") == before


def test_review_needs_the_token_and_reads_only_its_queue(folder, photos):
    outside = str(next((photos / "test/ring").iterdir()))
    client = Client(folder, Access(token="secret"))
    assert client.post("review/picture", json={"path": outside}).status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    assert client.post("review/picture", json={"path": outside}).status_code == 409
    assert client.kind("review/label", path=outside, label="ring") == "stale"
    assert client.post("review/image", files={"file": ("a.png", b"text")}).status_code == 422
    client.assert_refuses("review/find", "no_images", "--review", source="new")
    with refused("no_images"):
        Workbench(folder, review=[folder / "gone"])


def test_two_servers_that_label_at_once_lose_no_label(folder, python, tmp_path):
    images, servers = shapes(12, seed=50)[0], []
    for half in range(2):
        pool = write_classes(tmp_path / f"pool{half}", images[half::2], ["x"] * 18)
        servers += [
            python("-m", "partwise", "serve", folder, "--port=0", "--json", "--review", pool)
        ]

    def queue_of(server):
        server.run_until(lambda: "\n" in server.stdout)
        url = json.loads(server.stdout)["url"]
        client = httpx.Client(base_url=f"{url}/workbench", timeout=60, trust_env=False)
        client.post("review/find", json={"source": "new"})
        server.run_until(lambda: not client.get("job").json()["running"])
        return client, [item["path"] for item in client.get("state").json()["review"]["items"]]

    def label_all(client, paths):
        for path in paths:
            client.post("review/label", json={"path": path, "label": "bar"}).raise_for_status()

    clients, queues = zip(*map(queue_of, servers), strict=True)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(label_all, clients, queues))
    table = CorrectionsFile(folder.with_name("model-workbench") / "corrections.csv")
    assert table.read().keys() == {*queues[0], *queues[1]}
    for client in clients:
        with closing(client):
            assert client.get("state").json()["review"]["labels"] == 36


def test_a_label_takes_a_known_spelling_and_overrules_nobody_unseen(folder, new):
    if sys.platform == "linux":
        (new / "bar/0.png").rename(new / "\u202e\udce9\n.png")
    mine, theirs = Client(folder, review=[new]), Client(folder, review=[new])
    first, second, third = mine.queue()
    assert theirs.queue() == [first, second, third]

    def give(client, path, label, **more):  # httpx can't encode every file's name.
        body = json.dumps({"path": path, "label": label, **more})
        answer = client.post("review/label", content=body, headers=JSON).json()
        return answer["error"]["kind"] if "error" in answer else answer["review"]["last"]["label"]

    assert give(mine, first, " RING") == give(mine, first, "ring") == "ring"
    assert give(theirs, first, "bar") == "stale"
    assert give(mine, second, "rnig") == "new_class"
    for text in ("", "a\nb", "\u200c", "Unlabeled"):
        assert give(mine, second, text, adds_class=True) == "bad_label"
    Path(first).unlink()
    name = "می\u200cرود\u3000x"
    assert give(mine, second, name, adds_class=True) == give(theirs, third, name) == name
    body = json.dumps({"path": first, "label": "ring"})
    assert mine.post("review/undo", content=body, headers=JSON).json()["review"]["labels"] == 2


def test_only_new_images_are_queued_and_learnt_and_the_rest_are_counted(folder, new, photos):
    test, trained = photos / "test/ring/16.png", photos / "train/bar/0.png"
    shutil.copy(test, new / "copy.png")
    client = Client(folder, review=[new, photos / "test"])
    paths = client.queue()
    assert sorted(paths) == sorted(map(str, new.glob("*/*.png")))
    for image, kind in ((test, "test_image"), (trained, "known_image")):
        answer = client.post("review/image", files={"file": image.read_bytes()})
        assert answer.json()["error"]["kind"] == kind
    client.post("review/image", files={"file": Path(paths[1]).read_bytes()}).raise_for_status()
    assert sorted(client.queue()) == sorted(paths)  # Dropped again, it is still one image.

    (table := folder.with_name("model-workbench") / "corrections.csv").parent.mkdir()
    table.write_text(
        f"path;label;group\n{test};bar\n{new}/copy.png;bar\ngone.png;bar\n{paths[0]};;p7"
    )
    assert_mentions(client.do("review/learn")["job"]["error"], test.name, "copy.png", "gone.png")
    client.do("review/label", path=paths[0], label=Path(paths[0]).parent.name)
    reach, *left_out = client.do("review/learn")["steps"][0]["reach"]
    assert [re.search(r"\d+", line)[0] for line in left_out] == ["2", "1"]
    learnt = bundle_of(partwise.load(client.post("save", json={"name": "learnt"}).json()["model"]))
    assert [(row.path, row.group) for row in learnt.config.data.corrections] == [(paths[0], "p7")]
    before = bundle_of(partwise.load(folder)).history.trained
    assert reach.startswith(f"{len(learnt.history.trained) - len(before)} of 4 ")


def test_the_notes_of_earlier_edits_are_worded_for_the_page_too(monkeypatch):
    monkeypatch.setattr(views, "remarks", lambda _edit: ["Train with `from_model`."])
    model = partwise.load(FIXTURES / "format-2/edited")
    assert_mentions(views.model_view(model, model)["earlier"][0]["notes"][0], "--from")


def test_messages_name_what_a_person_at_the_page_can_use(tmp_path):
    client = Client(shutil.copytree(FIXTURES / "format-2/private", tmp_path / "model"))
    error = client.do("review/find", source="doubts")["job"]["error"]
    assert "--data" in error
    assert "partwise serve" in error
    assert "“Keep”" in client.do("apply", keep=0)["job"]["error"]
    assert "`" not in error + for_page("Pass `skip_bad=True`, or leave out `from_model`.")
    assert for_page("'`mine`' is a name.") == "'`mine`' is a name."
