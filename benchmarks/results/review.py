"""The review loop: finding wrong labels, choosing what to label next, and noticing drift."""

from statistics import mean

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

import partwise
from partwise.analysis.drift.differences import find_differences
from partwise.analysis.unlabelled import read_images
from partwise.inference.inputs import pending_images
from partwise.model import bundle_of
from partwise.training.diagnostics.appearance import appearance
from partwise.training.diagnostics.profile import Profile
from results.lab import SEEDS

FLIPPED = 0.1
FIRST_LABELS, ROUNDS, EACH_ROUND = 5, 3, 30
BATCH, UNTOUCHED_BATCHES = 50, 100
CHANGES = {
    "At 0.6 of the brightness": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "Blurred by 3 px": lambda image: image.filter(ImageFilter.GaussianBlur(3)),
}


class Study:
    """Trains on other labels of one set, at the view of its default model."""

    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.labels = {str(path): path.parent.name for path in lab.images(name, "train")}
        self.classes = sorted(set(self.labels.values()))

    def table(self, labels):
        rows = [(path, label, "train") for path, label in labels.items()]
        rows += [(path, path.parent.name, "test") for path in self.lab.images(self.name)]
        return self.lab.table(f"{self.name}-relabelled", ("path", "label", "split"), rows)

    def train(self, table, seed, **options):
        view = self.lab.model(self.name).info.view
        options |= {"backbone": view.backbone, "image_size": view.image_size}
        settings = {"depth": view.depth, "test_boxes": False}  # Boxes change no label.
        return partwise.train(table, seed=seed, settings=settings, report=False, **options)

    def flip_and_correct(self, seed):
        """The share of the flipped labels that is found, and the accuracy before and after."""
        generator = np.random.default_rng(seed)
        paths = generator.permutation(list(self.labels)).tolist()
        flipped = {
            path: generator.choice([name for name in self.classes if name != self.labels[path]])
            for path in paths[: round(FLIPPED * len(paths))]
        }
        misled = self.train(table := self.table(self.labels | flipped), seed)
        seen = {x.path: self.labels[x.path] for x in misled.review(limit=len(flipped)).items}
        corrected = self.train(table, seed, corrections=seen)
        return mean(x in seen for x in flipped), misled.info.accuracy, corrected.info.accuracy

    def learning_curves(self, seed):
        """The accuracy after each round, when `review` chooses and when chance does."""
        generator = np.random.default_rng(seed)
        paths = generator.permutation(list(self.labels)).tolist()
        by_class = ([path for path in paths if self.labels[path] == x] for x in self.classes)
        first = {path: self.labels[path] for some in by_class for path in some[:FIRST_LABELS]}
        start = self.train(table := self.table(first), seed)
        for by_review in (True, False):
            model, curve = start, [start.info.accuracy]
            pool = generator.permutation([path for path in paths if path not in first]).tolist()
            for _ in range(ROUNDS):
                chosen = pool[:EACH_ROUND]
                if by_review:
                    chosen = [item.path for item in model.review(pool, limit=EACH_ROUND).items]
                pool = [path for path in pool if path not in chosen]
                labels = {path: self.labels[path] for path in chosen}
                model = partwise.train(
                    table, seed=seed, from_model=model, corrections=labels, report=False
                )
                curve.append(model.info.accuracy)
            yield curve


def wrong_labels(lab):
    columns = ("Found", "Accuracy with them", "Once those found are corrected")
    for name in ("pets", "eurosat"):
        shares = zip(columns, Study(lab, name).flip_and_correct(seed=0), strict=True)
        yield {"Data": name} | {column: f"{share:.1%}" for column, share in shares}


def next_labels(lab):
    study = Study(lab, "eurosat")
    curves = np.mean([list(study.learning_curves(seed)) for seed in SEEDS], axis=0)
    first = FIRST_LABELS * len(study.classes)
    for title, curve in zip(("Chosen by `review`", "Chosen at random"), curves, strict=True):
        yield {"Labels": title} | {
            str(first + done * EACH_ROUND): f"{accuracy:.1%}" for done, accuracy in enumerate(curve)
        }


def drift(lab):
    for name in ("pets", "tissue"):
        model, paths = lab.model(name), list(map(str, lab.images(name)))
        chosen = np.random.default_rng(0).permutation(paths)[:BATCH]
        batch, row = [Image.open(path).convert("RGB") for path in chosen], {"Data": name}
        for title, change in CHANGES.items():
            causes = model.drift(list(map(change, batch))).causes
            row[title] = ", ".join(f"`{cause.kind}`" for cause in causes)
        flagged = sum(untouched_batches(model, paths))
        yield row | {"Untouched batches with a cause": f"{flagged} of {UNTOUCHED_BATCHES}"}


def untouched_batches(model, paths):
    """Whether each random batch differs from the training images. Each image is read once."""
    bundle, generator = bundle_of(model), np.random.default_rng(0)
    pending = pending_images(paths, bundle.engine.reduce_above)
    read = read_images(bundle, pending, bundle.processes, skip_bad=False, describe=appearance)
    training = Profile.from_tensors(bundle.history.profile)
    for _ in range(UNTOUCHED_BATCHES):
        rows = generator.permutation(len(paths))[:BATCH]
        batch = Profile.of_batch(bundle.decision, read.described[rows], read.outputs[rows], BATCH)
        yield bool(find_differences(training, batch, model.classes))
