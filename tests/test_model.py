"""What every trained model promises, whatever its recipe."""

import copy
import io
import json
import shutil
import socket

import numpy as np
import pytest
import torch
from PIL import Image
from support import SHAPES, refused, scores, shapes, write_classes

import partwise

IMAGES, LABELS = shapes(3, seed=2)


@pytest.fixture
def model(any_model):
    return partwise.load(any_model)


def test_it_has_learned(scratch_model):
    model = partwise.load(scratch_model)
    assert model.classes == SHAPES
    assert [one.label for one in model.predict(IMAGES)] == LABELS


def test_a_prediction_is_consistent(model):
    for one in model.predict(IMAGES):
        first, second = sorted(one.scores, key=one.scores.get, reverse=True)[:2]
        assert (one.label, one.runner_up) == (first, second)
        assert one.gap == pytest.approx(one.scores[first] - one.scores[second])
        share = one.scores[first] / sum(one.scores.values())
        assert one.class_probabilities[first] == pytest.approx(share, abs=1e-5)
        assert 1 / 3 <= one.confidence <= 1
        assert json.loads(json.dumps(one.to_dict()))["model_id"] == model.info.model_id


def test_every_kind_of_input_gives_the_same(model, tmp_path):
    image = Image.fromarray(IMAGES[0])
    image.save(tmp_path / "a.png")
    tensor = torch.from_numpy(IMAGES[0])[None] / 255
    kinds = [tmp_path / "a.png", tmp_path, image, image.convert("RGB"), IMAGES[0], tensor]
    found = scores(model, [*kinds, (tmp_path / "a.png").read_bytes()])
    np.testing.assert_allclose(found, found[:1].repeat(7, axis=0), atol=1e-5)


def test_the_module_gives_the_same_scores_at_any_size(model):
    large, _ = shapes(1, side=101)
    found = model.module(torch.from_numpy(large)[:, None].expand(-1, 3, -1, -1) / 255)
    np.testing.assert_allclose(found, scores(model, list(large)), atol=1e-5)


@pytest.mark.parametrize("against", [None, *SHAPES])
def test_evidence_is_sorted_and_sums_to_the_margin(model, against):
    for one in model.explain_each(IMAGES, against=against):
        assert one.against == (one.runner_up if against in (None, one.label) else against)
        assert one.margin == one.scores[one.label] - one.scores[one.against]
        contributions = [item.contribution for item in one.evidence]
        assert sum(contributions) == pytest.approx(one.margin, abs=1e-5)
        assert contributions == sorted(contributions, key=abs, reverse=True)
        assert all((item.box is None) == (item.kind != "present") for item in one.evidence)
        assert one.label in one.sentence


def test_boxes_are_in_pixels_of_the_upright_image(patch_model):
    model, upright = partwise.load(patch_model), Image.fromarray(IMAGES[4]).resize((336, 168))
    exif, turned = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(turned, "PNG", exif=exif)
    boxes = [item.box for item in model.explain(upright).evidence if item.box]
    assert boxes == [item.box for item in model.explain(turned.getvalue()).evidence if item.box]
    assert boxes
    for left, top, right, bottom in boxes:
        assert 0 <= left < right <= 336
        assert 0 <= top < bottom <= 168
        # Two or three of the six cells, and a pixel where the box lies between two.
        assert 112 <= right - left <= 169
        assert 56 <= bottom - top <= 85


def test_an_unknown_rival_is_refused(model):
    with refused("unknown_class", "'star'", "bar", "cross"):
        model.explain(IMAGES[0], against="star")


def test_a_bad_image_raises_or_keeps_its_place(model):
    with pytest.raises(partwise.ImageError):
        model.predict([IMAGES[0], b"no image"])
    kept = model.predict([IMAGES[0], b"no image", IMAGES[8]], on_error="keep")
    assert [type(one).__name__ for one in kept] == ["Prediction", "Failure", "Prediction"]
    assert kept[2].scores == pytest.approx(model.predict(IMAGES[8])[0].scores, abs=1e-5)


def test_evaluation_uses_the_test_split_and_agrees_with_training(model, photos):
    metrics = model.evaluate(photos)
    assert metrics.images == 24
    assert metrics.confusion == model.metrics.confusion


def test_evaluation_matches_classes_by_name(scratch_model, tmp_path):
    model = partwise.load(scratch_model)
    write_classes(tmp_path, IMAGES[3:], [label.upper() for label in LABELS[3:]])
    assert model.evaluate(tmp_path).confusion == ((0, 0, 0), (0, 3, 0), (0, 0, 3))
    write_classes(tmp_path, IMAGES[:1], ["star"])
    with refused("unknown_class", "'star'"):
        model.evaluate(tmp_path)


def test_evaluation_refuses_labels_that_contradict_each_other(scratch_model, tmp_path):
    write_classes(tmp_path / "train", IMAGES, LABELS)
    (tmp_path / "train.csv").write_text("path,label\ntrain/bar/0.png,ring\ntrain/bar/1.png,bar\n")
    with refused("label_mismatch", "row 2", "'ring'"):
        partwise.load(scratch_model).evaluate(tmp_path)


def test_a_moved_model_predicts_the_same_offline(photos, backbone, tmp_path, monkeypatch):
    data, weights = (shutil.copytree(one, tmp_path / one.name) for one in (photos, backbone))
    trained = partwise.train(data, tmp_path / "a", backbone=weights, image_size=56, epochs=2)
    shutil.rmtree(data)
    shutil.rmtree(weights)
    (tmp_path / "a").rename(tmp_path / "b")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    moved = partwise.load(tmp_path / "b")
    assert list(moved.explain_each(IMAGES)) == list(trained.explain_each(IMAGES))
    assert "data:image/jpeg" in moved.explain(IMAGES[0])._repr_html_()


def test_changing_the_exposed_networks_leaves_the_model_alone(model):
    before = copy.deepcopy(model.predict(IMAGES))
    for exposed in (model.module, model.network):
        for tensor in exposed.state_dict().values():
            tensor.zero_()
    assert model.predict(IMAGES) == before
