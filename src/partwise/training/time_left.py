"""Telling the user how long the rest of a run will take."""

import time

from partwise.core.console import log
from partwise.core.wording import counted

TIMED_SECONDS = 2.0
FINISHING_SECONDS = 15.0  # to trace a model, draw its report and save it
SCORING_SHARE = 0.1  # of the time that its fits take


def announce_time_left(least: float, most: float) -> None:
    """Given the seconds until the model is finished, at the smallest and at the largest view."""
    log.info(
        "Estimated time left: %s.", _duration(least + FINISHING_SECONDS, most + FINISHING_SECONDS)
    )


class StepTimer:
    """Times a few steps of the first of a run's `fits`, and then announces the time left."""

    def __init__(self, fits: int) -> None:
        self._fits, self._left, self._timed, self._has_announced = fits, 0, 0, False
        self._started: float | None = None

    def expect(self, steps: int, *, done: int) -> None:
        """Each fit has so many `steps`, and the timing starts when some are `done`."""
        self._left = self._fits * steps - done

    def step(self) -> None:
        self._left, now = self._left - 1, time.monotonic()
        if self._started is None:  # The first step is slow, since it allocates.
            self._started = now
            return
        self._timed += 1
        if not self._has_announced and now - self._started >= TIMED_SECONDS:
            self._has_announced = True
            seconds = (1 + SCORING_SHARE) * self._left * (now - self._started) / self._timed
            announce_time_left(seconds, seconds)


def _duration(least: float, most: float) -> str:
    if most < 50:
        return "under a minute"
    unit, seconds = ("hour", 3600) if least >= 2 * 3600 else ("minute", 60)
    low, high = (max(1, round(amount / seconds)) for amount in (least, most))
    if low == high:
        return f"about {counted(high, unit)}"
    return f"about {counted(low, unit)}, or up to {counted(high, unit)} if finer detail helps"
