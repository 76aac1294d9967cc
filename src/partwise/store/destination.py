"""Where a model is going: one run at a time, and a model appears there whole or not at all.

A run works in a hidden folder beside the destination, and so on the same disk:

    .NAME.partwise/
        checkpoints/   kept when a run is cut short
        scratch/       decoded pixels and features
        new/           the model while it is written
        previous/      the model being replaced, between the two renames of the swap
"""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from partwise.core.console import log
from partwise.core.errors import bad_destination
from partwise.core.files import is_inside, move
from partwise.core.wording import argument
from partwise.data.sources import source_path
from partwise.store.bundle import ModelBundle
from partwise.store.folder import CONFIG, foreign_files
from partwise.store.serialisation import write_model


class Destination:
    """Use `claim` to get one."""

    def __init__(self, out: Path, *, force: bool) -> None:
        self.out = out
        self.force = force
        self.work = out.with_name(f".{out.name}.partwise")
        self.checkpoints = self.work / "checkpoints"
        self.scratch = self.work / "scratch"
        self._new = self.work / "new"
        self._previous = self.work / "previous"

    def publish(self, bundle: ModelBundle) -> None:
        write_model(bundle, self._new)
        # The user may have put something there since the run began.
        self.require_replaceable()
        if self.out.exists():
            move(self.out, self._previous)
        move(self._new, self.out)
        self.discard_checkpoints()

    def discard_checkpoints(self) -> None:
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def require_replaceable(self) -> None:
        if not self.out.exists():
            return
        if not self.out.is_dir():
            raise bad_destination(f"{self.out} is a file. Give {argument('out')} a new folder.")
        if foreign := foreign_files(self.out):
            more = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
            raise bad_destination(
                f"{self.out} holds files that are not part of a model ({foreign[0]}{more}). Not "
                f"even {argument('force', True)} deletes those: move them, or give "
                f"{argument('out')} a new folder."
            )
        if not self.force and any(path.is_file() for path in self.out.iterdir()):
            raise bad_destination(
                f"{self.out} already holds a model. Pass {argument('force', True)} to replace it, "
                f"or give {argument('out')} a new folder."
            )

    def tidy(self) -> None:
        """Undo half a swap, then delete all but the checkpoints."""
        if (self._previous / CONFIG).exists() and not self.out.exists():
            move(self._previous, self.out)
            log.info("Restored the model that an interrupted run was replacing in %s", self.out)
        # Renamed first, so that a half-deleted model is never taken for one to restore.
        if self._previous.exists():
            self.scratch.mkdir(exist_ok=True)
            move(self._previous, self.scratch / uuid.uuid4().hex)
        for folder in (self.scratch, self._new):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (self.checkpoints, self.work):
            with contextlib.suppress(OSError):
                folder.rmdir()


@contextlib.contextmanager
def claim(out: Path, *, force: bool) -> Iterator[Destination]:
    """Lock a destination, refusing at once if a model couldn't be saved there at the end."""
    out = out.expanduser().resolve()
    # Before Python 3.12, Path.is_mount fails on Windows.
    if os.path.ismount(out) or is_inside(Path.cwd(), out):
        raise bad_destination(
            f"{out} is a mount point or holds the working directory, so it can't be replaced by a "
            f"model. Give {argument('out')} a folder inside it, such as {out / 'model'}."
        )
    destination = Destination(out, force=force)
    with _exclusive(out):
        try:
            destination.tidy()
            destination.require_replaceable()
            # Windows keeps what is left there for as long as any program has it open.
            destination.scratch.mkdir(parents=True, exist_ok=True)
            yield destination
        finally:
            destination.tidy()


@contextlib.contextmanager
def assist(out: Path, rank: int) -> Iterator[Destination]:
    """Scratch space for a process that helps the one that has claimed `out`."""
    destination = Destination(out.expanduser().resolve(), force=False)
    shared = destination.scratch
    destination.scratch = shared / f"rank-{rank}"
    destination.scratch.mkdir(parents=True, exist_ok=True)
    try:
        yield destination
    finally:
        shutil.rmtree(destination.scratch, ignore_errors=True)
        for folder in (shared, destination.work):  # On another machine, no one else tidies.
            with contextlib.suppress(OSError):
                folder.rmdir()


@contextlib.contextmanager
def _exclusive(out: Path) -> Iterator[None]:
    path = out.with_name(f".{out.name}.partwise-lock")
    lock = FileLock(path, blocking=False)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise bad_destination(
            f"Another run is writing to {out}. Wait for it, or give {argument('out')} another "
            "folder."
        ) from None
    except OSError as error:
        raise bad_destination(
            f"Nothing can be written in {out.parent} ({error.strerror}). Give {argument('out')} a "
            "folder elsewhere."
        ) from error
    try:
        yield
    finally:
        # filelock notices a lock file that its holder deleted, and on Windows deletes it itself.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()


def require_outside(out: Path | None, *sources: object) -> None:
    named = (source for source in sources if isinstance(source, str | os.PathLike) and source)
    for folder in filter(None, map(source_path, named)):
        if out is not None and is_inside(out, folder):
            raise bad_destination(
                f"{out} is inside the data folder {folder}, where the model would be read as a "
                f"class next time. Give {argument('out')} a folder elsewhere."
            )
