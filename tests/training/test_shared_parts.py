"""Finding and testing parts, on toy images whose every pixel is a cell of features."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from partwise.backbones.grid import Grid
from partwise.backbones.part_discovery import find_parts
from partwise.backbones.parts import part_regions
from partwise.core.examples import Examples
from partwise.training.parts import verification
from partwise.training.parts.verification import verify_parts

SIDE, DEPTH, PARTS, CLASSES = 16, 64, 5, 3
GRID = Grid((SIDE, SIDE), (1, 1), (1, 1), (3, 3))
AXES = torch.eye(DEPTH)
SUBJECT, PART_AXES, CLASS_AXES = AXES[0], AXES[1 : 1 + PARTS], AXES[10 : 10 + CLASSES]


def creature(label, *, hidden=None, class_in="subject", backdrop=None):
    """Five parts of 2 × 2 cells in a row, somewhere on a background of its own."""
    scenery = F.pad(torch.randn(DEPTH - 20), (20, 0)) / 4 if backdrop is None else backdrop
    cells = scenery + 0.04 * torch.randn(SIDE, SIDE, DEPTH)
    cells += 0.5 * CLASS_AXES[label] * (class_in == "background")
    top, left = int(torch.randint(1, 10, ())), int(torch.randint(2, 5, ()))
    for part in set(range(PARTS)) - {hidden}:
        look = 2 * SUBJECT + PART_AXES[part] + 1.5 * CLASS_AXES[label] * (class_in == "subject")
        cells[top : top + 2, left + 2 * part :][:, :2] = look + 0.04 * torch.randn(2, 2, DEPTH)
    middles = torch.tensor([[left + 2 * part + 1, top + 1] for part in range(PARTS)]) / SIDE
    return cells.movedim(2, 0), middles


def read(pixels):
    return pixels, pixels.amax((2, 3))


def examples_of(draw):
    labels = torch.arange(60) % CLASSES
    cells = torch.stack([draw(label) for label in labels])
    embeddings = read(cells)[1].numpy().__getitem__
    return Examples(cells, cells, None, np.arange(len(labels)), labels, embeddings)


def verdict_on(draw, read=read):
    examples = examples_of(draw)
    return verify_parts(find_parts(examples, PARTS), examples, read, GRID)


@pytest.mark.parametrize("backdrop", [None, 3 * AXES[30]], ids=["outdoors", "studio"])
def test_each_part_is_found_at_its_place_whatever_the_class(backdrop):
    locator = verdict_on(lambda label: creature(label, backdrop=backdrop)[0]).locator
    orders = set()
    for label in range(CLASSES):
        cells, middles = creature(label, backdrop=backdrop)
        (boxes,) = part_regions(locator(cells[None]).attention, GRID)
        distances, nearest = torch.cdist((boxes[:, :2] + boxes[:, 2:]) / 2, middles).min(1)
        assert distances.max() < 1 / SIDE
        orders.add(tuple(nearest.tolist()))
    (order,) = orders
    assert sorted(order) == list(range(PARTS))


def test_a_covered_part_is_out_of_sight():
    locator = find_parts(examples_of(lambda label: creature(label)[0]), PARTS)
    (visibility,) = locator(creature(0, hidden=2)[0][None]).visibility
    assert sorted(visibility.tolist()) == [0, 1, 1, 1, 1]


def test_a_texture_has_no_parts():
    verdict = verdict_on(lambda c: CLASS_AXES[c, :, None, None] + torch.randn(DEPTH, SIDE, SIDE))
    assert verdict == (None, verification.NO_RECURRING_PARTS)


def test_parts_that_stay_behind_when_the_image_moves_are_refused():
    def by_position(pixels):
        return read(torch.stack([creature(0)[0] for _ in pixels]).flip(2))

    verdict = verdict_on(lambda label: creature(label)[0], by_position)
    assert verdict == (None, verification.PARTS_STAY_PUT)


def test_parts_are_refused_if_the_class_lies_elsewhere():
    verdict = verdict_on(lambda label: creature(label, class_in="background")[0])
    assert verdict == (None, verification.CLASS_SHOWS_ELSEWHERE)
