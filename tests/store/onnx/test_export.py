"""An export takes seconds, so these tests share theirs, and other kinds are held elsewhere."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image
from runtimes import assert_portable
from support import FIXTURES, assert_mentions, plates, refused, shapes, unavailable, write_backbone

import partwise
from partwise.methods.cbc import certificates
from partwise.model import bundle_of
from partwise.store.onnx import export as exporting
from partwise.store.onnx import quantisation

ROOT = Path(__file__).parents[3]
IMAGES = [*shapes(2, seed=4)[0], np.full((28, 28), 255, np.uint8)]
CERTIFIED = ROOT / "tests/fixtures/format-2/certified"
LINE_PC = re.findall(r"^\w.*", (ROOT / "requirements-onnx.txt").read_text(), re.MULTILINE)
WITHOUT_TORCH = """
import json, runpy, sys
example, file, image, folder, *absent = sys.argv[1:]
sys.modules.update(dict.fromkeys(absent))
sys.argv[1:] = file, image
runpy.run_path(example)
assert "partwise" not in sys.modules

from pathlib import Path
from fastapi.testclient import TestClient
from partwise.apps import server
from partwise.apps.cli import app

app(["predict", file, image, "--json"], standalone_mode=False)
for out in ("why.html", "why.svg", "overlays"):
    app(["explain", file, image, "--json", "--out", f"{folder}/{out}"], standalone_mode=False)
service = server.create_app(server.Workbench(Path(file)), server.Access())
client = TestClient(service, base_url="http://127.0.0.1")
assert "POST /predict" in client.get("/").text
for route in ("predict", "explain"):
    print(client.post(route, files={"file": (image, Path(image).read_bytes())}).text)
assert app(["predict", folder, image], standalone_mode=False) == 2
"""


pytestmark = pytest.mark.usefixtures("convert_once")


def modules_beyond(requirements):
    """Those installed here that installing `requirements` would not bring."""
    brought, waiting = set(), [*map(Requirement, requirements)]
    while waiting:
        requirement = waiting.pop()
        name, marker = canonicalize_name(requirement.name), requirement.marker
        if name not in brought and (not marker or marker.evaluate({"extra": ""})):
            brought.add(name)
            waiting += map(Requirement, metadata.requires(name) or ())
    return {
        module
        for module, owners in metadata.packages_distributions().items()
        if brought.isdisjoint(map(canonicalize_name, owners))
    }


def rgb(image, size):
    return np.asarray(Image.fromarray(image).resize(size).convert("RGB"))


def assert_same(found, expected):
    """Every field, with figures to the precision of float32."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            assert_same(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == (pytest.approx(expected, abs=1e-3) if type(expected) is float else expected)


def assert_explains_as_the_model(model, file, images, against=None):
    pair = [side.explain_each(images, against=against, pictures=False) for side in (file, model)]
    for image, *whys in zip(images, *pair, strict=True):
        found, expected = (why.to_dict() for why in whys)
        for side in (found, expected):
            side["evidence"].sort(key=lambda item: item["id"])
            if np.ptp(image) == 0:  # In a blank, every place is as good as any other.
                del side["evidence"], side["sentence"]
        assert_same(found, expected)


def assert_outputs_are_the_models(model, path, images):
    """As another program reads them."""
    session = onnxruntime.InferenceSession(path)
    (given,) = session.get_inputs()
    scores, confidence, rejected, contributions, *more = session.run(None, {given.name: images})
    ids = json.loads(session.get_modelmeta().custom_metadata_map["component_ids"])
    for row, why in enumerate(model.explain_each(list(images), pictures=False)):
        assert scores[row] == pytest.approx(list(why.scores.values()), abs=1e-4)
        assert confidence[row] == pytest.approx(why.confidence, abs=1e-3)
        assert rejected[row] == bool(why.rejected)
        for item in why.evidence if np.ptp(images[row]) else ():
            at = ids.index(item.id)
            assert contributions[row, at] == pytest.approx(item.contribution, abs=1e-4)
            if model.info.method == "cbc":
                assert tuple(more[0][row, at]) == (item.box or (0, 0, 0, 0))
    assert (session.get_outputs()[4].name == "boxes") == (model.info.method == "cbc")
    return rejected


def test_the_file_answers_as_the_model_does(run, any_model, photos, tmp_path, capfd):
    model, path = partwise.load(any_model), tmp_path / "model.onnx"
    printed = run("export", any_model, "--out", path, "--check", photos / "test", "--json").stdout
    assert json.loads(printed)["images_checked"] > 24
    assert list(tmp_path.iterdir()) == [path]
    assert not any(str(folder).encode() in path.read_bytes() for folder in (ROOT, photos))
    batch = np.stack([rgb(image, (301, 160)) for image in IMAGES])
    assert set(assert_outputs_are_the_models(model, path, batch)) == {False, True}
    assert_portable(path, IMAGES[:-1])

    file = partwise.load(path)
    mixed = [*IMAGES, *batch[:2], rgb(IMAGES[2], (19, 23)), IMAGES[4].astype(np.uint16) * 257]
    for against in (None, "cross"):
        assert_explains_as_the_model(model, file, mixed, against)
    assert_same(file.evaluate(photos).to_dict(), model.evaluate(photos).to_dict())
    assert "onnxruntime" not in capfd.readouterr().err


def test_a_line_pc_needs_no_torch_and_the_example_no_partwise(patch_model, photos, tmp_path):
    model, image = partwise.load(patch_model), next((photos / "test/ring").iterdir())
    path = model.export(tmp_path / "any name").path
    absent = modules_beyond([*LINE_PC, "httpx"]) - {"partwise"} - sys.stdlib_module_names
    assert {"torch", "transformers", "scipy", "onnx"} <= absent
    arguments = (ROOT / "examples/explain_with_onnx.py", path, image, tmp_path, *absent)
    command = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_mentions(done.stderr, "openvino", "pip install")
    printed = done.stdout
    (label,), why = model.predict(image), model.explain(image)
    assert printed.startswith(f"{why.label} rather than {why.runner_up}")
    assert f"{why.evidence[0].contribution:+.3f} {why.evidence[0].name}" in printed
    answers = [json.loads(line) for line in printed.splitlines()[-6:]]
    assert_same(answers, [result.to_dict() for result in (label, why, why, why, label, why)])
    assert why.evidence[0].name in (tmp_path / "why.html").read_text(encoding="utf-8")
    assert len(list((tmp_path / "overlays").glob("*.png"))) == 1


def test_the_line_pcs_requirements_are_among_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(LINE_PC) < set(project["dependencies"]).union(
        *project["optional-dependencies"].values()
    )


def test_a_certified_models_file_has_its_radii(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "BISECTIONS", 5)  # Each takes a second to trace.
    model = partwise.load(CERTIFIED)
    file = partwise.load(path := model.export(tmp_path / "certified.onnx").path)
    assert_portable(path, IMAGES[:-1])
    assert onnxruntime.InferenceSession(path).get_outputs()[-1].type == "tensor(double)"
    assert file.is_certified
    assert max(answer.certified_radius for answer in file.predict(IMAGES)) > 0.01
    assert_explains_as_the_model(model, file, IMAGES)


def test_an_activation_after_pooling_means_the_same_everywhere(tmp_path):
    """These images reach the dip of Swish, where its order with the pooling matters."""
    images = [np.array(Image.open(path).convert("RGB")) for path in FIXTURES.glob("images*/[cr]*")]
    model = partwise.load(FIXTURES / "format-2/cifar10")
    assert_portable(model.export(tmp_path / "model.onnx", input_size=(56, 56)).path, images, 1e-4)


def test_deep_images_sliding_stacks_and_a_positive_class(tmp_path):
    images, labels = shapes(12)
    settings = {"extractor": "two-layer", "component_size": 7, "component_start": "samples"}
    settings |= {"pooling": 3, "reasoning_size": 4, "stacks": 2, "detection": "distance"}
    deep = images.astype(np.uint16) * 16
    options = {"positive": "ring", "min_recall": 0.5, "settings": settings | {"width": 0.25}}
    model = partwise.train((deep, labels), epochs=15, **options)
    model.export(path := tmp_path / "deep.onnx")
    assert_outputs_are_the_models(model, path, deep[::5, :, :, None].repeat(3, 3).astype("f4"))
    assert_explains_as_the_model(model, partwise.load(path), [*deep[::9], *images[::9]])
    assert_portable(path, deep[::5])
    described = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert json.loads(described["value_range"]) == [0, 4095]
    with refused("data_needed", "`data`"):
        model.export(tmp_path / "small.onnx", int8=True)


def test_a_file_of_one_size_answers_that_size_and_refuses_others(
    run, scratch_model, photos, tmp_path
):
    path, model = tmp_path / "fixed.onnx", partwise.load(scratch_model)
    run(
        "export",
        scratch_model,
        "--out",
        path,
        "--input-size",
        "480x640",
        "--check",
        photos / "test",
    )
    session = onnxruntime.InferenceSession(path)
    assert session.get_inputs()[0].shape == [1, 480, 640, 3]
    assert all(type(side) is int for output in session.get_outputs() for side in output.shape)
    assert_portable(path, IMAGES[:-1])
    images, file = [rgb(image, (640, 480)) for image in IMAGES], partwise.load(path)
    assert_explains_as_the_model(model, file, images, "cross")
    first, other = file.predict([images[0], rgb(IMAGES[0], (480, 640))], on_error="keep")
    assert (first.label, other.error.kind) == (model.predict(images[0])[0].label, "wrong_size")
    refusal = run("predict", path, photos / "test/bar/0.png", status=3).stdout
    assert_mentions(refusal, "28x28", "480x640", "--input-size")


def test_a_convolutional_backbone_and_a_region_of_interest(good_parts, tmp_path):
    options = {"backbone": write_backbone(tmp_path / "resnet", "resnet"), "image_size": 64}
    model = partwise.train(good_parts, roi=(8, 8, 50, 44), report=False, **options)
    model.export(path := tmp_path / "model.onnx", input_size=(150, 200))
    assert_portable(path, [pixels for pixels, _ in plates(3, "rust", seed=7)])


@pytest.mark.parametrize("size", [0, (5, -1), (1, 2, 3), (), 2.5, "224", (10**5, 10**5)])
def test_an_impossible_input_size_is_refused(size, scratch_model, tmp_path):
    with refused("bad_setting", "input_size"):
        partwise.load(scratch_model).export(tmp_path / "model.onnx", input_size=size)


def test_the_cpp_example_compiles_and_answers_as_the_model(inspection_model, tmp_path):
    if not (shutil.which("cmake") and shutil.which("c++")):
        unavailable("needs CMake and a C++ compiler on the PATH")
    found_in = f"-DOpenVINO_DIR={openvino.utils.get_cmake_path()}"
    for arguments in (("-S", ROOT / "examples/cpp", "-B", ".", found_in), ("--build", ".")):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True)
    model, image = partwise.load(inspection_model), tmp_path / "part.ppm"
    command = [tmp_path / "predict", model.export(tmp_path / "model.onnx").path, image]
    for fault in (None, "rust"):
        Image.fromarray(pixels := rgb(next(plates(1, fault, seed=7))[0], (200, 150))).save(image)
        lines = subprocess.check_output(command, text=True).splitlines()
        printed, (expected,) = dict(line.split(" ", 1) for line in lines), model.predict(pixels)
        scores = zip(json.loads(printed["classes"]), printed["scores"].split(), strict=True)
        assert_same({name: float(score) for name, score in scores}, expected.scores)
        assert_same(float(printed["unusualness"]), expected.unusualness)
        assert (printed["decision"], int(printed["rejected"])) == (
            expected.decision,
            expected.rejected,
        )
    image.write_bytes(image.read_bytes()[:100])
    assert "is cut short" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_file_that_disagrees_is_not_written(run, scratch_model, tmp_path, monkeypatch):
    (path := tmp_path / "model.onnx").write_text("mine")
    assert "--force" in run("export", scratch_model, "--out", path, status=2).stderr
    wrong = exporting.to_onnx(bundle_of(partwise.load(scratch_model)), None)
    monkeypatch.setattr("partwise.store.onnx.export.to_onnx", lambda *_: wrong)
    references = max(wrong.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    kernel = next(
        tensor
        for tensor in wrong.graph.initializer
        if len(tensor.dims) == 4 and tensor.dims[2] == 3
    )
    for weights, spoils_scores in ((references, False), (kernel, True)):
        weights.raw_data = onnx.numpy_helper.to_array(weights)[::-1].tobytes()
        refusal = run("export", scratch_model, "--out", path, "--force", status=1).stderr
        assert "familiarity" in refusal
        assert ("scores" in refusal) == spoils_scores
    assert path.read_text() == "mine"


def test_int8_is_measured_on_real_images_and_answers_each_alone(run, any_model, photos, tmp_path):
    path, model = tmp_path / "small.onnx", partwise.load(any_model)
    done = json.loads(run("export", any_model, "--out", path, "--int8", "--json").stdout)
    file = partwise.load(path)
    assert (done["scored_on"], done["scored_images"]) == ("test", 24)
    assert done["accuracy"] == model.evaluate(photos).accuracy
    assert done["int8_accuracy"] == file.evaluate(photos).accuracy
    assert 1e-6 < done["score_difference"] < 0.05
    assert onnx.TensorProto.INT8 in {
        tensor.data_type for tensor in onnx.load(path).graph.initializer
    }
    onnx.checker.check_model(path, full_check=True)
    assert_portable(path, IMAGES[:-1], tolerance=0.01)  # A last digit can change a code.
    for image, together in zip(IMAGES, file.predict(IMAGES), strict=True):
        assert file.predict([image])[0].scores == pytest.approx(together.scores, abs=1e-5)


def test_int8_that_costs_over_a_point_is_not_written(run, scratch_model, tmp_path, monkeypatch):
    monkeypatch.setattr(quantisation, "LEVELS", np.float32(0.4))
    refusal = run("export", scratch_model, "--out", tmp_path / "a.onnx", "--int8", status=1).stderr
    assert_mentions(
        refusal, "accuracy", f"{partwise.load(scratch_model).info.accuracy:.1%}", "--int8"
    )
    assert not list(tmp_path.iterdir())


def test_int8_that_finds_everything_unfamiliar_is_not_written(
    run, scratch_model, tmp_path, monkeypatch
):
    def forget_references(model, _images):
        references = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        references.raw_data = bytes(len(references.raw_data))

    monkeypatch.setattr("partwise.store.onnx.export.quantise_", forget_references)
    refusal = run("export", scratch_model, "--out", tmp_path / "a.onnx", "--int8", status=1).stderr
    assert_mentions(refusal.splitlines()[-1], "100.0%", "--int8")
    assert "accuracy" not in refusal.splitlines()[-1]
    assert not list(tmp_path.iterdir())
