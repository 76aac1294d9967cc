"""The review loop's figures: python benchmarks/review.py ROW... --data DATA... [--seeds 0 1 2]

    flips    flip 10% of the labels, find them with `review`, and correct those found
    rounds   from 5 labels a class, five rounds of 20 chosen by `review`, and at random
    from     go on from a model with 5% more images
    class    go on from a model with one more class
    speed    `from` as whole commands, against training afresh; needs an idle machine
    drift    50 darker or blurred test images, and batches of untouched ones

Each DATA has a test split. A default run with the first seed chooses the view for all the others.
"""

import argparse
import csv
import logging
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

import partwise
from partwise.analysis.drift.differences import find_differences
from partwise.analysis.unlabelled import read_images
from partwise.data.sources import open_dataset
from partwise.inference.inputs import pending_images
from partwise.model import bundle_of
from partwise.training.diagnostics.appearance import appearance
from partwise.training.diagnostics.profile import Profile

FLIPPED, FIRST_LABELS, ROUNDS, EACH_ROUND, MORE = 0.1, 5, 5, 20, 0.05
BATCH, UNTOUCHED_BATCHES = 50, 100


class Study:
    """One data set. Each method that a row names gives one seed's figures."""

    def __init__(self, data, scratch, first_seed, models, image_size):
        dataset = open_dataset(data.resolve())
        self.name, self.data, self.scratch, self.models = data.name, data, scratch, models
        self.classes, self.first_seed, self.image_size = dataset.classes, first_seed, image_size
        self.train, self.test = (
            {dataset.images.name(row): dataset.classes[dataset.labels[row]] for row in rows}
            for rows in (dataset.rows("train").tolist(), dataset.rows("test").tolist())
        )
        self.clean = cache(self._clean)

    def flips(self, seed):
        generator = np.random.default_rng(seed)
        wrong = generator.permutation(list(self.train))[: round(FLIPPED * len(self.train))].tolist()
        others = {path: [c for c in self.classes if c != self.train[path]] for path in wrong}
        table = self.table(self.train | {path: generator.choice(others[path]) for path in wrong})
        misled = self.fit(table, seed)
        looked_at = {
            one.path: self.train[one.path] for one in misled.review(limit=len(wrong)).items
        }
        return {
            "found": np.isin(wrong, list(looked_at)).mean(),
            "clean": self.clean(seed).info.accuracy,
            "flipped": misled.info.accuracy,
            "corrected": self.fit(table, seed, corrections=looked_at).info.accuracy,
        }

    def rounds(self, seed):
        generator = np.random.default_rng(seed)
        shuffled = generator.permutation(list(self.train)).tolist()
        of_class = ([path for path in shuffled if self.train[path] == c] for c in self.classes)
        first = [path for own in of_class for path in own[:FIRST_LABELS]]
        table = self.table({path: self.train[path] for path in first})
        start, curves = self.fit(table, seed), {}
        for way in ("review", "random"):
            model, curves[way] = start, [start.info.accuracy]
            pool = generator.permutation([path for path in shuffled if path not in first]).tolist()
            for _ in range(ROUNDS):
                chosen = pool[:EACH_ROUND]
                if way == "review":
                    chosen = [one.path for one in model.review(pool, limit=EACH_ROUND).items]
                pool = [path for path in pool if path not in chosen]
                labels = {path: self.train[path] for path in chosen}
                model = warm_start(model, table, seed, corrections=labels)
                curves[way].append(model.info.accuracy)
        return curves

    def going_on(self, seed):
        old = self.fit(self.most(seed), seed)
        new = warm_start(old, self.data, seed)
        models = {"afresh": self.clean(seed), "old": old, "from": new}
        return {name: model.info.accuracy for name, model in models.items()}

    def class_added(self, seed):
        old = self.fit(self.table(self.train, without=self.classes[seed % len(self.classes)]), seed)
        new = warm_start(old, self.data, seed)
        before, after = (
            {(p.id, p.name) for p in bundle_of(one).config.parts} for one in (old, new)
        )
        accuracies = {"afresh": self.clean(seed).info.accuracy, "from": new.info.accuracy}
        return accuracies | {"names_kept": len(before & after) / len(before)}

    def speed(self, seed):
        self.fit(self.most(seed), seed, test_boxes=True).save(
            old := self.scratch / "old", force=True
        )
        command = [sys.executable, "-m", "partwise", "train", str(self.data), "--force"]
        command += ["--seed", str(seed), "--out", str(self.scratch / "new")]
        seconds = []
        for more in ([], ["--from", str(old)]):
            started = time.perf_counter()
            subprocess.run([*command, *more], check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
        return {
            "afresh_seconds": seconds[0],
            "from_seconds": seconds[1],
            "ratio": seconds[1] / seconds[0],
        }

    def drift(self, seed):
        model, paths = self.clean(seed), list(self.test)
        # The same images for every seed, so that their features are computed once.
        batch = [
            Image.open(path).convert("RGB")
            for path in np.random.default_rng(0).permutation(paths)[:BATCH]
        ]
        changed = {
            "darker": [ImageEnhance.Brightness(one).enhance(0.6) for one in batch],
            "blurred": [one.filter(ImageFilter.GaussianBlur(3)) for one in batch],
        }
        found = {
            kind: [one.kind for one in model.drift(own).causes] for kind, own in changed.items()
        }
        print(f"  causes: {found}")

        bundle, generator = bundle_of(model), np.random.default_rng(seed)
        pending = pending_images(paths, bundle.engine.reduce_above)
        read = read_images(bundle, pending, bundle.processes, skip_bad=False, describe=appearance)
        training, flagged = Profile.from_tensors(bundle.history.profile), []
        for _ in range(UNTOUCHED_BATCHES):
            rows = generator.permutation(len(paths))[:BATCH]
            batch = Profile.of_batch(
                bundle.decision, read.described[rows], read.outputs[rows], BATCH
            )
            flagged.append(bool(find_differences(training, batch, model.classes)))
        return {kind: kind in own for kind, own in found.items()} | {"untouched": np.mean(flagged)}

    def _clean(self, seed):
        if (kept := self.models / f"{self.name}-{seed}").exists():
            return partwise.load(kept)
        if seed == self.first_seed:
            return partwise.train(self.data, kept, seed=seed)
        return self.fit(self.data, seed, out=kept)

    def fit(self, data, seed, test_boxes=False, **options):
        view = self.clean(self.first_seed).info.view
        options |= {"backbone": view.backbone, "image_size": self.image_size or view.image_size}
        settings = {"depth": view.depth, "test_boxes": test_boxes}  # Boxes change no label.
        return partwise.train(data, seed=seed, settings=settings, report=False, **options)

    def most(self, seed):
        kept = np.random.default_rng(seed).permutation(list(self.train))[
            : round(len(self.train) / (1 + MORE))
        ]
        return self.table({path: self.train[path] for path in sorted(kept)})

    def table(self, training, without=None):
        rows = [(path, label, "train") for path, label in training.items()]
        rows += [(path, label, "test") for path, label in self.test.items()]
        with (table := self.scratch / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [("path", "label", "split"), *(r for r in rows if r[1] != without)]
            )
        return table


def warm_start(model, data, seed, **options):
    return partwise.train(data, seed=seed, from_model=model, report=False, **options)


ROWS = {
    "flips": Study.flips,
    "rounds": Study.rounds,
    "from": Study.going_on,
    "class": Study.class_added,
    "speed": Study.speed,
    "drift": Study.drift,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--data", nargs="+", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--models", type=Path, help="keep the clean models here, as DATA-SEED")
    parser.add_argument("--image-size", type=int, help="instead of the view's, to save time")
    options = parser.parse_args()
    logging.getLogger("partwise").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        for data in options.data:
            study = Study(
                data,
                Path(scratch),
                options.seeds[0],
                options.models or Path(scratch),
                options.image_size,
            )
            for row in options.rows:
                runs = []
                for seed in options.seeds:
                    runs.append(ROWS[row](study, seed))
                    show(f"{data.name}, {row}, seed {seed}", runs[-1])
                means = {key: np.mean([one[key] for one in runs], axis=0) for key in runs[0]}
                show(f"{data.name}, {row}, mean", means)


def show(title, figures):
    print(
        f"{title}:", *(f"{key}={np.round(one * 1, 4)}" for key, one in figures.items()), flush=True
    )


if __name__ == "__main__":
    main()
