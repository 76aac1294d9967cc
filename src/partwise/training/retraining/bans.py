"""Keeping a banned shortcut useless as the data grow."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from partwise.core.examples import Examples
from partwise.training.history import Paste


def extended(pastes: Sequence[Paste], examples: Examples, is_new: np.ndarray) -> list[Paste]:
    """New images of the other classes get each shortcut as often as the old ones did."""
    label_of = dict(zip(examples.rows.tolist(), examples.labels.tolist(), strict=True))
    by_owner: dict[int, dict[int, list[Paste]]] = defaultdict(lambda: defaultdict(list))
    for paste in pastes:
        by_owner[label_of[paste.donor]][paste.target].append(paste)
    added = []
    for owner, by_target in by_owner.items():
        models, others = list(by_target.values()), examples[examples.labels != owner]
        rate = len(models) / max(1, len(others[~is_new[others.rows]]))
        new = others[is_new[others.rows]]
        for label in new.labels.unique().tolist():
            own = new.of_class(label)
            for row in own.sample(round(rate * len(own))).rows.tolist():
                model = models[int(torch.randint(len(models), ()))]
                added += [paste._replace(target=row) for paste in model]
    return [*pastes, *added]
