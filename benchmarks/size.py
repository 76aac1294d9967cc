"""Time and memory as data grow, on Linux: python benchmarks/size.py digits|photos|classes DATA

Each training is a whole command of one epoch, on images made from DATA's by shifting and dimming.
Photos use an untrained transformer of one block, whose features have the default's shape: the
backbone's own time grows exactly with the images, and would hide the rest.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import transformers
from PIL import Image

from partwise.data.sources import open_dataset

# The numbers of images, and of classes if they aren't DATA's own.
SIZES = {
    "digits": ((60_000, 600_000), None),
    "photos": ((2000, 20_000), None),
    "classes": ((3000,), 1000),
}


def varied(dataset, count, classes):
    """No two alike, since copies would share their features."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(dataset.rows("train"))
    for index in range(count):
        row = rows[index % (classes or len(rows))]
        pixels = np.roll(dataset.images.read(row).pixels, generator.integers(-2, 3, 2), (0, 1))
        label = index % classes if classes else dataset.labels[row]
        yield (pixels * generator.uniform(0.5, 1)).astype(np.uint8), label


def write_digits(folder, images, count):
    labels = bytearray(struct.pack(">II", 0x801, count))
    with (folder / "train-images-idx3-ubyte").open("wb") as file:
        file.write(struct.pack(">4I", 0x803, count, 28, 28))
        for pixels, label in images:
            file.write(pixels.tobytes())
            labels.append(label)
    (folder / "train-labels-idx1-ubyte").write_bytes(labels)
    return ["--set", "width=0.25"]


def write_photos(folder, images, _count):
    for index, (pixels, label) in enumerate(images):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels.squeeze()).save(folder / str(label) / f"{index}.jpg")
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "mlp_ratio": 1, "image_size": 224}
    config = transformers.Dinov2Config(num_hidden_layers=1, **sizes)
    transformers.Dinov2Model(config).save_pretrained(folder.with_name("backbone"))
    return ["--backbone", folder.with_name("backbone"), "--set", "folds=1"]


def measure(command, cache):
    """Seconds, and the peak of the memory that no file backs."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, env=os.environ | {"PARTWISE_CACHE": str(cache)}) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=SIZES)
    parser.add_argument("data")
    options = parser.parse_args()
    dataset, (counts, classes), results = open_dataset(options.data), SIZES[options.kind], []
    write = write_digits if options.kind == "digits" else write_photos
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            (data := Path(name, "data")).mkdir()
            settings = write(data, varied(dataset, count, classes), count)
            command = [sys.executable, "-m", "partwise", "train", data, "--epochs", "1", *settings]
            results.append(measure([*command, "--out", Path(name, "model")], Path(name, "cache")))
        print(
            f"{count:,} images: {results[-1][0]:.0f} s, {results[-1][1] / 1e9:.2f} GB", flush=True
        )
    if len(results) == 2:
        print("Time grew {:.1f}-fold, and memory {:.2f}-fold".format(*np.divide(*results[::-1])))


if __name__ == "__main__":
    main()
