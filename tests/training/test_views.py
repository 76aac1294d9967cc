"""The search for a view, with backbones of a few random blocks."""

import json

import huggingface_hub
import numpy as np
import pytest
import torch
from support import fine_checks, shapes, write_backbone

import partwise
from partwise.backbones.sizes import larger_size, usual_size
from partwise.methods.cbc.method import CBCMethod
from partwise.training.views import search
from partwise.training.views.probe_cv import ProbeCV, Score

QUICKLY = {"epochs": 3, "settings": {"folds": 1}}


@pytest.fixture(scope="module")
def deep_backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("deep"), blocks=4)


@pytest.fixture
def offline(monkeypatch):
    """Refuses downloads, and lists those that were asked for."""
    asked = []

    def refuse(name, *_, **__):
        asked.append(name)
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    return asked


def in_colour(images):
    return np.stack([images, images // 2, 255 - images], -1)


@pytest.mark.parametrize(
    ("native", "usual", "larger"),
    [
        ((227, 227), (224, 224), None),
        ((32, 32), (112, 112), None),
        ((64, 64), (224, 224), None),
        ((1024, 1024), (224, 224), (448, 448)),
        ((256, 512), (154, 308), (252, 504)),
        ((200, 5000), (42, 1050), (84, 2100)),
        ((90_000, 10), (4088, 14), (4088, 14)),
    ],
)
def test_sizes_keep_the_shape_and_ask_only_for_pixels_that_exist(native, usual, larger):
    assert (usual_size(native), larger_size(native)) == (usual, larger)


def test_a_dearer_view_must_win_by_more_than_chance_among_clusters():
    gains = np.repeat([0.5, -0.3, 0.5, -0.3], 25)
    cheap, dear = (Score(1 - share * gains, np.ones(100, bool)) for share in (0, 1))
    rows = np.arange(100)
    assert ProbeCV(rows, rows % 2, rows, rows % 4).winner([cheap, dear]) == 1
    assert ProbeCV(rows, rows % 2, rows // 25, rows % 4).winner([cheap, dear]) == 0


def test_a_race_is_out_of_fold():
    rows = np.arange(60)
    probe = ProbeCV(rows, rows % 2, rows, rows // 6)
    assert probe.score(torch.randn(60, 500)).error > 0.25  # Noise so wide fits any labels.
    assert probe.score(torch.from_numpy(rows % 2 - 0.5)[:, None]).error == 0


def test_more_pixels_win_where_the_evidence_shrinks_away(deep_backbone, tmp_path, run, details):
    data = fine_checks(12, 448)
    model = partwise.train(data, tmp_path / "model", backbone=deep_backbone, **QUICKLY)
    info = json.loads(run("info", tmp_path / "model", "--json").stdout)
    tried = [(view["depth"], view["image_size"][0]) for view in info["candidates"]]
    assert tried == [(depth, side) for side in (224, 448) for depth in (2, 3, 4)]
    view = {"backbone": str(deep_backbone), "depth": 2, "image_size": [448, 448]}
    assert info["view"] == view | {"shared_parts": 0, "smoothing": 1, "tile": None}
    assert [view["chosen"] for view in info["candidates"]].index(True) == 3
    assert model.info.view_reason in details.text
    assert str(model.info.candidates[3]) in run("info", tmp_path / "model").stdout
    assert partwise.load(tmp_path / "model").evaluate(data).accuracy == 1
    edited = model.edit(data=data, merge=True)
    assert edited.info.candidates == model.info.candidates
    further = partwise.train(data, from_model=model, epochs=1, report=False)
    assert further.info.candidates == model.info.candidates  # Or the losers would be advised.


def test_no_more_pixels_are_tried_once_no_errors_remain(deep_backbone):
    images, labels = fine_checks(12, 330)
    images[:12] //= 4
    info = partwise.train((images, labels), backbone=deep_backbone, private=True, **QUICKLY).info
    assert {view.image_size for view in info.candidates} == {(224, 224)}
    assert search.FEW_ERRORS in info.view_reason
    assert str(deep_backbone.parent) not in json.dumps(info.to_dict())


def test_options_fix_what_they_name_and_neither_test_images_nor_seed_has_a_say(deep_backbone):
    def candidates(**options):
        options = {"backbone": deep_backbone, "image_size": 42, **QUICKLY, **options}
        return partwise.train(shapes(8), **options).info.candidates

    free = candidates()
    assert [(view.depth, view.image_size) for view in free] == [(n, (42, 42)) for n in (2, 3, 4)]
    assert candidates(test=shapes(5, seed=1), seed=1) == free
    fixed = {"depth": 3, "folds": 1, "shared_parts": 0}
    assert candidates(recipe="patches") == candidates(settings=fixed) == ()


def test_a_line_scan_keeps_its_shape_through_fine_tuning_and_editing(deep_backbone, tmp_path):
    images = np.random.default_rng(0).integers(90, 110, (24, 40, 1000)).astype(np.uint8)
    images[:12, :, 700:760] = 255
    data = images, ["scratched"] * 12 + ["good"] * 12
    options = {"backbone": deep_backbone, "epochs": 3, "settings": {"finetune_epochs": 1}}
    partwise.train(data, tmp_path / "model", finetune=True, **options)
    model = partwise.load(tmp_path / "model").edit(data=data, keep=2)
    assert (model.info.view.depth, model.info.view.image_size) == (2, (42, 1050))
    left, _, right, _ = next(item.box for item in model.explain(images[0]).evidence if item.box)
    assert 700 <= (left + right) / 2 <= 760


def test_an_interrupted_run_resumes_on_its_view(deep_backbone, tmp_path, monkeypatch, logged):
    options = {"backbone": deep_backbone, "image_size": 42, **QUICKLY}
    whole = partwise.train(shapes(8), **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(CBCMethod, "weights", interrupt)
        with pytest.raises(KeyboardInterrupt):
            partwise.train(shapes(8), tmp_path / "model", **options)
    monkeypatch.setattr("partwise.methods.cbc.training.learner.CBCLearner.start", None)
    resumed = partwise.train(shapes(8), tmp_path / "model", resume=True, **options)
    assert resumed.info.model_id == whole.info.model_id


def test_small_images_ask_for_no_download_if_their_pixels_suffice(offline):
    images, labels = shapes(10)
    for data in (images, in_colour(images)):
        info = partwise.train((data, labels), epochs=3, settings={"width": 0.25}).info
        assert (info.view.backbone, offline) == (None, [])


def test_offline_small_images_train_from_scratch_with_a_warning(offline, monkeypatch):
    monkeypatch.setitem(search.PIXELS_SUFFICE, 3, -1)
    images, labels = shapes(10)
    info = partwise.train((in_colour(images), labels), epochs=3).info
    assert offline
    assert info.recipe == "scratch"
    assert "no_backbone" in [notice.kind for notice in info.caveats]


def test_small_images_take_the_backbone_where_it_is_clearly_better(deep_backbone, monkeypatch):
    monkeypatch.setattr(CBCMethod, "default_backbone", str(deep_backbone))
    images, labels = fine_checks(12, 64)
    info = partwise.train((in_colour(images), labels), **QUICKLY).info
    assert [view.depth for view in info.candidates] == [None, 2, 3, 4]
    assert info.recipe == "patches"
