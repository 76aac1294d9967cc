import pytest
import safetensors.torch
import torch
from support import refused, write_backbone

import partwise
from partwise.backbones.adapters.transformers import TRANSFORMERS
from partwise.backbones.loading import fetch_backbone, save_backbone


@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_one_pass_gives_what_each_saved_truncation_computes(kind, tmp_path):
    whole = fetch_backbone(str(write_backbone(tmp_path / "whole", kind, blocks=3)))
    images = torch.rand(2, 3, 28, 56)
    for depth, expected in enumerate(whole.at_depths(images, [1, 2, 3]), 1):
        truncated = whole.truncated(depth)
        save_backbone(truncated, tmp_path / str(depth))
        again = fetch_backbone(str(tmp_path / str(depth)))
        assert (again.depth, again.digest) == (depth, truncated.digest)
        assert all(map(torch.equal, again.features_and_embedding(images), expected))
    assert whole.depth == 3


def test_a_model_keeps_only_the_blocks_that_it_reads(photos, tmp_path):
    backbone = write_backbone(tmp_path / "backbone", blocks=3)
    options = {"backbone": backbone, "image_size": 42, "epochs": 2, "settings": {"depth": 2}}
    partwise.train(photos, tmp_path / "model", **options)
    kept = safetensors.torch.load_file(tmp_path / "model/backbone/model.safetensors")
    assert {name.split(".")[2] for name in kept if ".layer." in name} == {"0", "1"}


@pytest.mark.parametrize(
    ("kind", "depth", "fact"), [("dinov2", 2, "1 block"), ("resnet", 1, "DINOv2")]
)
def test_a_depth_that_the_backbone_lacks_is_refused(kind, depth, fact, tmp_path):
    with refused("bad_setting", f"depth={depth}", fact):
        fetch_backbone(str(write_backbone(tmp_path, kind))).truncated(depth)
