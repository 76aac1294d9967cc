import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from partwise.core.outputs import Outputs
from partwise.decision.defects import find_defects

CELL = 14


def surface(noise=3):
    return np.random.default_rng(0).normal(170, noise, (3, 8 * CELL, 8 * CELL)).clip(0, 255)


def heat_at(*spots):
    """Each spot is the row and column at which its 2 × 2 cells start, and their heat."""
    heat = np.full((8, 8), 0.1)
    for row, column, value in spots:
        heat[row : row + 2, column : column + 2] = value
    return heat


def defects_of(heat, pixels, size=None, labels=None, mm_per_pixel=None, inside=None):
    outputs = Outputs(
        np.zeros((1, 2)),
        np.ones(1),
        heat=heat[None].astype(np.float32),
        heat_labels=(np.zeros(heat.shape, int) if labels is None else labels)[None],
        pixels=pixels[None].astype(np.uint8),
        inside=None if inside is None else inside[None],
        sizes=np.array([size or pixels.shape[:0:-1]]),
    )
    return find_defects(outputs, ("unusual", "pit"), mm_per_pixel)


@pytest.mark.parametrize("shade", [40, 140, 250])
def test_a_scratch_far_thinner_than_a_cell_gets_its_own_outline(shade):
    pixels = surface()
    pixels[:, 40:42, 31:53] = shade
    (defect,) = defects_of(heat_at((2, 2, 0.99)), pixels)
    assert defect.box == pytest.approx((31, 40, 53, 42), abs=1)
    assert defect.area == pytest.approx(2 * 22, rel=0.15)


def test_a_darker_background_in_the_same_cells_is_no_part_of_a_faint_defect():
    pixels = surface(noise=1)
    pixels[:, :, :33] = 20
    pixels[:, 38:46, 42:50] = 140
    (defect,) = defects_of(heat_at((2, 2, 0.99)), pixels)
    assert defect.box == pytest.approx((42, 38, 50, 46), abs=1)


def test_where_nothing_stands_out_from_a_texture_the_outline_is_the_heats():
    (defect,) = defects_of(heat_at((2, 4, 0.99)), surface(noise=40))
    assert defect.box == pytest.approx((56, 28, 84, 56), abs=1)


def test_one_of_many_pads_is_not_taken_for_the_defect_beside_it():
    pixels, is_on_a_pad = surface(), np.arange(112) % 18 < 6
    pixels[:, is_on_a_pad[:, None] & is_on_a_pad] = 250
    (defect,) = defects_of(heat_at((2, 2, 0.99)), pixels)
    assert defect.box == pytest.approx((28, 28, 56, 56), abs=1)


def test_each_defect_is_named_and_measured_in_the_users_pixels():
    pixels, labels = surface(noise=0), np.zeros((8, 8), int)
    pixels[:, 20:30, 20:30] = pixels[:, 80:86, 76:90] = 0
    labels[4:] = 1
    heat = heat_at((1, 1, 0.96), (5, 5, 0.99))
    pit, other = defects_of(heat, pixels, (336, 224), labels, mm_per_pixel=0.1)
    assert (pit.label, pit.box) == ("pit", (228, 160, 270, 172))
    assert (other.label, other.box) == ("unusual", (60, 40, 90, 60))
    assert (pit.strength, other.strength) == pytest.approx((0.99, 0.96))
    assert (other.area, other.area_mm2) == pytest.approx((600, 6), rel=0.01)


@pytest.mark.parametrize("hottest", [0.3, 0.6, 1])
def test_a_spot_that_is_only_warm_is_listed_only_as_the_hottest(hottest):
    (defect,) = defects_of(heat_at((0, 0, hottest), (5, 5, 0.55 * hottest)), surface())
    assert defect.box[:2] == (0, 0)


@pytest.mark.parametrize(("noise", "left"), [(1, 44), (40, 28)])
def test_a_defect_ends_where_the_region_of_interest_does(noise, left):
    pixels, inside = surface(noise), np.zeros((112, 112), bool)
    inside[:, :50] = True
    pixels[:, 36:48, 44:] -= 20
    pixels[:, ~inside] = 128
    (defect,) = defects_of(heat_at((2, 2, 0.99), (5, 5, 1)), pixels, inside=inside)
    assert (defect.box[0], defect.box[2]) == (pytest.approx(left, abs=1), 50)


@given(
    arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(0, 1, width=32)),
    st.sampled_from([1, 2, 14]),
    st.sampled_from([1, 3]),
)
def test_any_heat_gives_a_defect_within_the_image(heat, cell, channels):
    height, width = np.multiply(heat.shape, cell).tolist()
    pixels = 255 * (np.random.default_rng(0).random((channels, height, width)) < 0.1)
    defects = defects_of(heat, pixels)
    assert defects
    for defect in defects:
        left, top, right, bottom = defect.box
        assert 0 <= left < right <= width
        assert 0 <= top < bottom <= height
        assert 0 < defect.area <= (right - left) * (bottom - top)
