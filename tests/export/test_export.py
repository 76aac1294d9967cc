import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import shapes

import partwise
from partwise.export import converting
from partwise.export.graph import Graph

ROOT = Path(__file__).parents[2]
IMAGES = [*shapes(2, seed=4)[0], np.full((28, 28), 255, np.uint8)]


def rgb(image, size):
    return np.asarray(Image.fromarray(image).resize(size).convert("RGB"))


def assert_answers_as_the_model(model, file, images):
    got = converting.runner(file.read_bytes())(images)
    ids = [part.id for part in model._config.parts]
    for row, why in enumerate(model.explain_each(list(images), pictures=False)):
        assert got["scores"][row] == pytest.approx(list(why.scores.values()), abs=1e-4)
        assert got["confidence"][row] == pytest.approx(why.confidence, abs=1e-3)
        assert got["rejected"][row] == bool(why.rejected)
        if np.ptp(images[row]) == 0:
            continue  # In a blank, every place is as good as any other.
        for item in why.evidence:
            at = ids.index(item.id)
            assert got["contributions"][row, at] == pytest.approx(item.contribution, abs=1e-4)
            if model.info.method == "cbc":
                assert tuple(got["boxes"][row, at]) == (item.box or (0, 0, 0, 0))
    return got


def test_the_file_answers_as_the_model_does_and_needs_no_partwise(run, any_model, photos, tmp_path):
    model, file = partwise.load(any_model), tmp_path / "model.onnx"
    printed = run("export", any_model, "--out", file, "--check", photos / "test", "--json").stdout
    assert json.loads(printed)["images_checked"] > 24
    assert list(tmp_path.iterdir()) == [file]
    assert str(ROOT).encode() not in file.read_bytes()
    for size in ((28, 28), (19, 23), (301, 160)):
        got = assert_answers_as_the_model(model, file, np.stack([rgb(i, size) for i in IMAGES]))
        assert set(got["rejected"]) == {False, True}
    assert ("boxes" in got) == (model.info.method == "cbc")

    others = dict.fromkeys(("partwise", "torch", "onnx", "scipy", "transformers"))
    script = f"import runpy, sys; sys.modules.update({others}); runpy.run_path(sys.argv.pop(1))"
    image = next((photos / "test/ring").iterdir())
    command = [sys.executable, "-c", script, ROOT / "examples/explain_with_onnx.py", file, image]
    printed, why = subprocess.check_output(command, text=True), model.explain(image)
    assert printed.startswith(f"{why.label} rather than {why.runner_up}")
    assert f"{why.evidence[0].contribution:+.3f} {why.evidence[0].name}" in printed


def test_deep_images_sliding_stacks_and_a_positive_class(tmp_path):
    images, labels = shapes(12)
    settings = {"extractor": "two-layer", "component_size": 7, "component_start": "samples"}
    settings |= {"pooling": 3, "reasoning_size": 4, "stacks": 2, "detection": "distance"}
    deep = images.astype(np.uint16) * 16
    options = {"positive": "ring", "min_recall": 0.5, "settings": settings | {"width": 0.25}}
    model = partwise.train((deep, labels), epochs=15, **options)
    model.export(file := tmp_path / "deep.onnx")
    assert_answers_as_the_model(model, file, deep[::5, :, :, None].repeat(3, 3).astype(np.float32))
    metadata = onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["value_range"]) == [0, 4095]


def test_a_file_that_disagrees_is_not_written(run, tmp_path, monkeypatch):
    model, file = ROOT / "tests/fixtures/format-1/scratch", tmp_path / "model.onnx"
    file.write_text("mine")
    assert "Pass --force" in run("export", model, "--out", file, status=2).stderr
    preprocessed = Graph._preprocessed
    monkeypatch.setattr(Graph, "_preprocessed", lambda *given: preprocessed(*given).flip(3))
    assert "disagrees" in run("export", model, "--out", file, "--force", status=1).stderr
    assert file.read_text() == "mine"
