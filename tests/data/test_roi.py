import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from partwise.data.roi import Roi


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
