"""Telling a copy of a picture from a picture of another part that lay in the same way.

Their thumbnails match alike. But a copy also has the original's grain and texture, or what
compression has left of them, while another part has its own.
"""

import numpy as np
from PIL import Image

from partwise.data.picture import LUMA, Picture

LARGEST_SIDE, SMALLEST_SIDE = 128, 32
# In units of the picture's contrast. Edges, which all parts share, then count no more than grain.
STRONGEST_DETAIL = 0.01
LEAST_SHARED = 0.4


def share_detail(first: Picture, second: Picture) -> bool:
    """Whether much of the plainer picture's detail is in the other. Tiny ones always pass."""
    # At half the size, since resampling and compression change the finest detail most.
    width, height = np.minimum(np.minimum(first.size, second.size) // 2, LARGEST_SIDE).tolist()
    if min(width, height) < SMALLEST_SIDE:
        return True
    one, other = (_detail(picture, (width, height)) for picture in (first, second))
    return bool(one @ other >= LEAST_SHARED * min(one @ one, other @ other))


def _detail(picture: Picture, size: tuple[int, int]) -> np.ndarray:
    from scipy.ndimage import uniform_filter

    pixels = picture.pixels
    grey = pixels @ LUMA if pixels.shape[2] == 3 else pixels[..., 0].astype(np.float32)
    small = np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC))
    detail = (small - uniform_filter(small, 3)) / small.std()
    return np.asarray(detail.clip(-STRONGEST_DETAIL, STRONGEST_DETAIL).ravel())
