"""Write a demo's images, train on them as on a user's, and explain one."""

from pathlib import Path

from partwise.apps.demo.digits import load_digits, write_digits
from partwise.apps.demo.washers import write_washers
from partwise.core.files import write_atomically
from partwise.model import Model
from partwise.store.destination import claim
from partwise.trainer import train
from partwise.training.devices import device_named


def run_demo(
    out: Path, *, washers: bool, epochs: int | None, device: str, force: bool
) -> tuple[Model, dict[str, Path]]:
    """Returns the model, and the paths of the explanation and of the images.

    Of the washers, it learns only day 1's good parts, and explains a fault that it never saw.
    """
    digits = None if washers else load_digits()
    device, data = str(device_named(device)), out / ("day-1" if washers else "digits")
    with claim(out / "model", force=force):  # Refuse before anything is written.
        if digits is None:
            write_washers(data, out / "day-30")
        else:
            write_digits(data, *digits)
    model = train(
        data, out / "model", epochs=None if washers else epochs, device=device, force=force
    )
    example = min((data / "test" / ("stain" if washers else "4")).iterdir())
    page = out / "explanation.html"
    write_atomically(page, model.explain(example).to_html().encode())
    return model, {"explanation": page, "washers" if washers else "digits": data}
