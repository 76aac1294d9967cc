"""iCaps' concepts on photographs.

Coffee and birds get two coarse classes. Their finer labels become extra columns, which training
never sees, and which the concepts should recover.
"""

import csv
from statistics import mean

import numpy as np
from scipy.optimize import linear_sum_assignment

from results.lab import SEEDS, mean_percent
from results.papers import run

SPLITS = ("train", "test")
STRESSES = ("miner", "rust", "phoma", "cercospora")
BIRD_GROUPS = 5
SETS = ("coffee", *(f"birds-{group}" for group in range(BIRD_GROUPS)), "pets", "malaria")


def photographs(lab):
    for name in SETS:
        runs = [run("icaps-any", source(lab, name), seed) for seed in SEEDS]
        measures = [found.measures for found in runs]
        yield {
            "Data": name,
            "Accuracy": mean_percent(found.accuracy for found in runs),
            "Baseline": mean_percent(max(found.baselines.values()) for found in runs),
            "Concepts": f"{mean(x.concepts for x in measures):.1f}",
            "Correlation": f"{mean(x.concept_correlation for x in measures):.2f}",
            "Within classes": mean_percent((x.variance_within_classes for x in measures), 0),
            "Finer labels": finer_labels([{c.name: c for c in x.columns} for x in measures]),
        }


def finer_labels(columns_of_runs):
    if "species" in columns_of_runs[0]:
        return mean_percent(
            columns["species"].accuracy_from_concepts for columns in columns_of_runs
        )
    if not columns_of_runs[0]:
        return ""
    correlations = np.mean([own_concepts(columns) for columns in columns_of_runs], axis=0)
    return f"{correlations.min():.2f} to {correlations.max():.2f}"


def own_concepts(columns):
    """Each stress's rank correlation with a concept that no other stress may take."""
    follows = np.array([columns[stress].correlations_within_classes for stress in STRESSES])
    return follows[linear_sum_assignment(follows, maximize=True)]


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


def source(lab, name):
    kind, _, group = name.partition("-")
    folder = lab.data / kind
    if kind not in ("coffee", "birds"):
        return folder
    rows = list(
        two_classes_of_species(folder, int(group)) if group else healthy_or_stressed(folder)
    )
    return lab.table(f"concepts-{name}", rows[0], (row.values() for row in rows))
