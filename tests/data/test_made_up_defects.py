import numpy as np
import pytest

from partwise.data.made_up_defects import with_defect
from partwise.data.picture import Picture


def changes(pixels, inside, levels=(0, 255)):
    """For each of twelve defects, which pixels it changed."""
    picture = Picture(pixels, pixels.shape[1::-1], "L")
    for number in range(12):
        spoiled = with_defect(picture, inside, levels, number).pixels
        assert spoiled.dtype == pixels.dtype
        assert levels[0] <= spoiled.min() <= spoiled.max() <= levels[1]
        yield (spoiled != pixels).any(axis=2)


@pytest.mark.parametrize(
    ("shape", "dtype", "white", "value"),
    [
        ((200, 200, 3), np.uint8, 255, 255),
        ((200, 200, 1), np.uint8, 255, 0),
        ((12, 900, 1), np.uint16, 4095, 2000),
        ((90, 60, 1), np.float32, 1, 0.5),
    ],
)
def test_a_defect_is_small_and_shows_on_any_picture(shape, dtype, white, value):
    for changed in changes(np.full(shape, value, dtype), np.ones(shape[:2], bool), (0, white)):
        assert 0 < changed.mean() < 0.02


def test_a_defect_stays_inside_the_region():
    inside = np.zeros((200, 200), bool)
    inside[20:180, 30:36] = True
    for changed in changes(np.full((200, 200, 3), 90, np.uint8), inside):
        assert changed[inside].any()
        assert not changed[~inside].any()


def test_a_defect_lies_on_the_part_and_not_its_background():
    pixels = np.full((200, 200, 1), 220, np.uint8)
    pixels[130:190, 20:80] = 60
    for changed in changes(pixels, np.ones((200, 200), bool)):
        assert changed[130:190, 20:80].any()
