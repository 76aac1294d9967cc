"""Running images through a model in batches, while a thread decodes the next batch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

from partwise.core.console import progress
from partwise.core.errors import ImageError, PartwiseError, TrainingError, bad_setting
from partwise.core.notices import Notice, collecting
from partwise.core.outputs import Outputs
from partwise.core.results import Failure
from partwise.data.camera import Camera
from partwise.inference.engine import Engine, InputImage, Peers
from partwise.inference.inputs import Pending

OnError = Literal["raise", "keep"]
Batch = list[InputImage | ImageError]
Answer = tuple[InputImage, Outputs] | ImageError


def stream(
    engine: Engine,
    pending: Sequence[Pending],
    run: Callable[[Sequence[InputImage]], Outputs],
    title: str,
    on_error: OnError = "raise",
    display_side: int | None = None,
) -> Iterator[tuple[InputImage, Outputs] | Failure]:
    """Each image with its own row of the outputs, in order.

    Several processes each decode and run a share of the images, and all get every answer.
    """
    keep, peers = keeps_failures(on_error), engine.processes
    rank, processes = (peers.rank, peers.size) if peers else (0, 1)
    size = min(_from_all(peers, engine.batch_size)) * processes  # Machines may differ in cores.
    paths = [image.path for image in pending]
    if any(other != paths for other in _from_all(peers, paths)):
        raise bad_setting("The processes of this run found different images. Give each the same.")

    def prepared(image: Pending) -> InputImage | ImageError:
        try:
            with collecting() as warnings:
                picture = image.decode()
                ready = engine.prepare(image.path, picture, display_side)
        except ImageError as error:
            return error
        return replace(ready, warnings=tuple(warnings), camera=Camera.of(picture))

    def decoded(start: int) -> Batch:
        return list(map(prepared, pending[start + rank : start + size : processes]))

    def answered(batch: Batch) -> list[Answer]:
        if images := [image for image in batch if isinstance(image, InputImage)]:
            # A tiled model's batch is one image, and its tiles are read as it runs.
            try:
                with collecting() as warnings:
                    outputs = run(images)
            except ImageError as error:
                return [error] * len(batch)
            if warnings:
                batch = [replace(image, warnings=(*image.warnings, *warnings)) for image in images]
        rows = (outputs[row : row + 1] for row in range(len(images)))
        if processes > 1 and display_side is None:  # Only pictures need the pixels sent around.
            rows = (replace(row, inputs=None) for row in rows)
            batch = [replace(x, pixels=None) if isinstance(x, InputImage) else x for x in batch]
        return [item if isinstance(item, ImageError) else (item, next(rows)) for item in batch]

    starts = range(0, len(pending), size)
    with progress(title, len(pending)) if len(starts) > 1 else nullcontext() as advance:
        for start, batch in zip(starts, _prefetched(decoded, starts), strict=True):
            shares, step_paths = _from_all(peers, answered(batch)), paths[start : start + size]
            for index, path in enumerate(step_paths):
                answer = shares[index % processes][index // processes]
                yield failure(path, answer, keep=keep) if isinstance(answer, ImageError) else answer
            if advance:
                advance(len(step_paths))


def failure(path: str | None, error: ImageError, *, keep: bool) -> Failure:
    """The result for an unreadable image. Unless failures are kept, raise its error."""
    if not keep:
        raise error
    return Failure(path, Notice(error.kind, str(error), severity="error"))


def keeps_failures(on_error: OnError) -> bool:
    if on_error not in ("raise", "keep"):
        raise bad_setting(f"`on_error` must be 'raise' or 'keep', not {on_error!r}.")
    return on_error == "keep"


def _from_all(peers: Peers | None, value: Any) -> list[Any]:
    try:
        return peers.from_all(value) if peers else [value]
    except TrainingError as error:  # Its advice to resume is for training.
        message = (
            "Another process of this run stopped, so the remaining images have no answer. See that "
            "process's error, and run again."
        )
        raise PartwiseError(message, kind=error.kind) from error


def _prefetched(make: Callable[[int], Batch], starts: range) -> Iterator[Batch]:
    if not starts:
        return
    batch = make(starts[0])
    with ThreadPoolExecutor(1) as helper:
        for start in starts[1:]:
            coming = helper.submit(make, start)
            yield batch
            batch = coming.result()
    yield batch
