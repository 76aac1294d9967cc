"""The workbench. This module imports no torch, since an ONNX file is served without."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from partwise.core.errors import InputError
from partwise.data.files import find_images
from partwise.data.sources.options import TableOptions
from partwise.loading import load


class Workbench:
    """A served model, which never changes, and what its drafts are made from.

    Args:
        folder: The model.
        data, table, skip_bad: Its training data, if they have moved, and how to read them.
        device: Where to compute. With auto, predictions stay on the CPU.
        review: Unlabelled images, or folders of them, for the Review tab.
    """

    def __init__(
        self,
        folder: Path,
        *,
        data: Path | None = None,
        table: TableOptions | None = None,
        skip_bad: bool = False,
        device: str = "auto",
        review: Iterable[Path] = (),
    ) -> None:
        self.folder, self.data, self.device = folder.expanduser().resolve(), data, device
        self.unlabelled = [path.expanduser() for path in review]
        for path in self.unlabelled:
            if not (path.exists() and any(find_images([path]))):
                raise InputError(f"There are no images in {path}.", kind="no_images")
        self.served = load(folder, device="cpu" if device == "auto" else device)
        self.served.predict([])  # This prepares its engine, for which no request should wait.
        self.read_options: dict[str, Any] = {"table": table, "skip_bad": skip_bad}

    @property
    def home(self) -> Path:
        """The folder for labels and unsaved work, which is created on first use."""
        return self.folder.with_name(f"{self.folder.name}-workbench")
