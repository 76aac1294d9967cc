"""Where components and reasoning start from."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.backbones.grid import Size
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.errors import bad_setting
from partwise.core.examples import Examples
from partwise.data.decoding import decode
from partwise.data.files import find_images
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.reasoning import Reasoning
from partwise.methods.cbc.recipes.architecture import Geometry
from partwise.methods.cbc.recipes.settings import CBCRecipe

IMAGES_PER_MEAN = 512
CROPS_PER_SAMPLE = 8


def component_files(folder: str) -> list[Path]:
    files = list(find_images([Path(folder).expanduser()]))
    if not files:
        raise bad_setting(f"component_files={folder} holds no images.")
    return files


def read_pictures(files: list[Path], channels: int, size: Size) -> Tensor:
    preprocess = Preprocessing(*size, channels)
    return torch.from_numpy(np.stack([preprocess(decode(file)) for file in files]))


def draw_pictures(
    start: str, owners: Tensor, examples: Examples, prepare: nn.Module, size: Size
) -> Tensor:
    """A picture for each component, from the images of the class that owns it."""
    if start == "noise":
        channels = examples.pixels[examples.rows[:1]].shape[1]
        return torch.empty(len(owners), channels, *size).uniform_(0.45, 0.55)
    pictures: dict[int, Tensor] = {}
    for label in owners.unique().tolist():
        slots = (owners == label).nonzero().flatten().tolist()
        images = examples.of_class(label).sample(len(examples))
        for turn, slot in enumerate(slots):
            # Each of a class's components gets its own images, so that no two start alike.
            subset = images[turn % len(images) :: len(slots)]
            if start == "means":
                picture = class_mean(subset, prepare)
            else:
                picture = prepare(subset.pixels[subset.rows[:1]])[0]
            pictures[slot] = (_central_crop if start == "centres" else _varied_crop)(picture, size)
    return torch.stack([pictures[slot] for slot in range(len(owners))])


def class_mean(examples: Examples, prepare: nn.Module) -> Tensor:
    rows = examples.sample(IMAGES_PER_MEAN).rows
    total = sum(
        prepare(examples.pixels[rows[at : at + 32]]).sum(0) for at in range(0, len(rows), 32)
    )
    return torch.as_tensor(total) / len(rows)


def as_components(pictures: Tensor, network: CBC, examples: Examples, geometry: Geometry) -> Tensor:
    """Pictures in the components' own space. For features, each is extracted on its own."""
    if network.components.space == "input":
        return pictures
    device = network.components.values.device
    batches = (network.extractor(examples.encode(batch).to(device)) for batch in pictures.split(16))
    return F.adaptive_avg_pool2d(torch.cat(list(batches)), geometry.component_cells)


def assign_owners(count: int, classes: int, examples: Examples) -> Tensor:
    """The class that each of `count` components belongs to, shared out evenly.

    With fewer components than classes, the classes whose mean image is least like the others' get
    none: they are the easiest to recognise by what they lack.
    """
    if count >= classes:
        return (torch.arange(count) % classes).sort().values
    means = [class_mean(examples.of_class(label), nn.Identity()) for label in range(classes)]
    units = F.normalize(torch.stack(means).flatten(1))
    return (units @ units.T).sum(1).topk(count).indices.sort().values


def start_reasoning(reasoning: Reasoning, recipe: CBCRecipe, owners: Tensor) -> None:
    """The layer starts at random by itself; the other starts favour a class's own components."""
    a, b = reasoning.a, reasoning.b
    owned = (owners == torch.arange(len(a))[:, None])[:, None, :, None, None].expand_as(a)
    if recipe.reasoning_start == "biased":
        # Sec. 4.2, with r⁻ as in the authors' code rather than as printed.
        a.copy_(a / 4 + 0.75 * owned)
        b.copy_(1 - a)
    elif recipe.reasoning_start == "identity":
        # A class with no component needs the others' absent, as all-indefinite would be 0/0.
        b.copy_((0.5 + b / 2) * ~owned.any(2, keepdim=True))
        # Equal stacks would get equal gradients for ever.
        a.copy_(owned * (1 - a / 4) if recipe.stacks > 1 else owned)


def start_from_absence(reasoning: Reasoning, owners: Tensor, label: int, most: int | None) -> None:
    """Drop this class's components, and require up to `most` of the other classes' to be absent.

    The class's own components would be blank regions whose features reflect a defect elsewhere,
    so their boxes would explain nothing.
    """
    owned = owners == label
    ranks = torch.arange(len(owners)) - torch.searchsorted(owners, owners)
    reasoning.b[label, :, ranks.masked_fill(owned, len(owners)).argsort(stable=True)[:most]] = 0.5
    reasoning.restrict_(~owned)


def _central_crop(picture: Tensor, size: Size) -> Tensor:
    top, left = (picture.shape[1] - size[0]) // 2, (picture.shape[2] - size[1]) // 2
    return picture[:, top : top + size[0], left : left + size[1]]


def _varied_crop(picture: Tensor, size: Size) -> Tensor:
    """The most varied of a few random crops, since a blank one detects nothing."""
    tops = torch.randint(picture.shape[1] - size[0] + 1, (CROPS_PER_SAMPLE,)).tolist()
    lefts = torch.randint(picture.shape[2] - size[1] + 1, (CROPS_PER_SAMPLE,)).tolist()
    crops = [picture[:, y : y + size[0], x : x + size[1]] for y, x in zip(tops, lefts, strict=True)]
    return max(crops, key=lambda crop: float(crop.var(correction=0)))
