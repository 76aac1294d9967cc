"""What each command prints, serves or writes, with the values reduced to their types."""

import csv
import json
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
from fastapi.testclient import TestClient
from safetensors.numpy import load_file
from support import shapes, write_classes
from typer.testing import CliRunner

from partwise.cli import app

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = FIXTURES / "format-2"
RING = FIXTURES / "images/ring.png"
TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): None}


def training_images():
    """The images and labels that the fixture `edited` was trained on."""
    with np.load(FIXTURES / "training.npz") as arrays:
        return arrays["images"], arrays["labels"].tolist()


def outline(value):
    """JSON with each value's type in its place, and the first item standing for a list."""
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    return [outline(item) for item in value[:1]] if isinstance(value, list) else TYPES[type(value)]


def printed(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def answer(*arguments, status=0):
    return outline(json.loads(printed(*arguments, "--json", status=status).splitlines()[0]))


class Workspace:
    def __init__(self, folder):
        self.folder = folder

    @cached_property
    def photos(self):
        write_classes(self.folder / "photos/train", *training_images())
        return write_classes(self.folder / "photos/test", *shapes(4, seed=1)).parent

    @cached_property
    def flawed(self):
        """Class folders with an unreadable file, and masks for them."""
        images, labels = (column[::3] for column in training_images())
        write_classes(self.folder / "masks", (images > 128).astype(np.uint8) * 255, labels)
        folder = write_classes(self.folder / "flawed", images, labels)
        (folder / "bar/broken.png").write_text("no image")
        return folder


def audit(space, model):
    flags = ("--skip-bad", "--masks", space.folder / "masks", "--out", space.folder / "audit.html")
    return answer("audit", MODELS / model, space.flawed, *flags)


def attack(space):
    flags = ("--limit", 2, "--effort", 0.01, "--out", space.folder / "attack.html")
    return answer("attack", MODELS / "certified", space.photos, *flags)


def train(space):
    out = space.folder / "trained"
    fields = answer("train", space.photos, "--recipe", "certified", "--epochs", 3, "--out", out)
    config = json.loads((out / "config.json").read_bytes())
    tensors = {path.name: dict.fromkeys(load_file(path)) for path in out.glob("*.safetensors")}
    return {"json": fields, "config": outline(config), "tensors": dict(sorted(tensors.items()))}


def demo(space):
    images, labels = training_images()
    digits = images, 4 + np.unique(labels, return_inverse=True)[1]
    with mock.patch("partwise.demo.digits.load_digits", return_value=digits):
        return answer("demo", "--epochs", 6, "--out", space.folder / "demo")


def serve(_space):
    with mock.patch("uvicorn.Server") as server:
        server.return_value.should_exit = False
        found = {"json": answer("serve", MODELS / "certified", "--port", 0)}
    client = TestClient(server.call_args.args[0].app, base_url="http://127.0.0.1")
    for route, form in {"/predict": {}, "/explain": {"against": "bar"}}.items():
        for name, content in {"ring.png": RING.read_bytes(), "broken.png": b"no image"}.items():
            response = client.post(route, files={"file": (name, content)}, data=form)
            found[f"{route} {name}"] = {str(response.status_code): outline(response.json())}
    found["/openapi.json"] = {
        route: dict.fromkeys(methods)
        for route, methods in client.get("/openapi.json").json()["paths"].items()
    }
    return found


def export(space):
    out = space.folder / "model.onnx"
    with mock.patch("partwise.cbc.certificates.BISECTIONS", 1):  # Each takes a second to trace.
        fields = answer("export", MODELS / "certified", "--out", out)
    session = onnxruntime.InferenceSession(out)
    return {
        "json": fields,
        "metadata": dict(sorted(session.get_modelmeta().custom_metadata_map.items())),
        "inputs": _in_order(session.get_inputs()),
        "outputs": _in_order(session.get_outputs()),
    }


def _in_order(values):
    """`session.run(None, ...)` returns the outputs by position."""
    return {one.name: f"{at}: {one.type}, {len(one.shape)}-D" for at, one in enumerate(values)}


def reproduce(space, experiment, *settings):
    flags = (f"--set={setting}" for setting in ("batch_size=8", *settings))
    return answer("reproduce", experiment, "--data", space.photos, "--no-baseline", *flags)


def experiments(_space):
    listed = json.loads(printed("reproduce", "--json"))["experiments"]
    return {one["name"]: outline(one) for one in listed}


def columns(model):
    header = next(csv.reader(printed("predict", MODELS / model, RING).splitlines()))
    return {name: f"column {place}" for place, name in enumerate(header, 1)}


def unreadable(space, command):
    return answer(command, MODELS / "certified", space.flawed / "bar/broken.png", status=3)


OUTPUTS = {
    "attack": attack,
    "audit cbc": lambda space: audit(space, "spatial"),
    "audit icaps": lambda space: audit(space, "icaps-cnn"),
    "cache": lambda _: answer("cache"),
    "check": lambda space: answer("check", space.flawed, status=3),
    "demo": demo,
    "edit": lambda space: answer(
        "edit", MODELS / "certified", "--name", "0=upright", "--out", space.folder / "edited"
    ),
    "evaluate": lambda space: answer(
        "evaluate", MODELS / "certified", space.flawed, "--skip-bad", status=3
    ),
    "explain": lambda _: answer("explain", MODELS / "certified", RING),
    "explain unreadable": lambda space: unreadable(space, "explain"),
    "export": export,
    "generate": lambda space: answer(
        "generate", MODELS / "icaps-cnn", "--count", 1, "--out", space.folder / "drawn"
    ),
    "info": lambda _: answer("info", MODELS / "certified"),
    "predict": lambda _: answer("predict", MODELS / "certified", RING),
    "predict csv": lambda _: columns("spatial"),
    "predict csv certified": lambda _: columns("certified"),
    "predict unreadable": lambda space: unreadable(space, "predict"),
    "reproduce": experiments,
    "reproduce cbc": lambda space: reproduce(space, "cbc-mnist-identity", "epochs=3"),
    "reproduce icaps": lambda space: reproduce(space, "icaps-mnist", "epochs=6", "width=1"),
    "serve": serve,
    "train": train,
}
