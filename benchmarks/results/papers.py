"""The papers' main experiments, as `partwise reproduce` runs them."""

from partwise.reproduce.catalogue import data_for, reproduce
from partwise.reproduce.run import Request

CBC = {  # Each experiment's data, and whether the paper compares it with a baseline.
    "cbc-mnist-10": ("mnist", False),
    "cbc-mnist-9": ("mnist", False),
    "cbc-mnist-8": ("mnist", False),
    "cbc-mnist-identity": ("mnist", True),
    "cbc-mnist-identity-low-margin": ("mnist", False),
    "cbc-mnist-alpha": ("mnist", False),
    "cbc-mnist-uniform": ("mnist", False),
    "cbc-gtsrb": ("gtsrb", True),
    "cbc-cifar10": ("cifar10", False),
}


def cbc(lab):
    for experiment, (name, has_baseline) in CBC.items():
        found = run(experiment, lab.data / name, baseline=has_baseline)
        paper, here = f"{found.paper_accuracy:.2%}", f"{found.accuracy:.2%}"
        if has_baseline:
            paper += f" ({found.paper_baseline_accuracy:.2%})"
            here += f" ({found.baseline_accuracy:.2%})"
        yield {"Experiment": f"`{experiment}`", "Paper": paper, "Here": here}


def run(experiment, data, seed=0, baseline=False):
    source = data_for(experiment, data, seed)
    request = Request(
        source, None, False, {}, seed, force=False, baseline=baseline, full_grid=False
    )
    return reproduce(experiment, request)
