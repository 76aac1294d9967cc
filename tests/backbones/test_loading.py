import json
import sys
from unittest.mock import Mock

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers
from support import refused, scores, shapes, unavailable, write_backbone

import partwise
from partwise.backbones.adapters.transformers import CONVOLUTIONAL, TRANSFORMERS, TWO_TOWERS
from partwise.backbones.backbone import WEIGHTS
from partwise.backbones.loading import fetch_backbone, given_backbone, save_backbone
from partwise.backbones.whitening import fit_whitening


@pytest.mark.parametrize("kind", TRANSFORMERS + CONVOLUTIONAL + TWO_TOWERS)
def test_each_kind_gives_a_grid_and_survives_saving(kind, tmp_path):
    backbone = fetch_backbone(str(write_backbone(tmp_path / "first", kind)))
    save_backbone(backbone, tmp_path / "second")
    again, images = fetch_backbone(str(tmp_path / "second")), torch.rand(2, 3, 56, 112)
    features, embedding = backbone.features_and_embedding(images)
    assert features.shape[3] == 2 * features.shape[2]
    assert embedding.shape == features.shape[:2] == (2, 16)
    assert torch.equal(again(images), features)
    assert again.digest == backbone.digest


@pytest.mark.parametrize("kind", TWO_TOWERS)
def test_of_two_towers_the_vision_tower_is_read_and_kept(kind, tmp_path):
    backbone = fetch_backbone(str(write_backbone(tmp_path / "both", kind)))
    tower = transformers.AutoModel.from_pretrained(tmp_path / "both").vision_model
    images = torch.rand(2, 3, 56, 56)
    features, embedding = backbone.features_and_embedding(images)
    output = tower((images - backbone.mean) / backbone.std)
    cells = output.last_hidden_state
    cells = tower.post_layernorm(cells[:, 1:]) if kind == "clip" else cells
    torch.testing.assert_close(features.flatten(2).mT, cells)
    torch.testing.assert_close(embedding, output.pooler_output)
    assert backbone.normalisation.mean[0] == {"clip": 0.48145466, "siglip": 0.5}[kind]
    save_backbone(backbone, tmp_path / "one")
    assert not any("text" in key for key in safetensors.torch.load_file(tmp_path / "one" / WEIGHTS))


def test_a_model_of_transformers_is_copied_into_the_model(photos, backbone, tmp_path):
    module = transformers.AutoModelForImageClassification.from_pretrained(backbone).train()
    options = {"image_size": 42, "epochs": 2}
    partwise.train(photos, tmp_path / "model", backbone=module, **options)
    model, images = partwise.load(tmp_path / "model"), list(shapes(1)[0])
    assert model.info.backbone == "Dinov2ForImageClassification given in Python"
    from_folder = partwise.train(photos, backbone=backbone, **options)
    assert scores(model, images) == pytest.approx(scores(from_folder, images))
    assert module.training
    assert all(tensor.requires_grad for tensor in module.parameters())


def test_a_module_that_would_not_open_again_is_refused(photos, backbone):
    with refused("backbone", "Conv2d", "transformers", "timm"):
        partwise.train(photos, backbone=torch.nn.Conv2d(3, 8, 3))
    with refused("bad_setting", "`backbone`", "bool"):
        partwise.train(photos, backbone=False)
    altered = transformers.AutoModel.from_pretrained(backbone)
    altered.layernorm.eps = 1.0
    with refused("backbone", type(altered).__name__):
        given_backbone(altered)


def test_pickled_weights_are_refused_with_the_way_to_convert_them(tmp_path):
    (write_backbone(tmp_path) / WEIGHTS).rename(tmp_path / "pytorch_model.bin")
    with refused("backbone", WEIGHTS, "save_pretrained"):
        fetch_backbone(str(tmp_path))


def test_without_timm_its_models_name_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.delitem(sys.modules, "partwise.backbones.adapters.timm", raising=False)
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    (tmp_path / WEIGHTS).touch()
    for name in ("timm/resnet18", str(tmp_path)):
        with refused("missing_extra", name, "[timm]"):
            fetch_backbone(name)


def test_sizes_become_whole_patches_so_that_nothing_is_cropped(backbone):
    assert fetch_backbone(str(backbone)).fit_size((100, 5)) == (98, 14)


def test_a_failed_download_names_both_ways_out(monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with refused("backbone", "no route", "hf download", "backbone='none'"):
        partwise.train(shapes(3, side=80))


@pytest.mark.parametrize(
    ("kind", "facts"),
    [
        ("GatedRepoError", ("gated", "hf auth login")),
        ("RepositoryNotFoundError", ("private", "hf auth login")),
        ("HfHubHTTPError", ("401 Client Error. The token has expired",)),
    ],
)
def test_the_hubs_refusal_keeps_its_cause(monkeypatch, kind, facts):
    def refuse(*_, **__):
        message = "401 Client Error.\n\nThe token has expired."
        raise getattr(huggingface_hub.errors, kind)(message, response=Mock(headers={}))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with refused("backbone", "someone/model", *facts):
        fetch_backbone("someone/model")


@pytest.mark.parametrize("kind", ["dinov2", "resnet"])
def test_a_loaded_backbone_no_longer_depends_on_its_file(kind, tmp_path):
    path = write_backbone(tmp_path, kind) / "model.safetensors"
    backbone, images = fetch_backbone(str(tmp_path)), torch.rand(1, 3, 56, 56)
    before = backbone(images)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert torch.equal(backbone(images), before)


def test_missing_tensors_are_not_made_up(tmp_path):
    path = write_backbone(tmp_path) / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    del tensors["layernorm.weight"]
    safetensors.torch.save_file(tensors, path)
    with refused("backbone", "layernorm.weight"):
        fetch_backbone(str(tmp_path))


def test_code_in_the_folder_is_never_run(tmp_path):
    path = write_backbone(tmp_path) / "config.json"
    (tmp_path / "custom.py").write_text("raise SystemExit('ran')")
    config = json.loads(path.read_text()) | {"auto_map": {"AutoModel": "custom.Model"}}
    path.write_text(json.dumps(config))
    assert fetch_backbone(str(tmp_path)).patch_size == 14
    path.write_text(json.dumps(config | {"model_type": "custom"}))
    with refused("backbone", "'custom'", "dinov2"):
        fetch_backbone(str(tmp_path))


def test_whitening_centres_and_decorrelates():
    mixing = torch.eye(4) + 0.3
    features = (torch.randn(50, 10, 10, 4) @ mixing + 3).movedim(-1, 1)
    cells = fit_whitening(features.split(7))(features).movedim(1, -1).flatten(0, 2)
    torch.testing.assert_close(cells.mean(0), torch.zeros(4), atol=1e-4, rtol=0)
    torch.testing.assert_close(cells.T.corrcoef(), torch.eye(4), atol=1e-4, rtol=0)


def test_the_default_backbone_trains_with_no_options(tmp_path, tuned):
    try:
        fetch_backbone("facebook/dinov2-small")
    except partwise.InputError as error:
        unavailable(f"needs a downloaded model: {error}")
    model = partwise.train(shapes(8, side=96), tmp_path / "model")
    images, labels = shapes(2, seed=1, side=120)
    explanations = list(partwise.load(tmp_path / "model").explain_each(images))
    assert model.info.backbone == "facebook/dinov2-small"
    assert [answer.label for answer in explanations] == labels
    boxes = [item.box for answer in explanations for item in answer.evidence if item.box]
    assert max(right - left for left, _, right, _ in boxes) < 30
