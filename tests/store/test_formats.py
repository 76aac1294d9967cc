"""Files that earlier releases saved. Never regenerate one: add a folder for each new format."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from safetensors.numpy import load_file
from support import FIXTURES, snapshot, training_images

import partwise
from partwise.store.folder import GRAPHS


def each(paths):
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.name}"
    )


MODELS = sorted(path.parent for path in FIXTURES.glob("format-*/*/config.json"))


MOVED = {
    "^config.json/(calibration|labelling)/": "config.json/decision/",
    "^config.json/alarm/positive": "config.json/decision/targets/alarm_class",
    "^config.json/(rejection/policy|alarm)/": "config.json/decision/targets/",
    "^config.json/rejection/": "config.json/decision/abstention/",
    "provenance/warnings/(.*)": r"notices/\1/message",
    "provenance/warning_kinds/(.*)": r"notices/\1/kind",
    "provenance/data$": "data/source",
    "provenance/corrections": "data/corrections",
    "^(edits.*)/accuracy_(before|after)": r"\1/\2/accuracy",
    "repair/sway": "repair/flip_rate",
}


def recorded(path):
    return map(json.loads, Path(f"{path}.jsonl").read_text(encoding="utf-8").splitlines())


def leaves(document, where=""):
    if not isinstance(document, dict | list):
        return {where: document}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    return {k: v for key, item in items for k, v in leaves(item, f"{where}/{key}").items()}


def stored(folder):
    """Every tensor, field and picture of a model, less what says how the files are laid out."""
    found = {}
    for name, content in snapshot(folder).items():
        if name.startswith("backbone/"):  # transformers decides how these are spelled.
            found[name] = None
        elif name.endswith(".safetensors"):
            found |= {f"{name}/{k}": v.tobytes() for k, v in load_file(folder / name).items()}
        elif name.endswith(".json"):
            found |= leaves(json.loads(content), name)
        else:
            found[name] = content
    layout = tuple(f"config.json/{key}" for key in ("format_version", "files", "checksum"))
    layout += (GRAPHS,)  # They are traced from the rest.
    return {key: value for key, value in found.items() if not key.startswith(layout)}


def in_todays_format(old, classes):
    """The fields of `stored`, at the places where format 4 keeps them."""
    moved = {}
    for key, value in old.items():
        for pattern, place in MOVED.items():
            key = re.sub(pattern, place, key)
        if re.search("targets/(positive|normal|alarm_class)", key) and isinstance(value, int):
            value = classes[value]
        moved |= {} if value is None else {key: value}
    return moved


def require_answers(model, path):
    for expected in recorded(path):
        explanation = model.explain(FIXTURES / expected["path"])
        assert explanation.model_id == expected["model_id"]
        assert explanation.label == expected["label"]
        assert explanation.rejected == expected.get("rejected")
        assert explanation.reject_reason == expected.get("reject_reason")
        assert explanation.scores == pytest.approx(expected["scores"], abs=1e-4)
        assert explanation.confidence == pytest.approx(expected["confidence"], abs=1e-3)
        radius = expected.get("certified_radius")
        assert explanation.certified_radius == pytest.approx(radius, abs=1e-3)
        found = {item["id"]: item for item in explanation.to_dict()["evidence"]}
        for item in expected["evidence"]:
            for key, value in item.items():
                assert found[item["id"]][key] == pytest.approx(value, abs=1e-4)
    return explanation


def test_every_format_has_fixtures(tmp_path):
    partwise.load(MODELS[0]).save(tmp_path / "copy")
    latest = json.loads((tmp_path / "copy/config.json").read_bytes())["format_version"]
    expected = {f"format-{version}" for version in range(1, latest + 1)}
    assert {folder.parent.name for folder in MODELS} == expected


@each(MODELS)
def test_it_opens_whole_and_answers_as_it_did(path, tmp_path):
    model = partwise.load(path)
    why = require_answers(model, path)
    has_parts = any(item.id >= 0 for item in why.evidence)  # An unusual image may need none.
    assert ("Training crops" in why.to_html()) == (has_parts and (path / "examples").is_dir())
    model.save(tmp_path / "copy")
    assert snapshot(tmp_path / "copy").keys() - {GRAPHS} == snapshot(path).keys() - {GRAPHS}
    before, after = in_todays_format(stored(path), model.classes), stored(tmp_path / "copy")
    if model.multi_label:  # Format 3 gave the accuracy under that name.
        before["metrics.json/metrics/top5_accuracy"] = None
        unused = ("config.json/decision/temperature", "config.json/decision/min_plausible")
        before = {key: value for key, value in before.items() if key not in unused}
    assert [key for key in before if key not in after or after[key] != before[key]] == []
    require_answers(partwise.load(tmp_path / "copy"), path)


def test_an_edit_goes_on_from_a_released_models_history(tmp_path):
    """The history knows images by their digests, which a change in decoding would alter."""
    path = FIXTURES / "format-2/edited"
    old = partwise.load(path)
    new = old.edit(tmp_path / "new", reject_rate=0.2, data=training_images())
    assert new.edits[:-1] == old.edits
    assert new.metrics.confusion == old.metrics.confusion
    before, after = stored(path), stored(tmp_path / "new")
    history = [key for key in before if key.startswith("history.safetensors/")]
    assert "history.safetensors/pastes.images" in history
    assert [key for key in history if after[key] != before[key]] == []


def test_a_new_name_reaches_a_released_models_report(tmp_path):
    partwise.load(FIXTURES / "format-2/edited").edit(tmp_path / "new", names={0: "thin line"})
    assert "thin line" in (tmp_path / "new/report.html").read_text(encoding="utf-8")


@each(sorted(FIXTURES.glob("format-*/*.onnx")))
def test_an_exported_file_answers_as_it_did_and_as_its_model_does(path):
    session, model = onnxruntime.InferenceSession(path), partwise.load(path.with_suffix(""))
    for expected in recorded(path):
        image = FIXTURES / expected.pop("path")
        pixels = np.atleast_3d(Image.open(image))
        rgb = np.broadcast_to(pixels, (1, *pixels.shape[:2], 3))
        given = rgb.astype(np.uint8 if pixels.dtype == np.uint8 else np.float32)
        outputs = session.run(list(expected), {"image": given})
        for name, (found,) in zip(expected, outputs, strict=True):
            np.testing.assert_allclose(found, expected[name], atol=1e-3)
        (prediction,) = model.predict(image)
        assert list(prediction.scores.values()) == pytest.approx(expected["scores"], abs=1e-3)
        assert prediction.rejected == expected["rejected"]
