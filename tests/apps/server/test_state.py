"""The workbench's state, through its routes."""

import base64
import shutil
import time

import numpy as np
import pytest
from fastapi.testclient import TestClient
from support import shapes, snapshot

import partwise
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench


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

    def refusal(self, route, **body):
        return self.post(route, json=body).json()["error"]["message"]


@pytest.fixture
def folder(scratch_model, tmp_path):
    return shutil.copytree(scratch_model, tmp_path / "model")


@pytest.fixture
def drawn(photos):
    image = base64.b64encode(next((photos / "test/ring").iterdir()).read_bytes()).decode()
    return {"label": "ring", "image": image, "box": [0, 0, 28, 28]}


def test_an_apply_may_bring_its_own_changes_and_no_undo_makes_an_id_mean_another(folder, drawn):
    client = Client(folder)
    (step,) = client.do("apply", add=[drawn], names={0: "stem"})["steps"]
    assert client.get("model").json()["edits"][0]["added"] == [3]
    client.do("apply", names={3: "mine"})
    assert "about #3" in client.refusal("undo", step=step["id"])
    client.do("stage", change={"kind": "ban", "part": 7})
    assert "is gone" in client.get("state").json()["staged"][0]["note"]
    assert "left out" in client.refusal("save", name="new")
    client.do("withdraw", key="ban 7")
    assert client.post("save", json={"name": "new"}).json()["model"] == str(folder.with_name("new"))
    assert sorted(path.name for path in folder.parent.iterdir()) == ["model", "new"]


def test_a_drawn_box_outlasts_a_restart_but_not_a_change_of_model(folder, drawn, patch_model):
    staged = Client(folder).do("stage", change={"kind": "add", **drawn})["staged"]
    assert Client(folder).get("state").json()["staged"] == staged
    shutil.rmtree(folder)
    shutil.copytree(patch_model, folder)
    assert Client(folder).get("state").json()["staged"] == []


def test_without_a_place_to_write_edits_go_on_and_labels_are_refused(folder, photos, logged):
    folder.with_name("model-workbench").touch()
    client = Client(folder, review=[photos / "test/ring"])
    assert client.do("stage", change={"kind": "merge"})["staged"]
    assert "won't outlast" in logged.text
    path = client.do("review/find", source="new")["review"]["items"][0]["path"]
    assert "model-workbench" in client.refusal("review/label", path=path, label="ring")
    assert client.get("state").json()["review"]["labels"] == 0


def test_a_wrong_label_in_arrays_is_found_shown_and_put_right(backbone, tmp_path):
    images, labels = shapes(12)
    np.savez(data := tmp_path / "data.npz", images=images, labels=["ring", *labels[1:]])
    partwise.train(data, tmp_path / "model", backbone=backbone, image_size=56, epochs=3)
    client, before = Client(tmp_path / "model"), snapshot(tmp_path / "model")
    items = client.do("review/find", source="doubts")["review"]["items"]
    (path,) = (item["path"] for item in items if item["path"].endswith("[0]"))
    assert client.get("review/item", params={"path": path}).json()["picture"].startswith("data:")
    client.do("review/label", path=path, label="cross")
    client.do("review/label", path=path, label="bar")
    review = client.do("review/undo")["review"]
    assert [item["given"] for item in review["items"] if item["path"] == path] == ["cross"]
    assert snapshot(tmp_path / "model") == before


def test_review_needs_the_token_and_reads_only_its_queue(folder, photos):
    outside = str(next((photos / "test/ring").iterdir()))
    client = Client(folder, Access(token="secret"))
    assert client.get("review/item", params={"path": outside}).status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    assert client.get("review/item", params={"path": outside}).status_code == 409
    assert "in the queue" in client.refusal("review/label", path=outside, label="ring")
    assert client.post("review/image", files={"file": ("a.png", b"text")}).status_code == 422
    assert "--review" in client.refusal("review/find", source="new")
    with pytest.raises(partwise.InputError, match="no images in"):
        Workbench(folder, review=[folder / "gone"])
