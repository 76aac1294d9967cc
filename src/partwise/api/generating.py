"""`partwise generate`: new labelled images, drawn by an iCaps model."""

import math
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import torch
from torch import Tensor

from partwise.api.exemplars import as_image
from partwise.data.names import fold
from partwise.errors import InputError
from partwise.icaps.network import Codes
from partwise.icaps.trained import TrainedICaps
from partwise.results import Generated
from partwise.training.loop import seeded

BATCH = 128
LONGEST_FOLDER_NAME = 60
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$|^__')
_DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@torch.no_grad()
def generate(
    model: TrainedICaps,
    labels: Tensor,
    *,
    concepts: Tensor | None,
    residuals: Tensor | None,
    fixed: Mapping[int, float],
    seed: int,
) -> Iterator[Generated]:
    """An image for each label. Codes that aren't given are drawn from the training images'."""
    for value in fixed.values():
        if not (math.isfinite(value) and abs(value) <= 1):
            raise InputError(f"A concept lies from -1 to 1, not at {value}.", kind="bad_setting")
    with seeded(seed, "generate"):
        codes = model.atlas.sample(labels)
        if residuals is not None:
            codes = Codes(codes.concepts, residuals[torch.randint(len(residuals), labels.shape)])
    if concepts is not None:
        codes = Codes(concepts.clone(), codes.residuals)
    for part, value in fixed.items():
        codes.concepts[:, part] = value
    if fixed:
        labels = model.atlas.nearest_class(codes.concepts)
    return _drawn(model, codes, labels)


@torch.no_grad()
def _drawn(model: TrainedICaps, codes: Codes, labels: Tensor) -> Iterator[Generated]:
    for concepts, residuals, own in zip(*(t.split(BATCH) for t in (*codes, labels)), strict=True):
        images = model.network.draw(concepts, residuals)
        read_as = model.module(images).argmax(1)
        for pixels, values, label, given in zip(images, concepts, own, read_as, strict=True):
            image = as_image(pixels).convert("L" if len(pixels) == 1 else "RGB")
            names = (model.classes[label], model.classes[given])
            yield Generated(None, *names, tuple(values.tolist()), image)


def write_class_folders(
    images: Iterable[Generated], classes: Sequence[str], out: Path
) -> list[Generated]:
    """Fill a new folder, which appears whole or not at all. The results gain paths."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Give --out a new folder.", kind="destination")
    folders, written = folder_names(classes), []
    partial = out.resolve().with_name(f".{uuid.uuid4().hex}.partial")
    try:
        for number, one in enumerate(images, 1):
            name = Path(folders[one.label], f"generated-{number:05}.png")
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            assert one.image is not None
            one.image.save(partial / name)
            written.append(Generated(str(out / name), one.label, one.read_as, one.concepts, None))
        if out.exists():
            for folder in partial.iterdir():  # It may be the working directory, so it must stay.
                folder.rename(out / folder.name)
        else:
            partial.rename(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return written


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """Each class's own name, unless some system would refuse it or take it for a path."""
    names: dict[str, str] = {}
    for name in classes:
        safe = _UNSAFE.sub("-", name[:LONGEST_FOLDER_NAME]) or "-"
        if _DEVICE_NAMES.fullmatch(safe):
            safe = f"-{safe}"
        taken = set(map(fold, names.values()))
        choices = (safe if turn == 1 else f"{safe}-{turn}" for turn in count(1))
        names[name] = next(choice for choice in choices if fold(choice) not in taken)
    return names
