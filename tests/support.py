"""Helpers that several test modules share."""

import os
import re
import sys
from contextlib import contextmanager
from numbers import Real
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from partwise.core.errors import InputError
from partwise.core.outputs import Outputs
from partwise.decision.single_label import SingleLabel

FIXTURES = Path(__file__).parent / "fixtures"
SHAPES = ("bar", "cross", "ring")
FAULTS = ("crack", "rust")
LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
MARKUP_IN_FILE_NAME = "<b>" if os.name == "posix" else "&lt;"  # Windows allows no < in a name.


def posix_only(reason):
    return pytest.mark.skipif(os.name != "posix", reason=reason)


def link(path, target):
    try:
        path.symlink_to(target, target_is_directory=(path.parent / target).is_dir())
    except OSError:
        pytest.skip("this account may not create symbolic links")


def unavailable(reason):
    """Skip for want of something outside the repository; in CI, where it must be there, fail."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


@contextmanager
def refused(kind, *facts, error=InputError):
    """Expects an error of this kind whose message has each fact: a name, path, number or option."""
    with pytest.raises(error) as caught:
        yield caught
    assert caught.value.kind == kind, caught.value
    assert_mentions(str(caught.value), *facts)


def assert_mentions(message, *facts):
    missing = [fact for fact in facts if not _mentions(message, fact)]
    assert not missing, f"{missing} not in: {message}"


def _mentions(message, fact):
    """A number must stand whole: 5 isn't in 56 or 0.5."""
    if isinstance(fact, Real):
        return re.search(rf"(?<!\d)(?<!\d\.){re.escape(str(fact))}(?!\.?\d)", message)
    return str(fact) in message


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


def training_images():
    """The images and labels that the fixture `format-2/edited` was trained on."""
    with np.load(FIXTURES / "training.npz") as arrays:
        return arrays["images"], arrays["labels"].tolist()


def fine_checks(each, side):
    """Noise, of which one class has a pattern that any reduction averages away."""
    images = np.random.default_rng(0).integers(90, 110, (2 * each, side, side)).astype(np.uint8)
    pattern = 80 * (-1) ** np.add.outer(np.arange(side), np.arange(side))
    images[:each] = images[:each] + pattern
    return images, ["checked"] * each + ["plain"] * each


def write_classes(folder, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / label / f"{index}.png")
    return folder


def write_backbone(folder, kind="dinov2", seed=0, blocks=1):
    """A transformers model of a few thousand random weights."""
    import torch
    import transformers

    if kind in ("resnet", "regnet"):
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    elif kind.startswith("convnext"):
        sizes = {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}
    else:
        sizes = {"hidden_size": 16, "num_hidden_layers": blocks, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 32, "patch_size": 14, "image_size": 56}
    if kind in ("clip", "siglip"):
        text = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        sizes = {"vision_config": sizes, "text_config": text | {"intermediate_size": 8}}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = transformers.CONFIG_MAPPING[kind](**sizes)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


def write_naming_model(folder):
    """A SigLIP of random weights, whose tokenizer knows a few words."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = {word: id for id, word in enumerate(("?", "head", "wing", "tail"))}
    tokenizer = Tokenizer(models.WordLevel(words, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="?").save_pretrained(folder)
    return write_backbone(folder, "siglip")


def snapshot(folder):
    """Every file below a folder, with its content."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def scores(model, images):
    return np.array([list(one.scores.values()) for one in model.predict(images)])


def measured(scores, labels, classes, temperature, familiarity=None, groups=None, **fields):
    """The metrics of a model that gave these scores."""
    familiarity = np.ones(len(scores)) if familiarity is None else familiarity
    decision = SingleLabel(classes=tuple(classes), temperature=temperature, **fields)
    return decision.metrics(Outputs(scores, familiarity), labels, groups)


def plates(count, fault=None, *, seed=0):
    """Smooth 56 px plates. A fault fills one of their 4 × 4 cells, whose box comes with it."""
    generator = np.random.default_rng([seed, *(fault or "").encode()])
    for _ in range(count):
        tones = Image.fromarray(generator.integers(150, 210, (8, 8), np.uint8))
        pixels = np.array(tones.resize((56, 56), Image.Resampling.BICUBIC).convert("RGB"))
        x, y = (14 * generator.integers(0, 4, 2)).tolist()
        cell = pixels[y : y + 14, x : x + 14]
        if fault == "rust":
            cell[:] = (200, 60, 0)
        elif fault == "crack":
            cell[:, 2:12] = 0
        yield pixels, (x, y, x + 14, y + 14)


def write_plates(folder, **counts):
    """MVTec's layout, with `counts` training images of each class. Rust and cracks are tested."""
    for split, seed, own in (
        ("train", 0, counts),
        ("test", 1, {"good": 12, "crack": 5, "rust": 5}),
    ):
        for name, count in own.items():
            (folder / split / name).mkdir(parents=True)
            for index, (pixels, box) in enumerate(plates(count, name, seed=seed)):
                Image.fromarray(pixels).save(folder / split / name / f"{index}.png")
                if split == "test" and name != "good":
                    (masks := folder / "ground_truth" / name).mkdir(parents=True, exist_ok=True)
                    (mask := Image.new("L", (56, 56))).paste(255, box)
                    mask.save(masks / f"{index}_mask.png")
    return folder


def faulty_plates(sets, *, seed=0):
    """A plate for each set of FAULTS, with the box of each."""
    generator = np.random.default_rng(seed)
    for faults, (pixels, _) in zip(sets, plates(len(sets), seed=seed), strict=True):
        boxes = {}
        for fault, cell in zip(faults, generator.permutation(16).tolist(), strict=False):
            x, y = 14 * (cell % 4), 14 * (cell // 4)
            pixels[y : y + 14, x : x + 14] = (200, 60, 0) if fault == "rust" else (0, 0, 90)
            boxes[fault] = (x, y, x + 14, y + 14)
        yield pixels, boxes


def write_faulty_plates(folder):
    """Tables of lists, in which images go in turn from no fault to both."""
    for seed, (split, turns) in enumerate({"train": 12, "test": 6}.items()):
        sets = [(), FAULTS[:1], FAULTS[1:], FAULTS] * turns
        (folder / split).mkdir(parents=True)
        for index, (pixels, _) in enumerate(faulty_plates(sets, seed=seed)):
            Image.fromarray(pixels).save(folder / split / f"{index}.png")
        rows = (f"{split}/{index}.png,{'|'.join(faults)}\n" for index, faults in enumerate(sets))
        (folder / f"{split}.csv").write_text("path,labels\n" + "".join(rows))
