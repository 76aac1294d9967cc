"""How time and memory grow with the data, on Linux.

Each run is a whole command. Times are the processor's, so that other work on the machine matters
little. The backbone is an untrained transformer of one block, whose features have the default's
shape: the real one's time grows exactly with the images, and would hide the rest.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import transformers
from PIL import Image

from partwise.data.sources import open_dataset
from results.large_images import write_mosaics

EACH_CLASS, MOSAICS = 3, 10


def growth(lab):
    birds, tissue = open_dataset(lab.data / "birds"), lab.data / "tissue/train"
    cases = {
        "300 photographs, then 3,000": (partial(photographs, birds), 300, 3000),
        "30 classes, then 300": (partial(many_classes, birds), 30, 300),
        "Ten images of 1.2 megapixels, then 12": (partial(in_tiles, tissue), (6, 9), (20, 27)),
    }
    for title, (write, *sizes) in cases.items():
        (short, small), (long, large) = (training(write, size) for size in sizes)
        yield {
            "Training on": title,
            "Time": f"{long / short:.1f}×",
            "Peak memory": f"{small:.2f} GB, then {large:.2f} GB",
        }


def photographs(dataset, folder, count, classes=None):
    """Shifted and dimmed, since copies would share their features."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(dataset.rows("train"))
    for index in range(count):
        row = rows[index % (classes or len(rows))]
        pixels = np.roll(dataset.images.read(row).pixels, generator.integers(-2, 3, 2), (0, 1))
        pixels = (pixels * generator.uniform(0.5, 1)).astype(np.uint8)
        label = str(index % classes if classes else dataset.labels[row] % 10)
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.squeeze()).save(folder / label / f"{index}.jpg")
    return []


def many_classes(dataset, folder, classes):
    return photographs(dataset, folder, EACH_CLASS * classes, classes)


def in_tiles(tissue, folder, shape):
    write_mosaics(tissue, folder, MOSAICS, shape, seed=0, suffix="jpg")
    return ["--tile"]


def training(write, size):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sizes = {"hidden_size": 384, "num_attention_heads": 6, "mlp_ratio": 1, "image_size": 224}
        config = transformers.Dinov2Config(num_hidden_layers=1, **sizes)
        transformers.Dinov2Model(config).save_pretrained(folder / "backbone")
        options = write(data := folder / "data/train", size)
        options += ["--backbone", folder / "backbone", "--set", "folds=1", "--epochs", "1"]
        return measure(folder, "train", data, *options, "--out", folder / "model")


def measure(folder, *arguments):
    """A command's seconds, and the peak, in GB, of the memory that no file backs."""
    command, peak = [sys.executable, "-m", "partwise", *arguments], 0
    before, environment = os.times(), os.environ | {"PARTWISE_CACHE": str(folder / "cache")}
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    *_, user, system, _ = np.subtract(os.times(), before)
    return user + system, peak / 1e9
