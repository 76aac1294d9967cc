"""From a network's cells back to the image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from partwise.core.classifier import Region

Size = tuple[int, int]  # height and width

# A backbone's cell also sees its surroundings, and a crop of one cell shows nothing recognisable.
SMALLEST_BACKBONE_BOX = 42
PIXEL_SLACK = 0.005  # So that float32's last digit doesn't add a pixel to a box.


@dataclass(frozen=True)
class Grid:
    """The positions at which a window slides over an image. All sizes are in pixels."""

    image: Size
    stride: tuple[float, float]
    window: Size
    box: Size  # what is drawn for one position

    @classmethod
    def of_backbone(cls, image: Size, cells: Size, window: Size = (1, 1)) -> "Grid":
        """The window is rounded to whole cells."""
        stride = (image[0] / cells[0], image[1] / cells[1])
        down, across = (
            round(max(1, round(w / s)) * s) for w, s in zip(window, stride, strict=True)
        )
        box = (max(down, SMALLEST_BACKBONE_BOX), max(across, SMALLEST_BACKBONE_BOX))
        return cls(image, stride, (down, across), box)

    def widened(self, cells: int) -> "Grid":
        """With a box of at least this many cells a side."""
        down, across = (
            max(b, round(cells * s)) for b, s in zip(self.box, self.stride, strict=True)
        )
        return replace(self, box=(down, across))

    def regions(self, positions: Tensor) -> Tensor:
        """Rows and columns (… × 2) as regions of the image (… × 4)."""
        image, box = positions.new_tensor(self.image), positions.new_tensor(self.box)
        stride = torch.tensor(self.stride, device=positions.device)
        centres = positions * stride + positions.new_tensor(self.window) / 2
        corners = torch.cat([(centres - box / 2) / image, (centres + box / 2) / image], -1)
        return corners.clamp(0, 1)[..., [1, 0, 3, 2]]


def pixel_boxes(regions: Tensor, sizes: Tensor) -> Tensor:
    """The smallest boxes of whole pixels that hold regions (N × K × 4); zeros stay zeros.

    `sizes` are each image's width and height: N × 1 × 2.
    """
    start, end = (corner * sizes for corner in regions.split(2, 2))
    first = (start + PIXEL_SLACK).floor().minimum(sizes - 1)
    boxes = torch.cat([first, (end - PIXEL_SLACK).ceil().maximum(first + 1)], 2)
    return (boxes * (regions[:, :, 2:3] > 0)).long()


def region_index(region: Region, size: Sequence[int]) -> tuple[slice, slice, slice]:
    """A region as an index into channels × H × W."""
    left, top, right, bottom = region
    height, width = size
    rows = slice(round(top * height), round(bottom * height))
    return slice(None), rows, slice(round(left * width), round(right * width))
