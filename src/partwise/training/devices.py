"""Where training runs: on which device, at which precision and in how many processes."""

import atexit
import os
from dataclasses import replace
from datetime import timedelta

import torch

from partwise.errors import InputError
from partwise.team import Team

# The others wait while the leader scores and writes. A member that dies is noticed at once.
PATIENCE = timedelta(hours=24)


def form_team(device_name: str, *, distributed: bool = False) -> Team:
    """This process alone or, if `distributed`, with any others that `torchrun` started."""
    device = device_named(device_name)
    if not distributed or int(os.environ.get("WORLD_SIZE") or 1) == 1:
        return Team(device, uses_bfloat16(device))
    from accelerate import PartialState

    if device.type in ("cpu", "mps"):  # MPS has no collective operations.
        state = PartialState(cpu=True, backend="gloo", timeout=PATIENCE)
    else:
        state = PartialState(timeout=PATIENCE)
    atexit.register(state.destroy_process_group)
    team = Team(state.device, rank=state.process_index, size=state.num_processes)
    # One precision for all, or a feature would depend on who computed it.
    return replace(team, bfloat16=all(team.from_all(uses_bfloat16(team.device))))


def device_named(name: str) -> torch.device:
    """`auto` is CUDA or MPS where there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.ones(1, device=device).item()
    except (AssertionError, ImportError, NotImplementedError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"The device '{name}' can't be used ({reason}). Try --device cpu.", kind="bad_setting"
        ) from error
    return device


def uses_bfloat16(device: torch.device) -> bool:
    """As PARTWISE_PRECISION says or, by default, wherever the hardware computes in it."""
    asked = os.environ.get("PARTWISE_PRECISION") or "auto"
    if asked not in ("auto", "float32", "bfloat16"):
        raise InputError(
            f"PARTWISE_PRECISION is auto, float32 or bfloat16, not '{asked}'.", kind="bad_setting"
        )
    return _has_bfloat16(device) if asked == "auto" else asked == "bfloat16"


def _has_bfloat16(device: torch.device) -> bool:
    # Elsewhere PyTorch emulates it, which is slower than float32.
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "mps":
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
