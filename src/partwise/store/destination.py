"""Where a model is going: one run at a time, and a model appears there whole or not at all.

A run works in a hidden folder beside the destination, and so on the same disk:

    .NAME.partwise/
        checkpoints/   kept when a run is cut short
        scratch/       decoded pixels and features
        new/           the model while it is written
        previous/      the model being replaced, between the two renames of the swap
"""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from partwise.console import log
from partwise.errors import InputError
from partwise.store.folder import CONFIG, Contents, foreign_files, write_model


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

    def publish(self, contents: Contents) -> None:
        write_model(contents, self._new)
        # The user may have put something there since the run began.
        self.require_replaceable()
        if self.out.exists():
            self.out.rename(self._previous)
        self._new.rename(self.out)
        self.discard_checkpoints()

    def discard_checkpoints(self) -> None:
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def require_replaceable(self) -> None:
        if not self.out.exists():
            return
        if not self.out.is_dir():
            raise _refusal(f"{self.out} is a file. Give --out a new folder.")
        if foreign := foreign_files(self.out):
            more = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
            raise _refusal(
                f"{self.out} holds files that are not part of a model ({foreign[0]}{more}). "
                "Not even --force deletes those: move them, or give --out a new folder."
            )
        if not self.force and any(path.is_file() for path in self.out.iterdir()):
            raise _refusal(
                f"{self.out} already holds a model. Pass --force to replace it, "
                "or give --out a new folder."
            )

    def tidy(self) -> None:
        """Undo half a swap, then delete all but the checkpoints."""
        if (self._previous / CONFIG).exists() and not self.out.exists():
            self._previous.rename(self.out)
            log.info("Restored the model that an interrupted run was replacing in %s", self.out)
        # Renamed first, so that a half-deleted model is never taken for one to restore.
        shutil.rmtree(self.scratch, ignore_errors=True)
        if self._previous.exists():
            self._previous.rename(self.scratch)
        for folder in (self.scratch, self._new):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (self.checkpoints, self.work):
            with contextlib.suppress(OSError):
                folder.rmdir()


@contextlib.contextmanager
def claim(out: Path, *, force: bool) -> Iterator[Destination]:
    """Lock a destination, refusing at once if a model couldn't be saved there at the end."""
    out = out.expanduser().resolve()
    if out.is_mount() or Path.cwd().resolve().is_relative_to(out):
        raise _refusal(
            f"A model appears by renaming its folder, and {out} is a mount point or in use as the "
            f"working directory. Give --out a folder inside it, such as {out / 'model'}."
        )
    destination = Destination(out, force=force)
    with _exclusive(out):
        try:
            destination.tidy()
            destination.require_replaceable()
            destination.scratch.mkdir(parents=True)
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
        raise _refusal(
            f"Another run is writing to {out}. Wait for it, or give --out another folder."
        ) from None
    except OSError as error:
        raise _refusal(f"Nothing can be written in {out.parent} ({error.strerror}).") from error
    try:
        yield
    finally:
        # filelock notices a lock file that its holder deleted, and on Windows deletes it itself.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()


def _refusal(message: str) -> InputError:
    return InputError(message, kind="destination")
