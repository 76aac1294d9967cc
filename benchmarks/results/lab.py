"""The data sets and trained models that the tables share, and how their figures are written."""

import csv
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import partwise

SEEDS = (0, 1, 2)
SETS = ("wild", "birds", "pets", "tissue", "malaria", "eurosat", "pcb", "screws", "tiles")


@dataclass(frozen=True)
class Lab:
    data: Path
    models: Path

    def model(self, name, seed=0, data=None, **options):
        """Trained on first use. Without `data`, the default model of the set with that name."""
        folder = self.models / f"{name}-{seed}"
        if not folder.exists():
            partwise.train(data or self.data / name, folder, seed=seed, **options)
        return partwise.load(folder)

    def table(self, name, header, rows):
        """Writes a table of labels beside the models, which remember where their data are."""
        self.models.mkdir(parents=True, exist_ok=True)
        with (path := self.models / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return path

    def images(self, name, split="test"):
        return sorted((self.data / name / split).glob("*/*"))


def mean_percent(shares, digits=1):
    return f"{mean(shares):.{digits}%}"


def with_interval(share, interval):
    return "{:.1%} ({:.0f} to {:.0f})".format(share, *(100 * end for end in interval))


def spread(items, count):
    """About evenly, since folders list one class after another."""
    return items[:: max(1, len(items) // count)][:count]
