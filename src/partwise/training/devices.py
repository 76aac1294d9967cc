"""Where training runs."""

import torch

from partwise.errors import InputError


def device_named(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.ones(1, device=device).item()
    except (AssertionError, ImportError, NotImplementedError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"The device '{name}' can't be used ({reason}). Try --device cpu.", kind="bad_setting"
        ) from error
    return device
