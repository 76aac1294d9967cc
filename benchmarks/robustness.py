"""Tables 1 and 2 of the CBC paper: python benchmarks/robustness.py MNIST NAME... [--golden FILE]

CBC-0 and the CNNs train as the default model does, for `--epochs`. With `--paper-schedule` a CNN
trains as in Sec. E.1 instead, and is attacked after each of several `--epochs`.
"""

import argparse
import copy
import json
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from golden import open_golden
from torch import nn

import partwise
from partwise import cbc
from partwise.analysis.attack import robustness
from partwise.analysis.attack.attacks import NORMS
from partwise.core.augmentation import jitter
from partwise.core.examples import Examples
from partwise.core.learner import Stage
from partwise.core.outputs import Outputs
from partwise.data.sources import open_dataset
from partwise.decision.single_label import SingleLabel
from partwise.methods.cbc.nn.network import projection
from partwise.reproduce.cbc_ablation import NON_STANDARD
from partwise.training.devices import join_processes
from partwise.training.loop import fit, score

HELD_OUT = 1200  # for the plateau schedule


class CNN:
    """Sec. E.2.4: a CBC's extractor, then 512 units, dropout and 10 units."""

    def __init__(self, options, report):
        self.options, self.report = options, report
        switches = NON_STANDARD if options.name == "cnn-0" else {}
        extractor = cbc.ConvExtractor(width=options.width, pool_first=True, **switches)
        activation = nn.ReLU() if switches else nn.SiLU()
        head = [nn.Flatten(), nn.LazyLinear(512), activation, nn.Dropout(), nn.Linear(512, 10)]
        self.network = nn.Sequential(extractor, *head)

    def start(self, examples):
        self.network(examples[:2].read())

    def stages(self, _examples):
        epochs, as_paper = self.options.epochs, self.options.paper_schedule

        def augment(images, _epoch):
            return jitter(images, shift=2, rotation=15 if as_paper else 10, flip=False)

        def after_epoch(epoch):
            if epoch + 1 in epochs:
                self.report(copy.deepcopy(self.network), epochs=epoch + 1)

        stage = Stage(
            epochs=max(epochs),
            batch_size=128 if as_paper else 64,
            optimizer=torch.optim.Adam(self.network.parameters(), 0.003, fused=True),
            schedule="plateau" if as_paper else "one-cycle",
            loss=F.cross_entropy,
            augment=augment,
            after_step=projection(self.network),
            after_epoch=after_epoch,
            mixed_precision=as_paper,
        )
        return [stage]


def split(dataset, name):
    rows = dataset.rows(name)
    pixels = np.stack([dataset.images.read(row).pixels for row in rows])
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    labels = torch.from_numpy(dataset.labels[rows])
    return Examples(images, images, nn.Identity(), np.arange(len(rows)), labels)


def print_tables(options, test, network, **notes):
    network.requires_grad_(False)
    clean = score(network, test, "Testing")
    right = clean.argmax(1) == test.labels
    torch.manual_seed(0)
    images, labels = test[: options.images].read(), test.labels[: options.images]
    victim = robustness.plain_victim(network, images)
    outcomes = robustness.attack_all(options.attacks, victim, images, labels, 1.0)
    notes["accuracy"] = float(right.float().mean())
    notes["attacks"] = [row.to_dict() for row in robustness.table_one(outcomes)]
    if options.name == "golden":  # The paper's thresholds suit only its own model.
        adversarial = torch.cat([network(one.images[one.fooled]) for one in outcomes.values()])
        groups = (clean[right], clean[~right], adversarial)
        decision = SingleLabel(classes=tuple("0123456789"))  # with the paper's thresholds
        outputs = [Outputs(scores.numpy(), np.zeros(len(scores))) for scores in groups]
        notes["rules"] = [row.to_dict() for row in robustness.table_two(decision, outputs)]
    print(json.dumps(notes), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("names", nargs="+", help="golden, cbc-0, cnn-0, cnn-4, or a model's folder")
    parser.add_argument("--golden")
    parser.add_argument("--epochs", type=int, nargs="+", default=[3])
    parser.add_argument("--width", type=float, default=0.5)
    parser.add_argument("--paper-schedule", action="store_true")
    parser.add_argument("--attacks", nargs="+", choices=NORMS, default=list(NORMS))
    parser.add_argument("--images", type=int, default=200)
    options = parser.parse_args()
    dataset = open_dataset(options.data)
    for name in options.names:
        print(name)
        attack(argparse.Namespace(name=name, **vars(options)), dataset)


def attack(options, dataset):
    report = partial(print_tables, options, split(dataset, "test"))

    if options.name == "golden":
        report(open_golden(options.golden)[0].fold())
    elif options.name == "cbc-0":
        settings = NON_STANDARD | {"learning_rate": 0.003, "width": options.width}
        report(partwise.train(options.data, epochs=max(options.epochs), settings=settings).module)
    elif options.name in ("cnn-0", "cnn-4"):
        training, held_out = split(dataset, "train"), HELD_OUT if options.paper_schedule else 0
        fit(
            lambda: CNN(options, report),
            training[held_out:],
            watched=training[:held_out],
            title="CNN",
            seed=(0, "CNN"),
            processes=join_processes("cpu", distributed=False),
        )
    else:
        report(partwise.load(options.name).module)


if __name__ == "__main__":
    main()
