"""The one state that all tabs share: its version, its journal, and the job that runs on it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from partwise.apps.server.workbench import Workbench
from partwise.apps.server.workbench.messages import for_page
from partwise.apps.server.workbench.state import BackgroundJob, ChangeList, Journal, State, unique
from partwise.core.console import listening, log
from partwise.core.errors import InputError, PartwiseError
from partwise.model import Model

# A job's result: the fields that change, given the state at its end.
Outcome = Callable[[State], dict[str, Any]]


class _CancelledError(Exception):
    pass


class Session:
    def __init__(self, workbench: Workbench) -> None:
        assert isinstance(workbench.served, Model)
        self.workbench, self.served = workbench, workbench.served
        self._journal = Journal(workbench.home / "unsaved.json", self.served.info.model_id)
        self.state, self._id = self._journal.read(), unique()
        self._lock = threading.RLock()
        self._running: threading.Thread | None = None
        # A cancelled job runs on to its next progress report, and jobs share torch's generator.
        self._one_job = threading.Lock()

    def draft(self, state: State) -> Model:
        """The last step's model, or the served one if there is no step."""
        return state.steps[-1].model if state.steps else self.served

    def draft_id(self, state: State) -> str:
        """Changes with every step, unlike the model's id, which renaming a part doesn't change."""
        return state.steps[-1].id if state.steps else self._id

    @contextmanager
    def locked(self) -> Iterator[State]:
        with self._lock:
            yield self.state

    @contextmanager
    def idle(self, version: str | None = None) -> Iterator[State]:
        """Lock the state, but refuse if a job is running or the page's `version` is stale."""
        with self.locked() as state:
            if state.job.running:
                raise InputError("Something is still running. Wait, or cancel it.", kind="busy")
            if version not in (None, state.version):
                message = "Another tab had made changes, so nothing was done. Check and try again."
                raise InputError(message, kind="stale")
            yield state

    def update(self, **fields: Any) -> None:
        with self.locked() as state:
            self.state = replace(state, version=unique(), **fields)
            self._journal.write(self.state)

    def start(self, work: Callable[[], Outcome], applying: ChangeList = ()) -> None:
        """Run `work` in the background, so that predictions and staging go on."""
        with self.idle():
            self._running = threading.Thread(target=self._run, args=(work,), daemon=True)
            self.update(job=BackgroundJob(running=True, step="Starting"), applying=applying)
            self._running.start()

    def cancel(self, notice: str = "Cancelled. Nothing has changed.") -> None:
        with self.locked() as state:
            if state.job.running:
                self._end(BackgroundJob(notice=notice))

    def _run(self, work: Callable[[], Outcome]) -> None:
        try:
            with self._one_job, listening(self._report):
                self._report("Starting", 0)
                outcome = work()
            with self._unless_cancelled() as state:
                self._end(BackgroundJob(), **outcome(state))
        except _CancelledError:
            pass
        except Exception as error:  # Whatever it is, the page must stop waiting.
            if not isinstance(error, PartwiseError):
                log.exception("The workbench's job failed: %s", error)
            with self._lock:
                if self._running is threading.current_thread():
                    self._end(BackgroundJob(error=for_page(str(error)) or type(error).__name__))

    def _report(self, step: str, done: float) -> None:
        with self._unless_cancelled() as state:
            self.state = replace(state, job=BackgroundJob(True, step, done))

    @contextmanager
    def _unless_cancelled(self) -> Iterator[State]:
        with self.locked() as state:
            if self._running is not threading.current_thread():
                raise _CancelledError
            yield state

    def _end(self, job: BackgroundJob, **fields: Any) -> None:
        self._running = None
        self.update(job=job, applying=(), **fields)
