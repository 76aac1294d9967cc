"""What all experiments share: their description, the options of a run, and its result."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from partwise.core.results import Info, Result
from partwise.core.wording import counted, percent
from partwise.data.sources import Source

Block = str | list[tuple[str, ...]]  # a line, or a table


@dataclass(frozen=True)
class Experiment:
    name: str
    data: str  # the data set that it needs
    about: str
    paper_accuracy: float | None


@dataclass(frozen=True)
class Request:
    data: Source
    out: Path | None
    paper_schedule: bool
    settings: Mapping[str, Any]
    seed: int
    force: bool
    baseline: bool
    full_grid: bool
    device: str = "auto"
    started: float = field(default_factory=time.perf_counter)


@dataclass(frozen=True)
class Reproduction(Result):
    experiment: str
    schedule: str
    epochs: int  # 0 for a model that is fitted outright
    seed: int
    seconds: float
    scored_on: str
    page: str | None

    def comparison(self) -> Iterator[Block]:
        schedule = f"{self.schedule} schedule, {counted(self.epochs, 'epoch')}, "
        yield (
            f"{self.experiment}: {schedule * bool(self.epochs)}seed {self.seed}, "
            f"{self.seconds:.0f} s, scored on {self.scored_on} images"
        )


def common_fields(name: str, request: Request, info: Info, page: Path | None) -> dict[str, Any]:
    schedule = "paper" if request.paper_schedule else "fast"
    seconds, path = time.perf_counter() - request.started, None if page is None else str(page)
    return vars(Reproduction(name, schedule, info.epochs, info.seed, seconds, info.scored_on, path))


def precise(share: float | None) -> str:
    return percent(None) if share is None else f"{share:.2%}"
