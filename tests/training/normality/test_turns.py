import numpy as np
import pytest
from support import plates, write_classes

import partwise
from partwise.model import bundle_of


def keyed(count, turns, seed=0):
    """Plates with a dark stripe at the top of each cell, turned by these numbers of quarters."""
    for index, (pixels, _) in enumerate(plates(count, seed=seed)):
        pixels[np.arange(56) % 14 < 4] = 0
        yield np.rot90(pixels, turns[index % len(turns)]).copy()


def trained(turns, backbone, folder):
    data = write_classes(folder, list(keyed(24, turns)), ["good"] * 24)
    return partwise.train(data, backbone=backbone, image_size=56, report=False)


@pytest.mark.parametrize(("turns", "views"), [((0, 1, 2, 3), 8), ((0, 2), 4), ((0,), 2)])
def test_the_bank_gets_only_the_turns_in_which_parts_lie(turns, views, backbone, tmp_path):
    model = trained(turns, backbone, tmp_path)
    assert len(bundle_of(model).weights["novelty.bank"]) == views * 24 * 16
    upside_down = [answer.label for answer in model.predict(list(keyed(6, (2,), seed=1)))]
    assert max(set(upside_down), key=upside_down.count) == ("good" if 2 in turns else "unusual")
