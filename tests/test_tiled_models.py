"""Models that read large images in tiles, from `train` to ONNX."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from PIL import Image
from support import plates, refused, write_classes

import partwise
from partwise.core.classifier import unwrapped
from partwise.data.decoding import decode
from partwise.data.large.overview import IN_TILES, read_image
from partwise.data.value_range import Levels
from partwise.inference.inputs import pending_images
from partwise.model import bundle_of

TILE = 56
RUST = (200, 60, 0)


def panel(rows, columns, seed, spot=None, colour=RUST):
    """Plates side by side, with a spot of 14 px whose corner is at this x and y."""
    tiles = [pixels for pixels, _ in plates(rows * columns, seed=seed)]
    pixels = np.vstack([np.hstack(tiles[row * columns :][:columns]) for row in range(rows)])
    if spot is not None:
        pixels[spot[1] : spot[1] + 14, spot[0] : spot[0] + 14] = colour
    return pixels


def write_panels(folder, classes=("good", "rusty")):
    """Of two to six tiles. Those of the second class have a spot, and a mask of it."""
    generator = np.random.default_rng(0)
    for split, count, start in (("train", 16, 0), ("test", 4, 100)):
        for label, name in enumerate(classes):
            (folder / split / name).mkdir(parents=True)
            for index in range(start, start + count):
                rows, columns = generator.integers((1, 2), (3, 4)).tolist()
                spot = 14 * generator.integers(0, (4 * columns, 4 * rows)) if label else None
                pixels = panel(rows, columns, 1000 * label + index, spot)
                Image.fromarray(pixels).save(folder / split / name / f"{index}.png")
                if label:
                    (masks := folder.with_name("masks") / name).mkdir(parents=True, exist_ok=True)
                    Image.fromarray((pixels == RUST).all(2)).save(masks / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def panels(once):
    return once("panels", write_panels)


@pytest.fixture(scope="module")
def train(backbone):
    settings = {"smoothing": 1, "folds": 2, "components_per_class": 2}
    return partial(partwise.train, backbone=backbone, tile=TILE, epochs=4, settings=settings)


@pytest.fixture(scope="module")
def classifier(once, train, panels):
    return partwise.load(once("tiled", partial(train, panels)))


@pytest.fixture(scope="module")
def inspector(once, train, panels):
    return partwise.load(once("tiled-inspector", partial(train, panels, normal="good")))


@pytest.fixture(params=["classifier", "inspector"])
def model(request):
    return request.getfixturevalue(request.param)


def holds(box, spot):
    return box[0] <= spot[0] + 7 <= box[2] and box[1] <= spot[1] + 7 <= box[3]


def top_box(why):
    return max((item for item in why.evidence if item.box), key=lambda x: x.contribution).box


def test_learns_from_labels_alone_and_points_into_a_larger_image(model):
    assert model.info.view.tile == (TILE, TILE)
    assert model.metrics.accuracy >= 7 / 8
    for spot in ((14, 28), (238, 140), (308, 196)):  # in the first tile, another, and the last
        why = model.explain(panel(4, 6, seed=7, spot=spot))
        assert why.label == "rusty"
        assert holds(top_box(why), spot)
        assert sum(item.contribution for item in why.evidence) == pytest.approx(
            why.margin, abs=1e-5
        )


def test_answers_as_one_grid_of_all_the_cells_would(classifier):
    pixels, engine = panel(2, 3, seed=8, spot=(70, 84)), bundle_of(classifier).engine
    tiles = torch.from_numpy(pixels / np.float32(255)).view(2, TILE, 3, TILE, 3)
    with torch.no_grad():
        cells = engine.encoder.encode(tiles.permute(0, 2, 4, 1, 3).flatten(0, 1))[0]
        grid = cells.unflatten(0, (2, 3)).permute(2, 0, 3, 1, 4).reshape(1, -1, 8, 12)
        (expected,) = unwrapped(engine.classifier).network(grid)
        (of_module,) = classifier.module(
            torch.from_numpy(pixels / np.float32(255)).permute(2, 0, 1)[None]
        )
    (answer,) = classifier.predict(pixels)
    assert list(answer.scores.values()) == pytest.approx(expected.tolist(), abs=1e-5)
    assert of_module.tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_evaluate_audit_and_review_read_the_same_tiles(model, panels, tmp_path):
    evaluated = model.evaluate(panels)
    audit = model.audit(panels, masks=panels.with_name("masks"))
    assert evaluated.accuracy == audit.metrics.accuracy == model.metrics.accuracy
    rusty = audit.pointing.per_class["rusty"]
    assert rusty.overlap.share == 1
    assert audit.faithfulness.per_class["rusty"].evidence_drop > 0.5
    images = [np.array(Image.open(path)) for path in sorted(panels.glob("test/*/*"))]
    for pixels in images:
        pixels[0, 0] ^= 1  # `review` leaves out the test images themselves.
    new = write_classes(tmp_path, images, ["new"] * len(images))
    answers = {answer.path: answer for answer in model.predict(new)}
    queue = model.review(new, limit=3).items
    assert len(queue) == 3
    for item in queue:
        assert item.confidence == pytest.approx(answers[item.path].confidence, abs=0.01)


def test_a_defect_across_two_tiles_is_one(inspector):
    pixels = panel(2, 2, seed=9, spot=(42, 14))
    pixels[14:28, 56:70] = RUST
    why = inspector.explain(pixels)
    (defect,) = why.defects
    assert defect.box == pytest.approx((42, 14, 70, 28), abs=3)
    assert defect.area == pytest.approx(28 * 14, rel=0.25)
    mask = np.asarray(why.to_mask())
    assert mask.shape == (112, 112)
    assert mask[20, 50] > 200 < mask[20, 62]
    assert re.search("from x (0 to 56|56 to 112), and y 0 to 56", why.to_html())


def test_the_default_engine_gives_the_same(inspector, tuned):
    pixels, model = (
        panel(2, 3, seed=10, spot=(70, 84)),
        partwise.Model(replace(bundle_of(inspector)), None),
    )
    assert bundle_of(model).networks is not None
    exact = bundle_of(model).image_engine
    expected = exact.explain([exact.prepare(None, decode(pixels), None)], 0)
    why = model.explain(pixels)
    assert list(why.scores.values()) == pytest.approx(expected.scores[0].tolist(), abs=1e-4)
    assert holds(top_box(why), (70, 84))


@pytest.mark.usefixtures("convert_once")
def test_the_onnx_file_cuts_its_own_tiles_within_the_region(train, panels, tmp_path):
    roi = np.full((TILE * 2, TILE * 2), 255, np.uint8)
    roi[:, :28] = 0
    for path in panels.glob("train/*/*.png"):  # The region fits images of one size.
        (folder := tmp_path / "data" / path.parent.name).mkdir(parents=True, exist_ok=True)
        spot = (42 + 14 * (int(path.stem) % 5), 28) if path.parent.name == "rusty" else None
        Image.fromarray(panel(2, 2, int(path.stem) + 50 * bool(spot), spot)).save(
            folder / path.name
        )
    model = train(tmp_path / "data", normal="good", roi=roi, report=False)
    model.export(file := tmp_path / "tiled.onnx")
    assert str(partwise.__path__[0]).encode() not in file.read_bytes()
    session, exported = onnxruntime.InferenceSession(file), partwise.load(file)
    names = [output.name for output in session.get_outputs()]
    outside, inside = (panel(2, 2, seed=11, spot=spot) for spot in ((0, 14), (70, 70)))
    assert model.predict(outside)[0].scores == model.predict(panel(2, 2, seed=11))[0].scores
    for pixels in (outside, inside, inside[:100, :90]):
        found = dict(zip(names, session.run(None, {"image": pixels[None]}), strict=True))
        why, from_file = model.explain(pixels), exported.explain(pixels)
        assert found["scores"][0].tolist() == pytest.approx(list(why.scores.values()), abs=1e-3)
        assert from_file.scores == pytest.approx(why.scores, abs=1e-3)
        assert len(found["tiles"]) == len(found["heat"]) == 4
        if pixels is not outside:
            assert holds(found["boxes"][0, found["contributions"][0].argmax()], (70, 70))
            assert top_box(from_file) == pytest.approx(top_box(why), abs=1)
            assert len(from_file.defects) == len(why.defects) >= 1
    with refused("bad_setting"):
        model.export(tmp_path / "small.onnx", int8=True)


def test_masks_and_several_labels(train, panels, tmp_path):
    marked = train(panels, masks=panels.with_name("masks"), report=False)
    assert holds(top_box(marked.explain(panel(3, 3, seed=12, spot=(84, 126)))), (84, 126))

    images, labels = [], []
    for index in range(32):
        pixels = panel(1, 3, index, (14 * (index % 12), 0) if index % 2 else None)
        if index % 4 > 1:
            pixels[28:42, 14 * (index % 11) :][:, :14] = (0, 0, 90)
        images.append(pixels)
        labels.append(["rust"] * (index % 2) + ["ink"] * (index % 4 > 1))
    model = train((images, labels), multi_label=True, report=False)
    both = panel(2, 2, seed=13, spot=(14, 14))
    both[84:98, 70:84] = (0, 0, 90)
    why = model.explain(both)
    assert set(why.labels) == {"rust", "ink"}
    assert holds(top_box(why.per_label["rust"]), (14, 14))
    assert holds(top_box(why.per_label["ink"]), (70, 84))


def test_slides_are_read_by_regions_at_one_scale_without_their_glass(train, tmp_path, monkeypatch):
    def write(path, pixels, zoom=1):
        """An Aperio slide whose upper half is glass."""
        pixels = np.vstack([np.full_like(pixels, 255), pixels]).repeat(zoom, 0).repeat(zoom, 1)
        path.parent.mkdir(exist_ok=True, parents=True)
        note = f"Aperio Image Library\n{pixels.shape[1]}x{len(pixels)}|MPP = {1 / zoom}"
        tifffile.imwrite(path, pixels, tile=(64, 64), description=note, metadata=None)
        return path

    for index in range(24):
        spot = (14 * (index % 11), 28) if index % 2 else None
        path = tmp_path / "slides" / ("rusty" if spot else "good") / f"{index}.svs"
        write(path, panel(1, 3, index, spot), zoom=2 if index < 4 else 1)
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "15000")  # less than a slide, but more than a tile
    monkeypatch.setattr("partwise.data.large.overview.READ_SIDE", 100)
    model = train(tmp_path / "slides", report=False)
    pixels, engine = panel(2, 3, seed=14, spot=(98, 70)), bundle_of(model).image_engine
    coarse, fine = (write(tmp_path / f"{zoom}.svs", pixels, zoom) for zoom in (1, 2))
    one, two = model.explain(coarse), model.explain(fine)
    assert one.label == two.label == "rusty"
    assert holds(top_box(one), (98, 182))
    assert top_box(two) == pytest.approx(np.multiply(top_box(one), 2), abs=4)
    monkeypatch.delenv("PARTWISE_MAX_PIXELS")
    uploaded, unscaled = model.predict([fine.read_bytes(), pixels])
    assert uploaded.scores == pytest.approx(two.scores, abs=1e-3)
    assert [notice.kind for notice in unscaled.warnings] == ["no_scale"]
    (image,) = pending_images(fine, engine.reduce_above)
    (tiles,) = engine.explain([engine.prepare(None, image.decode(), None)], None).tiles
    assert len(tiles) == 6 + 1  # and one of the six blank ones


def test_says_when_an_image_or_option_does_not_fit_the_tiles(classifier):
    (small,) = classifier.predict(panel(1, 1, seed=17)[:30])
    assert [notice.kind for notice in small.warnings] == ["undersize"]
    with refused("bad_setting", "tile"):
        classifier.predict(panel(2, 2, seed=17), tile=True)


def test_an_inspection_skips_no_tile_that_looks_blank(inspector):
    pixels = panel(2, 3, seed=16)
    pixels[:TILE, :TILE], pixels[TILE:, -TILE:] = 255, 0
    engine = bundle_of(inspector).image_engine
    (tiles,) = engine.explain([engine.prepare(None, decode(pixels), None)], None).tiles
    assert len(tiles) == 6


def test_a_deep_image_keeps_its_bright_spots_and_its_warnings(classifier, tmp_path, monkeypatch):
    pixels = np.full((256, 4096), 600, np.uint16)
    pixels[100, 3000] = 4000
    tifffile.imwrite(path := tmp_path / "deep.tif", pixels, tile=(64, 64))
    monkeypatch.setattr("partwise.data.large.tiff.WHOLE_UP_TO", 1000)
    overview = read_image(path, str(path), IN_TILES)
    assert overview.pixels.max() < 4000 == Levels.of(overview).brightest
    (answer,) = classifier.predict(pixels[:112, 2950:3062] // 10)  # almost black, in 16 bits
    assert [notice.kind for notice in answer.warnings] == ["out_of_range"]


def test_can_be_corrected(classifier, panels):
    pixels = panel(3, 3, seed=15, spot=(98, 126))
    added = classifier.edit(add=[("rusty", pixels, (98, 126, 112, 140))])
    (new,) = added.edits[-1].added
    (item,) = (item for item in added.explain(pixels).evidence if item.id == new)
    assert holds(item.box, (98, 126))

    # A ban pastes the spot into as many good images, so that it no longer tells the class.
    repair = added.edit(ban=[new]).edits[-1].repair
    assert repair.flip_rate_before > 0.5 > repair.flip_rate_after

    further = partwise.train(panels, from_model=classifier, report=False)
    assert further.info.view.tile == (TILE, TILE)
    assert holds(top_box(further.explain(pixels)), (98, 126))


@pytest.mark.parametrize(
    "options", [{"method": "icaps"}, {"finetune": True}, {"backbone": "none"}, {"tile": 3}]
)
def test_refuses_what_cannot_read_tiles(train, panels, options):
    with refused("bad_setting", "`tile`", *options):
        train(panels, **{"settings": {}, **options})
