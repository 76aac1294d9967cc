"""A region of interest and a pixel's size, from training to every way of predicting."""

import io
import json

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from runtimes import assert_portable
from support import assert_mentions, plates, refused, scores, shapes

import partwise
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench
from partwise.apps.server.workbench.messages import for_page
from partwise.model import bundle_of
from partwise.report.explanations import shortened

BOX = (0, 0, 42, 56)  # A plate's last column of cells is the fixture.
AROUND_SHAPES = (2, 2, 26, 26)


def marked(pixels):
    pixels = pixels.copy()
    pixels[10:30, 42:] = (200, 60, 0)
    return pixels


@pytest.fixture(scope="session")
def roi_model(once, good_parts, backbone):
    options = {"backbone": backbone, "image_size": 56, "roi": BOX, "mm_per_pixel": 0.5}
    return once("roi", lambda out: partwise.train(good_parts, out, report=False, **options))


@pytest.fixture
def good():
    return [pixels for pixels, _ in plates(3, seed=9)]


def assert_blind_outside(model, images, spoilt):
    assert np.array_equal(scores(model, images), scores(model, spoilt))


def test_a_mark_outside_changes_no_score_and_one_inside_does(roi_model, inspection_model, good):
    model, spoilt = partwise.load(roi_model), list(map(marked, good))
    assert_blind_outside(model, good, spoilt)
    assert {answer.label for answer in model.predict([x[:, ::-1] for x in spoilt])} == {"unusual"}
    assert {x.label for x in partwise.load(inspection_model).predict(spoilt)} == {"unusual"}


def test_an_explanation_fades_what_is_outside(roi_model, good):
    shown = np.array(shortened(partwise.load(roi_model).explain(good[0])).image)
    assert np.array_equal(shown[:, :42], good[0][:, :42])
    assert shown[:, 42:].std() < good[0][:, 42:].std() / 2


@pytest.mark.usefixtures("convert_once")
def test_the_region_and_the_pixels_size_travel_into_onnx(roi_model, good, tmp_path):
    partwise.load(roi_model).export(tmp_path / "model.onnx", input_size=56)
    assert_portable(tmp_path / "model.onnx", good)
    exported = partwise.load(tmp_path / "model.onnx")
    assert_blind_outside(exported, good, list(map(marked, good)))
    floats = good[0].astype(np.float32)  # They pass for 8-bit values, but for a hot pixel.
    hot = floats.copy()
    hot[0, -1] = 9000
    assert_blind_outside(exported, [floats], [hot])
    assert exported._postprocessor.mm_per_pixel == 0.5


def test_the_service_ignores_a_mark_outside(roi_model, good):
    client = TestClient(create_app(Workbench(roi_model), Access()), base_url="http://127.0.0.1")

    def answer(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        return client.post("/predict", files={"file": ("a.png", file.getvalue())}).json()["scores"]

    assert answer(good[0]) == answer(marked(good[0])) != answer(good[1])


def test_each_tile_has_the_region_and_a_blank_one_stays_blank(roi_model, good):
    tiles = [*good, np.full_like(good[0], 255)]
    strips = [np.hstack(tiles), np.hstack(list(map(marked, tiles)))]
    clean, spoilt = partwise.load(roi_model).predict(strips, tile=56)
    assert (clean.regions, clean.blank_tiles) == (spoilt.regions, 1)


def test_a_defect_that_lies_outside_is_named(good_parts, backbone, logged):
    partwise.train(good_parts, backbone=backbone, image_size=56, roi=BOX, report=False)
    (warning,) = (line for line in logged.messages if ".png" in line)
    boxes = [box for fault in ("crack", "rust") for _, box in plates(5, fault, seed=1)]
    assert f" {sum(box[0] == 42 for box in boxes)} images" in warning


def test_info_shows_both(run, roi_model):
    shown = " ".join(run("info", roi_model).stdout.split())
    assert_mentions(shown, "0% to 75%", "0.5 mm")
    about = json.loads(run("info", roi_model, "--json").stdout)
    assert (about["roi"], about["mm_per_pixel"]) == ([0, 0, 0.75, 1], 0.5)


def test_an_edit_gives_the_model_that_training_would(roi_model, inspection_model, good):
    """All three models share one feature cache."""
    plain, within = partwise.load(inspection_model), partwise.load(roi_model)
    assert not np.allclose(scores(plain, good), scores(within, good))
    edited, freed = plain.edit(roi=BOX), within.edit(roi="none")
    assert scores(edited, good) == pytest.approx(scores(within, good), abs=1e-4)
    assert scores(freed, good) == pytest.approx(scores(plain, good), abs=1e-4)
    assert (freed.info.roi, freed.info.mm_per_pixel) == (None, 0.5)
    (entry,) = edited.edits
    assert entry.changes == ("set a region of interest",)
    assert entry.before.detection.found == plain.info.detection.found


def test_other_edits_and_training_on_keep_both(roi_model, good_parts):
    model = partwise.load(roi_model)
    for child in (model.edit(false_alarms=0.2), partwise.train(good_parts, from_model=model)):
        assert (child.info.roi, child.info.mm_per_pixel) == (model.info.roi, 0.5)
    child = partwise.train(good_parts, from_model=model, roi="0,0,28,56", mm_per_pixel=2)
    assert (child.info.roi, child.info.mm_per_pixel) == ((0, 0, 0.5, 1), 2)


def test_a_pixels_size_is_edited_without_the_data(roi_model, tmp_path):
    edited = partwise.load(roi_model).edit(mm_per_pixel=0.25, data=tmp_path / "gone")
    assert (edited.info.mm_per_pixel, edited.info.roi) == (0.25, (0, 0, 0.75, 1))


@pytest.mark.parametrize("size", ["0", "-1", "nan", "inf"])
def test_a_pixel_has_a_size(run, roi_model, tmp_path, size):
    with refused("bad_setting", "--mm-per-pixel", size):
        run("edit", roi_model, "--mm-per-pixel", size, "--out", tmp_path / "new")


def test_a_new_region_unlearns_a_shortcut_and_keeps_names():
    images, labels = shapes(16)
    clean, truth = shapes(10, seed=1)
    for image, label in zip(images, labels, strict=True):
        image[:2] = {"bar": 0, "cross": 128, "ring": 255}[label]
    options = {"epochs": 6, "settings": {"width": 0.25}, "report": False}
    named = partwise.train((images, labels), **options).edit(names={0: "upright"})
    edited = named.edit(roi=AROUND_SHAPES, data=(images, labels))
    fresh = partwise.train((images, labels), roi=AROUND_SHAPES, **options)
    accuracy, fresh_accuracy = (x.evaluate((clean, truth)).accuracy for x in (edited, fresh))
    assert accuracy >= fresh_accuracy - 0.04 > 0.8
    assert "upright" in [part.name for part in bundle_of(edited).parts]
    with refused("bad_edit", "region") as caught:
        named.edit(roi=AROUND_SHAPES, ban=[0])
    assert for_page(str(caught.value)) == str(caught.value)  # The workbench can follow the advice.


def test_a_banned_shared_part_stays_away(parts_model):
    model = partwise.load(parts_model)
    banned = model.edit(ban=[model.info.shared_parts[0]])
    edited = banned.edit(roi=AROUND_SHAPES)
    assert edited.info.shared_parts == banned.info.shared_parts
    assert (edited.edits[-1].removed, edited.edits[-1].added) == ((), ())
