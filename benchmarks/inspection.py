"""The figures of docs/inspection.md: python benchmarks/inspection.py DATA [ROW...]

DATA holds screws/, pcb/, tiles/, fabric/ and masks/. A model is tested on the good parts of the
test split, and on every defect of both splits that it didn't train on. The row `speed` needs an
otherwise idle machine.
"""

import argparse
import csv
import os
import random
import shutil
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image
from speed import MEAN, STD, show, take_turns

import partwise
from partwise.analysis.audit.boxes import Boxed, top_boxes
from partwise.analysis.audit.pointing import aim
from partwise.backbones.background import shared_background
from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.data.decoding import decode
from partwise.data.sources import open_dataset
from partwise.data.spec import DataRequest
from partwise.model import bundle_of
from partwise.training.devices import join_processes

ROWS = ("good", "forty", "five", "masks", "all", "speed")
NORMAL = {"screws": "good", "pcb": "good", "tiles": "free", "fabric": "good"}
FEW = 5
STRONGEST = 10  # the test defects on which a component's boxes are judged
QUICK = {"settings": {"test_boxes": False}, "report": False}  # Neither changes a label.


class Part(NamedTuple):
    path: Path
    label: str
    group: str = ""


class Images:
    """One data set. When `tuning`, a third of its good training parts stand in for the test."""

    def __init__(self, data, name, tuning):
        self.name, self.normal, self.masks, root = (
            name,
            NORMAL[name],
            data / "masks" / name,
            data / name,
        )
        listed = open_dataset(root / "train.csv" if name == "tiles" else root / "train")
        groups = [""] * len(listed) if listed.groups is None else listed.groups
        training = [
            Part(Path(listed.images.name(row)), listed.label_of(row), groups[row])
            for row in range(len(listed))
        ]
        self.good = [part for part in training if part.label == self.normal]
        self.defects = [part for part in training if part.label != self.normal]
        self.test = [Part(path, path.parent.name) for path in sorted(root.glob("test/*/*"))]
        if tuning:
            units = sorted({part.group or str(part.path) for part in self.good})
            held = random.Random(0).sample(units, len(units) // 3)
            self.test = [part for part in self.good if (part.group or str(part.path)) in held]
            self.good = [part for part in self.good if part not in self.test]

    def mask_of(self, part):
        path = self.masks / part.label / f"{part.path.stem}.png"
        return path if path.exists() and Image.open(path).getbbox() else ""


class Bench:
    def __init__(self, given, folder):
        self.data, self.folder, self.given = given.data.resolve(), folder, given

    def good(self):
        for images in self.sets("screws", "pcb", "tiles"):
            runs = (self.run(images, images.good, [], seed) for seed in self.seeds(3))
            report(f"{images.name}, good only", runs)

    def forty(self):
        for images in self.sets("screws"):
            runs = (self.run(images, drawn(images.good, 40, n), [], n) for n in self.seeds(5))
            report(f"40 good {images.name}", runs)

    def five(self):
        for images in self.sets("screws", "pcb"):
            draws = ((drawn(images.defects, FEW, n), n) for n in self.seeds(5))
            report(f"{images.name}, 5 defects", (self.run(images, images.good, *d) for d in draws))

    def masks(self):
        for images in self.sets("fabric"):
            marked = list(filter(images.mask_of, images.defects))
            for masks in (True, False):
                draws = ((drawn(marked, FEW, n), n, masks) for n in self.seeds(5))
                title = f"{images.name}, 5 defects {'with' if masks else 'without'} masks"
                report(title, (self.run(images, images.good, *draw) for draw in draws))

    def all(self):
        for images in self.sets("screws", "pcb"):
            runs = (self.run(images, images.good, images.defects, n) for n in self.seeds(1))
            report(f"{images.name}, all defects", runs)

    def speed(self):
        os.environ["PARTWISE_CACHE"] = str(cache := self.folder / "cache")
        good = self.data / "screws/train/good"
        paths, backbone = (
            sorted(good.iterdir()),
            transformers.AutoModel.from_pretrained(DEFAULT_BACKBONE),
        )
        sample = paths[::10]

        @torch.inference_mode()
        @torch.autocast("cpu", torch.bfloat16, enabled=join_processes("cpu").bfloat16)
        def bare():
            for path in sample:
                image = Image.open(path).convert("RGB").resize((448, 448), Image.BILINEAR)
                backbone((torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255 - MEAN) / STD)

        def cold():
            shutil.rmtree(cache, ignore_errors=True)
            partwise.train(good, self.folder / "good", force=True)

        one_pass, training = take_turns(1, bare, cold)
        whole = one_pass * len(paths) / len(sample)
        show("Cold training on good parts over a bare pass", training, whole)
        model = partwise.load(self.folder / "good")
        engine = model._engine

        def no_bank():
            for path in sample:
                pixels = engine.prepare(None, decode(path), None).pixels[None]
                engine.networks.backbone({"pixels": pixels}, engine.precision)

        model.predict(sample)  # The first call compiles.
        without, with_bank = take_turns(3, no_bank, lambda: model.predict(sample))
        show("Prediction with the bank over without", with_bank, without)

    def sets(self, *names):
        return [
            Images(self.data, name, self.given.tuning) for name in names if name in self.given.sets
        ]

    def seeds(self, count):
        return self.given.seeds or range(count)

    def run(self, images, good, defects, seed, masks=False):
        test = images.test + [part for part in images.defects if part not in defects]
        rows = [(*part, "train", images.mask_of(part) if masks else "") for part in good + defects]
        rows += [(part.path, part.label, "", "test", images.mask_of(part)) for part in test]
        with (table := self.folder / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label", "group", "split", "mask"), *rows])
        name = f"{images.name}-{len(good)}-{len(defects)}-{seed}{'-masks' * masks}"
        out = self.given.out and self.given.out / name
        model = partwise.train(table, out, normal=images.normal, seed=seed, tile=False, **QUICK)
        detection = model.info.detection
        shares = {"found": detection.found.share, "false_alarms": detection.false_alarms.share}
        figures = {"auroc": detection.auroc, **shares}
        return figures | (boxes(model, table) if len(defects) == FEW else {})


def drawn(parts, count, seed):
    return random.Random(seed).sample(parts, count)


@torch.no_grad()
def boxes(model, table):
    """How often the top box is on the mask, and how many components lie on the background.

    That is a plain backdrop or, where there are masks, all that they leave unmarked.
    """
    bundle = bundle_of(model)
    classifier, cells = bundle.engine.classifier, bundle.config.input_shape[1:]
    with bundle.encoded(DataRequest(table, needs_marks=True)) as data:
        defects, marks = data.unseen[~data.unseen.has(bundle.decision.normal)], data.dataset.marks
        figures = {}
        if marks and (marked := defects[np.array([bool(marks[row]) for row in defects.rows])]):
            defects, subjects = marked, [marks[row].draw() for row in marked.rows]
            found = zip(top_boxes(classifier, bundle.decision, defects), subjects, strict=True)
            hits = [
                (b.label != bundle.decision.normal, aim(b, m, cells).overlaps) for b, m in found
            ]
            figures["top_box"] = mean(hit for is_flagged, hit in hits if is_flagged)
            figures["top_box_of_all"] = mean(map(all, hits))
        elif (backdrop := shared_background(defects, cells)) is not None:
            subjects = ~backdrop.numpy()
        else:
            return {}
        values, regions = defects.collect(8, lambda batch: classifier.locate(batch.read()))

    def is_on_subject(image, component):
        boxed = Boxed(0, 0, 0, np.zeros(0), [regions[image, component].tolist()])
        return aim(boxed, subjects[image], cells).overlaps

    strongest = enumerate(values.topk(STRONGEST, 0).indices.T.tolist())
    shares = [mean(is_on_subject(image, k) for image in images) for k, images in strongest]
    return figures | {"components": len(shares), "on_background": sum(s < 0.5 for s in shares)}


def report(title, runs):
    def line(label, values):
        print(f"{label}: " + ", ".join(f"{k} {v:.3f}" for k, v in values.items()), flush=True)

    done = []
    for run in runs:
        done.append(run)
        line(f"{title}, run {len(done)}", run)
    line(f"{title}, mean", {key: mean(run[key] for run in done) for key in done[0]})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--sets", nargs="+", choices=NORMAL, default=list(NORMAL))
    parser.add_argument("--tuning", action="store_true", help="read no image of a test split")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the models")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for row in given.rows or ROWS:
            getattr(Bench(given, Path(folder)), row)()


if __name__ == "__main__":
    main()
