"""`partwise reproduce`: run one of a paper's experiments, and set our figures beside its own."""

import difflib

from partwise.cbc import experiments as cbc_experiments
from partwise.errors import InputError
from partwise.icaps import experiments as icaps_experiments

Experiment = cbc_experiments.Experiment | icaps_experiments.Experiment

EXPERIMENTS: dict[str, Experiment] = {
    **cbc_experiments.EXPERIMENTS,
    **icaps_experiments.EXPERIMENTS,
}


def experiment_named(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        close = difflib.get_close_matches(name, EXPERIMENTS, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`partwise reproduce` lists them."
        raise InputError(f"There is no experiment '{name}'. {hint}", kind="unknown_experiment")
    return EXPERIMENTS[name]
