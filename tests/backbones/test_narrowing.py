import pytest
import torch
import torch.nn.functional as F

from partwise.backbones.narrowing import held_out_matches, narrowed_directions

HAS = torch.arange(60) % 2 == 1
FOLDS = torch.arange(60) // 2 % 5


def images(strength):
    """Noise, in which 12 of 300 cells of each image of the class lean along the first axis."""
    cells = torch.randn(60, 300, 32)
    cells[HAS, :12, 0] += strength
    return F.normalize(cells, dim=2)


def test_finds_a_small_area_from_the_images_labels():
    (direction,) = narrowed_directions(images(4), HAS, torch.ones(60, 1, dtype=torch.bool))
    assert direction[0] > 0.95


@pytest.mark.parametrize(("strength", "auroc"), [(4, 1), (0, 0.5)])
def test_held_out_matches_owe_nothing_to_their_own_label(strength, auroc):
    matches = held_out_matches(images(strength), HAS, FOLDS)
    assert (matches[HAS, None] > matches[~HAS]).float().mean() == pytest.approx(auroc, abs=0.17)
