"""Which tiles are taken for blank: python benchmarks/blank.py FOLDER|IMAGE [--tile PIXELS]

A folder's images, all square and of one size, are laid side by side and counted by their class.
"""

import argparse
from collections import Counter
from math import isqrt
from pathlib import Path

import numpy as np

from partwise.core.tile_grid import TileGrid
from partwise.data.decoding import decode
from partwise.data.files import find_images
from partwise.data.large import opened
from partwise.data.large.background import find_blank
from partwise.data.large.source import Decoded


def blank_in(source, tile):
    return find_blank(source, TileGrid(source.size, tile).boxes, None).is_blank


def mosaic(folder):
    paths = list(find_images([folder]))
    count = isqrt(len(paths))
    paths = np.random.default_rng(0).permutation(np.array(paths))[: count**2]
    stack = np.stack([decode(path).pixels for path in paths])
    side, channels = stack.shape[2:]
    laid = stack.reshape(count, count, side, side, channels).swapaxes(1, 2)
    is_blank = blank_in(Decoded(decode(laid.reshape(count * side, -1, channels))), side)
    skipped = Counter(path.parent.name for path in paths[is_blank])
    for name, total in sorted(Counter(path.parent.name for path in paths).items()):
        print(f"{name}: {skipped[name]} of {total} are blank")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--tile", type=int, default=256, help="for an image")
    options = parser.parse_args()
    if options.path.is_dir():
        mosaic(options.path)
        return
    with opened(str(options.path), lambda: decode(options.path)) as source:
        is_blank = blank_in(source, options.tile)
    print(f"{is_blank.sum():,} of {len(is_blank):,} tiles are blank")


if __name__ == "__main__":
    main()
