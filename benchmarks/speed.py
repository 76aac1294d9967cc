"""Speed, as ratios of two sides that take turns: python benchmarks/speed.py DATA [ROW...]

DATA holds birds/, pcb/ and mnist/. Run it on an otherwise idle machine. With --share, the costs
that don't shrink with the images weigh more, so the ratios of training come out too high.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from PIL import Image
from robustness import split
from timing import show, take_turns

import partwise
from partwise import cbc
from partwise.backbones.sizes import DEFAULT_BACKBONE
from partwise.core.method import DataProfile, RecipeOptions, Task
from partwise.data.files import find_images
from partwise.data.sources import open_dataset
from partwise.methods.cbc.method import CBCMethod
from partwise.model import bundle_of
from partwise.store.onnx.conversion import Graph
from partwise.training.devices import join_processes
from partwise.training.loop import fit

ROWS = ("train", "sizes", "predict", "mnist", "siamese", "onnx", "head")
BARE_EVERY = 10  # The bare pass times every tenth image, and is scaled.
PAPER_EPOCHS, TIMED_EPOCHS, FAST_EPOCHS = 150, 2, 4
WHOLE = ("--recipe", "patches")  # No search, and the last block.
SHALLOW = (*WHOLE, "--set", "depth=9")
PREDICTED = 64
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


def read_photos(paths, size=(224, 224)):
    """As a user of the bare backbone would."""
    images = [Image.open(p).convert("RGB").resize(size[::-1], Image.BILINEAR) for p in paths]
    return (torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255 - MEAN) / STD


def copy_share(source, target, share):
    """Of many classes a share, since some costs come with each class. Of few, of their images."""

    def some(folder, share):
        entries = sorted(folder.iterdir())
        return entries[: math.ceil(share * len(entries))]

    by_class = len(some(source / "train", 1)) > 10
    for name in ("train", "test"):
        for folder in some(source / name, share if by_class else 1):
            (copy := target / name / folder.name).mkdir(parents=True, exist_ok=True)
            for image in some(folder, 1 if by_class else share):
                shutil.copy(image, copy)
    return target


class Bench:
    def __init__(self, data, folder, options):
        self.folder, self.rounds, self.long_rounds = folder, options.rounds, options.long_rounds
        self.sets = {name: data / name for name in ("birds", "pcb", "mnist")}
        if options.share < 1:
            for name in ("birds", "pcb"):
                self.sets[name] = copy_share(data / name, folder / "data" / name, options.share)
        self.processes = join_processes("cpu")
        os.environ["PARTWISE_CACHE"] = str(folder / "cache")

    @cached_property
    def backbone(self):
        return transformers.AutoModel.from_pretrained(DEFAULT_BACKBONE).eval()

    @cached_property
    def digits(self):
        return split(open_dataset(self.sets["mnist"]), "train")

    def place(self, name, *options):
        return self.folder / "_".join(map(str, (name, *options)))

    def model(self, *which):
        if not self.place(*which).exists():
            self.run_train(*which)
        return partwise.load(self.place(*which))

    def run_train(self, name, *options):
        command = [sys.executable, "-m", "partwise", "train", self.sets[name], *map(str, options)]
        command += ["--device", "cpu", "--force", "--out", self.place(name, *options)]
        subprocess.run(command, check=True, capture_output=True)

    def run_cold(self, *which):
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        self.run_train(*which)

    def bare_pass(self, name, size=(224, 224)):
        """Seconds for the whole backbone in torch on all of a set's images, already decoded."""
        with self.processes.mixed_precision():
            return self.bare_seconds(self.sets[name], size)

    @torch.inference_mode()
    def bare_seconds(self, folder, size):
        paths = list(find_images([folder]))
        some, backbone = read_photos(paths[::BARE_EVERY], size), self.backbone
        backbone(some[:1])
        taken = take_turns(1, lambda: [backbone(batch) for batch in some.split(16)])
        return taken.item() * len(paths) / len(some)

    def train(self):
        bare = []
        _, cold, warm, searching = take_turns(
            self.long_rounds,
            lambda: bare.append(self.bare_pass("birds")),
            lambda: self.run_cold("birds", *WHOLE),
            lambda: self.run_train("birds", *WHOLE),
            lambda: self.run_cold("birds"),
        )
        show("Cold train with --recipe patches over a bare pass", cold, np.array(bare), "aim: 1.5")
        show("Warm train over cold", warm, cold, "aim: at most 0.35")
        view = self.model("birds").info.view
        show(f"With the search ({view}) over without", searching, cold, "aim: at most 1.3")

    def sizes(self):
        bare = []

        def passes():
            tried = {one.image_size for one in self.model("pcb").info.candidates}
            bare.append(sum(self.bare_pass("pcb", size) for size in tried))

        cold, _ = take_turns(self.long_rounds, lambda: self.run_cold("pcb"), passes)
        title = f"Cold train on pcb ({self.model('pcb').info.view}) over a bare pass at each size"
        show(title, cold, np.array(bare), "aim: at most 1.5")

    def predict(self):
        model, shallow = self.model("birds", *WHOLE), self.model("birds", *SHALLOW)
        paths, backbone = list(find_images([self.sets["birds"] / "test"])), self.backbone
        paths = paths[:: max(1, len(paths) // PREDICTED)][:PREDICTED]
        head = torch.nn.Linear(backbone.config.hidden_size, len(model.classes))

        @torch.inference_mode()
        def linear():
            for start in range(0, len(paths), 16):
                head(backbone(read_photos(paths[start : start + 16])).pooler_output).softmax(1)

        def printed(results):
            return [json.dumps(one.to_dict()) for one in results]

        bare, predicting, explaining, stopping_early = take_turns(
            self.rounds,
            linear,
            lambda: printed(model.predict_each(paths)),
            lambda: printed(model.explain_each(paths, pictures=False)),
            lambda: printed(shallow.predict_each(paths)),
        )
        show("Throughput of predict over a linear head", bare, predicting, "aim: 0.95")
        show("Throughput of explain over predict", predicting, explaining, "aim: 0.9")
        show("Throughput of block 9 over a linear head", bare, stopping_early, "aim: 1.2")

    def mnist(self):
        digits, (recipe, task) = self.digits, digit_recipe("cbc-mnist-10-paper", TIMED_EPOCHS)
        paper, ours = take_turns(
            self.long_rounds,
            lambda: fit(
                lambda: CBCMethod().learner(recipe, task), digits, title="Paper", seed=(0, "Paper")
            ),
            lambda: self.run_train("mnist", "--epochs", FAST_EPOCHS),
        )
        accuracy = self.model("mnist", "--epochs", FAST_EPOCHS).info.accuracy
        title = f"The paper's recipe ({TIMED_EPOCHS} epochs, scaled) over ours to {accuracy:.2%}"
        show(title, paper * PAPER_EPOCHS / TIMED_EPOCHS, ours, "aim: 50, to 99.3%")

    def siamese(self):
        some, (recipe, task) = self.digits[:5120], digit_recipe("cbc-mnist-10-paper", 1)
        siamese, cnn = take_turns(
            self.rounds,
            lambda: fit(
                lambda: CBCMethod().learner(recipe, task), some, title="CBC", seed=(0, "CBC")
            ),
            lambda: fit(
                lambda: CBCMethod().black_box(recipe, task)[1], some, title="CNN", seed=(0, "CNN")
            ),
        )
        show("A Siamese epoch over the CNN's", siamese, cnn, "aim: at most 1.2")

    def onnx(self):
        photos = [
            Image.open(path) for path in list(find_images([self.sets["birds"] / "test"]))[:24]
        ]
        photos = [np.array(one.convert("RGB"))[None] for one in photos]
        self.compare_runtimes("birds", self.model("birds", *WHOLE), photos)
        digits = (self.digits[:1000].read() * 255).round().byte().permute(0, 2, 3, 1)
        model = self.model("mnist", "--epochs", FAST_EPOCHS)
        self.compare_runtimes("mnist", model, digits.repeat(1, 1, 1, 3).numpy()[:, None])

    def compare_runtimes(self, name, model, images):
        session = onnxruntime.InferenceSession(
            model.export(self.folder / f"{name}.onnx", force=True).path
        )
        graph = torch.inference_mode()(Graph(bundle_of(model), None))
        eager, exported = take_turns(
            self.rounds,
            lambda: [graph(torch.from_numpy(image)) for image in images],
            lambda: [session.run(None, {"image": image}) for image in images],
        )
        show(f"Eager PyTorch over ONNX Runtime, {name}", eager, exported, "aim: 1.5")

    @torch.inference_mode()
    def head(self):
        resnet = transformers.ResNetModel(transformers.ResNetConfig()).eval()
        components = cbc.Components(torch.rand(5000, 2048, 2, 2), space="feature")
        layers = (torch.nn.Identity(), components, cbc.CosineDetection(), cbc.Reasoning(1000, 5000))
        folded, images = cbc.CBC(*layers, pooling="global").fold(), torch.rand(16, 3, 224, 224)
        features = resnet(images).last_hidden_state
        bare, head = take_turns(self.rounds, lambda: resnet(images), lambda: folded(features))
        show("The folded head at ImageNet's size over ResNet-50", head, bare)


def digit_recipe(name, epochs):
    facts, wishes = (
        DataProfile(60_000, 10, 28, 28, 1),
        RecipeOptions(name, None, None, {"epochs": epochs}),
    )
    task = Task(tuple("0123456789"), (28, 28), (1, 28, 28), pretrained=False)
    return CBCMethod().choose_recipe(facts, wishes), task


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long-rounds", type=int, default=2, help="for train, sizes and mnist")
    parser.add_argument("--share", type=float, default=1, help="of birds and pcb to use")
    parser.add_argument("--keep", type=Path, help="a folder for the models, to use them again")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    partwise.core.console.log.setLevel("ERROR")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        bench = Bench(options.data, folder, options)
        print(f"{bench.processes}, {torch.get_num_threads()} threads", flush=True)
        for row in options.rows or ROWS:
            getattr(bench, row)()


if __name__ == "__main__":
    main()
