import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from partwise.core.examples import Examples
from partwise.methods.anomaly import bank


def examples_of(features):
    labels = torch.zeros(len(features), dtype=torch.long)
    return Examples(features, features, nn.Identity(), np.arange(len(features)), labels)


@pytest.mark.parametrize(("images", "size"), [(2, 32), (10, 50), (25, 100), (700, 120)])
def test_the_banks_size_follows_the_data_and_it_knows_where_its_cells_lie(
    images, size, monkeypatch
):
    monkeypatch.setattr(bank, "FEWEST_CELLS", 50)
    monkeypatch.setattr(bank, "MOST_CELLS", 120)
    features = torch.randn(images, 8, 4, 4)
    pool = bank.draw_cells([examples_of(features)], 600)
    built, cells = bank.build_bank(pool, torch.arange(images))
    assert built.units.shape == (size, 8)
    origins = bank.unit_cells(features)[cells.rows, cells.places]
    assert torch.allclose(built.units, origins, atol=1e-3)


def test_a_cluster_that_is_left_out_leaves_no_cell_and_no_hole(monkeypatch):
    monkeypatch.setattr(bank, "FEWEST_CELLS", 16)
    monkeypatch.setattr(bank, "KEPT_SHARE", 0)
    monkeypatch.setattr(bank, "ROUND", 1)
    # Each of the 16 places has a look of its own, and so gets one cell in the bank.
    features = torch.eye(16).view(16, 4, 4) + 0.01 * torch.randn(6, 16, 4, 4)
    built, _ = bank.build_bank(bank.draw_cells([examples_of(features)], 96), torch.arange(6) // 2)
    for image, cells in enumerate(bank.unit_cells(features)):
        nearest = (cells @ built.without(image // 2).T).amax(1)
        assert 0.99 < nearest.min() <= nearest.max() < 0.9999


def test_a_rare_kind_of_normal_cell_gets_into_the_bank():
    common = torch.eye(8)[0] + 0.05 * torch.randn(5000, 8)
    units = F.normalize(torch.cat([common, torch.eye(8)[1:]]))
    assert set(range(5000, 5007)) <= set(bank.greedy_coreset(units, 200)[0].tolist())


def test_novelty_is_the_distance_to_a_blend_of_the_nearest_cells():
    features, units = torch.randn(2, 6, 2, 3), F.normalize(torch.randn(40, 6))
    maps = bank.cell_novelty(bank.residuals(features, units, torch.ones(40)))
    for image, row, column in np.ndindex(2, 2, 3):
        cell = F.normalize(features[image, :, row, column], dim=0)
        nearest = sorted(units, key=lambda unit: -unit @ cell)[: bank.NEIGHBOURS]
        blend = sum((bank.SHARPNESS * (unit @ cell)).exp() * unit for unit in nearest)
        expected = 1 - cell @ blend / blend.norm()
        assert float(maps[image, 3 * row + column]) == pytest.approx(float(expected), abs=1e-5)
