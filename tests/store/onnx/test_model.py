"""Opening ONNX files. The release exported those in the fixtures."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image
from support import FIXTURES

import partwise
from partwise.data.decoding import decode
from partwise.inference.onnx_engine import AGAINST_AS_INPUT
from partwise.store.onnx.metadata import open_onnx

RELEASED, RING = FIXTURES / "format-2/edited.onnx", FIXTURES / "images/ring.png"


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
    assert "Handed to a person" in run("explain", RELEASED, RING).stdout
    refusal = run("explain", RELEASED, RING, "--against", "bar", status=2).stderr
    assert "too little to take --against. Export the model again." in refusal
    assert "Export the model again" in run("evaluate", RELEASED, photos, status=2).stderr
    assert "Give the model's folder" in run("attack", RELEASED, photos, status=2).stderr
    assert not hasattr(partwise.load(RELEASED), "edit")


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
    with pytest.raises(partwise.ModelError, match=r"other\.onnx: ") as raised:
        partwise.load(tmp_path / "other.onnx")
    assert raised.value.kind == kind


@pytest.mark.parametrize("length", [None, 0, 5000])
def test_a_missing_or_cut_file_is_refused_by_name(length, tmp_path):
    if length is not None:
        (tmp_path / "cut.onnx").write_bytes(RELEASED.read_bytes()[:length])
    with pytest.raises(partwise.ModelError, match=r"cut\.onnx: It can't be .*`export` wrote"):
        partwise.load(tmp_path / "cut.onnx")


@pytest.mark.parametrize("device", ["mps", "cuda:x", "cuda:99"])
def test_a_device_that_cannot_run_it_is_refused(device):
    with pytest.raises(partwise.InputError, match=f"The device '{device}' can't be used"):
        partwise.load(RELEASED, device=device)


def test_the_appended_bytes_declare_one_input():
    against = onnx.helper.make_tensor_value_info("against", onnx.TensorProto.INT64, [1])
    declared = onnx.ModelProto(graph=onnx.GraphProto(input=[against]))
    assert declared.SerializeToString() == AGAINST_AS_INPUT
