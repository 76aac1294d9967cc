"""Regions of large images: python benchmarks/regions.py mosaic|slide MODEL ...

mosaic MODEL FOLDER  lays a folder's images of one size side by side, and compares each region's
                     answer with that of its image alone.
slide MODEL          writes tiled TIFFs that are mostly blank, and runs the command on each.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from math import isqrt
from pathlib import Path

import numpy as np
from PIL import Image

import partwise
from partwise.data.decoding import decode
from partwise.data.files import find_images

TILE, GLASS = 256, 240


def mosaic(options):
    paths, model = list(find_images([options.folder])), partwise.load(options.model)
    order = np.random.default_rng(0).permutation(len(paths))[: options.images]
    rows = max(one for one in range(1, isqrt(len(order)) + 1) if len(order) % one == 0)
    paths = [paths[index] for index in order]
    stack = np.stack([decode(path).pixels for path in paths])
    side, channels = stack.shape[2:]
    laid = stack.reshape(rows, -1, side, side, channels).swapaxes(1, 2)
    (whole,) = model.predict(laid.reshape(rows * side, -1, channels), tile=side)
    alone = model.predict(paths)
    pairs = [
        (one, alone[one.box[1] // side * laid.shape[2] + one.box[0] // side])
        for one in whole.regions
    ]
    same = sum((one.label, one.rejected) == (own.label, own.rejected) for one, own in pairs)
    gap = max(abs(one.scores[name] - own.scores[name]) for one, own in pairs for name in own.scores)
    print(
        f"{same} of {len(paths)} regions have their image's answer (aim: all), {whole.blank_tiles} "
        f"were taken for blank, and the scores differ by {gap:.1g} at most"
    )


def write_slide(path, side, share):
    """Glass, with tissue in the middle that covers `share` of it."""
    import imagecodecs
    import tifffile

    generator, count = np.random.default_rng(0), -(-side // TILE)
    blobs = (generator.integers(40, 220, (16, 16, 3), np.uint8) for _ in range(32))
    tissue = [np.asarray(Image.fromarray(one).resize((TILE, TILE))) for one in blobs]
    glass = generator.normal(GLASS, 2, (TILE, TILE, 3)).round().astype(np.uint8)
    *tissue, glass = (imagecodecs.jpeg8_encode(one, level=80) for one in (*tissue, glass))
    distances = np.hypot(*(np.indices((count, count)) - count / 2)).ravel()
    ranks = distances.argsort(kind="stable").argsort()
    tiles = (tissue[rank % 32] if rank < share * count**2 else glass for rank in ranks)
    layout = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (TILE, TILE)}
    tifffile.imwrite(path, tiles, compression="jpeg", photometric="ycbcr", **layout)


def run(*arguments):
    """The command's peak memory in GB, its seconds, and what it printed."""
    with tempfile.TemporaryFile() as out:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "partwise", *arguments], stdout=out)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("The command failed.")
        out.seek(0)
        return usage.ru_maxrss * 1024 / 1e9, time.perf_counter() - start, json.load(out)


def slide(options):
    clock = time.process_time if options.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.tif"), Path(folder, "large.tif")
        # The whole number of tiles a side that is nearest to a tenth, and no more than a tenth.
        write_slide(small, isqrt((-(-options.side // TILE)) ** 2 // 10) * TILE, options.share)
        write_slide(large, options.side, options.share)
        page = Path(folder, "map.html")
        for command in options.commands:
            more = ["--out", page] if command == "explain" else []
            peak, seconds, found = run(
                command, options.model, large, f"--tile={TILE}", "--json", *more
            )
            print(
                f"{command}: {len(found['regions']):,} regions and {found['blank_tiles']:,} blank "
                f"tiles in {seconds:.0f} s, with {peak:.2f} GB at most (aim: under 2 GB)"
                + (f"; the page has {page.stat().st_size / 1e6:.1f} MB" if more else ""),
                flush=True,
            )

        # In this process, since start-up would flatter the ratio.
        model = partwise.load(options.model)

        def timed(path):
            start = clock()
            (result,) = model.predict(path, tile=TILE)
            return clock() - start, len(result.regions) + result.blank_tiles

        _warm_up, before, (long, many), after = map(timed, (small, small, large, small))
        short, few = np.mean([before, after], axis=0)
        print(
            f"{few:,.0f} tiles in {short:.1f} s and {many:,} in {long:.1f} s: "
            f"{long / short * 10 * few / many:.1f}x for ten times the tiles (aim: 11x at most)"
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("mosaic"), commands.add_parser("slide")
    for command, function in ((first, mosaic), (second, slide)):
        command.add_argument("model")
        command.set_defaults(function=function)
    first.add_argument("folder")
    first.add_argument("--images", type=int, help="a sample of this many")
    second.add_argument("--side", type=int, default=30_000)
    second.add_argument("--share", type=float, default=0.05, help="of tiles that aren't blank")
    second.add_argument("--commands", nargs="*", default=["predict", "explain"])
    second.add_argument("--cpu-time", action="store_true", help="for the ratio, on a busy machine")
    options = parser.parse_args()
    options.function(options)


if __name__ == "__main__":
    main()
