"""What an interrupted run needs to resume: tensors and JSON, with nothing pickled."""

import json
import shutil
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.files import write_atomically
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup
from partwise.core.wording import argument
from partwise.store.sparse import packed, unpacked

RESUMING = "Resuming the unfinished run, which had the same data and settings."
_IDENTITY = "run.json"


@dataclass
class Position:
    """How far a fit has come. Random state is derived from this, so none is stored."""

    stage: int = 0
    epoch: int = 0
    best_loss: float = float("inf")  # These three drive the plateau schedule.
    epochs_since_best: int = 0
    decay: float = 1.0


class Checkpoint:
    """The state of one network's fit after its last finished epoch."""

    def __init__(self, path: Path, processes: ProcessGroup = SINGLE_PROCESS) -> None:
        self.path, self.processes = path, processes
        self._optimizer_state: dict[int, dict[str, Tensor]] = defaultdict(dict)

    def save(
        self, position: Position, network: nn.Module, optimizer: torch.optim.Optimizer
    ) -> None:
        if not self.processes.is_leader:
            return
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
        tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
        tensors["position"] = torch.tensor(list(json.dumps(asdict(position)).encode())).byte()
        content = safetensors.torch.save(packed(tensors))
        write_atomically(self.path, content + _checksum(content))

    def restore(self, network: nn.Module) -> Position | None:
        """Load the network's state, or return None if there is none to resume from."""
        is_here = self.processes.is_leader and self.path.exists()
        stored = self.processes.from_leader(self.path.read_bytes() if is_here else None)
        if stored is None:
            return None
        try:
            if stored[-4:] != _checksum(stored[:-4]):
                raise SafetensorError("wrong checksum")
            tensors = unpacked(safetensors.torch.load(stored[:-4]))
        except SafetensorError:
            log.warning("The checkpoint %s is damaged, so that step starts again.", self.path)
            return None
        position = Position(**json.loads(bytes(tensors.pop("position").tolist())))
        weights = {}
        for key, value in tensors.items():
            owner, name = key.split("/", 1)
            if owner == "network":
                weights[name] = value
            else:
                index, name = name.split("/")
                self._optimizer_state[int(index)][name] = value
        if _shapes(weights) != _shapes(network.state_dict()):
            log.warning(
                "The checkpoint %s is of another network, so that step starts again.", self.path
            )
            self._optimizer_state.clear()
            return None
        network.load_state_dict(weights)
        return position

    def restore_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(self._optimizer_state)})
        # Fused optimisers assume that a parameter's moments have its memory layout.
        for parameter, state in optimizer.state.items():
            for name, value in state.items():
                if value.shape == parameter.shape:
                    state[name] = torch.empty_like(parameter).copy_(value)


class Checkpoints:
    """The checkpoints of one run, which are only valid for the same data and settings."""

    def __init__(self, folder: Path, processes: ProcessGroup = SINGLE_PROCESS) -> None:
        self.folder, self.processes = folder, processes

    def __getitem__(self, name: str) -> Checkpoint:
        return Checkpoint(self.folder / f"{name}.checkpoint", self.processes)

    def of_view(self, name: str) -> "Checkpoints":
        """One view's checkpoints, kept apart since a resumed run may choose another view."""
        if self.processes.is_leader:
            (self.folder / name).mkdir(exist_ok=True)
        return Checkpoints(self.folder / name, self.processes)

    def require_same(self, identity: Mapping[str, Any]) -> None:
        """Refuse if an unfinished run here differs in any of these respects."""
        if differences := self._differences(identity):
            raise InputError(
                f"The unfinished run can't be resumed: {'; '.join(differences)}. Repeat its data "
                f"and settings, or leave out {argument('resume', True)} to start again.",
                kind="resume",
            )

    def begin(self, identity: Mapping[str, Any], *, resume: bool) -> None:
        """Keep an identical run's progress. With `resume`, refuse to discard another's."""
        if not self.processes.is_leader:
            return
        if resume:
            self.require_same(identity)
        if self._stored() is None:
            if resume:
                log.info("There is no unfinished run to resume, so this one starts afresh.")
        elif differences := self._differences(identity):
            log.warning(
                "Starting again, since the unfinished run was different: %s.",
                "; ".join(differences),
            )
        else:
            log.info(RESUMING)
            return
        # The identity goes first, so that a kill can't pair it with only some of its checkpoints.
        (self.folder / _IDENTITY).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / _IDENTITY, json.dumps(identity).encode())

    def _stored(self) -> dict[str, Any] | None:
        try:
            return dict(json.loads((self.folder / _IDENTITY).read_bytes()))
        except (OSError, TypeError, ValueError):
            return None

    def _differences(self, identity: Mapping[str, Any]) -> list[str]:
        stored = self._stored() if self.processes.is_leader else None
        if stored is None:
            return []
        return [
            f"{key} was {stored.get(key)} and is now {value}"
            for key, value in json.loads(json.dumps(identity)).items()
            if stored.get(key) != value
        ]


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
