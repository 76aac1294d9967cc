"""Tiles as a candidate view. Sizes are scaled down, so that the images can be small."""

import numpy as np
import pytest
from support import plates

import partwise
from partwise.training.views import scales, small_defects


@pytest.fixture(autouse=True)
def _small_views(monkeypatch):
    monkeypatch.setattr("partwise.backbones.sizes.USUAL_CELLS", 4)
    monkeypatch.setattr("partwise.backbones.sizes.FEWEST_CELLS", 4)
    monkeypatch.setattr("partwise.backbones.sizes.MOST_CELLS", 16)
    monkeypatch.setattr(scales, "SIDE", 56)
    monkeypatch.setattr(small_defects, "AREA_SIDE", 56)
    monkeypatch.setattr("partwise.training.normality.turns.MOST_IMAGES", 0)


def panels(count):
    tiles = np.array([pixels for pixels, _ in plates(16 * count)])
    return tiles.reshape(count, 4, 4, 56, 56, 3).swapaxes(2, 3).reshape(count, 224, 224, 3)


@pytest.mark.parametrize(
    ("image", "shrink", "tile", "read_at"),
    [((256, 4096), 1, (52, 57), (56, 56)), ((3000, 4000), 4, (231, 223), (56, 56))],
)
def test_a_whole_number_of_tiles_covers_the_image(image, shrink, tile, read_at):
    assert scales.tile_sizes(image, shrink) == (tile, read_at)


@pytest.mark.parametrize(("is_fine", "tile"), [(True, (56, 56)), (False, None)])
def test_tiles_win_only_where_shrinking_hides_the_class(backbone, is_fine, tile, details):
    images, labels = panels(24), ["good", "marked"] * 12
    checks = np.indices((14, 14)).sum(0)[..., None] % 2 * 120 - 60  # Shrunk, they are nothing.
    for index, image in enumerate(images[1::2]):
        spot = image[14 * index :][:14, 98:112]
        if is_fine:
            spot[:] = (spot + checks).clip(0, 255)
        else:
            image //= 4
    model = partwise.train((images, labels), backbone=backbone, epochs=2, report=False)
    assert model.info.view.tile == tile
    assert any(view.tile for view in model.info.candidates) == is_fine
    assert details.text.index("GB") < details.text.index("to compute")


def test_good_parts_get_the_scale_at_which_small_defects_are_found(backbone):
    model = partwise.train((panels(12), ["good"] * 12), backbone=backbone, report=False)
    whole, tiled = model.info.candidates
    assert (whole.tile, model.info.view.tile) == (None, (56, 56))
    assert tiled.accuracy > whole.accuracy


def test_parts_on_a_plain_background_stay_whole(backbone, monkeypatch):
    monkeypatch.setattr(small_defects, "ON_PARTS", 1500)  # whose smallest defect fills a cell here
    images = np.full((12, 224, 224, 3), 90, np.uint8)
    images[:, 56:168, 56:168] = panels(12)[:, :112, :112]
    model = partwise.train((images, ["good"] * 12), backbone=backbone, report=False)
    assert (model.info.view.tile, model.info.candidates) == (None, ())
