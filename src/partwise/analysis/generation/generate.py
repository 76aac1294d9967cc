"""Choosing codes, and drawing them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from partwise.backbones.preprocessing import as_image
from partwise.core.classifier import Generative, unwrapped
from partwise.core.errors import InputError, bad_setting
from partwise.core.results import Failure, Generated
from partwise.core.seeding import seeded
from partwise.core.wording import argument
from partwise.data.decoding import ImageLike
from partwise.data.names import class_named
from partwise.inference.inputs import ImageInput, pending_images
from partwise.inference.streaming import stream
from partwise.store.bundle import ModelBundle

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
    """Codes that aren't given are drawn from the training images'."""
    model, config = _generative(bundle, "generate images"), bundle.config
    if not 1 <= count <= MOST_GENERATED:
        raise bad_setting(f"The count runs from 1 to {MOST_GENERATED:,}.")
    if classes is not None and concepts_from is not None:
        raise bad_setting(
            f"Images that give their concepts also give the class. Leave out {argument('classes')}."
        )
    for value in fixed.values():
        if not abs(value) <= 1:
            raise bad_setting(f"A concept lies from -1 to 1, not at {value}.")
    wanted = [classes] if isinstance(classes, str) else classes or config.task.classes
    labels, donated = (
        torch.tensor(
            [
                config.task.classes.index(class_named(str(name), config.task.classes))
                for name in wanted
            ]
        ),
        None,
    )
    if concepts_from is not None:
        labels, donated, _ = _codes(bundle, model, concepts_from)
    styles = None if style_from is None else _codes(bundle, model, style_from)[2]
    labels = labels.repeat_interleave(count)
    with seeded(seed, "generate"):
        concepts, residuals = model.sample(labels)
        if styles is not None:
            residuals = styles[torch.randint(len(styles), labels.shape)]
    if donated is not None:
        concepts = donated.repeat_interleave(count, 0)
    for key, value in fixed.items():
        concepts[:, config.part(key).id] = value
    labels = model.nearest_class(concepts) if fixed else labels
    return _drawn(bundle, model, concepts, residuals, labels)


@torch.no_grad()
def redrawn(bundle: ModelBundle, image: ImageLike, concepts: Sequence[float]) -> Image:
    """The image as the model draws it with other concepts."""
    model, count = _generative(bundle, "move concepts"), len(bundle.config.parts)
    if len(concepts) != count or not all(abs(value) <= 1 for value in concepts):
        raise bad_setting(f"Give {count} concepts, each from -1 to 1.")
    _, _, residuals = _codes(bundle, model, [image])
    return as_image(model.draw(torch.tensor([concepts]), residuals)[0])


def _generative(bundle: ModelBundle, purpose: str) -> Generative:
    if not isinstance(classifier := unwrapped(bundle.engine.classifier), Generative):
        raise InputError(
            f"Only an iCaps model can {purpose}. Train one with {argument('method', 'icaps')}.",
            kind="wrong_method",
        )
    return classifier


def _codes(bundle: ModelBundle, model: Generative, images: ImageInput) -> list[Tensor]:
    """Each image's label, concepts and residual."""
    engine, rows = bundle.engine, []
    if not (pending := pending_images(images, engine.reduce_above)):
        raise InputError("The list of images is empty.", kind="no_images")
    for answer in stream(engine, pending, engine.predict, "Encoding"):
        assert not isinstance(answer, Failure)
        pixels = answer[0].pixels[None]
        inputs, _ = engine.encoder.encode(pixels)
        rows.append(
            (unwrapped(engine.classifier).module(inputs).argmax(1), *model.encode(pixels, inputs))
        )
    return [torch.cat(column) for column in zip(*rows, strict=True)]


@torch.no_grad()
def _drawn(bundle: ModelBundle, model: Generative, *columns: Tensor) -> Iterator[Generated]:
    classes, engine = bundle.config.classes, bundle.engine
    batches = (one.split(engine.batch_size) for one in columns)
    for concepts, residuals, labels in zip(*batches, strict=True):
        images = model.draw(concepts, residuals)
        read_as = engine.scores(engine.encoder.preprocessing.resize_batch(images)).argmax(1)
        for pixels, values, label, given in zip(images, concepts, labels, read_as, strict=True):
            image = as_image(pixels).convert("L" if len(pixels) == 1 else "RGB")
            yield Generated(None, classes[label], classes[given], tuple(values.tolist()), image)
