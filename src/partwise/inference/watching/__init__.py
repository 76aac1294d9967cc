"""Following folders that a camera writes to.

A thread copies each frame into memory as soon as it is whole, so the camera may overwrite the file
while the model is still busy with earlier frames.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from threading import Event, Thread
from typing import Any

from partwise.core.console import log
from partwise.core.errors import ImageError, InputError, bad_setting
from partwise.core.wording import argument
from partwise.data.decoding import name_of, warn_of_frames
from partwise.data.duplicates import digest
from partwise.data.large.overview import read_image
from partwise.data.picture import Picture
from partwise.inference.engine import Engine
from partwise.inference.inputs import Pending
from partwise.inference.watching.buffer import Frame
from partwise.inference.watching.files import stamp_of
from partwise.inference.watching.losses import Losses
from partwise.inference.watching.watcher import Watcher

PAUSE = 0.01  # seconds between two looks at the folders


def watched(given: Any, engine: Engine, reduce_above: int) -> Iterator[list[Pending]]:
    """The images that are in one or more folders, and each new one, for ever."""
    folders = [given] if name_of(given) or not isinstance(given, Iterable) else list(given)
    for folder in folders:
        if not ((name := name_of(folder)) and Path(name).is_dir()):
            message = f"{argument('watch')} follows folders, and {name or 'an image'} is not one."
            raise InputError(message, kind="not_found")
    if engine.processes and engine.processes.size > 1:
        raise bad_setting(f"{argument('watch')} runs in one process. Start it without torchrun.")
    arrivals = _arrivals(list(map(Path, folders)), reduce_above)
    next(arrivals)  # Capturing starts now, and not when the first result is asked for.
    log.info("Watching %s. Ctrl-C stops it.", ", ".join(map(str, folders)))
    return arrivals


def _arrivals(folders: Sequence[Path], reduce_above: int) -> Iterator[list[Pending]]:
    watcher, stop = Watcher(folders), Event()
    errors: list[Exception] = []

    def capture() -> None:
        try:
            while not stop.wait(PAUSE):
                watcher.look(time.monotonic())
        except Exception as error:
            errors.append(error)

    with closing(watcher):
        watcher.look(time.monotonic())
        # A daemon, so that a program which leaves its loop with `break` can still exit.
        (thread := Thread(target=capture, name="partwise-watch", daemon=True)).start()
        try:
            yield []
            while not errors:
                frame = watcher.buffer.pop(timeout=0.2)  # Windows can't interrupt a longer wait.
                if frame and (image := decoded(frame, reduce_above, watcher.losses)):
                    yield [image]
            raise errors[0]
        finally:
            stop.set()
            thread.join(timeout=5)  # It may be stuck on a share that has stopped answering.


def decoded(frame: Frame, reduce_above: int, losses: Losses) -> Pending | None:
    """The frame as an image to answer. None if it only adds tags to the picture before it."""
    name, source = str(frame.path), frame.path if frame.content is None else frame.content
    outcome: Picture | ImageError
    try:
        outcome = read_image(source, name, reduce_above)
    except ImageError as error:
        outcome = error
    is_on_disk = stamp_of(frame.path) == frame.stamp
    if frame.content is None and not is_on_disk:
        losses.add(frame.path)
        return None
    before = frame.answered.picture
    frame.answered.picture = None if isinstance(outcome, ImageError) else digest(outcome)
    if before is not None and before == frame.answered.picture and not frame.is_repeat:
        return None

    def picture() -> Picture:
        if isinstance(outcome, ImageError):
            raise outcome
        return warn_of_frames(outcome)

    return Pending(name, picture, is_on_disk)
