"""Speed, as ratios of two sides that take turns: python benchmarks/speed.py DATA [ROW...]

DATA holds birds/ and mnist/. Run it on an otherwise idle machine.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import torch
import transformers
from PIL import Image
from robustness import split

import partwise
from partwise import cbc
from partwise.cbc.method import CBCMethod
from partwise.cbc.recipes import DEFAULT_BACKBONE
from partwise.data import find_images, open_dataset
from partwise.export.graph import Graph
from partwise.method import Facts, Task, Wishes
from partwise.training.devices import form_team
from partwise.training.loop import fit

ROWS = ("train", "predict", "mnist", "siamese", "onnx", "head", "bfloat16")
BARE_EVERY = 10  # The bare pass times every tenth image, and is scaled.
PAPER_EPOCHS, TIMED_EPOCHS, FAST_EPOCHS = 150, 2, 4
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


def take_turns(rounds, *sides):
    """Each side's seconds in each round."""

    def seconds(side):
        start = time.perf_counter()
        side()
        return time.perf_counter() - start

    return np.array([[seconds(side) for side in sides] for _ in range(rounds)]).T


def show(title, above, below, aim=""):
    ratios = above / below
    print(
        f"{title}: {median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f} in "
        f"{len(ratios)} rounds; {median(above):.3g} s over {median(below):.3g} s) {aim}",
        flush=True,
    )


def read_photos(paths):
    """As a user of the bare backbone would."""
    images = [Image.open(p).convert("RGB").resize((224, 224), Image.BILINEAR) for p in paths]
    return (torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255 - MEAN) / STD


class Bench:
    def __init__(self, data, folder, rounds, long_rounds):
        self.data, self.folder, self.rounds, self.long_rounds = data, folder, rounds, long_rounds
        self.team = form_team("cpu")
        os.environ["PARTWISE_CACHE"] = str(folder / "cache")

    @cached_property
    def backbone(self):
        return transformers.AutoModel.from_pretrained(DEFAULT_BACKBONE).eval()

    @cached_property
    def digits(self):
        return split(open_dataset(self.data / "mnist"), "train")

    def model(self, name, *options):
        if not (self.folder / name).exists():
            self.run_train(name, *options)
        return partwise.load(self.folder / name)

    def run_train(self, name, *options):
        command = [sys.executable, "-m", "partwise", "train", self.data / name, *map(str, options)]
        command += ["--device", "cpu", "--force", "--out", self.folder / name]
        subprocess.run(command, check=True, capture_output=True)

    def train(self):
        paths = list(find_images([self.data / "birds"]))
        batches, backbone = read_photos(paths[::BARE_EVERY]).split(16), self.backbone

        @torch.inference_mode()
        def bare():
            with self.team.mixed_precision():
                for batch in batches:
                    backbone(batch)

        def cold():
            shutil.rmtree(self.folder / "cache", ignore_errors=True)
            self.run_train("birds")

        times = take_turns(self.long_rounds, bare, cold, lambda: self.run_train("birds"))
        scale = len(paths) / sum(map(len, batches))
        show("Cold train over a bare pass", times[1], times[0] * scale, "aim: at most 1.5")
        show("Warm train over cold", times[2], times[1], "aim: at most 0.35")

    def predict(self):
        model, backbone = self.model("birds"), self.backbone
        paths = list(find_images([self.data / "birds/test"]))[::15][:96]
        head = torch.nn.Linear(backbone.config.hidden_size, len(model.classes))

        @torch.inference_mode()
        def linear():
            for start in range(0, len(paths), 16):
                head(backbone(read_photos(paths[start : start + 16])).pooler_output).softmax(1)

        def printed(results):
            return [json.dumps(one.to_dict()) for one in results]

        bare, predicting, explaining = take_turns(
            self.rounds,
            linear,
            lambda: printed(model.predict_each(paths)),
            lambda: printed(model.explain_each(paths, pictures=False)),
        )
        show("Throughput of predict over a linear head", bare, predicting, "aim: 0.95")
        show("Throughput of explain over predict", predicting, explaining, "aim: 0.9")

    def mnist(self):
        digits, (recipe, task) = self.digits, digit_recipe("cbc-mnist-10-paper", TIMED_EPOCHS)
        paper, ours = take_turns(
            self.long_rounds,
            lambda: fit(lambda: CBCMethod().learner(recipe, task), digits, name="Paper", seed=0),
            lambda: self.run_train("mnist", "--epochs", FAST_EPOCHS),
        )
        accuracy = self.model("mnist").info.accuracy
        title = f"The paper's recipe ({TIMED_EPOCHS} epochs, scaled) over ours to {accuracy:.2%}"
        show(title, paper * PAPER_EPOCHS / TIMED_EPOCHS, ours, "aim: 50, to 99.3%")

    def siamese(self):
        some, (recipe, task) = self.digits[:5120], digit_recipe("cbc-mnist-10-paper", 1)
        siamese, cnn = take_turns(
            self.rounds,
            lambda: fit(lambda: CBCMethod().learner(recipe, task), some, name="CBC", seed=0),
            lambda: fit(lambda: CBCMethod().black_box(recipe, task)[1], some, name="CNN", seed=0),
        )
        show("A Siamese epoch over the CNN's", siamese, cnn, "aim: at most 1.2")

    def onnx(self):
        photos = [Image.open(path) for path in list(find_images([self.data / "birds/test"]))[:24]]
        self.compare_runtimes("birds", [np.array(one.convert("RGB"))[None] for one in photos])
        digits = (self.digits[:1000].read() * 255).round().byte().permute(0, 2, 3, 1)
        self.model("mnist", "--epochs", FAST_EPOCHS)
        self.compare_runtimes("mnist", digits.repeat(1, 1, 1, 3).numpy()[:, None])

    def compare_runtimes(self, name, images):
        model = self.model(name)
        session = onnxruntime.InferenceSession(
            model.export(self.folder / f"{name}.onnx", force=True).path
        )
        graph = torch.inference_mode()(Graph(model._contents, model._classifier))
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

    @torch.inference_mode()
    def bfloat16(self):
        images, backbone = read_photos(list(find_images([self.data / "birds"]))[:16]), self.backbone
        mixed = torch.autocast("cpu", torch.bfloat16)(backbone)
        full, half = take_turns(self.rounds, lambda: backbone(images), lambda: mixed(images))
        show("The backbone in float32 over bfloat16", full, half)


def digit_recipe(name, epochs):
    facts, wishes = Facts(60_000, 10, 28, 28, 1), Wishes(name, None, None, {"epochs": epochs})
    task = Task(tuple("0123456789"), (28, 28), (1, 28, 28), pretrained=False)
    return CBCMethod().choose_recipe(facts, wishes), task


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long-rounds", type=int, default=2, help="for train and mnist")
    parser.add_argument("--keep", type=Path, help="a folder for the models, to use them again")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    partwise.console.log.setLevel("ERROR")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        bench = Bench(options.data, folder, options.rounds, options.long_rounds)
        print(f"{bench.team}, {torch.get_num_threads()} threads", flush=True)
        for row in options.rows or ROWS:
            getattr(bench, row)()


if __name__ == "__main__":
    main()
