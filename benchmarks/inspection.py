"""The figures of docs/inspection.md: python benchmarks/inspection.py DATA [ROW...]

DATA holds screws/, pcb/, tiles/ and masks/. The row `speed` needs an otherwise idle machine.
"""

import argparse
import csv
import os
import random
import re
import shutil
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import torch
import transformers
from PIL import Image
from speed import MEAN, STD, show, take_turns

import partwise
from partwise.analysis.audit.boxes import top_boxes
from partwise.analysis.audit.pointing import aim
from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.data.decoding import decode
from partwise.data.sources import open_dataset
from partwise.data.spec import DataRequest
from partwise.model import bundle_of
from partwise.training.devices import join_processes

ROWS = ("good", "three", "unseen", "all", "speed")
NORMAL = {"screws": "good", "pcb": "good", "tiles": "free"}
DRAWS = 5
QUICK = {"settings": {"test_boxes": False}, "report": False}  # Neither changes a label.


class Bench:
    def __init__(self, data, folder, seeds, sets, plain):
        self.data, self.folder, self.seeds, self.sets, self.plain = data, folder, seeds, sets, plain

    def good(self):
        for name in self.sets:
            report(f"{name}, good only", (self.good_only(name, seed) for seed in self.seeds))

    def three(self):
        for name in self.with_one_defect_class():
            draws = (random.Random(n).sample(self.defects(name), 3) for n in range(DRAWS))
            models = (self.train(name, defects, seed) for seed, defects in enumerate(draws))
            report(f"{name}, 3 defects", map(figures, models))

    def unseen(self):
        for kind in sorted(set(map(kind_of, self.defects("screws")))):
            report(f"screws without {kind}", (self.without(kind, seed) for seed in self.seeds))

    def all(self):
        for name in self.with_one_defect_class():
            models = (self.train(name, self.defects(name), seed) for seed in self.seeds)
            report(f"{name}, all defects", map(figures, models))
            report(f"{name}, no normal class", (self.ordinary(name, seed) for seed in self.seeds))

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
        show("Cold training on good parts over a bare pass", training, whole, "aim: at most 1.5")
        model = partwise.load(self.folder / "good")
        engine = bundle_of(model).engine

        @torch.inference_mode()
        def no_bank():
            for path in sample:
                engine.encoder.encode(engine.prepare(None, decode(path), None).pixels[None])

        without, with_bank = take_turns(3, no_bank, lambda: model.predict(sample))
        show("Prediction with the bank over without", with_bank, without, "aim: at most 1.25")

    def with_one_defect_class(self):
        return [name for name in self.sets if name != "tiles"]

    def defects(self, name):
        return sorted((self.data / name / "train/defect").iterdir())

    def table(self, name, defects, relabel=lambda path, label: label):
        """The normal training images, these defects, and the whole test split."""
        root, table = self.data / name, self.folder / "labels.csv"
        listed = open_dataset(root / "train.csv" if name == "tiles" else root / "train")
        groups = [""] * len(listed) if listed.groups is None else listed.groups
        rows = [
            (path, label, "train", groups[row])
            for row in range(len(listed))
            for path, label in [(Path(listed.images.name(row)), listed.classes[listed.labels[row]])]
            if label == NORMAL[name] or path in defects
        ]
        rows += [(p, relabel(p, p.parent.name), "test", "") for p in sorted(root.glob("test/*/*"))]
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label", "split", "group"), *rows])
        return table

    def train(self, name, defects, seed, **labels):
        table = self.table(name, defects, **labels)
        return partwise.train(table, normal=NORMAL[name], seed=seed, **QUICK)

    def good_only(self, name, seed):
        model = self.train(name, [], seed)
        return figures(model) | (self.boxes(model, name) if name == "pcb" else {})

    def boxes(self, model, name):
        bundle, aims = bundle_of(model), []
        request = DataRequest(self.data / name / "test", masks=self.data / "masks" / name)
        with bundle.encoded(request) as data:
            defects = data.unseen[data.unseen.labels != bundle.decision.normal]
            for boxed in top_boxes(bundle.engine.classifier, bundle.decision, defects):
                if boxed.label != bundle.decision.normal:
                    mask = data.dataset.marks[boxed.row].draw()
                    aims.append(aim(boxed, mask, bundle.config.input_shape[1:]))
        return {
            "box_overlaps": mean(one.overlaps for one in aims),
            "centre_near": mean(one.near for one in aims),
        }

    def without(self, kind, seed):
        def relabel(path, label):
            return kind if kind_of(path) == kind else label

        known = [path for path in self.defects("screws") if kind_of(path) != kind]
        model = self.train("screws", known, seed, relabel=relabel)
        found, total = model.info.detection.per_kind[kind]
        as_unusual = model.metrics.per_class["unusual"].sensitivity
        return figures(model) | {"flagged": found / total, "as_unusual": as_unusual}

    def ordinary(self, name, seed):
        if self.plain and (kept := self.plain / f"{name}-{seed}").exists():
            model = partwise.load(kept)
        else:
            model = partwise.train(self.data / name, seed=seed, **QUICK)
        return {"auroc": model.metrics.per_class["defect"].auroc, "accuracy": model.info.accuracy}


def kind_of(path):
    return re.sub(r"[0-9]+$", "", path.stem)


def figures(model):
    detection = model.info.detection
    shares = {"found": detection.found.share, "false_alarms": detection.false_alarms.share}
    return {"auroc": detection.auroc, **shares, "accuracy": model.info.accuracy}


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
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", choices=NORMAL, default=list(NORMAL))
    parser.add_argument("--plain", type=Path, help="the models that accuracy.py kept with --out")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(given.data.resolve(), Path(folder), given.seeds, given.sets, given.plain)
        for row in given.rows or ROWS:
            getattr(bench, row)()


if __name__ == "__main__":
    main()
