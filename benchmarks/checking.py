"""How `check` grows with the frames of a fixed camera: python benchmarks/checking.py [NOISE...]

Every frame is one tiny scene plus sensor noise, which is the worst case for finding copies. Times
are the process's own CPU time, so other work on the machine counts for little.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from partwise.data.findings import check

SIDE = 16  # The least that has a thumbnail, so that decoding hides nothing.
WARM_UP = 200


def frames(count, noise):
    generator = np.random.default_rng(0)
    blobs = Image.fromarray(generator.integers(40, 216, (5, 5), np.uint8))
    scene = np.asarray(blobs.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    grain = noise * generator.standard_normal((count, SIDE, SIDE), np.float32)
    return (scene + grain).round().clip(0, 255).astype(np.uint8)


def data_set(count, noise, folder):
    """An array and its labels, or class folders if there is a folder to write them in."""
    images = frames(count, noise)
    if folder is None:
        return images, np.arange(count) % 2
    root = Path(tempfile.mkdtemp(dir=folder))
    for index, pixels in enumerate(images):
        (root / str(index % 2)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(root / str(index % 2) / f"{index}.png")
    return root


def seconds_to_check(data):
    start = time.process_time()
    check(data)
    return time.process_time() - start


def compare(count, noise, folder):
    seconds_to_check(data_set(WARM_UP, noise, folder))  # Imports would flatter the ratio.
    small, large = data_set(count, noise, folder), data_set(10 * count, noise, folder)
    # A short run is the less steady, so it is repeated on both sides of the long one.
    *others, many = (seconds_to_check(data) for data in (small, small, large))
    few = np.mean([*others, seconds_to_check(small), seconds_to_check(small)])
    print(
        f"Noise of {noise:g}: {few:.1f} s for {count:,} images and {many:.1f} s for "
        f"{10 * count:,}, or {many / few:.1f}x (aim: 12x at most)",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("noise", type=float, nargs="*", default=[0.6, 3], help="in grey levels")
    parser.add_argument("--images", type=int, default=10_000, help="the smaller count")
    parser.add_argument("--files", action="store_true", help="PNG files instead of an array")
    options = parser.parse_args()
    for noise in options.noise:
        with tempfile.TemporaryDirectory() as folder:
            compare(options.images, noise, folder if options.files else None)


if __name__ == "__main__":
    main()
