"""The workbench's state: the served model, which never changes, and a draft that edits build on."""

import re
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from partwise.api.model import Model, load
from partwise.console import listening, log
from partwise.data import TableOptions
from partwise.errors import InputError, PartwiseError

_FOLDER_NAME = re.compile(r"\w(?:[\w .+-]{0,62}\w)?")


@dataclass(frozen=True)
class Job:
    """The last edit that was started. `done` is the share of its current `step`."""

    running: bool = False
    step: str = ""
    done: float = 0.0
    error: str | None = None


class Workbench:
    def __init__(
        self,
        folder: Path,
        *,
        data: Path | None = None,
        table: TableOptions | None = None,
        skip_bad: bool = False,
    ) -> None:
        self.folder, self.served = folder.expanduser().resolve(), load(folder)
        self.draft: Model | None = None
        self.job = Job()
        self._sources: dict[str, Any] = {"data": data, "table": table, "skip_bad": skip_bad}
        self._lock = threading.Lock()

    @property
    def latest(self) -> Model:
        return self.draft or self.served

    def start(self, **changes: Any) -> None:
        """Edit in the background, so that predictions go on."""
        with self._lock:
            self._require_idle()
            self.job = Job(running=True, step="Starting")
        threading.Thread(target=self._edit, args=(changes,), daemon=True).start()

    def discard(self) -> None:
        with self._lock:
            self._require_idle()
            self.draft, self.job = None, Job()

    def save(self, name: str) -> Path:
        """Beside the served model, and nowhere else."""
        if not _FOLDER_NAME.fullmatch(name):
            raise InputError(
                "Give the new model a plain name of letters, digits, spaces and dashes.",
                kind="destination",
            )
        with self._lock:
            self._require_idle()
            if self.draft is None:
                raise InputError(
                    "There is nothing to save yet. Apply an edit first.", kind="bad_edit"
                )
            out = self.folder.with_name(name)
            if out.exists() or out.is_symlink():
                raise InputError(
                    f"'{name}' exists already. Choose another name.", kind="destination"
                )
            self.draft.save(out)
        return out

    def _edit(self, changes: dict[str, Any]) -> None:
        def report(step: str, done: float) -> None:
            self.job = replace(self.job, step=step, done=done)

        try:
            with listening(report):
                self.draft = self.latest.edit(**changes, **self._sources)
            self.job = Job()
        except Exception as error:  # Whatever it is, the page must stop waiting.
            if not isinstance(error, PartwiseError):
                log.exception("The edit failed: %s", error)
            self.job = Job(error=str(error))

    def _require_idle(self) -> None:
        if self.job.running:
            raise InputError("An edit is still running. Wait for it.", kind="busy")
