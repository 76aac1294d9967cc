"""What free patches may rest on: no shared background, and absence only for a flawless class."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from partwise.backbones.background import shared_background
from partwise.backbones.preprocessing import GREY
from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.methods.cbc.nn.extractors import BackgroundMask
from partwise.methods.cbc.training.background import fit_background
from partwise.methods.cbc.training.defects import mine_defects
from partwise.methods.cbc.training.mining import MinedPatches, flawless_class

CELLS = (8, 8)
LABELS = torch.arange(12) % 2


def rings(backgrounds):
    """A noisy ring with a blank middle, on each class's grey. Features say what is noisy."""
    pixels = torch.tensor(backgrounds)[LABELS, None, None, None].repeat(1, 1, 32, 32)
    middle = pixels[:, :, 12:20, 12:20].clone()
    pixels[:, :, 8:24, 8:24] = torch.rand(12, 1, 16, 16)
    pixels[:, :, 12:20, 12:20] = middle
    features = torch.randn(12, 6, *CELLS)
    features[:, 0, 2:6, 2:6] += 12
    return Examples(features, pixels, None, np.arange(12), LABELS)


def test_the_background_is_what_is_blank_outside_the_subject():
    expected = torch.ones(12, *CELLS, dtype=torch.bool)
    expected[:, 2:6, 2:6] = False
    assert torch.equal(shared_background(rings([0.8, 0.82]), CELLS), expected)


def test_a_plain_subject_that_touches_the_edge_is_no_background():
    pixels = torch.zeros(12, 1, 32, 32)
    pixels[:, :, 4:28, 4:] = 0.7  # It covers 6 of the edge's 28 cells.
    examples = Examples(pixels, pixels, None, np.arange(12), LABELS)
    assert torch.equal(shared_background(examples, CELLS), pixels[:, 0, ::4, ::4] == 0)


def test_blank_areas_that_do_not_surround_anything_are_no_background():
    pixels = torch.rand(12, 1, 32, 32)
    pixels[:, :, :16] = 0
    assert shared_background(Examples(pixels, pixels, None, np.arange(12), LABELS), CELLS) is None


@pytest.mark.parametrize(("dusty", "is_background"), [(LABELS >= 0, True), (LABELS == 1, False)])
def test_a_speck_is_background_only_if_all_classes_have_some(dusty, is_background):
    examples = rings([0.8, 0.8])
    examples.pixels[dusty, :, 1, 1] = 0
    assert shared_background(examples, CELLS)[1, 0, 0] == is_background


def test_a_background_that_differs_by_class_is_not_shared():
    assert shared_background(rings([0.8, 0.3]), CELLS) is None


@pytest.mark.parametrize(("backgrounds", "subject"), [([0.8, 0.82], 16), ([0.8, 0.3], 49)])
def test_outside_a_region_is_background_and_hides_none_inside(backgrounds, subject):
    examples = rings(backgrounds)
    examples.pixels[:, :, :6] = examples.pixels[:, :, :, 26:] = GREY
    background = shared_background(examples, CELLS)
    assert background[:, 0].all()
    assert (~background).sum((1, 2)).tolist() == [subject] * 12


def test_masked_cells_are_the_same_in_every_image_and_the_subject_is_untouched():
    fit_background(mask := BackgroundMask(6), rings([0.8, 0.82]), CELLS)
    features = rings([0.8, 0.82]).read()
    masked = mask(features)
    assert torch.equal(masked[:, :, 2:6, 2:6], features[:, :, 2:6, 2:6])
    assert masked[:, :, :2].std((0, 2, 3)).max() < 1e-6


@pytest.mark.parametrize(
    ("classes", "normal", "contrasts", "expected"),
    [
        (("glands", "malignant"), None, (0.9, 0.1), None),
        (("benign", "malignant"), None, (0.9, 0.1), None),
        (("benign", "malignant"), None, (0.1, 0.9), 0),
        (("crack", "defect_free", "rust"), None, (0.5, 0.1, 0.5), 1),
        (("with_mask", "without_mask"), None, (0.9, 0.1), 1),
        (("stop", "no_entry"), None, (0.9, 0.1), None),
        (("small_cell", "non_small_cell"), None, (0.9, 0.1), None),
        (("a", "b"), "b", (0.1, 0.9), 1),
        (("good", "no_rust", "rust"), None, (0.1, 0.1, 0.9), None),
    ],
)
def test_only_a_class_that_is_called_flawless_is_known_by_absence(
    classes, normal, contrasts, expected
):
    task = Task(classes, (56, 56), (8, 4, 4), pretrained=True, normal=normal)
    mined = {label: MinedPatches(torch.zeros(0), x, 1) for label, x in enumerate(contrasts)}
    assert flawless_class(task, mined) == expected


def test_varied_defects_each_get_a_component_and_their_lighting_gets_none():
    metal, lighting, crack, dent = torch.eye(16)[:4]
    labels = torch.arange(60) % 2
    features = metal[:, None, None] + 0.02 * torch.randn(60, 16, *CELLS)
    features[labels == 1] += 0.1 * lighting[:, None, None]
    features[1::4, :, 3, 3], features[3::4, :, 5, 2] = crack, dent
    examples = Examples(features, features, None, np.arange(60), labels)
    network = SimpleNamespace(features=lambda inputs: inputs, extractor=None)
    (found,) = mine_defects(network, examples, 0, {0: 3, 1: 3}).values()
    assert set(found.flatten(1).argmax(1).tolist()) == {2, 3}
