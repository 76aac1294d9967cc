"""A backbone gets the values that its own image processor would give it."""

import json

import numpy as np
import pytest
import transformers
from support import refused, write_backbone, write_naming_model

from partwise.backbones.adapters.transformers import published_normalisation
from partwise.backbones.backbone import PREPROCESSOR, PROCESSOR
from partwise.backbones.loading import fetch_backbone

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)


@pytest.mark.parametrize(
    "published",
    [
        None,
        {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]},
        {"image_mean": 0.3, "image_std": 0.2},
        {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 40]},
        {"do_rescale": False, "do_normalize": False},
        {"rescale_factor": 1 / 127.5, "image_mean": 1, "image_std": 1},
        {"do_normalize": False},
    ],
)
def test_the_values_are_those_of_transformers_own_processor(published, tmp_path):
    if published is not None:
        (tmp_path / PREPROCESSOR).write_text(json.dumps(published))
    found = published_normalisation(tmp_path, "vit", 3)
    kind = getattr(transformers, "ViTImageProcessorPil", None) or transformers.ViTImageProcessor
    expected = kind(do_resize=False, **(published or {}))(PIXELS)["pixel_values"][0]
    ours = (PIXELS / 255 - found.mean) / found.std
    np.testing.assert_allclose(ours.transpose(2, 0, 1), expected, atol=1e-4)


def test_a_processor_that_transformers_saved_wins_over_an_older_file(tmp_path):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(write_naming_model(tmp_path))
    kind = getattr(transformers, "SiglipImageProcessorPil", None)
    images = (kind or transformers.SiglipImageProcessor)(image_mean=[0.1, 0.2, 0.3], image_std=0.4)
    transformers.SiglipProcessor(images, tokenizer).save_pretrained(tmp_path)
    assert not (tmp_path / PREPROCESSOR).exists()
    (tmp_path / PREPROCESSOR).write_text('{"image_mean": 0.9}')
    found = fetch_backbone(str(tmp_path)).normalisation
    assert (found.mean, found.std) == ((0.1, 0.2, 0.3), (0.4, 0.4, 0.4))

    (tmp_path / PROCESSOR).write_text('{"processor_class": "SiglipProcessor"}')  # as before 5
    assert published_normalisation(tmp_path, "vit", 3).mean == (0.9, 0.9, 0.9)
    (tmp_path / PROCESSOR).write_text('{"image_processor": []}')
    with pytest.raises(ValueError, match=rf"\b{PROCESSOR}"):
        published_normalisation(tmp_path, "vit", 3)


def test_other_kinds_default_to_imagenet_and_grey_takes_one_value(tmp_path):
    assert published_normalisation(tmp_path, "dinov2", 3).mean == (0.485, 0.456, 0.406)
    assert published_normalisation(tmp_path, "vit", 1).mean == (0.5,)
    with pytest.raises(ValueError, match="image_mean"):
        published_normalisation(tmp_path, "resnet", 1)


@pytest.mark.parametrize(
    "text", ["[]", "{", '{"image_std": 0}', '{"image_mean": [0, 1]}', '{"image_mean": {}}']
)
def test_a_senseless_file_is_named(text, tmp_path):
    (write_backbone(tmp_path) / PREPROCESSOR).write_text(text)
    with refused("backbone", PREPROCESSOR):
        fetch_backbone(str(tmp_path))
