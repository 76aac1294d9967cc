import numpy as np
import pytest
import torch

from partwise.core.examples import Examples
from partwise.core.processes import Workspace
from partwise.methods.anomaly import bank
from partwise.training.normality.directions import DefectDirections
from partwise.training.normality.residuals import unseen_residuals

DEPTH, SIDE = 64, 6


def parts(count):
    """Cells of a few looks. Each part also has a blemish of its own, which fills three cells."""
    looks = torch.randn(8, DEPTH, generator=torch.Generator().manual_seed(0))
    cells = looks[torch.randint(8, (count, SIDE * SIDE))] + 0.2 * torch.randn(count, 36, DEPTH)
    cells[:, :3] += 0.5 * torch.randn(count, 1, DEPTH)
    return cells.mT.unflatten(2, (SIDE, SIDE))


def learned(features, clusters):
    """The training images' novelty, and a function that gives that of new ones."""
    rows = np.arange(len(features))
    examples = Examples(features, features, None, rows, torch.zeros(len(rows), dtype=torch.long))
    cells, _ = bank.build_bank(bank.draw_cells([examples], 10_000), torch.from_numpy(clusters))
    with Workspace() as workspace:
        stored = unseen_residuals(examples, cells, clusters, workspace)
        scale = stored.normalise_(examples)
        unseen = bank.image_novelty(bank.cell_novelty(stored[rows].flatten(2).mT))

    def novelty(new):
        residuals = bank.residuals(new, cells.units, scale * cells.weights)
        return bank.image_novelty(bank.cell_novelty(residuals))

    return unseen, novelty


@pytest.mark.parametrize("copies", [1, 2])
def test_a_training_image_is_as_novel_as_a_new_one(copies, monkeypatch):
    monkeypatch.setattr(bank, "FEWEST_CELLS", 300)
    features = parts(40).repeat(copies, 1, 1, 1)
    unseen, novelty = learned(features, np.arange(40 * copies) % 40)
    assert float(unseen.mean()) == pytest.approx(float(novelty(parts(400)).mean()), rel=0.08)
    assert novelty(features).mean() < unseen.mean() / 2


def test_a_known_defects_direction_comes_from_its_marks_and_never_from_the_image_scored():
    residuals, marks = torch.zeros(3, DEPTH, 2, 2), torch.zeros(3, 2, 2, dtype=torch.bool)
    residuals[:, 0, 0, 0], marks[:, 1, 1] = 9, True  # The most novel cell isn't the marked one.
    residuals[[0, 1, 2], [1, 1, 2], 1, 1] = 1
    defects = Examples(residuals, None, None, np.arange(3), torch.ones(3).long(), marks=marks)
    directions = DefectDirections(defects, DEPTH, clusters=np.arange(3))
    assert directions()[0].nonzero().flatten().tolist() == [1, 2]
    assert directions(without=2)[0].nonzero().flatten().tolist() == [1]


def test_identical_images_have_no_novelty():
    unseen, _ = learned(parts(1).repeat(6, 1, 1, 1), np.arange(6))
    assert unseen.isfinite().all()
    assert float(unseen.std()) == pytest.approx(0, abs=1e-3)
