"""Drawing what is marked, and averaging it over a grid."""

import pickle

import numpy as np
import pytest
from PIL import Image, ImageFilter

from partwise.data.marks import Mark, Region, coverage
from partwise.data.shapes import MaskFile, Polygon

SPOT = np.pad(np.ones((8, 16), bool), ((8, 16), (16, 16)))


def on(background, colour):
    return Image.fromarray(np.where(SPOT[..., None], colour, background).astype(np.uint8))


def with_palette():
    image = Image.fromarray(SPOT.astype(np.uint8) * 2)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return image


SAVED = {
    "1-bit.png": Image.fromarray(SPOT),
    "ones.png": Image.fromarray(SPOT.astype(np.uint8)),
    "16-bit ones.png": Image.fromarray(SPOT.astype(np.uint16)),
    "floats.tif": Image.fromarray(SPOT.astype(np.float32)),
    "objects.png": Image.fromarray((SPOT * (1 + np.arange(48) % 7)).astype(np.uint8)),
    "palette.png": with_palette(),
    "dark blue.png": on((0, 0, 0), (0, 0, 1)),
    "opaque.png": on((0, 0, 0, 255), (255, 0, 0, 255)),
    "black on clear.png": on((255, 255, 255, 0), (0, 0, 0, 255)),
    "faint on clear.png": on((0, 0, 0, 0), (255, 0, 0, 100)),
    "lossy.jpg": Image.fromarray(SPOT).convert("L").filter(ImageFilter.BoxBlur(0.3)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_mask_is_the_same_however_it_was_saved(tmp_path, name):
    SAVED[name].save(tmp_path / name)
    assert np.array_equal(MaskFile(tmp_path / name).draw(SPOT.shape), SPOT)


@pytest.mark.parametrize("colour", [(0, 0, 0, 255), (0, 0, 0, 0), (255, 255, 255, 0)])
def test_a_black_or_clear_mask_is_empty(tmp_path, colour):
    Image.new("RGBA", (8, 8), colour).save(tmp_path / "mask.png")
    assert not MaskFile(tmp_path / "mask.png").draw((8, 8)).any()


@pytest.mark.parametrize("grid", [(3, 5), (7, 11), (9, 20), (1, 1)])
def test_coverage_is_each_cell_s_marked_share(tmp_path, grid):
    mask = np.random.default_rng(0).random((7, 11)) < 0.3
    Image.fromarray(mask).save(tmp_path / "mask.png")
    mark = pickle.loads(pickle.dumps(Mark((Region("", MaskFile(tmp_path / "mask.png")),))))
    enlarged = np.kron(mask, np.ones(grid))
    assert coverage(mark.draw(), grid).dtype == np.float32
    expected = enlarged.reshape(grid[0], 7, grid[1], 11).mean(axis=(1, 3))
    np.testing.assert_allclose(coverage(mark.draw(), grid), expected, atol=1e-6)


def test_a_shape_thinner_than_a_pixel_is_not_lost():
    hairline = Region("", Polygon.box(300.2, 0, 300.2, 500), (1000, 1000))
    assert coverage(Mark((hairline,)).draw(), (2, 2)).ravel().tolist() == pytest.approx(
        [1 / 500, 0, 0, 0]
    )
