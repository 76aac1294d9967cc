"""Where training runs: on which device, at which precision and in how many processes."""

import atexit
import os
from dataclasses import replace
from datetime import timedelta

import torch

from partwise.backbones.tuned.runtime import asked_precision, has_bfloat16
from partwise.core.console import log
from partwise.core.errors import bad_setting
from partwise.core.processes import ProcessGroup
from partwise.core.wording import argument, counted
from partwise.training.mps import mps_fault

# How long processes wait while the leader scores and writes. A dead process is noticed at once.
TIMEOUT = timedelta(hours=24)


def join_processes(device_name: str, *, distributed: bool = False) -> ProcessGroup:
    """This process alone or, if `distributed`, with any others that `torchrun` started."""
    if not distributed or int(os.environ.get("WORLD_SIZE") or 1) == 1:
        device = device_named(device_name)
        if device.type == "mps" and device_name != "auto" and (fault := mps_fault()):
            safe = argument("device", "cpu")
            log.warning("MPS may give wrong results, since %s. To be safe, use %s.", fault, safe)
        return ProcessGroup(device, uses_bfloat16(device))
    device = device_named(_device_of_process(device_name))
    from accelerate import PartialState

    if device.type in ("cpu", "mps"):  # MPS has no collective operations.
        state = PartialState(cpu=True, backend="gloo", timeout=TIMEOUT)
    else:
        state = PartialState(timeout=TIMEOUT)
    atexit.register(state.destroy_process_group)
    processes = ProcessGroup(state.device, rank=state.process_index, size=state.num_processes)
    # One precision for all, or a feature would depend on who computed it.
    return replace(processes, bfloat16=all(processes.from_all(uses_bfloat16(processes.device))))


def _device_of_process(name: str) -> str:
    """One GPU per process: NCCL can't share one, and its error doesn't say so."""
    if name.partition(":")[0] not in ("auto", "cuda") or not torch.cuda.is_available():
        return name
    processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE") or 1), torch.cuda.device_count()
    if processes > gpus:
        raise bad_setting(
            f"{processes} processes were started on a machine with {counted(gpus, 'GPU')}, and "
            f"each needs its own. Give torchrun --nproc-per-node {gpus}, or pass "
            f"{argument('device', 'cpu')}."
        )
    if ":" in name:
        log.warning(
            "Each process takes its own GPU, so %s is ignored. To choose the GPUs, set "
            "CUDA_VISIBLE_DEVICES.",
            name,
        )
    return f"cuda:{int(os.environ.get('LOCAL_RANK') or 0) % gpus}"


def _best_device() -> str:
    if torch.cuda.is_available():
        name, fault = "cuda", _fault_of("cuda")  # such as a GPU too old for this build of torch
    elif torch.mps.is_available():
        name, fault = "mps", mps_fault()
    else:
        return "cpu"
    if fault:
        log.info("Using the CPU and not %s, since %s.", name.upper(), fault)
    return "cpu" if fault else name


def device_named(name: str) -> torch.device:
    """`auto` is CUDA or MPS where one works, and otherwise the CPU."""
    name = _best_device() if name == "auto" else name
    if fault := _fault_of(name):
        raise bad_setting(
            f"The device '{name}' can't be used, since {fault}. Try {argument('device', 'cpu')}."
        )
    if (device := torch.device(name)).type == "cuda":
        # By default, convolutions in "float32" keep only 10 bits of precision.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return device


def _fault_of(name: str) -> str | None:
    try:
        torch.ones(1, device=name).item()
    except (AssertionError, ImportError, NotImplementedError, RuntimeError) as error:
        return f"torch reports “{str(error).strip().splitlines()[0]}”"
    return None


def uses_bfloat16(device: torch.device) -> bool:
    """As PARTWISE_PRECISION says or, by default, wherever the hardware computes in it."""
    asked = asked_precision()
    return _has_bfloat16(device) if asked == "auto" else asked == "bfloat16"


def _has_bfloat16(device: torch.device) -> bool:
    # Without hardware support PyTorch emulates bfloat16, which is slower than float32.
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "mps":
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    return device.type == "cpu" and has_bfloat16()
