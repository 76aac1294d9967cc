from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from partwise.backbones.encoder import Encoder
from partwise.backbones.preprocessing import GREY, Preprocessing
from partwise.data.decoding import decode
from partwise.data.roi import Roi

SIDES = st.integers(24, 90)


def disc(height, width):
    down, across = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return np.hypot(down, across - 0.1) < 0.8


@settings(max_examples=40, deadline=None)
@given(SIDES, SIDES, SIDES, SIDES, st.sampled_from([1, 2, 3]), st.booleans())
def test_no_pixel_outside_reaches_the_model(height, width, rows, columns, enlarged, is_reduced):
    mask = disc(height, width)
    preprocessing = Preprocessing(rows, columns, 3, roi=Roi.of(mask))
    mask = mask.repeat(enlarged, 0).repeat(enlarged, 1)
    image, other = np.random.default_rng(0).integers(256, size=(2, *mask.shape, 3), dtype=np.uint8)
    marked = np.where(mask[..., None], image, other)
    limit = mask.size // 2 if is_reduced and enlarged > 1 else mask.size
    seen, seen_marked = (preprocessing(decode(x, reduce_above=limit)) for x in (image, marked))
    assert np.array_equal(seen, seen_marked)
    whole = replace(preprocessing, roi=None)(decode(image, reduce_above=limit))
    assert np.array_equal(seen, np.where(preprocessing.inside(), whole, GREY))


def test_a_region_loses_one_pixel_at_its_edge_and_none_at_the_images():
    mask = np.zeros((40, 40), bool)
    mask[:20, 8:] = True
    expected = np.zeros((10, 10), bool)
    expected[:4, 3:] = True
    assert np.array_equal(Preprocessing(10, 10, 1, roi=Roi.of(mask)).inside(), expected)
    assert Preprocessing(10, 12, 1).inside().sum() == 120


def test_a_hot_pixel_outside_does_not_change_the_range():
    image = np.full((30, 30), 100, np.float32)  # These pass for 8-bit values.
    hot = image.copy()
    hot[0, 0] = 9000
    preprocessing = Preprocessing(30, 30, 1, roi=Roi.of(disc(30, 30)))
    assert np.array_equal(preprocessing(decode(image)), preprocessing(decode(hot)))


def test_the_encoder_ignores_what_is_drawn_outside_after_preprocessing():
    preprocessing = Preprocessing(30, 30, 1, roi=Roi.of(disc(30, 30)))
    pixels = torch.rand(1, 1, 30, 30, requires_grad=True)
    Encoder(preprocessing, None).encode(pixels)[0].sum().backward()
    assert np.array_equal(pixels.grad[0, 0].bool(), preprocessing.inside())


def test_only_a_region_adds_to_the_identity():
    plain = Preprocessing(30, 30, 1)
    assert "roi" not in plain.identity
    regions = [Roi.of(mask) for mask in (disc(30, 30), ~disc(30, 30))]
    first, second = (replace(plain, roi=roi).identity for roi in regions)
    assert first != second


def test_a_region_that_vanishes_in_resizing_is_refused():
    with pytest.raises(ValueError, match="8x8"):
        Preprocessing(8, 8, 1, roi=Roi.of(np.eye(64, dtype=bool)))
