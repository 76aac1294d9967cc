import numpy as np
import pytest

from partwise.data.decoding import decode
from partwise.data.large.background import find_blank
from partwise.data.large.source import Decoded
from partwise.inference.tiles.grid import TileGrid


def surveyed(pixels, tile, chosen=None):
    source = Decoded(decode(pixels))
    return find_blank(source, TileGrid(source.size, tile).boxes, chosen)


def plain(colour, noise=3, side=62):
    grain = np.random.default_rng(0).normal(0, noise, (side, side, 3))
    return (grain + colour).clip(0, 255).astype(np.uint8)


def marked(pixels, place):
    pixels[place] = 90
    return pixels


@pytest.mark.parametrize(
    ("pixels", "is_blank"),
    [
        (plain(255, 0), True),
        (plain((236, 232, 240)), True),
        (plain(0), True),
        (plain(255, 0, side=1), True),
        (plain((40, 65, 85), 1), False),  # water
        (plain((230, 170, 200)), False),  # an even stain
        (marked(plain(240), np.s_[31:34, 31:34]), False),
        (marked(plain(240), np.s_[61]), False),
        (marked(plain(0), np.s_[:, 61]), False),
    ],
)
def test_only_plain_white_or_black_is_blank(pixels, is_blank):
    assert surveyed(pixels, 64).is_blank.tolist() == [is_blank]


def test_a_deep_image_has_one_range_and_one_warning(logged):
    # Alone, the first tile would pass for 8-bit values, and for white.
    pixels = np.repeat(np.float32([[250, 2000, 4000]]), 16, axis=1).repeat(16, axis=0)
    source, is_blank = surveyed(pixels, 16, (0, 4000))
    assert is_blank.tolist() == [False, False, True]
    assert source.read((0, 0, 16, 16)).pixels.max() == 250 / 4000
    assert not logged.text
    surveyed(pixels, 16, None)
    assert logged.text.count("values from 250 to 4000") == 1
