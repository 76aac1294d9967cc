"""The experiments of both papers, by name."""

import difflib
from pathlib import Path

from partwise.core.errors import InputError, bad_setting
from partwise.core.wording import argument
from partwise.data.sources import Source
from partwise.reproduce import cbc, datasets, icaps
from partwise.reproduce.run import Experiment, Reproduction, Request

EXPERIMENTS: dict[str, Experiment] = {**cbc.EXPERIMENTS, **icaps.EXPERIMENTS}


def data_for(name: str, data: Path | None, seed: int) -> Source:
    if name not in EXPERIMENTS:
        close = difflib.get_close_matches(name, EXPERIMENTS, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`partwise reproduce` lists them."
        raise InputError(f"There is no experiment '{name}'. {hint}", kind="unknown_experiment")
    wanted = EXPERIMENTS[name].data
    if wanted == icaps.GENERATED:
        if data is not None:
            raise bad_setting(f"{name} draws its own images. Leave out {argument('data')}.")
        return datasets.list_faces(seed)
    if data is None:
        needed = "labelled images" if wanted == "any" else f"a copy of {wanted}"
        raise InputError(f"{name} needs {argument('data')}, with {needed}.", kind="no_images")
    return datasets.list_odd_or_even(data) if name == icaps.PARITY else data


def reproduce(name: str, request: Request) -> Reproduction:
    if request.full_grid and name != cbc.ABLATION:
        raise bad_setting(f"{argument('full_grid', True)} applies only to {cbc.ABLATION}.")
    if name in cbc.EXPERIMENTS:
        return cbc.run(cbc.EXPERIMENTS[name], request)
    return icaps.run(icaps.EXPERIMENTS[name], request)
