"""What every experiment is asked, and answers."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from partwise.core.results import Info, Result
from partwise.core.wording import percent
from partwise.data.sources import Source

Block = str | list[tuple[str, ...]]  # a line, or a table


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
    epochs: int
    seed: int
    seconds: float
    scored_on: str
    page: str | None

    def comparison(self) -> Iterator[Block]:
        yield (
            f"{self.experiment}: {self.schedule} schedule, {self.epochs} epochs, seed "
            f"{self.seed}, {self.seconds:.0f} s, scored on {self.scored_on} images"
        )


def circumstances(
    experiment: str, request: Request, info: Info, page: Path | None
) -> dict[str, Any]:
    """The fields that all reproductions share."""
    schedule, seconds = (
        "paper" if request.paper_schedule else "fast",
        time.perf_counter() - request.started,
    )
    shown = None if page is None else str(page)
    return vars(
        Reproduction(experiment, schedule, info.epochs, info.seed, seconds, info.scored_on, shown)
    )


def precise(share: float | None) -> str:
    return percent(None) if share is None else f"{share:.2%}"
