"""An unusual region beside the normal patch that is most like it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.grid import Grid
from partwise.core.figures import ImageGrid, Tile
from partwise.methods.anomaly.bank import unit_cells
from partwise.methods.anomaly.network import Novelty
from partwise.methods.anomaly.patches import cut_patch, unpack_patch


@torch.no_grad()
def unusual_plate(
    novelty: Novelty, grid: Grid, patches: Tensor | None, inputs: Tensor, pixels: Tensor
) -> ImageGrid:
    """A private model keeps no `patches`."""
    (cells,) = novelty.detection(novelty.maps(inputs[None]))
    heat = F.interpolate(cells.view(1, 1, *inputs.shape[1:]), grid.image, mode="bilinear")[0, 0]
    worst = int(cells.argmax())
    nearest = (novelty.bank @ unit_cells(novelty.features(inputs[None]))[0, worst]).argmax()
    here = cut_patch(pixels, grid.regions(torch.tensor(divmod(worst, inputs.shape[2]))).tolist())
    tiles = {
        "the whole image": Tile(pixels.numpy(), heat.numpy()),
        "its most unusual region": Tile(here.numpy()),
    }
    caption = "Each region is compared with the most similar one in any normal training image."
    if patches is None:
        caption += " This model is private, so it has no picture of that one."
    else:
        normal = unpack_patch(patches, int(nearest), here.shape[1:])
        tiles["a good part looks like this here"] = Tile(normal)
    rows = [("", list(tiles.values()))]
    return ImageGrid("Where it is unusual", caption, list(tiles), rows, ("Normal", "unusual"))
