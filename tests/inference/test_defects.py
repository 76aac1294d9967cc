"""A flagged image's defects, wherever a user meets them."""

import csv
import io
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image, ImageColor
from runtimes import assert_portable
from support import plates

import partwise
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench
from partwise.core.colours import DEFECT

EXAMPLE = Path(__file__).parents[2] / "examples/explain_with_onnx.py"
RUST, BOX = next(plates(1, "rust", seed=7))
GOOD = [pixels for pixels, _ in plates(4, "good", seed=7)]


@pytest.fixture(scope="module")
def measuring(once, inspection_model):
    def write(folder):
        partwise.load(inspection_model).edit(mm_per_pixel=0.5, out=folder)

    return once("measuring", write)


@pytest.fixture(scope="module")
def passing(inspection_model):
    answers = partwise.load(inspection_model).predict(GOOD)
    return GOOD[[answer.decision for answer in answers].index("pass")]


def test_a_failed_part_lists_its_defect_and_a_passed_one_none(measuring, passing):
    model = partwise.load(measuring)
    failed, passed = model.predict([Image.fromarray(RUST).resize((168, 112)), passing])
    (defect,) = failed.defects
    assert (failed.decision, defect.label, passed.defects) == ("fail", "unusual", ())
    assert defect.box == pytest.approx(np.multiply(BOX, (3, 2, 3, 2)), abs=3)
    assert defect.area_mm2 == pytest.approx(42 * 28 * 0.5**2, rel=0.1)
    assert model.explain(RUST).defects == model.predict(RUST)[0].defects


def test_a_model_without_a_threshold_has_no_defects(patch_model):
    assert partwise.load(patch_model).predict(RUST)[0].defects is None


def test_the_csv_ends_in_the_decision_the_count_and_the_largest_area(
    measuring, passing, run, tmp_path
):
    for name, pixels in (("a", RUST), ("b", passing)):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    header, failed, passed = csv.reader(io.StringIO(run("predict", measuring, tmp_path).stdout))
    assert header[-5:] == ["unusualness", "decision", "defects", "largest_area", "largest_area_mm2"]
    assert (failed[-4:-2], passed[-4:]) == (["fail", "1"], ["pass", "0", "", ""])
    (defect,) = json.loads(run("predict", measuring, tmp_path / "a.png", "--json").stdout)[
        "defects"
    ]
    assert list(map(float, failed[-2:])) == pytest.approx([defect["area"], defect["area_mm2"]])
    assert "mm²" in run("explain", measuring, tmp_path / "a.png").stdout


def test_every_picture_has_the_outline_and_claims_no_chance(measuring, passing):
    failed, passed = map(partwise.load(measuring).explain, (RUST, passing))
    for why, is_outlined in ((failed, True), (passed, False)):
        page, colours = why.to_html(), np.array(why.to_image())
        assert ('<polygon class="defect"' in page) == is_outlined
        assert (colours == ImageColor.getrgb(DEFECT)).all(axis=2).any() == is_outlined
        shapes = [type(patch).__name__ for patch in why.to_figure().axes[0].patches]
        assert ("Polygon" in shapes) == is_outlined
        assert "good parts" in page
        assert "<dt>Confidence" not in page


@pytest.mark.parametrize("overlap", [0, 28])
def test_a_large_image_lists_each_defect_of_its_tiles_once(inspection_model, passing, overlap):
    model = partwise.load(inspection_model)
    image, box = np.hstack([passing, RUST, passing]), np.add(BOX, (56, 0, 56, 0))
    (whole,) = model.predict(image, tile=56, overlap=overlap)
    assert whole.decision == "fail"
    assert sum(np.allclose(defect.box, box, atol=1) for defect in whole.defects) == 1
    why = model.explain(image, tile=56, overlap=overlap)
    assert why.defects == whole.defects
    x, y = why.regions[why.decided_by].defects[0].centre
    assert x > 56
    assert f"at x {x}, y {y})" in why.sentence
    assert f">{x}, {y}<" in why.to_html()


@pytest.mark.usefixtures("convert_once")
def test_nothing_is_listed_outside_a_region_of_interest(inspection_model, passing, tmp_path):
    model, image = partwise.load(inspection_model).edit(roi=(0, 0, 36, 56)), passing.copy()
    image[14:28, 20:] = image[42:, 42:] = (200, 60, 0)
    for side in (model, partwise.load(model.export(tmp_path / "m.onnx", input_size=56).path)):
        why = side.explain(image)
        assert why.defects[0].box == pytest.approx((20, 14, 36, 28), abs=2)
        assert max(defect.box[2] for defect in why.defects) <= 36
        assert not np.array(why.to_mask())[:, 50:].any()


def test_the_service_lists_what_predict_does(measuring):
    client = TestClient(create_app(Workbench(measuring), Access()), base_url="http://127.0.0.1")
    Image.fromarray(RUST).save(file := io.BytesIO(), "PNG")
    (defect,) = partwise.load(measuring).predict(RUST)[0].defects
    for route in ("/predict", "/explain"):
        answer = client.post(route, files={"file": ("a.png", file.getvalue())}).json()
        assert (answer["decision"], answer["defects"]) == ("fail", [defect.to_dict()])


@pytest.mark.usefixtures("convert_once")
def test_an_onnx_file_gives_the_same_and_the_example_compares_with_good(
    defect_model, tmp_path, monkeypatch, capsys
):
    model = partwise.load(defect_model).edit(mm_per_pixel=0.5)
    file = partwise.load(path := model.export(tmp_path / "m.onnx").path)
    faults = [next(plates(1, fault, seed=7))[0] for fault in ("good", "rust", "crack")]
    assert_portable(path, faults)
    images = [Image.fromarray(pixels).resize((150, 100)) for pixels in faults]
    for found, expected in zip(file.predict(images), model.predict(images), strict=True):
        assert found.decision == expected.decision
        for defect, wanted in zip(found.defects, expected.defects, strict=True):
            assert (defect.label, defect.box) == (wanted.label, wanted.box)
            assert defect.area_mm2 == pytest.approx(wanted.area_mm2, rel=0.01)
    why, exported = (side.explain(images[-1]) for side in (model, file))
    assert (why.sentence, why.rejected) == (exported.sentence, exported.rejected)
    assert why.unusualness == pytest.approx(exported.unusualness, abs=1e-4)
    assert np.allclose(why.to_mask(), np.array(exported.to_mask(), float), atol=2)

    assert why.defects
    assert why.runner_up != "good"
    images[-1].save(tmp_path / "crack.png")
    monkeypatch.setattr("sys.argv", ["", path, tmp_path / "crack.png"])
    capsys.readouterr()
    runpy.run_path(str(EXAMPLE))
    printed = capsys.readouterr().out
    assert printed.startswith(f"{why.label} rather than good, {why.decision}")
    assert f"{why.evidence[0].contribution:+.3f} {why.evidence[0].name}" in printed
