"""Opening ONNX files. The release exported those in the fixtures."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from support import FIXTURES, assert_mentions, refused

import partwise
from partwise.core.wording import rejection_text
from partwise.data.decoding import decode
from partwise.inference.onnx_engine import AGAINST_AS_INPUT, CPU, CUDA, open_session
from partwise.store.onnx.metadata import open_onnx

RELEASED, RING = FIXTURES / "format-2/edited.onnx", FIXTURES / "images/ring.png"
# It stops short of importing ONNX Runtime with telemetry on, so that even a failure sends nothing.
WITH_A_GUARD = """
import os, sys

class Guard:
    def find_spec(self, name, *_):
        if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            sys.exit("Telemetry would be on.")

assert "ORT_DISABLE_TELEMETRY" not in os.environ
sys.meta_path.insert(0, Guard())
import partwise
print(partwise.load(sys.argv[1]).predict(sys.argv[2])[0].label)
"""


@pytest.mark.parametrize("name", ["edited", "deep"])
def test_a_released_file_answers_as_its_model_with_what_it_lacks_null(name):
    model, file = (partwise.load(FIXTURES / f"format-2/{name}{end}") for end in ("", ".onnx"))
    for image in FIXTURES.glob("images*/*.png"):
        found, expected = file.explain(image), model.explain(image)
        for field in ("model_id", "label", "runner_up", "rejected", "sentence"):
            assert getattr(found, field) == getattr(expected, field)
        assert found.confidence == pytest.approx(expected.confidence, abs=1e-2)
        assert [(item.id, item.kind, item.box, item.value) for item in found.evidence] == [
            (item.id, item.kind, item.box, None) for item in expected.evidence
        ]
        lacking = ("reject_reason", "probabilities", "plausible", "familiarity")
        assert {found.to_dict()[field] for field in lacking} == {None}
    assert found.label in found.to_html()
    assert found.to_image().width > 640


def test_the_commands_take_a_released_file_and_say_what_it_cannot_do(run, photos):
    assert run("predict", RELEASED, RING).stdout.splitlines()[1].startswith(f"{RING},cross,0.4168")
    assert rejection_text(None) in run("explain", RELEASED, RING).stdout
    assert "--against" in run("explain", RELEASED, RING, "--against", "bar", status=2).stderr
    assert "`attack`" in run("attack", RELEASED, photos, status=2).stderr
    file = partwise.load(RELEASED)
    with refused("older_format"):
        file.evaluate(photos)
    with refused("folder_needed", "`edit`"):
        file.edit()
    assert not hasattr(file, "edit")


def test_boxes_are_in_the_users_pixels_after_the_decoder_reduced_the_image():
    (engine, _), picture = open_onnx(RELEASED.read_bytes()), decode(FIXTURES / "images/cross.png")
    width, height = picture.size
    pictures = (picture, replace(picture, size=(2 * width, 4 * height)))
    small, large = engine.explain(
        [engine.prepare(None, picture, None) for picture in pictures], None
    ).boxes
    assert small.any()
    np.testing.assert_array_equal(large, small * [2, 4, 2, 4])


def test_an_unreadable_image_keeps_its_place():
    results = partwise.load(RELEASED).predict([RING, b"no", Image.open(RING)], on_error="keep")
    assert [type(result).__name__ for result in results] == ["Prediction", "Failure", "Prediction"]


@pytest.mark.parametrize(
    ("metadata", "kind"),
    [
        ({}, "not_a_model"),
        ({"model_id": "a", "format_version": "99"}, "newer_format"),
        ({"model_id": "a", "format_version": "2", "description": json.dumps({})}, "damaged_model"),
        ({"model_id": "a"}, "damaged_model"),
    ],
)
def test_other_metadata_is_refused_by_name(metadata, kind, tmp_path):
    model = onnx.load(RELEASED)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "other.onnx")
    with refused(kind, "other.onnx", error=partwise.ModelError):
        partwise.load(tmp_path / "other.onnx")


@pytest.mark.parametrize("length", [None, 0, 5000])
def test_a_missing_or_cut_file_is_refused_by_name(length, tmp_path):
    if length is not None:
        (tmp_path / "cut.onnx").write_bytes(RELEASED.read_bytes()[:length])
    kind = "not_a_model" if length is None else "damaged_model"
    with refused(kind, "cut.onnx", "`export`", error=partwise.ModelError):
        partwise.load(tmp_path / "cut.onnx")


@pytest.mark.parametrize("device", ["mps", "cuda:x", "cuda:99"])
def test_a_device_that_cannot_run_it_is_refused(device):
    with refused("bad_setting", f"'{device}'"):
        partwise.load(RELEASED, device=device)


@pytest.fixture(params=["raises", "falls back"])
def broken_cuda(request, monkeypatch):
    """ONNX Runtime lists CUDA but can't start it. The list holds what was tried, in order."""
    tried, on_cpu = [], onnxruntime.InferenceSession

    def preload_dlls():
        tried.append("preload")
        print("Failed to load libcudnn.so.9")

    def session(content, options, providers, **more):
        tried.append("cuda" if len(providers) > 1 else "cpu")
        if len(providers) > 1 and request.param == "raises":
            raise RuntimeError("CUDA failure 100: no CUDA-capable device is detected")
        return on_cpu(content, options, providers[-1:], **more)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    return tried


def test_auto_takes_the_cpu_when_cuda_cannot_start(broken_cuda, run, tmp_path):
    expected = run("predict", RELEASED, RING, "--device", "cpu").stdout
    done = run("predict", RELEASED, RING, "--device", "auto")
    assert broken_cuda == ["cpu", "preload", "cuda", "cpu"]
    assert done.stdout == expected
    assert_mentions(done.stderr, "Warning", "CUDA", "--device cpu")
    with refused("bad_setting", "'cuda'", "ONNX Runtime"):
        partwise.load(RELEASED, device="cuda")
    (tmp_path / "cut.onnx").write_bytes(RELEASED.read_bytes()[:5000])
    with refused("damaged_model", "cut.onnx", error=partwise.ModelError):
        partwise.load(tmp_path / "cut.onnx", device="cuda")


def test_a_cuda_that_starts_is_kept(broken_cuda, monkeypatch):
    on_gpu = Mock(get_providers=lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "InferenceSession", opened := Mock(return_value=on_gpu))
    assert open_session(b"", "cuda:1") is on_gpu
    assert opened.call_args.args[2][0] == (CUDA, {"device_id": "1", "use_tf32": "0"})


def test_onnx_runtime_keeps_no_device_id(tmp_path):
    """-S leaves out the .pth files, through which an environment may turn telemetry off itself."""
    homes = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(tmp_path))
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment = kept | homes | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-S", "-c", WITH_A_GUARD, RELEASED, RING]
    assert subprocess.check_output(command, env=environment, text=True) == "cross\n"
    assert not [path for path in tmp_path.rglob("*") if re.search("onnx|deviceid", path.name)]


def test_the_appended_bytes_declare_one_input():
    against = onnx.helper.make_tensor_value_info("against", onnx.TensorProto.INT64, [1])
    declared = onnx.ModelProto(graph=onnx.GraphProto(input=[against]))
    assert declared.SerializeToString() == AGAINST_AS_INPUT
