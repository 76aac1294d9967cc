from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import refused

from partwise.core.boxes import size_of
from partwise.core.tile_grid import TileGrid
from partwise.inference.postprocessor import TrainingSize
from partwise.inference.tiles.options import Tiling

SIDES = st.integers(8, 40)


@given(st.integers(1, 70), st.integers(1, 70), st.tuples(SIDES, SIDES), st.integers(0, 7))
def test_whole_tiles_cover_the_image_and_their_cells_share_it_out(width, height, tile, overlap):
    grid, owners = TileGrid((width, height), tile, overlap), np.zeros((height, width))
    for box in grid.boxes:
        left, top, right, bottom = grid.cell(box)
        assert size_of(box) == (min(tile[1], width), min(tile[0], height))
        assert 0 <= box[0] <= left < right <= box[2] <= width
        assert 0 <= box[1] <= top < bottom <= box[3] <= height
        owners[top:bottom, left:right] += 1
    assert (owners == 1).all()


def test_tiles_overlap_as_asked_and_the_last_moves_back():
    assert [box[0] for box in TileGrid((100, 10), 40, 15).boxes] == [0, 25, 50, 60]


def test_by_default_a_tile_is_as_large_as_a_training_image():
    strips = TrainingSize.of(Counter({(400, 100): 5, (90, 90): 2}))
    assert Tiling.of(True, strips).tile == (100, 400)
    assert Tiling.of(True, TrainingSize(typical=200, largest=200)).tile == 200
    assert Tiling.of((64, 64)).tile == 64


@pytest.mark.parametrize(("overlap", "pixels"), [(0, 0), (16, 16), (16.0, 16), (0.25, 16), (1, 1)])
def test_an_overlap_is_pixels_or_a_share(overlap, pixels):
    assert Tiling.of(np.int64(64), overlap=overlap).overlap == pixels


@pytest.mark.parametrize(
    ("tile", "options", "named"),
    [
        (0, {}, "`tile`"),
        (True, {}, "`tile=256`"),
        ((64, 4), {}, "`tile`"),
        ((64, 64, 3), {}, "`tile`"),
        ((16, 64), {"overlap": 16}, "0 to 15"),
        (64, {"false_alarms": 0}, "`false_alarms`"),
        (None, {"false_alarms": 0.1}, "`false_alarms`"),
        ("64", {}, "`tile`"),
        (64, {"overlap": 64}, "0 to 63"),
        (64, {"overlap": -1}, "0 to 63"),
        (64, {"overlap": float("nan")}, "0 to 63"),
        (None, {"overlap": 8}, "`overlap`"),
        (None, {"normal": "good"}, "`normal`"),
        (None, {"keep_blank": True}, "`keep_blank`"),
    ],
)
def test_a_tiling_that_cannot_be_is_refused(tile, options, named):
    with refused("bad_setting", named):
        Tiling.of(tile, **options)
