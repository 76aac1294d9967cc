"""The tiles of an `ImageGrid` as pictures, with their heat maps."""

from dataclasses import replace

import numpy as np
from PIL import Image

from partwise.core.figures import Figure, ImageGrid, Tile

TILE_SIDE = 400
HEAT_OPACITY = 0.55


def tile_image(tile: Tile) -> Image.Image:
    if tile.heat is None:
        assert tile.picture is not None
        colours = tile.picture.transpose(1, 2, 0)
    elif tile.picture is None:
        is_bands = tile.heat.shape[1] == 1
        colours = _coloured(tile.heat.repeat(len(tile.heat), axis=1) if is_bands else tile.heat)
    else:
        heat = _coloured(_resized(tile.heat, tile.picture.shape[:0:-1]))
        colours = HEAT_OPACITY * heat + (1 - HEAT_OPACITY) * tile.picture.mean(0)[..., None]
    rgb = np.broadcast_to(colours.clip(0, 1) * 255, (*colours.shape[:2], 3))
    image = Image.fromarray(rgb.round().astype(np.uint8))
    image.thumbnail((TILE_SIDE, TILE_SIDE))
    return image


def titled_for_tile(figure: Figure) -> Figure:
    """A method takes whatever it is shown for the whole image."""
    if not isinstance(figure, ImageGrid):
        return figure
    columns = [title.replace("the whole image", "the tile") for title in figure.columns]
    return replace(figure, columns=columns)


def in_own_shape(figure: Figure, pixels: np.ndarray, original: Image.Image) -> Figure:
    """Undo the model's stretch in each tile that has the size of its input, `pixels`."""
    if not isinstance(figure, ImageGrid):
        return figure
    shown = original.copy()
    shown.thumbnail((TILE_SIDE, TILE_SIDE))
    sharp = np.asarray(shown, np.float32).transpose(2, 0, 1) / 255

    def restored(tile: Tile) -> Tile:
        if tile.picture is None:
            if tile.heat is not None and tile.heat.shape == pixels.shape[1:]:
                return replace(tile, heat=_resized(tile.heat, shown.size))
        elif np.array_equal(tile.picture, pixels):
            return replace(tile, picture=sharp)
        elif tile.picture.shape[1:] == pixels.shape[1:]:
            planes = [_resized(plane, shown.size) for plane in tile.picture]
            return replace(tile, picture=np.stack(planes))
        return tile

    rows = [(heading, list(map(restored, tiles))) for heading, tiles in figure.rows]
    return replace(figure, rows=rows)


def _coloured(heat: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps  # Slow to import, and `predict` draws nothing.

    # Viridis reads the same under colour blindness and in grey print; the paper's jet does neither.
    return np.asarray(colormaps["viridis"](heat.clip(0, 1))[..., :3])


def _resized(plane: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    image = Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize((size[0], size[1]), Image.Resampling.BILINEAR))
