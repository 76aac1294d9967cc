import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from support import refused

from partwise.data.roi import Roi, read_roi

MASK = np.zeros((4, 8), bool)
MASK[1:3, 2:6] = True


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6)).filter(np.any))
def test_a_region_gives_back_its_mask(mask):
    roi = Roi.of(mask)
    assert np.array_equal(roi.mask, mask)
    assert np.array_equal(roi.stretched(*mask.shape), mask)
    assert np.array_equal(roi.stretched(3 * len(mask), mask.shape[1]), mask.repeat(3, 0))


def test_bounds_are_shares_of_the_image():
    mask = np.zeros((10, 20), bool)
    mask[2, 5] = mask[6, 19] = True
    assert Roi.of(mask).bounds == (0.25, 0.2, 1, 0.7)


@pytest.mark.parametrize("runs", ["", "4", "1 2", "5 -1", "one three"])
def test_runs_that_are_no_region_are_refused(runs):
    with pytest.raises(ValueError, match=r"region|int"):
        Roi(2, 2, runs)


@pytest.mark.parametrize("box", [(2, 1, 6, 3), "2,1,6,3", " 2, 1, 6.0, 3", np.array([2, 1, 6, 3])])
def test_a_box_in_any_spelling(box):
    assert np.array_equal(read_roi(box, 4, 8).mask, MASK)


@pytest.mark.parametrize("white", [True, np.uint8(1), np.uint16(65535), np.uint8([128, 0, 0])])
def test_a_mask_as_tools_save_it(tmp_path, white):
    Image.fromarray(np.multiply.outer(MASK, white)).save(path := tmp_path / "mask.png")
    for mask in (path, str(path), MASK):
        assert np.array_equal(read_roi(mask, 4, 8).mask, MASK)


@pytest.mark.parametrize("given", ["none", "None", (0, 0, 8, 4), np.ones((4, 8), bool)])
def test_what_leaves_nothing_out_is_no_region(given):
    assert read_roi(given, 4, 8) is None


@pytest.mark.parametrize(
    ("given", "fact"),
    [
        ("", "''"),
        ("1,2,3", "'1,2,3'"),
        ((0.1, 0.1, 0.9, 0.9), "0.1,0.1,0.9,0.9"),
        ((4, 2, 2, 1), "empty"),
        ((0, 0, 4, 8), "8 pixels"),
        ("-1,0,4,4", "outside"),
        (MASK.T, "8 by 4"),
        (np.zeros_like(MASK), "all black"),
        (np.arange(32, dtype=np.uint8).reshape(4, 8), "shades"),
        (Image.fromarray(np.multiply.outer(MASK, np.uint8([255] * 4))), "transparent"),
    ],
)
def test_a_bad_region_is_refused_with_its_cause(given, fact):
    with refused("bad_roi", "`roi`", fact):
        read_roi(given, 4, 8)


def test_a_missing_mask_is_named():
    with refused("not_found", "missing.png"):
        read_roi("missing.png", 4, 8)
