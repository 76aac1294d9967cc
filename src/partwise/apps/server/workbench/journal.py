"""Unsaved work on disk, so that it outlasts the server. Steps are kept as their changes."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from partwise.apps.server.workbench.state import ChangeList, State
from partwise.core.console import log
from partwise.core.files import write_atomically


@dataclass(frozen=True)
class Unsaved:
    model_id: str
    steps: tuple[ChangeList, ...] = ()
    staged: ChangeList = ()


_UNSAVED = TypeAdapter(Unsaved)


class Journal:
    """A server on a read-only disk still works, so trouble with the file is only a warning."""

    def __init__(self, path: Path, model_id: str) -> None:
        self._path, self._written = path, Unsaved(model_id)

    def read(self) -> State:
        try:
            found = _UNSAVED.validate_python(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return State()
        except (OSError, ValueError):
            log.warning("%s can't be read, so its changes are left out.", self._path)
            return State()
        if found.model_id != self._written.model_id:
            log.warning("%s is about another model, so its changes are left out.", self._path)
            return State()
        self._written = found
        return State(staged=found.staged, waiting=found.steps)

    def write(self, state: State) -> None:
        is_saved = state.saved_as is not None and not state.staged
        steps = () if is_saved else (*(step.changes for step in state.steps), *state.waiting)
        if (unsaved := Unsaved(self._written.model_id, steps, state.staged)) == self._written:
            return
        self._written = unsaved
        try:
            if steps or state.staged:
                self._path.parent.mkdir(exist_ok=True)
                document = json.dumps(_UNSAVED.dump_python(unsaved), default=bytes.decode)
                write_atomically(self._path, document.encode())
            else:
                self._path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    self._path.parent.rmdir()
        except OSError as error:
            log.warning("Unsaved changes won't outlast this server: %s", error)
