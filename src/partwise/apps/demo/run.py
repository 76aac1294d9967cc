"""Write a demo's images, train on them as on a user's, and explain one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import partwise
from partwise.apps.demo.birds import part_names, write_birds
from partwise.apps.demo.digits import write_digits
from partwise.apps.demo.tissue import write_tissue
from partwise.apps.demo.washers import write_washers
from partwise.core.errors import InputError
from partwise.core.files import write_atomically
from partwise.data.sources.options import TableOptions
from partwise.model import Model
from partwise.store.destination import claim
from partwise.training.devices import device_named

OFFLINE = (
    "This demo has to download a pretrained network once. Try again when you are online, or run "
    "`partwise demo --digits`, which needs no download."
)


@dataclass(frozen=True)
class Demo:
    """`write` fills a folder, in which `data` is trained on and `example` matches what to explain.

    `training` and `explaining` are options of those steps. `names` names the model's parts.
    """

    write: Callable[[Path], None]
    data: str
    example: str
    training: Mapping[str, Any] = field(default_factory=dict)
    names: Callable[[Model], dict[str, str]] | None = None
    explaining: Mapping[str, Any] = field(default_factory=dict)


DEMOS = {
    "birds": Demo(write_birds, "birds", "new/bird-1.jpg", names=part_names),
    # It learns only day 1's good parts, which takes no epochs, and explains a fault it never saw.
    "washers": Demo(
        lambda out: write_washers(out / "day-1", out / "day-30"),
        "day-1",
        "day-1/test/stain/*",
        {"epochs": None},
    ),
    "slides": Demo(
        write_tissue,
        "patches",
        "slides/p41.tif",
        {"table": TableOptions(group_pattern=r"(p\d+)_")},
        explaining={"tile": True},
    ),
    "digits": Demo(write_digits, "digits", "digits/test/4/*"),
}


def run_demo(
    name: str, out: Path, *, epochs: int | None, device: str, force: bool
) -> tuple[Model, dict[str, Path]]:
    """Returns the model, and the paths of the images and of the explanation."""
    demo, folder, page = DEMOS[name], out / "model", out / "explanation.html"
    options = {"epochs": epochs, "device": str(device_named(device)), **demo.training}
    with claim(folder, force=force):  # Refuse before anything is written.
        demo.write(out)
    try:
        model = partwise.train(out / demo.data, folder, force=force, **options)
    except InputError as error:
        if error.kind != "backbone":
            raise
        *cause, _advice_for_train = error.lines
        raise InputError(*cause, OFFLINE, kind=error.kind) from error
    if names := demo.names and demo.names(model):
        model = model.edit(names=names)
        model.save(folder, force=True)
    why = model.explain(min(out.glob(demo.example)), **demo.explaining)
    write_atomically(page, why.to_html().encode())
    return model, {name: out / demo.data, "explanation": page}
