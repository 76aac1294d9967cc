"""Whole commands, as ratios of sides that take turns: python benchmarks/shipping.py DATA [ROW...]

DATA holds birds/ and pcb/. Run it on an otherwise idle machine with at least two cores.
A row may say how many images it takes, as in processes=300.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from timing import show, take_turns

import partwise
from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.data.files import find_images
from partwise.store.onnx.comparison import RANGE_IMAGES

IMAGES = {"start": 1, "int8": 200, "throughput": 200, "processes": 1000}  # of each row
PARTWISE = (sys.executable, "-m", "partwise")
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2")
LOOPBACK = ("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1")

LOADING = f"""
import transformers
backbone = transformers.AutoModel.from_pretrained("{DEFAULT_BACKBONE}")
"""
LINEAR_HEAD = f"""{LOADING}
import sys, numpy, torch
from PIL import Image
head, paths = torch.nn.Linear(backbone.config.hidden_size, 50), sys.argv[1:]
mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
with torch.inference_mode():
    for start in range(0, len(paths), 16):
        photos = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
        photos = numpy.stack([photo.resize((224, 224), Image.BILINEAR) for photo in photos])
        pixels = (torch.from_numpy(photos).permute(0, 3, 1, 2) / 255 - mean) / std
        print(head(backbone(pixels).pooler_output).softmax(1).argmax(1))
"""


def command(*words, **variables):
    # An installed package has its bytecode, so let the first round write it.
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": ""} | variables
    return lambda: subprocess.run(words, env=environment, check=True, capture_output=True)


class Bench:
    def __init__(self, data, folder, rounds):
        self.data, self.folder, self.rounds = data, folder, rounds

    def photos(self, name, count, split="test"):
        """Spread over the classes, and repeated if there are too few."""
        paths = list(find_images([self.data / name / split]))
        return [paths[at] for at in np.linspace(0, len(paths) - 1, count).round().astype(int)]

    def model(self, name):
        if not (folder := self.folder / name).exists():
            partwise.train(self.data / name, folder, device="cpu")
        return folder

    @cached_property
    def file(self):
        if not (path := self.folder / "birds.onnx").exists():
            partwise.load(self.model("birds")).export(path)
        return path

    def quantised(self, name, count):
        """A refusal for the loss of accuracy stops the run."""
        path, data = self.folder / f"{name}-int8.onnx", self.folder / f"{name}-{count}"
        for split, images in (("train", RANGE_IMAGES), ("test", count)):
            for photo in self.photos(name, images, split):
                (folder := data / split / photo.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(photo, folder / photo.name)
        done = partwise.load(self.model(name)).export(path, int8=True, data=data, force=True)
        print(
            f"Accuracy on {done.scored_images} {name}: {done.accuracy:.1%}, and in int8 "
            f"{done.int8_accuracy:.1%}, with {done.labels_changed} labels and "
            f"{done.rejections_changed} rejections changed; aim: within a point",
            flush=True,
        )
        return path

    def start(self, count):
        photos = self.photos("birds", count)
        script, file, folder = take_turns(
            self.rounds,
            command(sys.executable, "-c", LOADING),
            command(*PARTWISE, "predict", self.file, *photos),
            command(*PARTWISE, "predict", self.model("birds"), *photos),
        )
        show("predict from ONNX over loading the backbone", file, script, "aim: at most 0.25")
        show("predict from a folder over loading it", folder, script, "aim: at most 0.3")

    def throughput(self, count):
        if not (small := self.folder / "birds-int8.onnx").exists():
            self.quantised("birds", count)
        programs = [(sys.executable, "-c", LINEAR_HEAD)]
        programs += [(*PARTWISE, "predict", path) for path in (self.file, small)]
        for title, (eager, file, int8) in self.timed(programs, count):
            show(f"Throughput of ONNX over a linear head{title}", eager, file, "aim: 1.3")
            show(f"The same in int8{title}", eager, int8, "aim: 2.5, with VNNI")

    def int8(self, count):
        for name in ("birds", "pcb"):
            self.quantised(name, count)

    def processes(self, count):
        words = ("-m", "partwise", "predict", self.model("birds"))
        programs = [(sys.executable, *words), (*TORCHRUN, *LOOPBACK, *words)]
        for title, (one, two) in self.timed(programs, count, OMP_NUM_THREADS="1"):
            show(f"Two processes over one{title}", one, two, "aim: 1.7, on 1,000 images")

    def timed(self, programs, count, **variables):
        """Each program's seconds on `count` birds, and those less its seconds on one."""
        photos = self.photos("birds", count)
        sides = [
            command(*program, *some, **variables)
            for some in (photos, photos[:1])
            for program in programs
        ]
        whole, start = np.split(take_turns(self.rounds, *sides), 2)
        return (f", on {count} images", whole), (", less start-up", whole - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help=f"ROW or ROW=IMAGES; by default {IMAGES}")
    parser.add_argument("--rounds", type=int, help="by default 3 for start, and otherwise 1")
    parser.add_argument("--keep", type=Path, help="a folder for the models, to use them again")
    options = parser.parse_args()
    rows = dict(row.partition("=")[::2] for row in options.rows) or IMAGES
    if unknown := set(rows) - set(IMAGES):
        parser.error(f"there is no row {min(unknown)}")
    partwise.core.console.log.setLevel("ERROR")
    with tempfile.TemporaryDirectory() as temporary:
        for row, count in rows.items():
            rounds = options.rounds or (3 if row == "start" else 1)
            bench = Bench(options.data, options.keep or Path(temporary), rounds)
            getattr(bench, row)(int(count or IMAGES[row]))


if __name__ == "__main__":
    main()
