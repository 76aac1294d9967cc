"""Scratch space for one run."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, TypeVar

from partwise.core.processes import SINGLE_PROCESS, ProcessGroup


class _Closeable(Protocol):
    def close(self) -> None: ...


Resource = TypeVar("Resource", bound=_Closeable)


class Workspace(ExitStack):
    """A temporary folder, and the files in it that must be closed before it is deleted."""

    def __init__(
        self, processes: ProcessGroup = SINGLE_PROCESS, parent: Path | None = None
    ) -> None:
        super().__init__()
        self.processes = processes
        # Windows can't delete what a virus scanner has open, which is no reason to fail a run.
        root = tempfile.TemporaryDirectory("", "partwise-", parent, ignore_cleanup_errors=True)
        self._root = self.enter_context(root)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))

    def keep(self, resource: Resource) -> Resource:
        self.callback(resource.close)
        return resource
