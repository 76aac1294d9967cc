"""From good parts to a named defect, on made-up washers."""

from pathlib import Path

from partwise.apps.demo.run import Demo, explained
from partwise.apps.demo.washers import write_washers
from partwise.store.destination import claim
from partwise.trainer import train
from partwise.training.devices import device_named


def run_inspection_demo(out: Path, *, device: str = "auto", force: bool = False) -> Demo:
    """Write both days' washers, train on the first day's, and explain a fault that it never saw."""
    device = str(device_named(device))
    with claim(out / "model", force=force):  # Refuse before anything is written.
        write_washers(out / "day-1", out / "day-30")
    model = train(out / "day-1", out / "model", device=device, force=force)
    return explained(model, out / "day-1", out / "day-1" / "test" / "stain", out)
