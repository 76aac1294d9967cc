"""timm needs torchvision, so `make test` leaves these out, and `make test-timm` runs them."""

import json
import pickle

import pytest
import safetensors.torch
import timm
import torch
from support import refused, scores, shapes, unavailable

import partwise
from partwise.backbones.loading import fetch_backbone, given_backbone, save_backbone

_PLAIN = {"embed_dim": 16, "depth": 4, "num_heads": 2, "img_size": 56}
PLAIN = {
    "vit_small_patch14_reg4_dinov2": _PLAIN,
    "vit_base_patch16_siglip_224": _PLAIN | {"patch_size": 14},
    "deit_tiny_distilled_patch16_224": _PLAIN | {"patch_size": 14},
    "eva02_tiny_patch14_224": _PLAIN,
}
STAGED = {
    "test_resnet": {},
    "test_efficientnet": {},
    "convnext_atto": {"dims": (8, 8, 8, 16), "depths": (1, 1, 1, 1)},
    "swin_tiny_patch4_window7_224": {
        "embed_dim": 8,
        "depths": (1, 1),
        "num_heads": (1, 1),
        "img_size": 56,
    },
}


def published(name, folder, **changes):
    model = timm.create_model(name, **(PLAIN | STAGED)[name], **changes).eval()
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return model


@pytest.mark.parametrize("name", [*PLAIN, *STAGED])
def test_each_kind_gives_a_grid_and_survives_saving(name, tmp_path):
    published(name, tmp_path / "first")
    state = torch.get_rng_state()
    backbone = fetch_backbone(str(tmp_path / "first"))
    assert torch.equal(torch.get_rng_state(), state)
    size = backbone.fit_size((64, 128))
    assert size == ((56, 56) if "swin" in name else (70, 126) if name in PLAIN else (64, 128))
    images = torch.rand(2, 3, *size)
    features, embedding = backbone.features_and_embedding(images)
    assert embedding.shape == features.shape[:2]
    assert features.shape[2] * size[1] == features.shape[3] * size[0]
    save_backbone(backbone, tmp_path / "second")
    for again in (fetch_backbone(str(tmp_path / "second")), pickle.loads(pickle.dumps(backbone))):
        assert torch.equal(again(images), features)
        assert again.digest == backbone.digest
    tuned = backbone.unfreeze_(2)
    backbone(images).square().sum().backward()
    assert tuned
    assert all(tensor.grad is not None for tensor in tuned)


@pytest.mark.parametrize("name", PLAIN)
def test_one_pass_gives_what_each_saved_truncation_computes(name, tmp_path):
    model = published(name, tmp_path / "whole")
    whole, images = fetch_backbone(str(tmp_path / "whole")), torch.rand(2, 3, 56, 56)
    tokens = model.forward_features((images - whole.mean) / whole.std)
    torch.testing.assert_close(whole(images).flatten(2).mT, tokens[:, -16:])
    assert whole.normalisation.mean == model.pretrained_cfg["mean"]
    for depth, expected in zip((2, 4), whole.at_depths(images, [2, 4]), strict=True):
        truncated = whole.truncated(depth)
        save_backbone(truncated, tmp_path / str(depth))
        again = fetch_backbone(str(tmp_path / str(depth)))
        assert (again.depth, again.digest) == (depth, truncated.digest)
        assert all(map(torch.equal, again.features_and_embedding(images), expected))


@pytest.mark.parametrize(
    ("name", "views"), [("vit_small_patch14_reg4_dinov2", 3), ("swin_tiny_patch4_window7_224", 0)]
)
def test_a_model_chooses_its_view_opens_and_exports(name, views, photos, tmp_path):
    published(name, tmp_path / "backbone")
    model = partwise.train(photos, tmp_path / "model", backbone=tmp_path / "backbone", epochs=2)
    assert len(model.info.candidates) == views
    again, images = partwise.load(tmp_path / "model"), shapes(1)[0]
    assert scores(again, images) == pytest.approx(scores(model, images))
    again.export(tmp_path / "model.onnx", check=images)  # It refuses a file that disagrees.


def test_a_truncation_that_would_not_open_again_is_refused():
    model = timm.create_model("vit_small_patch16_rope_mixed_224", patch_size=14, **_PLAIN)
    _, backbone = given_backbone(model)
    with refused("bad_setting", "depth=4"):
        backbone.truncated(2)


def test_a_module_is_copied_unless_it_would_not_open_again(tmp_path):
    model = published("test_resnet", tmp_path, in_chans=1)
    _, copied = given_backbone(model)
    assert (copied.channels, copied.digest) == (1, fetch_backbone(str(tmp_path)).digest)
    model.act1 = torch.nn.Tanh()
    with refused("backbone", type(model).__name__):
        given_backbone(model)


def test_missing_tensors_and_unknown_architectures_are_refused(tmp_path):
    published("test_resnet", tmp_path)
    tensors = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    del tensors["bn1.weight"]
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    with refused("backbone", "bn1.weight"):
        fetch_backbone(str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "from_the_future"}))
    with refused("backbone", "from_the_future"):
        fetch_backbone(str(tmp_path))


def test_a_published_model_trains_by_its_short_name(tmp_path):
    try:
        fetch_backbone("timm/resnet18.a1_in1k")
    except partwise.InputError as error:
        unavailable(f"needs a downloaded model: {error}")
    model = partwise.train(shapes(8, side=96), backbone="timm/resnet18", image_size=128)
    images, labels = shapes(2, seed=1, side=120)
    assert [answer.label for answer in model.predict(images)] == labels
    model.export(tmp_path / "model.onnx", check=images)
