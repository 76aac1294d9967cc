"""Helpers that several test modules share."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

SHAPES = ("bar", "cross", "ring")


def unavailable(reason):
    """Skip for want of something outside the repository; in CI, where it must be there, fail."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shapes(each, *, seed=0, side=28):
    """Grey images of white shapes on noise, which a model learns in seconds, and their labels."""
    generator = np.random.default_rng(seed)
    images, labels = [], [name for name in SHAPES for _ in range(each)]
    for name in labels:
        image = Image.fromarray(generator.integers(0, 70, (side, side), np.uint8))
        x, y = side * generator.uniform(0.42, 0.58, 2)
        reach, width = side * generator.uniform(0.22, 0.34), max(2, side // 9)
        draw = ImageDraw.Draw(image)
        if name == "ring":
            draw.ellipse((x - reach, y - reach, x + reach, y + reach), outline=255, width=width)
        elif name == "bar":
            draw.line((x, y - reach, x, y + reach), fill=255, width=width)
        else:
            draw.line((x - reach, y - reach, x + reach, y + reach), fill=255, width=width)
            draw.line((x - reach, y + reach, x + reach, y - reach), fill=255, width=width)
        images.append(np.array(image))
    return np.stack(images), labels


def write_classes(folder, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / label / f"{index}.png")
    return folder


def write_backbone(folder, kind="dinov2", seed=0):
    """A transformers model of a few thousand random weights."""
    import torch
    import transformers

    if kind in ("resnet", "regnet"):
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    elif kind.startswith("convnext"):
        sizes = {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}
    else:
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 32, "patch_size": 14, "image_size": 56}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = transformers.CONFIG_MAPPING[kind](**sizes)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


def snapshot(folder):
    """Every file below a folder, with its content."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def scores(model, images):
    return np.array([list(one.scores.values()) for one in model.predict(images)])
