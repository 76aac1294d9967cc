"""Learning from masks, where the labels alone would teach a shortcut."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import plates, refused

import partwise
from partwise.core.examples import Examples

FAULTS = ("crack", "rust")
STICKERS = {"crack": (0, 0, 255), "rust": (0, 255, 0)}


def stickered(count, fault, seed):
    """Each fault's images also have a sticker of their own, in another cell."""
    for pixels, box in plates(count, fault, seed=seed):
        x, y = (box[0] + 28) % 56, (box[1] + 28) % 56
        if fault in STICKERS:
            pixels[y : y + 14, x : x + 14] = STICKERS[fault]
        yield pixels, box


def write(folder, classes, marked):
    for name in classes:
        for part in ("images", "drawn"):
            (folder / part / name).mkdir(parents=True)
        for index, (pixels, box) in enumerate(stickered(24, name, seed=0)):
            Image.fromarray(pixels).save(folder / "images" / name / f"{index}.png")
            if name in FAULTS and index < marked:
                (mask := Image.new("L", (56, 56))).paste(255, box)
                mask.save(folder / "drawn" / name / f"{index}.png")
    return folder / "images", folder / "drawn"


def share_on_faults(model):
    """Of the boxes of each fault's own components, on new images."""
    hits = []
    for fault in FAULTS:
        for pixels, (left, top, right, bottom) in stickered(6, fault, seed=1):
            for item in model.explain(pixels).evidence:
                if item.owner == fault and item.box:
                    x, y = np.reshape(item.box, (2, 2)).mean(axis=0)
                    hits.append(left - 7 <= x <= right + 7 and top - 7 <= y <= bottom + 7)
    return np.mean(hits)


@pytest.mark.parametrize("marked", [4, 24])
@pytest.mark.parametrize("normal", [None, "good"])
def test_components_start_and_stay_on_what_is_marked(normal, marked, backbone, tmp_path):
    images, masks = write(tmp_path, FAULTS + ("good",) * bool(normal), marked)
    settings = {"test_boxes": False, "depth": 1}
    options = {"backbone": backbone, "image_size": 56, "epochs": 5, "report": False}
    options |= {"normal": normal, "settings": settings}
    model = partwise.train(images, masks=masks, **options)
    assert share_on_faults(model) == 1
    if marked == 24:
        assert share_on_faults(partwise.train(images, recipe="patches", **options)) < 0.8
        assert share_on_faults(partwise.train(images, from_model=model, report=False)) == 1
        assert share_on_faults(model.edit(anchor=True)) == 1


@pytest.mark.parametrize("options", [{"method": "icaps"}, {"backbone": "none"}])
def test_masks_that_a_model_cannot_use_are_refused(options, tmp_path):
    images, masks = write(tmp_path, FAULTS, 4)
    with refused("bad_setting", "`masks`", *options):
        partwise.train(images, masks=masks, **{"backbone": "none"} | options)


def test_a_marked_image_shows_only_its_marked_cells():
    inputs, marks = torch.arange(12.0).view(2, 1, 2, 3), torch.zeros(2, 2, 3, dtype=torch.bool)
    marks[0, 1, 1:] = True
    examples = Examples(inputs, inputs, None, np.arange(2), torch.zeros(2), marks=marks)
    marked, unmarked = examples.focused().read()
    assert set(marked.flatten().tolist()) == {4, 5}
    assert unmarked.equal(inputs[1])
    assert examples.marked().rows.tolist() == [0]
