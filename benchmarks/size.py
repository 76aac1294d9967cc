"""Time and memory as data grow, on Linux: python benchmarks/size.py KIND DATA

    digits, photos   training, on ten times the images
    classes          training, the model's files, predict and explain, with ten times the classes
    review           listing 50 and 500 new images on a page

Each run is a whole command, on images made from DATA's by shifting and dimming. Times are the
processor's, so that other work on the machine matters little. Photos use an untrained transformer
of one block, whose features have the default's shape: the backbone's own time grows exactly with
the images, and would hide the rest.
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

import partwise
from partwise.data.sources import open_dataset

IMAGES = {"digits": (60_000, 600_000), "photos": (2000, 20_000)}
CLASSES, EACH_CLASS, TIMED_IMAGES = (100, 1000), 3, 16
LIMITS, REVIEWED, REVIEW_CLASSES = (50, 500), 1000, 10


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


def write_images(folder, images):
    for index, (pixels, label) in enumerate(images):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels.squeeze()).save(folder / str(label) / f"{index}.jpg")


def write_photos(folder, images, _count):
    write_images(folder, images)
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "mlp_ratio": 1, "image_size": 224}
    config = transformers.Dinov2Config(num_hidden_layers=1, **sizes)
    transformers.Dinov2Model(config).save_pretrained(folder.with_name("backbone"))
    return ["--backbone", folder.with_name("backbone"), "--set", "folds=1"]


def measure(folder, *arguments):
    """A command's seconds, and the peak of the memory that no file backs."""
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
    return {"seconds": user + system, "GB of memory": peak / 1e9}


def train(folder, options, count, classes=None):
    write = write_digits if options.kind == "digits" else write_photos
    (data := folder / "data").mkdir()
    settings = write(data, varied(open_dataset(options.data), count, classes), count)
    settings += ["--epochs", str(options.epochs), "--out", folder / "model"]
    return measure(folder, "train", data, *settings)


def with_classes(folder, options, classes):
    figures = train(folder, options, EACH_CLASS * classes, classes)
    sizes = {
        f"MB of {entry.name}": sum(path.stat().st_size for path in (entry, *entry.glob("*"))) / 1e6
        for entry in sorted((folder / "model").iterdir())
    }
    images = sorted((folder / "data").glob("*/*"))[:TIMED_IMAGES]
    first = measure(folder, "predict", folder / "model", images[0])
    figures |= sizes | {f"{name} to a first answer": value for name, value in first.items()}
    model = partwise.load(folder / "model")
    for answer in (model.predict, model.explain):
        answer(images[0])
        start = time.process_time()
        for image in images:
            answer(image)
        figures[f"ms to {answer.__name__}"] = 1000 * (time.process_time() - start) / len(images)
    return figures


def reviews(folder, options):
    """With the features cached, which would hide the rest."""
    train(folder, options, EACH_CLASS * REVIEW_CLASSES, REVIEW_CLASSES)
    (new := folder / "new").mkdir()
    write_images(new, varied(open_dataset(options.data), REVIEWED, None))
    command = ["review", folder / "model", new, "--out", folder / "page.html", "--force"]
    measure(folder, *command)
    return [measure(folder, *command, "--limit", str(limit)) for limit in LIMITS]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=[*IMAGES, "classes", "review"])
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args()

    def in_a_folder(work, *arguments):
        with tempfile.TemporaryDirectory() as folder:
            return work(Path(folder), options, *arguments)

    if options.kind == "review":
        sizes, (small, large) = LIMITS, in_a_folder(reviews)
    else:
        work = with_classes if options.kind == "classes" else train
        sizes = IMAGES.get(options.kind, CLASSES)
        small, large = (in_a_folder(work, size) for size in sizes)
    print(f"{sizes[0]:>9,} {sizes[1]:>9,}")
    for name, value in small.items():
        print(f"{value:9.2f} {large[name]:9.2f} {large[name] / value:6.1f}x  {name}")


if __name__ == "__main__":
    main()
