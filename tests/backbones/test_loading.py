import json

import huggingface_hub
import pytest
import safetensors.torch
import torch
from support import shapes, unavailable, write_backbone

import partwise
from partwise.backbones.backbone import CONVOLUTIONAL, TRANSFORMERS
from partwise.backbones.loading import fetch_backbone, save_backbone
from partwise.backbones.whitening import fit_whitening


@pytest.mark.parametrize("kind", TRANSFORMERS + CONVOLUTIONAL)
def test_each_kind_gives_a_grid_and_survives_saving(kind, tmp_path):
    backbone = fetch_backbone(str(write_backbone(tmp_path / "first", kind)))
    save_backbone(backbone, tmp_path / "second")
    again, images = fetch_backbone(str(tmp_path / "second")), torch.rand(2, 3, 56, 112)
    features, embedding = backbone.features_and_embedding(images)
    assert features.shape[3] == 2 * features.shape[2]
    assert embedding.shape == features.shape[:2] == (2, 16)
    assert torch.equal(again(images), features)
    assert again.digest == backbone.digest


def test_sizes_become_whole_patches_so_that_nothing_is_cropped(backbone):
    assert fetch_backbone(str(backbone)).fit_size((100, 5)) == (98, 14)


def test_a_failed_download_names_both_ways_out(monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    with pytest.raises(partwise.InputError, match=r"(?s)no route.*--backbone DIR.*--backbone none"):
        partwise.train(shapes(3, side=80))


def test_missing_tensors_are_not_made_up(tmp_path):
    path = write_backbone(tmp_path) / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    del tensors["layernorm.weight"]
    safetensors.torch.save_file(tensors, path)
    with pytest.raises(partwise.InputError, match="lack 1 tensors"):
        fetch_backbone(str(tmp_path))


def test_code_in_the_folder_is_never_run(tmp_path):
    path = write_backbone(tmp_path) / "config.json"
    (tmp_path / "custom.py").write_text("raise SystemExit('ran')")
    config = json.loads(path.read_text()) | {"auto_map": {"AutoModel": "custom.Model"}}
    path.write_text(json.dumps(config))
    assert fetch_backbone(str(tmp_path)).patch_size == 14
    path.write_text(json.dumps(config | {"model_type": "custom"}))
    with pytest.raises(partwise.InputError, match="its type is 'custom', not one of"):
        fetch_backbone(str(tmp_path))


def test_whitening_centres_and_decorrelates():
    mixing = torch.eye(4) + 0.3
    features = (torch.randn(50, 10, 10, 4) @ mixing + 3).movedim(-1, 1)
    cells = fit_whitening(features.split(7))(features).movedim(1, -1).flatten(0, 2)
    torch.testing.assert_close(cells.mean(0), torch.zeros(4), atol=1e-4, rtol=0)
    torch.testing.assert_close(cells.T.corrcoef(), torch.eye(4), atol=1e-4, rtol=0)


def test_the_default_backbone_trains_with_no_options(tmp_path):
    try:
        fetch_backbone("facebook/dinov2-small")
    except partwise.InputError as error:
        unavailable(f"needs a downloaded model: {error}")
    model = partwise.train(shapes(8, side=96), tmp_path / "model")
    images, labels = shapes(2, seed=1, side=120)
    explanations = list(partwise.load(tmp_path / "model").explain_each(images))
    assert model.info.backbone == "facebook/dinov2-small"
    assert [one.label for one in explanations] == labels
    boxes = [item.box for one in explanations for item in one.evidence if item.box]
    assert max(right - left for left, _, right, _ in boxes) < 30
