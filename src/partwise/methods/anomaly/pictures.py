"""An unusual region beside the normal patch that is most like it.

What the bank's first cells looked like is saved with the model, as one JPEG of small squares. They
were chosen first because they cover the rest.
"""

import io
import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from partwise.backbones.grid import Grid
from partwise.backbones.preprocessing import as_image
from partwise.core.examples import Rows
from partwise.core.figures import ImageGrid, Tile
from partwise.core.method import Task
from partwise.methods.anomaly.bank import Cells, unit_cells
from partwise.methods.anomaly.network import Novelty

SIDE = 64  # In the model's pixels: a box with its surroundings, and a whole number of JPEG blocks.
ACROSS = 64
PICTURED_CELLS = ACROSS**2


@torch.no_grad()
def unusual_region_figure(
    novelty: Novelty, grid: Grid, patches: Tensor | None, inputs: Tensor, pixels: Tensor
) -> ImageGrid:
    """A private model keeps no `patches`."""
    _, cells = novelty(novelty.residuals(inputs[None]))
    heat = F.interpolate(novelty.detection(cells)[None], grid.image, mode="bilinear")[0, 0]
    worst = int(cells.argmax())
    cell = unit_cells(novelty.features(inputs[None]))[0, worst]
    nearest = (novelty.bank[:PICTURED_CELLS] @ cell).argmax()
    region = grid.regions(torch.tensor(divmod(worst, inputs.shape[2]))).tolist()
    left, top, right, bottom = _patch_box(region, pixels.shape[2], pixels.shape[1])
    here = pixels[:, top:bottom, left:right]
    tiles = {
        "the whole image": Tile(pixels.numpy(), heat.numpy()),
        "its most unusual region": Tile(here.numpy()),
    }
    caption = (
        "Each region is compared with the most similar one from anywhere on any good part, and not "
        "with the same place. So the closest match to a defect may show something else entirely."
    )
    if patches is None:
        caption += " This model is private, so it has no picture of that match."
    else:
        normal = _unpack_patch(patches, int(nearest), here.shape[1:])
        tiles["the closest match on a good part"] = Tile(normal)
    rows = [("", list(tiles.values()))]
    return ImageGrid("Where it is unusual", caption, list(tiles), rows, ("Normal", "unusual"))


def _patch_box(region: Sequence[float], width: int, height: int) -> tuple[int, int, int, int]:
    """The square around a region's centre, moved inside the image where it would leave it."""
    left, top, right, bottom = region
    x = max(0, min(round(((left + right) * width - SIDE) / 2), width - SIDE))
    y = max(0, min(round(((top + bottom) * height - SIDE) / 2), height - SIDE))
    return x, y, min(x + SIDE, width), min(y + SIDE, height)


def pack_patches(pixels: Sequence[Rows], cells: Cells, task: Task) -> Tensor:
    """The JPEG's bytes. `pixels` are those of each set that the cells come from."""
    sets, rows, places = (x[:PICTURED_CELLS] for x in (cells.sets, cells.rows, cells.places))
    positions = torch.stack(torch.unravel_index(places, task.input_shape[1:]), 1)
    regions = Grid.of_backbone(task.image_size, task.input_shape[1:]).regions(positions).tolist()
    sheet = Image.new("RGB", (ACROSS * SIDE, math.ceil(len(rows) / ACROSS) * SIDE))
    for position, row in torch.stack([sets, rows], 1).unique(dim=0).tolist():
        image = as_image(pixels[position][np.array([row])][0])
        for index in ((sets == position) & (rows == row)).nonzero().flatten().tolist():
            sheet.paste(image.crop(_patch_box(regions[index], *image.size)), _corner(index))
    encoded = io.BytesIO()
    sheet.save(encoded, "JPEG", quality=80)
    return torch.frombuffer(bytearray(encoded.getvalue()), dtype=torch.uint8)


def _unpack_patch(sheet: Tensor, index: int, size: Sequence[int]) -> np.ndarray:
    """3 × `size`, in [0, 1]."""
    (left, top), (height, width) = _corner(index), size
    with Image.open(io.BytesIO(sheet.numpy().tobytes()), formats=["JPEG"]) as image:
        patch = image.crop((left, top, left + width, top + height))
    return np.asarray(patch, np.float32).transpose(2, 0, 1) / 255


def _corner(index: int) -> tuple[int, int]:
    return index % ACROSS * SIDE, index // ACROSS * SIDE
