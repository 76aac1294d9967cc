"""The figures of docs/large-images.md: python benchmarks/large_images.py DATA [ROW...]

DATA holds tissue/, fabric/ and masks/. The row `scale` needs Linux, and 25 GB of disk.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import partwise
from partwise.analysis.audit.boxes import top_boxes
from partwise.analysis.audit.pointing import aim
from partwise.data.spec import DataRequest
from partwise.model import bundle_of

SIDE = 150  # of a tile of tissue


def write_mosaics(tissue, folder, count, shape, seed, suffix="png"):
    """Every other one has one or two tiles of tumour, and a mask. Returns the masks' folder."""
    generator, files = np.random.default_rng(seed), sorted(tissue.glob("*/*"))
    tumours = [file for file in files if file.parent.name == "tumor"]
    others = [file for file in files if file.parent.name != "tumor"]
    (rows, columns), places, masks = shape, np.prod(shape), folder.parents[1] / "masks"
    for index in range(count):
        label = ("benign", "malignant")[index % 2]
        drawn = generator.choice(len(others), places, replace=places > len(others))
        tiles, mask = [others[at] for at in drawn], np.zeros(places, bool)
        for at in generator.choice(places, generator.integers(1, 3) * (index % 2), replace=False):
            tiles[at], mask[at] = tumours[generator.integers(len(tumours))], True
        mosaic = Image.new("RGB", (columns * SIDE, rows * SIDE))
        for at, file in enumerate(tiles):
            mosaic.paste(Image.open(file), (at % columns * SIDE, at // columns * SIDE))
        for parent in (folder, masks):
            (parent / label).mkdir(parents=True, exist_ok=True)
        name = f"{folder.name}{index:03}"
        mosaic.save(folder / label / f"{name}.{suffix}")
        Image.fromarray(mask.reshape(shape)).resize(mosaic.size).save(masks / label / f"{name}.png")
    return masks


def pointing(model, data, masks, normal):
    """Of the test images that aren't `normal`: how many, how many found, and boxed as well."""
    bundle, counts = bundle_of(model), np.zeros(3)
    with bundle.encoded(DataRequest(data)) as encoded:
        for boxed in top_boxes(bundle.engine.classifier, bundle.decision, encoded.unseen):
            path = Path(encoded.dataset.images.name(boxed.row))
            if path.parent.name != normal:
                mask = np.asarray(Image.open(masks / path.parent.name / f"{path.stem}.png")) > 0
                is_found = model.classes[boxed.label] != normal
                counts += 1, is_found, is_found and aim(boxed, mask, (1, 1)).overlaps
    return counts


def mosaics(data, folder, seeds):
    for seed, (split, count) in enumerate({"train": 80, "test": 60}.items()):
        masks = write_mosaics(data / "tissue" / split, folder / "data" / split, count, (6, 6), seed)
    for seed in seeds:
        model = partwise.train(folder / "data", seed=seed, report=False)
        _, found, boxed = pointing(model, folder / "data", masks, "benign")
        accuracy = model.metrics.accuracy
        print(
            f"mosaics: {accuracy:.1%} right, box on the tumour in {boxed:.0f} of {found:.0f} found"
        )


def fabric(data, folder, seeds):
    shutil.copytree(data / "fabric/train/good", folder / "data/train/good")
    shutil.copytree(data / "fabric/test", folder / "data/test")
    for seed in seeds:
        model = partwise.train(folder / "data", normal="good", seed=seed, report=False)
        defects, found, boxed = pointing(model, folder / "data", data / "masks/fabric", "good")
        detection = model.metrics.detection
        print(
            f"fabric: AUROC {detection.auroc:.3f}, {found / defects:.0%} found, "
            f"{boxed / defects:.0%} with the box on them, {detection.false_alarms.share:.0%} alarms"
        )


def scale(data, folder, _seeds):
    """At the first block, which has as many features as any, and so needs as much memory."""
    seconds = []
    for shape in ((6, 9), (20, 27)):
        images, cache = folder / f"{shape[0]}/data/train", folder / f"{shape[0]}/cache"
        write_mosaics(data / "tissue/train", images, 100, shape, seed=0, suffix="jpg")
        command = [sys.executable, "-m", "partwise", "train", images, "--tile", "--set", "depth=1"]
        environment = os.environ | {"PARTWISE_CACHE": str(cache)}
        child = subprocess.Popen([*command, "--out", cache.with_name("model")], env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        seconds.append(usage.ru_utime + usage.ru_stime)
        megapixels = np.prod(shape) * SIDE**2 / 1e6
        print(f"{megapixels:.1f} MP: {usage.ru_maxrss / 1e6:.2f} GB, {seconds[-1]:.0f} s of CPU")
    print(f"Ten times the pixels take {seconds[1] / seconds[0]:.1f} times the CPU time")


ROWS = {"mosaics": mosaics, "fabric": fabric, "scale": scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=ROWS, help=", ".join(ROWS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    for row in given.rows:
        with tempfile.TemporaryDirectory() as scratch:
            ROWS[row](given.data, Path(scratch), given.seeds)
