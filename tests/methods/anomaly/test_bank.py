import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from partwise.core.examples import Examples
from partwise.methods.anomaly import bank


@pytest.mark.parametrize("images", [30, 700])
def test_the_bank_is_bounded_and_knows_where_its_cells_lie(images, monkeypatch):
    monkeypatch.setattr(bank, "BANK_CELLS", 200)
    monkeypatch.setattr(bank, "POOL_CELLS", 500)
    features = torch.randn(images, 8, 4, 4)
    labels = torch.zeros(images, dtype=torch.long)
    cells = bank.build_bank(Examples(features, features, nn.Identity(), np.arange(images), labels))
    assert cells.units.shape == (200, 8)
    origins = bank.unit_cells(features)[cells.rows, cells.places]
    assert torch.allclose(cells.units, origins, atol=1e-3)


def test_a_rare_kind_of_normal_cell_gets_into_the_bank():
    common = torch.eye(8)[0] + 0.05 * torch.randn(5000, 8)
    units = F.normalize(torch.cat([common, torch.eye(8)[1:]]))
    assert set(range(5000, 5007)) <= set(bank.greedy_coreset(units, 200).tolist())


def test_novelty_is_the_distance_to_a_blend_of_the_nearest_cells():
    features, units = torch.randn(2, 6, 2, 3), F.normalize(torch.randn(40, 6))
    maps = bank.novelty_maps(features, units)
    for image, row, column in np.ndindex(2, 2, 3):
        cell = F.normalize(features[image, :, row, column], dim=0)
        nearest = sorted(units, key=lambda unit: -unit @ cell)[: bank.NEIGHBOURS]
        blend = sum((bank.SHARPNESS * (unit @ cell)).exp() * unit for unit in nearest)
        expected = 1 - cell @ blend / blend.norm()
        assert float(maps[image, 3 * row + column]) == pytest.approx(float(expected), abs=1e-5)
