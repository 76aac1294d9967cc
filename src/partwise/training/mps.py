"""Whether Apple's GPU can train. Some of its operations fail, and some are silently wrong."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

# Earlier releases aren't even tried: some of their faults abort the process.
FIRST_SOUND_TORCH = "2.14"
TOLERANCE = 1e-3


def _batch_norm(maps: Tensor) -> Tensor:
    maps = maps.contiguous(memory_format=torch.channels_last)
    return F.batch_norm(maps, None, None, maps.mean((0, 2, 3)), training=True)


def _nanmedian(maps: Tensor) -> Tensor:
    values = maps.flatten(1).T
    return values.where(values > 0, torch.nan).nanmedian(0).values


def _cholesky(maps: Tensor) -> Tensor:
    rows = maps.flatten(1)
    root, _ = torch.linalg.cholesky_ex(rows @ rows.T)
    solved: Tensor = torch.linalg.solve_triangular(root, rows, upper=False)
    return solved


def _embedding_bag(maps: Tensor) -> Tensor:
    bags = torch.tensor([[0, 5], [5, 2]], device=maps.device)
    weights = maps[0, 0, :2, :2].contiguous()
    return F.embedding_bag(bags, maps.flatten(0, 2), mode="sum", per_sample_weights=weights)


def _border_padding(maps: Tensor) -> Tensor:
    grid = maps.detach()[:, :2].movedim(1, -1)
    return F.grid_sample(maps, grid, padding_mode="border", align_corners=False)


# Operations that training uses, and that have been faulty on MPS.
OPERATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "batch_norm": _batch_norm,
    "nanmedian": _nanmedian,
    "cdist": lambda maps: torch.cdist(maps[0].flatten(1), maps[1].flatten(1)),
    "cholesky": _cholesky,
    "embedding_bag": _embedding_bag,
    "grid_sample": _border_padding,
}


def mps_fault() -> str | None:
    """Why training on MPS can't be trusted, or None if it can."""
    if torch.__version__ < FIRST_SOUND_TORCH:  # It compares as a version, not as text.
        return f"torch before {FIRST_SOUND_TORCH} fails or is wrong there"
    for name, operation in OPERATIONS.items():
        expected = _result_and_gradient(operation, "cpu")
        try:
            found = _result_and_gradient(operation, "mps")
        except (RuntimeError, TypeError) as error:
            return f"torch's {name} fails there ({type(error).__name__})"
        if not torch.allclose(found, expected, TOLERANCE, TOLERANCE):
            return f"torch's {name} is wrong there"
    return None


@torch.enable_grad()
def _result_and_gradient(operation: Callable[[Tensor], Tensor], device: str) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    maps = torch.randn(8, 8, 6, 5, generator=generator).to(device).requires_grad_()
    result = operation(maps)
    result.backward(torch.randn(result.shape, generator=generator).to(device))
    assert maps.grad is not None
    return torch.cat([result.detach().cpu().flatten(), maps.grad.cpu().flatten()])
