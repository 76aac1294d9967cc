"""Images through a model a batch at a time, with the next batch decoded meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal, TypeVar

import torch

from partwise.api.assessing import Assessor, Seen
from partwise.api.explaining import Subject
from partwise.api.inputs import Pending
from partwise.console import progress
from partwise.data import Preprocessing
from partwise.errors import ImageError, InputError
from partwise.results import Cause, Failure

T = TypeVar("T")
OnError = Literal["raise", "keep"]
Batch = list[Subject | Failure]

PIXELS_PER_BATCH = 8 * 224 * 224
MOST_PER_BATCH = 256
DISPLAY_SIDE = 640


@dataclass(frozen=True)
class Stream:
    preprocessing: Preprocessing
    assessor: Assessor

    def each(
        self,
        pending: Sequence[Pending],
        answer: Callable[[Subject, Seen], T],
        description: str,
        on_error: OnError,
        *,
        display: bool = False,
    ) -> Iterator[T | Failure]:
        if on_error not in ("raise", "keep"):
            raise InputError(
                f"on_error is 'raise' or 'keep', not {on_error!r}.", kind="bad_setting"
            )
        area = self.preprocessing.height * self.preprocessing.width
        size = max(1, min(MOST_PER_BATCH, PIXELS_PER_BATCH // area))

        def decoded(start: int) -> Batch:
            return [self._subject(one, on_error, display) for one in pending[start : start + size]]

        is_long = len(pending) > size
        with progress(description, len(pending)) if is_long else nullcontext() as advance:
            for batch in _one_ahead(decoded, range(0, len(pending), size)):
                pixels = [one.pixels for one in batch if isinstance(one, Subject)]
                readings = iter(self.assessor.read(torch.stack(pixels)) if pixels else [])
                for one in batch:
                    yield answer(one, next(readings)) if isinstance(one, Subject) else one
                if advance:
                    advance(len(batch))

    def _subject(self, pending: Pending, on_error: OnError, display: bool) -> Subject | Failure:
        try:
            picture = pending.decode()
        except ImageError as error:
            if on_error == "raise":
                raise
            return Failure(pending.path, Cause(error.kind, str(error)))
        shown = self.preprocessing.display(picture, DISPLAY_SIDE) if display else None
        return Subject(pending.path, picture.size, self.preprocessing(picture), shown)


def _one_ahead(make: Callable[[int], Batch], starts: range) -> Iterator[Batch]:
    if not starts:
        return
    batch = make(starts[0])
    with ThreadPoolExecutor(1) as helper:
        for start in starts[1:]:
            coming = helper.submit(make, start)
            yield batch
            batch = coming.result()
    yield batch
