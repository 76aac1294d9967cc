"""Table 1 of the CBC paper: python benchmarks/robustness.py MNIST NAME [--golden CBC_10.npz]

CBC-0 and the CNNs train as the default model does, at its width, for `--epochs`.
"""

import argparse
import json

import numpy as np
import torch
import torch.nn.functional as F
from golden import open_golden
from torch import nn

import partwise
from partwise import cbc
from partwise.augmentation import jitter
from partwise.data import open_dataset
from partwise.method import Examples, Stage
from partwise.training.loop import fit, score
from partwise.trust import robustness
from partwise.trust.attacks import NORMS

NON_STANDARD = {"activation": "relu", "unit_filters": False, "batch_norm": True}


class CNN:
    """Sec. E.2.4: a CBC's extractor, then 512 units, dropout and 10 units."""

    def __init__(self, epochs, switches):
        self.epochs, self.extractor = (
            epochs,
            cbc.ConvExtractor(width=0.5, pool_first=True, **switches),
        )
        activation = nn.ReLU() if switches else nn.SiLU()
        head = [nn.Flatten(), nn.LazyLinear(512), activation, nn.Dropout(), nn.Linear(512, 10)]
        self.network = nn.Sequential(self.extractor, *head)

    def start(self, examples):
        self.network(examples[:2].read())

    def stages(self, _examples):
        def project():
            for layer in self.extractor:
                getattr(layer, "project_", lambda: None)()

        def augment(images, _epoch):
            return jitter(images, shift=2, rotation=10, flip=False)

        optimizer = torch.optim.Adam(self.network.parameters(), 0.003)
        options = {"augment": augment, "after_step": project}
        return [Stage(self.epochs, 64, optimizer, "one-cycle", F.cross_entropy, **options)]


def split(dataset, name):
    rows = dataset.rows(name)
    pixels = np.stack([dataset.images.read(row).pixels for row in rows])
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    labels = torch.from_numpy(dataset.labels[rows])
    return Examples(images, images, nn.Identity(), np.arange(len(rows)), labels)


def network_named(options, dataset):
    if options.name == "golden":
        return open_golden(options.golden)[0].fold()
    if options.name == "cbc-0":
        settings = NON_STANDARD | {"learning_rate": 0.003}
        return partwise.train(options.data, epochs=options.epochs, settings=settings).module
    if options.name.startswith("cnn"):
        switches = NON_STANDARD if options.name == "cnn-0" else {}
        training = split(dataset, "train")
        return fit(lambda: CNN(options.epochs, switches), training, name="CNN", seed=0).network
    return partwise.load(options.name).module


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("name", help="golden, cbc-0, cnn-0, cnn-4, or a model's folder")
    parser.add_argument("--golden")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--images", type=int, default=200)
    options = parser.parse_args()
    dataset = open_dataset(options.data)
    network, test = network_named(options, dataset).requires_grad_(False), split(dataset, "test")
    accuracy = (score(network, test, "Testing").argmax(1) == test.labels).float().mean()

    torch.manual_seed(0)
    images, labels = test[: options.images].read(), test.labels[: options.images]
    victim = robustness.plain_victim(network, images)
    rows = robustness.table_one(robustness.attack_all(list(NORMS), victim, images, labels, 1.0))
    print(json.dumps({"accuracy": float(accuracy), "attacks": [row.to_dict() for row in rows]}))


if __name__ == "__main__":
    main()
