"""The processes that train one model together, and their scratch space.

Every member runs the same steps on its share of each batch, and the leader alone writes. A group
of one communicates nothing.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from partwise.core.errors import TrainingError, exhausted_memory
from partwise.core.wording import argument

T = TypeVar("T")

LINES_OF_CAUSE = 5  # NCCL names the cause in its fourth.


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    bfloat16: bool = False
    rank: int = 0
    size: int = 1

    def __str__(self) -> str:
        precision = ", with bfloat16" if self.bfloat16 else ""
        return f"{self.device}{precision}, world size {self.size}"

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @property
    def bfloat16_on_cpu(self) -> bool:
        """For work that stays on the CPU, whatever the device."""
        return self.bfloat16 and self.device.type == "cpu"

    def mixed_precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.bfloat16 else nullcontext()

    def share_of(self, batch: Tensor) -> Tensor:
        """All of a batch so small that batch norm would get a single image."""
        return batch[self.rank :: self.size] if len(batch) >= 2 * self.size else batch

    def from_leader(self, value: T) -> T:
        values = [value]
        if self.size > 1:
            with _together():
                dist.broadcast_object_list(values)
        return values[0]

    def from_all(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            with _together():
                dist.all_gather_object(values, value)
        return values

    def follow_leader_(self, network: nn.Module) -> None:
        if self.size > 1:
            with _together():
                for tensor in network.state_dict().values():
                    dist.broadcast(received := tensor.contiguous(), 0)
                    tensor.copy_(received)

    def average_(self, parameters: Iterable[Tensor], loss: Tensor, images: int) -> Tensor:
        """Give every member the whole batch's gradients, and return its loss.

        DistributedDataParallel expects one backward pass in a step, and iCaps makes several.
        """
        if self.size == 1:
            return loss
        trained = list(parameters)
        gradients = [
            torch.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in trained
        ]
        used = loss.new_tensor([tensor.grad is not None for tensor in trained])
        *means, used, loss = self._means([*gradients, used, loss.detach()], images)
        for parameter, gradient, mean, wanted in zip(
            trained, gradients, means, used.tolist(), strict=True
        ):
            # Without a gradient, an optimiser leaves a parameter alone. With zeros, it moves on.
            parameter.grad = gradient.copy_(mean) if wanted else None
        return loss

    def _means(self, tensors: Sequence[Tensor], weight: int) -> list[Tensor]:
        flat = (
            torch.cat([*(tensor.flatten() for tensor in tensors), tensors[0].new_ones(1)]) * weight
        )
        with _together():
            dist.all_reduce(flat)
        parts = (flat[:-1] / flat[-1]).split([tensor.numel() for tensor in tensors])
        return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if exhausted_memory(error):
            raise
        raise TrainingError(
            "Another process of this run stopped or can't be reached. To go on, start the run "
            f"again with {argument('resume', True)}. torch reports:",
            *str(error).strip().splitlines()[:LINES_OF_CAUSE],
            kind="process_lost",
        ) from error


class Workspace(ExitStack):
    """A temporary folder."""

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
