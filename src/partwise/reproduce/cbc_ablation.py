"""The ablation of Sec. E.2.2: which settings make components recognisable?

The paper had people rate the components. Here their likeness to training images stands in.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import torch
import torch.nn.functional as F
from scipy import stats
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.figures import ImageGrid, Table, Tile
from partwise.core.intervals import CONFIDENCE
from partwise.core.results import Result
from partwise.core.wording import percent, setting_text
from partwise.report.pages import render
from partwise.reproduce.run import precise

Settings = dict[str, Any]
Effect = Literal["worse", "no clear change", "better"]

IMAGES_PER_CLASS = 1000
STANDARD = "standard"
NON_STANDARD: Settings = {"activation": "relu", "unit_filters": False, "batch_norm": True}

# The first choice of each switch is the standard setting.
_SWITCHES: tuple[tuple[Settings, ...], ...] = (
    ({}, {"activation": "relu"}),
    ({}, {"unit_filters": False}),
    ({}, {"batch_norm": True}),
    ({}, {"detection": "squared-cosine"}),
    ({}, {"loss": "elu"}, *({"margins": (margin,)} for margin in (0.1, 0.5, 0.7, 0.9))),
)
# What the paper found each to do to the components.
_PAPER: tuple[tuple[Settings, Effect], ...] = (
    (NON_STANDARD, "worse"),
    ({"unit_filters": False}, "worse"),
    ({"activation": "relu"}, "worse"),
    ({"batch_norm": True}, "worse"),
    ({"margins": (0.9,)}, "worse"),
    ({"detection": "squared-cosine"}, "no clear change"),
    ({"loss": "elu"}, "no clear change"),
)


@dataclass(frozen=True)
class CBCVariant(Result):
    """One cell of the grid. Its figures are None if training diverged.

    `likeness` is also None unless the components are pictures of the images' size.
    """

    settings: str
    accuracy: float | None
    mean_gap: float | None
    likeness: float | None = None


@dataclass(frozen=True)
class AblationFinding(Result):
    """A variant's likeness less the standard setting's, with its 95% interval over the classes."""

    settings: str
    change: float
    margin_of_error: float
    paper: Effect
    here: Effect


def variants(*, full_grid: bool) -> list[Settings]:
    """The standard setting first, then one switch at a time and the non-standard one, or all 96."""
    grid = [{k: v for choice in row for k, v in choice.items()} for row in product(*_SWITCHES)]
    return grid if full_grid else [*(cell for cell in grid if len(cell) <= 1), NON_STANDARD]


def title(settings: Settings) -> str:
    return " ".join(f"{k}={setting_text(v)}" for k, v in settings.items()) or STANDARD


def likeness(pictures: Tensor, examples: Examples) -> Tensor:
    """For each class, the highest correlation of any of the pictures with one of its images."""
    units = _centred(pictures)
    by_class = (examples.of_class(label)[:IMAGES_PER_CLASS].read() for label in examples.classes())
    return torch.stack([(_centred(images) @ units.T).max() for images in by_class])


def findings(likenesses: Mapping[str, Tensor]) -> Iterator[AblationFinding]:
    """The paper's findings, tested on each variant's `likeness` by title."""
    for settings, paper in _PAPER:
        if {STANDARD, title(settings)} <= likenesses.keys():
            changes = (likenesses[title(settings)] - likenesses[STANDARD]).numpy()
            quantile = stats.t.ppf((1 + CONFIDENCE) / 2, len(changes) - 1)
            change, error = float(changes.mean()), float(quantile * stats.sem(changes))
            here: Effect = (
                "worse" if change < -error else "better" if change > error else "no clear change"
            )
            yield AblationFinding(title(settings), change, error, paper, here)


def tables(grid: Sequence[CBCVariant], found: Sequence[AblationFinding]) -> Iterator[Table]:
    yield Table(
        "The variants",
        "The gap is the mean on right answers. Likeness is the highest correlation of a component "
        "with a training image of a class, averaged over the classes.",
        ("variant", "accuracy", "gap", "likeness"),
        [(v.settings, precise(v.accuracy), figure(v.mean_gap), figure(v.likeness)) for v in grid],
    )
    if found:
        yield Table(
            "The paper's findings",
            "What each variant does to the components. The paper had people rate them. Here a "
            "change in likeness is clear if its 95% interval over the classes excludes 0.",
            ("against the standard", "likeness", "here", "paper"),
            [
                (f.settings, f"{f.change:+.2f} ± {f.margin_of_error:.2f}", f.here, f.paper)
                for f in found
            ],
        )


def page(
    grid: Sequence[CBCVariant], found: Sequence[AblationFinding], pictures: Mapping[str, Tensor]
) -> str:
    rows = [(name, [*map(Tile, components.numpy())]) for name, components in pictures.items()]
    columns = [""] * max((len(tiles) for _, tiles in rows), default=0)
    components = ImageGrid("The components", "One row for each variant.", columns, rows)
    shown = [*([components] if rows else []), *tables(grid, found)]
    return render("reproduce/ablation.html", shown=shown)


def figure(value: float | None) -> str:
    return percent(None) if value is None else f"{value:#.2g}"


def _centred(pictures: Tensor) -> Tensor:
    values = pictures.flatten(1)
    return F.normalize(values - values.mean(1, keepdim=True))
