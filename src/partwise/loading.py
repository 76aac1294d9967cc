"""`partwise.load`. On the CPU, and outside torchrun, it imports no torch."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from partwise.core.errors import requiring_extra

if TYPE_CHECKING:
    from partwise.core.processes import ProcessGroup
    from partwise.model import Model


def load(
    folder: str | os.PathLike[str], *, device: str = "cpu", distributed: bool = False
) -> "Model":
    """Open a saved model. This needs no network, and runs no code from the model's files.

    Args:
        folder: A folder that `train` wrote, or an ONNX file that `export` wrote. A model from an
            ONNX file can only predict, explain and evaluate.
        device: Where to compute: "cpu", "cuda", "cuda:1", "mps" or "auto".
        distributed: Share the images of `predict`, `explain` and `evaluate` with the other
            processes that `torchrun` started. All must make the same calls, and each gets every
            answer.

    Returns:
        The model.

    Raises:
        ModelError: The model is missing, damaged or from a newer release, or has a link that leads
            out of its folder.
    """
    path = Path(folder).expanduser()
    shared = distributed and int(os.environ.get("WORLD_SIZE") or 1) > 1
    if is_exported(path):
        with requiring_extra("export", "Running an ONNX file"):
            from partwise.exported_model import ExportedModel

        if shared:
            processes = _processes(device, shared)
            exported = ExportedModel(path, str(processes.device), processes)
        else:
            exported = ExportedModel(path, device)
        # A union would fail the type check of every program that loads a folder.
        return cast("Model", exported)

    from partwise.model import Model
    from partwise.store.folder import read_files
    from partwise.store.saved_model import SavedModel

    needs_torch = shared or device != "cpu"
    saved = SavedModel(read_files(path), _processes(device, shared) if needs_torch else None)
    if device != "cpu" or saved.ready_networks is None:
        saved.bundle.new_classifier()  # torch is needed anyway, and says now if it is damaged.
    return Model(saved, Path(folder))


def is_exported(path: Path) -> bool:
    """By its name, or else by its start, since `export` writes under any name."""
    if path.suffix.lower() == ".onnx":
        return not path.is_dir()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"\x12\x08partwise" in file.read(16)  # ONNX's field for the producer's name


def _processes(device: str, distributed: bool) -> "ProcessGroup":
    from partwise.training.devices import join_processes

    # Only the tuned engine checks its close calls, so torch must keep to float32.
    return replace(join_processes(device, distributed=distributed), bfloat16=False)
