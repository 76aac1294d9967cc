import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from support import FIXTURES, plates, refused

import partwise
from partwise.report.regions import pictures

BOXES = [(x, y, x + 28, y + 28) for y in (0, 28, 56) for x in (0, 28, 56, 84) if (x, y) != (28, 28)]


def test_each_region_has_the_answer_and_evidence_of_its_tile_alone(any_model, pieces, mosaic):
    model, kept = partwise.load(any_model), np.delete(pieces, 5, axis=0)
    (predicted,), explained = model.predict(mosaic, tile=28), model.explain(mosaic, tile=28)
    for whole in (predicted, explained):
        assert [region.box for region in whole.regions] == BOXES
        assert (whole.blank_tiles, whole.size, whole.path) == (1, (112, 84), str(mosaic))
        assert whole.scores == whole.regions[whole.decided_by].scores
    alone = list(model.explain_each(kept, pictures=False))
    labels = [answer.label for answer in alone if not answer.rejected]
    assert predicted.shares == {name: labels.count(name) / 11 for name in model.classes}
    for expected, region, why in zip(alone, predicted.regions, explained.regions, strict=True):
        assert (region.label, region.rejected) == (expected.label, expected.rejected)
        assert region.scores == pytest.approx(expected.scores, abs=1e-5)
        assert why.sentence == expected.sentence
        corner = np.tile(why.box[:2], 2)
        assert [item.box for item in why.evidence] == [
            item.box and tuple(corner + item.box) for item in expected.evidence
        ]
    assert explained.evidence == explained.regions[explained.decided_by].evidence
    assert explained.to_html().count('type="radio"') == 11


def test_one_region_of_another_class_than_the_normal_decides(model, pieces):
    answers = model.predict(pieces)
    first, *others = (
        index for index, answer in enumerate(answers) if not answer.rejected and index != 5
    )
    odd = next(index for index in others if answers[index].label != answers[first].label)
    strip = np.hstack(pieces[[first] * 7 + [odd]])
    (whole,) = model.predict(strip, tile=28, normal=answers[first].label)
    assert (whole.label, whole.rejected, whole.decided_by) == (answers[odd].label, False, 7)
    (whole,) = model.predict(strip, tile=28)
    assert (whole.label, whole.rejected) == (answers[first].label, True)
    assert whole.reject_reason == "mixed"


def test_one_fault_among_good_plates_decides_for_a_model_that_never_saw_one(inspection_model):
    model, (rust, box) = partwise.load(inspection_model), next(plates(1, "rust", seed=1))
    good = [pixels for pixels, _ in plates(8, seed=1)]
    good = [
        image
        for image, answer in zip(good, model.predict(good), strict=True)
        if answer.label == "good"
    ]
    whole = model.explain(np.vstack([*good[:3], rust]), tile=56)
    assert (whole.label, whole.decided_by, whole.bad_classes) == ("unusual", 3, ("unusual",))
    (found,) = (item.box for item in whole.evidence if item.kind == "unusual")
    assert found[0] < box[0] + 7 < found[2]
    assert found[1] < 3 * 56 + box[1] + 7 < found[3]
    assert "“unusual” in 1 of 4 regions" in whole.to_html()


def test_each_of_several_labels_has_its_boxes_in_the_large_image(
    labels_model, marked_plates, run, tmp_path
):
    model = partwise.load(labels_model)
    by_label = {why.label: why for why in model.explain_each(marked_plates, pictures=False)}
    alone = [by_label[name] for name in ("none", "crack", "rust")]
    Image.fromarray(np.hstack([Image.open(why.path) for why in alone])).save(
        path := tmp_path / "a.png"
    )
    whole = model.explain(path, tile=56)
    assert whole.labels == ("crack", "rust")
    assert whole.shares == {"crack": 1 / 3, "rust": 1 / 3}
    local, moved = (why.per_label["rust"].evidence for why in (alone[2], whole.regions[2]))
    shifted = [(box[0] + 112, box[1], box[2] + 112, box[3]) for item in local if (box := item.box)]
    assert [item.box for item in moved if item.box] == shifted != []
    assert alone[2].per_label["rust"].sentence in whole.to_html()
    assert len(whole.to_geojson()["features"]) == 3
    said = run(
        "explain", labels_model, path, "--tile", 56, "--label", "crack", "--out", tmp_path / "out"
    )
    assert "No label" in said.stdout


def test_an_image_that_the_decoder_would_reduce_is_tiled_at_full_size(model, pieces):
    image = np.full((4200, 4200), 255, np.uint8)
    image[2100:, :2100] = pieces[0].repeat(75, axis=0).repeat(75, axis=1)
    (whole,), (alone,) = model.predict(image, tile=2100), model.predict(image[2100:, :2100])
    assert [region.box for region in whole.regions] == [(0, 2100, 2100, 4200)]
    assert whole.scores == alone.scores
    assert model.predict(image, tile=5000)[0].scores == model.predict(image)[0].scores


def test_an_exported_file_and_a_watched_folder_are_tiled_too(mosaic, pieces):
    exported = partwise.load(FIXTURES / "format-2/edited.onnx")
    alone = [answer.label for answer in exported.predict(np.delete(pieces, 5, axis=0))]
    watched = next(exported.predict_each(mosaic.parent, watch=True, tile=28))
    explained = exported.explain(mosaic, tile=28)
    assert [region.label for region in watched.regions] == alone
    assert [
        feature["properties"]["metadata"]["label"] for feature in explained.to_geojson()["features"]
    ] == alone
    assert explained.to_html().count("<article") == 11


def test_a_deep_image_gets_the_answers_of_its_8_bit_twin(model, mosaic):
    deep = np.asarray(Image.open(mosaic)).astype(np.uint16) * 257
    twin, result = (model.explain(image, tile=28, overlap=0.25) for image in (mosaic, deep))
    assert len(result.regions) == 5 * 4
    for region, other in zip(result.regions, twin.regions, strict=True):
        assert region.scores == pytest.approx(other.scores, abs=1e-5)
    assert result.to_image().tobytes() == twin.to_image().tobytes()


def test_a_blank_or_broken_image_fails_alone(model, mosaic):
    white = np.full((56, 56), 255, np.uint8)
    blank, broken, whole = model.predict([white, b"text", mosaic], tile=28, on_error="keep")
    assert (blank.error.kind, broken.error.kind, len(whole.regions)) == (
        "blank",
        "not_an_image",
        11,
    )
    with refused("blank", "4 tiles", "keep_blank", error=partwise.ImageError):
        model.predict(white, tile=28)
    assert len(model.predict(white, tile=28, keep_blank=True)[0].regions) == 4


def test_a_large_image_answered_whole_gets_one_warning(run, scratch_model, mosaic, logged):
    model = partwise.load(scratch_model)
    model.predict([np.zeros((28, 28), np.uint8)])
    model.predict(mosaic, tile=112)
    assert not logged.text
    for result in model.predict([mosaic, mosaic]):
        assert [warning.kind for warning in result.warnings] == ["oversize"]
    assert logged.text.count("`tile=True`") == 1
    run("explain", scratch_model, mosaic)
    assert "--tile" in logged.text


def test_the_command_prints_the_whole_and_then_each_region(run, scratch_model, model, mosaic):
    (expected,) = model.predict(mosaic, tile=28)
    found = json.loads(run("predict", scratch_model, mosaic, "--tile", 28, "--json").stdout)
    assert found == expected.to_dict()
    assert {"box", "label", "confidence", "rejected"} <= found["regions"][0].keys()
    table = run("predict", scratch_model, mosaic, "--tile", 28).stdout
    whole, *rows = csv.DictReader(io.StringIO(table))
    assert (whole["region"], whole["label"], whole["blank_tiles"]) == ("whole", expected.label, "1")
    sides = ("left", "top", "right", "bottom")
    assert [tuple(int(row[side]) for side in sides) for row in rows] == BOXES
    assert [row["label"] for row in rows] == [region.label for region in expected.regions]
    said = run("explain", scratch_model, mosaic, "--tile", 28).stdout
    assert expected.summary in said
    assert expected.regions[expected.decided_by].label in said.split("Region")[1]


def test_tile_takes_two_sides_or_no_value_and_swallows_no_path(
    run, scratch_model, mosaic, logged, monkeypatch
):
    def tiled(*arguments):
        found = json.loads(run("predict", "--json", scratch_model, *arguments).stdout)
        return found["tile"], found["regions"][0]["box"]

    assert tiled(mosaic, "--tile", "28x56") == ([28, 56], [0, 0, 56, 28])
    for arguments in ([mosaic, "--tile"], ["--tile", mosaic], [mosaic, "--tile", "--keep-blank"]):
        assert tiled(*arguments) == (28, [0, 0, 28, 28])
    run("predict", scratch_model, mosaic, "--tile", "28x", status=2)
    monkeypatch.setattr("os.path.lexists", "56".__eq__)
    assert tiled("--tile", "56", mosaic)[0] == 56
    assert "./56" in logged.text


@pytest.mark.parametrize("tile", [["--tile"], []])
def test_evaluate_scores_whole_images_as_predict_answers_them(
    run, inspection_model, tmp_path, tile
):
    good, (rust, _) = [pixels for pixels, _ in plates(4, seed=1)], next(plates(1, "rust", seed=1))
    trays = {"good/a": good[:2], "good/b": good[2:], "rust/c": [good[0], rust]}
    paths = [tmp_path / f"trays/{name}.png" for name in trays]
    for path, parts in zip(paths, trays.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.hstack(parts)).save(path)
    command = "evaluate", inspection_model, tmp_path / "trays", *tile, "--json", "--out"
    metrics = json.loads(run(*command, out := tmp_path / "answers.csv").stdout)
    expected = partwise.load(inspection_model).predict(paths, tile=bool(tile) or None)
    rows = list(csv.DictReader(io.StringIO(out.read_text("utf-8-sig"))))
    assert [(row["given"], row["predicted"], row["decision"]) for row in rows] == [
        (path.parent.name, whole.label, whole.decision)
        for path, whole in zip(paths, expected, strict=True)
    ]
    assert metrics["accuracy"] == sum(row["correct"] == "true" for row in rows) / 3
    if tile:
        assert (metrics["detection"]["found"]["images"], metrics["detection"]["auroc"]) == (1, 1)
        assert [row["regions"] for row in rows] == ["2"] * 3
        out.write_text("path,label")
        run(*command, out, status=2)


def test_evaluate_scores_whole_images_with_several_labels(labels_model, marked_plates):
    model = partwise.load(labels_model)
    by_label = {answer.label: answer.path for answer in model.predict(marked_plates)}
    pairs = [("none", "crack"), ("crack", "rust"), ("none", "none")]
    images = [np.hstack([Image.open(by_label[name]) for name in pair]) for pair in pairs]
    metrics = model.evaluate((images, [["crack"], ["crack", "rust"], []]), tile=True)
    assert (metrics.accuracy, metrics.mean_average_precision) == (1, 1)


def test_geojson_has_the_fields_that_qupath_reads(run, scratch_model, model, mosaic, tmp_path):
    run("predict", scratch_model, mosaic, mosaic, "--tile", 28, "--geojson", tmp_path / "out")
    assert (tmp_path / "out/mosaic-2.regions.geojson").exists()
    found = json.loads((tmp_path / "out/mosaic.regions.geojson").read_text())
    assert found["type"] == "FeatureCollection"
    for feature, region in zip(
        found["features"], model.predict(mosaic, tile=28)[0].regions, strict=True
    ):
        (ring,), about = feature["geometry"]["coordinates"], feature["properties"]
        assert (feature["type"], feature["geometry"]["type"]) == ("Feature", "Polygon")
        assert (len(ring), ring[0], (*ring[0], *ring[2])) == (5, ring[-1], region.box)
        assert about["objectType"] == "tile"
        name = "Handed to a person" if region.rejected else region.label
        assert about["classification"]["name"] == name
        assert [type(channel) for channel in about["classification"]["color"]] == [int] * 3
        assert about["measurements"]["Confidence"] == region.confidence


def test_geojson_replaces_only_its_own_kind(run, scratch_model, mosaic, tmp_path):
    out = tmp_path / "a.geojson"
    command = "explain", scratch_model, mosaic, "--out", out
    run(*command, status=2)
    run(*command, "--tile", 28)
    run(*command, "--tile", 28)
    run(*command, "--tile", 28, mosaic, status=2)
    out.write_text(drawn := '{"type": "FeatureCollection", "features": []}')
    run(*command, "--tile", 28, status=2)
    assert out.read_text() == drawn


def test_a_click_on_the_map_shows_that_regions_reasons(
    browser, run, scratch_model, model, mosaic, tmp_path, monkeypatch
):
    monkeypatch.setattr(pictures, "MOST_PICTURED", 6)
    run("explain", scratch_model, mosaic, "--tile", 28, "--out", out := tmp_path / "map.html")
    whole = model.explain(mosaic, tile=28)
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.goto(out.as_uri())
    shown, frame = page.locator(".reasons:visible"), page.locator(".thumbnail").bounding_box()
    assert f"Region {whole.decided_by}," in shown.inner_text()
    scale, pictured = frame["width"] / 112, 0
    for index, region in enumerate(whole.regions):
        # Near a corner, so that a misplaced cell shows.
        page.mouse.click(
            frame["x"] + scale * (region.box[0] + 2), frame["y"] + scale * (region.box[3] - 2)
        )
        assert f"Region {index}," in shown.inner_text()
        assert region.sentence in shown.inner_text()
        pictured += shown.locator("article").count()
    assert pictured == 6
    page.set_viewport_size({"width": 400, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    page.close()
