"""Fine-tuning, and the precision at which a backbone runs."""

import re
from dataclasses import replace

import numpy as np
import pytest
from runtimes import assert_portable
from support import refused, scores, shapes, write_backbone

import partwise
from partwise.backbones.loading import fetch_backbone
from partwise.data.spec import DataRequest
from partwise.decision.abstention import Abstention
from partwise.decision.rounding import Rounding
from partwise.model import bundle_of
from partwise.training.devices import join_processes

IMAGES = shapes(4, seed=5)[0]
BRIEFLY = {"finetune_blocks": 1, "finetune_epochs": 2, "finetune_rate": 0.003}


@pytest.mark.parametrize("kind", ["dinov2", "vit", "resnet", "regnet", "convnext"])
def test_only_the_last_block_is_unfrozen(kind, tmp_path):
    backbone = fetch_backbone(str(write_backbone(tmp_path, kind)))
    tuned, everything = backbone.unfreeze_(1), list(backbone.parameters())
    assert [id(weight) for weight in everything if weight.requires_grad] == list(map(id, tuned))
    assert len(tuned) > 2
    assert not everything[0].requires_grad


def test_a_fine_tuned_model_keeps_its_backbone_and_reports_on_it(photos, backbone, tmp_path):
    options = {"backbone": backbone, "image_size": 56, "epochs": 5, "settings": BRIEFLY}
    trained = partwise.train(photos, tmp_path / "model", finetune=True, **options)
    model = partwise.load(tmp_path / "model")
    assert bundle_of(model).backbone.digest == bundle_of(trained).backbone.digest
    assert bundle_of(model).backbone.digest != fetch_backbone(str(backbone)).digest
    assert bundle_of(model).decision.fitted_on == "held-out"
    measured = model.evaluate(photos)
    assert measured.accuracy == model.metrics.accuracy
    assert measured.brier_score == pytest.approx(model.metrics.brier_score, abs=2e-3)
    assert model.edit(keep=6).info.components == 6


@pytest.mark.parametrize(
    ("options", "fact"),
    [
        ({"finetune": True, "backbone": "none"}, "backbone"),
        ({"finetune": True, "method": "icaps"}, "iCaps"),
        ({"finetune": True, "settings": {"folds": 4}}, "folds"),
        ({"settings": {"finetune_epochs": 2}}, "finetune_epochs"),
    ],
)
def test_refusals(photos, options, fact):
    with refused("bad_setting", "finetune=True", fact):
        partwise.train(photos, **options)


def test_bfloat16_features_are_close_and_cached_apart(
    photos, backbone, patch_model, monkeypatch, details
):
    partwise.train(photos, backbone=backbone, image_size=84, epochs=1, report=False)
    monkeypatch.setenv("PARTWISE_PRECISION", "bfloat16")
    mixed = partwise.train(photos, backbone=backbone, image_size=84, epochs=5)
    computed = re.findall(r"(\d+) to compute", details.text.partition("with bfloat16")[2])
    assert sum(map(int, computed)) == 96
    full = partwise.load(patch_model)
    assert mixed.info.model_id != full.info.model_id
    assert mixed.evaluate(photos).accuracy == pytest.approx(full.info.accuracy, abs=0.13)
    answers = scores(mixed, IMAGES)
    monkeypatch.setenv("PARTWISE_PRECISION", "float32")
    assert np.array_equal(scores(mixed, IMAGES), answers)


def test_a_close_call_among_the_test_images_gets_the_scores_of_float32(
    patch_model, photos, monkeypatch
):
    monkeypatch.setenv("PARTWISE_PRECISION", "bfloat16")
    bundle = bundle_of(partwise.load(patch_model))
    with bundle.encoded(DataRequest(photos), join_processes("cpu")) as data:
        engine, test = bundle.engine, data.split("test")
        rough, exact = engine.of_examples(test, "Rough"), engine.of_pixels(test.pixels[test.rows])
        rule = Abstention(min_gap=float(bundle.decision.margins(rough.scores).gaps.max()))
        decision = replace(bundle.decision, abstention=rule, rounding=Rounding(score_error=1e-4))
        settled, is_close = engine.settled(data, test, decision, ""), decision.is_close_call(rough)
    assert 0 < is_close.mean() < 1
    assert np.abs(rough.scores - exact.scores)[is_close].max() > 1e-5
    expected = np.where(is_close[:, None], exact.scores, rough.scores)
    assert settled.scores == pytest.approx(expected, abs=1e-6)


@pytest.mark.usefixtures("convert_once")
def test_smoothing_widens_the_box_and_is_saved_and_exported(photos, backbone, tmp_path):
    options = {"image_size": 168, "epochs": 2, "settings": {"smoothing": 5, "test_boxes": False}}
    trained = partwise.train(photos, tmp_path / "model", backbone=backbone, report=False, **options)
    loaded = partwise.load(tmp_path / "model")
    assert loaded.info.view.smoothing == 5
    assert np.array_equal(scores(loaded, IMAGES), scores(trained, IMAGES))
    boxes = [item.box for image in IMAGES for item in loaded.explain(image).evidence if item.box]
    assert max(right - left for left, _, right, _ in boxes) >= 28 * 70 // 168
    assert loaded.export(tmp_path / "model.onnx", input_size=(200, 250)).score_difference < 1e-4
    assert_portable(tmp_path / "model.onnx", IMAGES)
