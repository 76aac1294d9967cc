"""iCaps' concepts on photographs: python benchmarks/concepts.py DATA [SET ...] [--seeds N]

DATA holds coffee/, birds/, pets/ and malaria/. Coffee and birds get two coarse classes, and their
finer labels become extra columns, which training never sees. Each figure is a mean over the seeds.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from partwise.reproduce.catalogue import reproduce
from partwise.reproduce.run import Request

SPLITS = ("train", "test")
STRESSES = ("miner", "rust", "phoma", "cercospora")
BIRD_GROUPS = 5
SETS = ("coffee", *(f"birds-{group}" for group in range(BIRD_GROUPS)), "pets", "malaria")


def healthy_or_stressed(folder):
    for split in SPLITS:
        for row in csv.DictReader((folder / f"{split}.csv").read_text().splitlines()):
            label = "stressed" if any(row[stress] == "1" for stress in STRESSES) else "healthy"
            yield row | {"path": folder / row["path"], "split": split, "label": label}


def two_classes_of_species(folder, group):
    """Every fifth species, dealt to the two classes in turn."""
    species = sorted(path.name for path in (folder / "train").iterdir())[group::BIRD_GROUPS]
    for split in SPLITS:
        for turn, name in enumerate(species):
            for path in sorted((folder / split / name).iterdir()):
                yield {"path": path, "split": split, "label": "ab"[turn % 2], "species": name}


def source(root, name, scratch):
    kind, _, group = name.partition("-")
    if kind not in ("coffee", "birds"):
        return root / kind
    folder = root / kind
    rows = list(
        two_classes_of_species(folder, int(group)) if group else healthy_or_stressed(folder)
    )
    with (table := scratch / f"{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return table


def figures(data, seed):
    request = Request(data, None, False, {}, seed, force=False, baseline=False, full_grid=False)
    found = reproduce("icaps-any", request)
    measures, columns = found.measures, {column.name: column for column in found.measures.columns}
    row = {
        "accuracy": found.accuracy,
        "baseline": max(found.baselines.values()),
        "concepts": measures.concepts,
        "mean correlation": measures.concept_correlation,
        "highest correlation": measures.highest_correlation,
        "variance within classes": measures.variance_within_classes,
    }
    if "species" in columns:
        return row | {"species from c": columns["species"].accuracy_from_concepts}
    if not columns:
        return row
    follows = np.array([columns[stress].correlations_within_classes for stress in STRESSES])
    own = zip(*linear_sum_assignment(follows, maximize=True), strict=True)  # A concept to each.
    return row | {STRESSES[stress]: follows[stress, concept] for stress, concept in own}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory() as scratch:
            data = source(options.data.resolve(), name, Path(scratch))
            rows = [figures(data, seed) for seed in range(options.seeds)]
        means = (f"{key} {np.mean([row.get(key, 0) for row in rows]):.3f}" for key in rows[0])
        print(f"{name}: {', '.join(means)}", flush=True)


if __name__ == "__main__":
    main()
