"""`partwise generate`: choose latent codes, decode them, and write the images as class folders."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from partwise.backbones.preprocessing import as_image
from partwise.core.classifier import Generative, unwrapped
from partwise.core.errors import InputError, bad_destination, bad_setting
from partwise.core.files import move, partial_beside
from partwise.core.results import Failure, Generated
from partwise.core.seeding import seeded
from partwise.core.wording import argument
from partwise.data.decoding import ImageLike
from partwise.data.names import casefold, class_named
from partwise.inference.inputs import ImageInput, pending_images
from partwise.inference.streaming import stream
from partwise.store.bundle import ModelBundle
from partwise.store.gallery import nearest_first

LONGEST_FOLDER_NAME = 60
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$|^__')
_DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
MOST_GENERATED = 1_000_000


@torch.no_grad()
def generate(
    bundle: ModelBundle,
    count: int,
    classes: Sequence[str] | None,
    fixed: Mapping[Any, float],
    concepts_from: "ImageInput | None",
    style_from: "ImageInput | None",
    seed: int,
) -> Iterator[Generated]:
    """Concepts and residuals that aren't given are sampled from those of the training images."""
    model, config = _generative(bundle, "generate images"), bundle.config
    if not 1 <= count <= MOST_GENERATED:
        raise bad_setting(f"{argument('count')} must be from 1 to {MOST_GENERATED:,}, not {count}.")
    if classes is not None and concepts_from is not None:
        raise bad_setting(
            f"The images that the concepts come from already decide the class, so leave out "
            f"{argument('classes')}."
        )
    for value in fixed.values():
        if not abs(value) <= 1:
            raise bad_setting(f"A concept's value must be from -1 to 1, not {value}.")
    wanted = [classes] if isinstance(classes, str) else classes or config.task.classes
    names = [class_named(str(name), config.task.classes) for name in wanted]
    labels, given_concepts = torch.tensor([config.task.classes.index(name) for name in names]), None
    if concepts_from is not None:
        labels, given_concepts, _ = _codes(bundle, model, concepts_from)
    styles = None if style_from is None else _codes(bundle, model, style_from)[2]
    labels = labels.repeat_interleave(count)
    with seeded(seed, "generate"):
        concepts, residuals = model.sample(labels)
        if styles is not None:
            residuals = styles[torch.randint(len(styles), labels.shape)]
    if given_concepts is not None:
        concepts = given_concepts.repeat_interleave(count, 0)
    for key, value in fixed.items():
        concepts[:, config.part(key).id] = value
    labels = model.nearest_class(concepts) if fixed else labels
    return _drawn(bundle, model, concepts, residuals, labels)


@torch.no_grad()
def redrawn(
    bundle: ModelBundle, image: ImageLike, concepts: Sequence[float], moved: int | None = None
) -> Image:
    """The image drawn with other concepts or, from a gallery, the real image nearest to those."""
    count = len(bundle.config.parts)
    if len(concepts) != count or not all(abs(value) <= 1 for value in concepts):
        raise bad_setting(f"Give {count} concepts, each from -1 to 1.")
    if (gallery := bundle.gallery) is not None:
        return gallery.image(int(nearest_first(gallery.concepts, np.array(concepts), moved)[0]))
    model = _generative(bundle, "move concepts")
    _, _, residuals = _codes(bundle, model, [image])
    return as_image(model.draw(torch.tensor([concepts]), residuals)[0])


def _generative(bundle: ModelBundle, purpose: str) -> Generative:
    if isinstance(classifier := unwrapped(bundle.engine.classifier), Generative):
        return classifier
    if any(preview.span for preview in bundle.previews.values()):
        raise InputError(
            f"This model has no generator, so it can't {purpose}. To get one, train a new model "
            f"with draw=true in {argument('settings')}. Expect its drawings of photographs to be "
            "blurred.",
            kind="no_generator",
        )
    raise InputError(
        f"Only an iCaps model can {purpose}. Train one with {argument('method', 'icaps')}.",
        kind="wrong_method",
    )


def _codes(bundle: ModelBundle, model: Generative, images: ImageInput) -> list[Tensor]:
    """Each image's label, concepts and residual."""
    engine, rows = bundle.engine, []
    pending = pending_images(images, engine.reduce_above, grey=bundle.config.expects_grey)
    if not pending:
        raise InputError("The list of images is empty.", kind="no_images")
    for answer in stream(engine, pending, engine.predict, "Encoding"):
        assert not isinstance(answer, Failure)
        pixels = torch.from_numpy(answer[0].pixels[None])
        inputs, _ = engine.encoder.encode(pixels, frozen=True)
        labels = unwrapped(engine.classifier).module(inputs).argmax(1)
        rows.append((labels, *model.encode(pixels, inputs)))
    return [torch.cat(column) for column in zip(*rows, strict=True)]


@torch.no_grad()
def _drawn(bundle: ModelBundle, model: Generative, *columns: Tensor) -> Iterator[Generated]:
    classes, engine = bundle.config.classes, bundle.engine
    batches = (column.split(engine.batch_size) for column in columns)
    for concepts, residuals, labels in zip(*batches, strict=True):
        images = model.draw(concepts, residuals)
        read_as = engine.scores(engine.encoder.resized(images)).argmax(1)
        for pixels, values, label, given in zip(images, concepts, labels, read_as, strict=True):
            image = as_image(pixels).convert("L" if len(pixels) == 1 else "RGB")
            yield Generated(None, classes[label], classes[given], tuple(values.tolist()), image)


def write_class_folders(
    images: Iterable[Generated], classes: Sequence[str], out: Path
) -> list[Generated]:
    """Fill a new folder, which appears whole or not at all. Return the results with their paths."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise bad_destination(f"{out} already exists. Give {argument('out')} a new folder.")
    folders, written = folder_names(classes), []
    with partial_beside(out.resolve()) as partial:
        partial.mkdir(parents=True)
        for number, drawn in enumerate(images, 1):
            name = Path(folders[drawn.label], f"generated-{number:05}.png")
            (partial / name).parent.mkdir(exist_ok=True)
            assert drawn.image is not None
            drawn.image.save(partial / name)
            written.append(replace(drawn, path=str(out / name), image=None))
        if out.exists():
            for folder in partial.iterdir():  # `out` may be the working directory, so keep it.
                move(folder, out / folder.name)
        else:
            move(partial, out)
    return written


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """Each class's own name, unless some system would refuse it or take it for a path."""
    names: dict[str, str] = {}
    for name in classes:
        safe = _UNSAFE.sub("-", name[:LONGEST_FOLDER_NAME]) or "-"
        if _DEVICE_NAMES.fullmatch(safe):
            safe = f"-{safe}"
        taken = set(map(casefold, names.values()))
        choices = (safe if turn == 1 else f"{safe}-{turn}" for turn in itertools.count(1))
        names[name] = next(choice for choice in choices if casefold(choice) not in taken)
    return names
